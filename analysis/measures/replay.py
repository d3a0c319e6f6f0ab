"""One trial, replayed from its recorded spikes: the source of every measure of single spikes."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikelemma.analysis.measures import _graph_kernels, _kernels
from spikelemma.analysis.measures._arrival_queue import Queue, queue_of
from spikelemma.analysis.measures._event_order import grace_of, ordered_events, ranks
from spikelemma.analysis.measures._response_kernels import Responses
from spikelemma.analysis.measures.linearisation import Linearisation, linearise
from spikelemma.circuits.description.circuit import Circuit, wiring_of
from spikelemma.circuits.description.derived import per_wiring
from spikelemma.circuits.description.population import varied
from spikelemma.circuits.description.supported import Supported
from spikelemma.circuits.description.wiring import INPUT, Wiring
from spikelemma.circuits.inputs.stimulus import Stimulus
from spikelemma.circuits.limits import MAX_GRAPH_EVENTS, check_limit
from spikelemma.circuits.recording import Events, Recording, Trial, require, tie_of, trials_of
from spikelemma.circuits.units import Milliseconds

_KERNELS = Supported(
    Population="reset_every normalisation placeholder",
    Projection="tau_s",
    Normalisation="beta kernel",
)
_LARGE_KERNELS = Supported(
    each_neuron=True,
    Population="reset_every normalisation placeholder bias_hz",
    Projection="tau_s",
    Normalisation="beta kernel",
)

#: From this many synapses on, the kernels also take a bias and further time constants. They are
#: faster than the graph and far smaller, but do not check that the spikes are the circuit's.
_LARGE = 100_000

#: Spikes differentiated in one backward pass, and the numbers that such a pass may hold.
_BLOCK, _BLOCK_ENTRIES = 128, 32_000_000

#: Arrivals up to which the graph for derivatives is kept when only margins are asked for.
_SMALL_GRAPH = 200_000

Indices = NDArray[np.int64]
Array = NDArray[np.float64]


def _fits_the_kernels(circuit: Circuit) -> bool:
    """Besides their keys, the kernels need synapses between layers."""
    large = sum(projection.weights.size for projection in circuit.projections) >= _LARGE
    tau_s = {layer.name: layer.tau_s for layer in circuit.populations}
    for projection in circuit.projections:
        if projection.source not in (INPUT, *tau_s) or projection.target not in tau_s:
            return False
        if not large and projection.tau_s not in (None, tau_s[projection.target]):
            return False
    if any(set(varied(layer)) - {"bias_hz"} for layer in circuit.populations):
        return False
    return (_LARGE_KERNELS if large else _KERNELS).first_beyond(circuit) is None


@per_wiring
def _further(wiring: Wiring, modelled: bool) -> tuple[Array, Array]:
    """Return the kernels' `further`. Unless they model the circuit, they need none."""
    bias = np.zeros(len(wiring.group_of))
    rates = np.ones((len(wiring.groups), wiring.groups["receptors"].max() if modelled else 0))
    for group, layer in wiring.populations.items() if modelled else ():
        bias[wiring.groups["start"][group] :][: layer.size] = np.divide(layer.bias_hz, 1000)
        for k, receptor in enumerate(wiring.receptors[group]):
            rates[group, k] = 1 / (receptor.tau_s or np.inf)
    return bias, rates


@per_wiring
def _fan_out(wiring: Wiring) -> Indices:
    """Count the neurons that each unit's spikes reach, taking a matrix as full."""
    starts, sizes = wiring.groups["start"], wiring.groups["size"]
    counts = np.zeros(len(wiring.group_of), np.int64)
    for link in wiring.links:
        start, size = starts[link["source"]], sizes[link["source"]]
        reached = sizes[link["target"]]
        if link["sparse"]:
            reached = np.diff(wiring.sparse.first[link["row"] : link["row"] + size + 1])
        counts[start : start + size] += reached
    return counts


def _blocks(columns: Indices, rows: int) -> Iterator[Indices]:
    """Split columns among passes that each hold so many rows."""
    width = min(max(_BLOCK_ENTRIES // rows, 1), _BLOCK)
    return (columns[start : start + width] for start in range(0, len(columns), width))


class Replay:
    """Per-spike arrays follow the order of `trial.fired`; spikes are indexed the same way.

    Margins and derivatives come from hand-written kernels, or are generated from the equations if
    the circuit has anything that those do not support.
    """

    def __init__(self, recording: Recording, trial: Trial) -> None:
        require(recording, "causal sets")
        self.recording, self.trial = recording, trial
        self.wiring = wiring = wiring_of(recording.circuit)
        self.generated = not _fits_the_kernels(recording.circuit)
        self.group = wiring.group_of[trial.fired.unit]
        parts = trial.inputs, trial.fired, trial.resets
        self._unit = np.concatenate([part.unit for part in parts])
        self._time = np.concatenate([part.time_ms for part in parts])
        self._first = len(trial.inputs.unit)
        self._fired = slice(self._first, self._first + len(self.group))
        self._network = wiring.groups, wiring.links, wiring.weights, wiring.group_of, self._unit
        events, self._when = ordered_events(
            wiring, self._unit, self._time, self._fired.stop, tie_of(recording)
        )
        self._further = _further(wiring, not self.generated)
        counts, *tapes, self._events = _kernels.forward(
            *self._network,
            self._time,
            events,
            wiring.repeated.copy(),
            self._queue(1),
            self._further,
        )
        self._tapes = tuple(tapes)
        self.causal_spikes, self.causal_neurons, self.since_reset = counts[self._fired].T

    def _queue(self, step: int) -> Queue | None:
        """Return a fresh queue of the arrivals on sparse links, going forward or back."""
        wiring = self.wiring
        if not len(wiring.sparse.weight):
            return None
        # An arrival without delay comes just after the crossing that sent it.
        grace = grace_of(wiring, tie_of(self.recording))[wiring.group_of]
        earliest = np.nextafter(self._time + grace[self._unit], np.inf)
        earliest[: self._first] = 0
        senders = self._unit[: self._fired.stop]
        return queue_of(wiring, senders, self._time, earliest, self._when, step)

    def _linearised(self, keep: bool) -> Linearisation:
        events = self._unit, self._time, self._fired.stop
        return linearise(self.recording, self.trial.number, events, ranks(self.wiring), keep)

    @property
    def event_units(self) -> Indices:
        """The unit of each of `event_times`."""
        return self._unit

    @property
    def event_times(self) -> Array:
        """The times of the input spikes, then of those that were fired, and then of resets."""
        return self._time

    @cached_property
    def synaptic_events(self) -> int:
        """Count the arrivals, and under gain control each neuron at each spike of its layer."""
        wiring, sizes = self.wiring, self.wiring.groups["size"]
        count = _fan_out(wiring)[self._unit[: self._fired.stop]].sum()
        for group in np.flatnonzero(wiring.groups["epsilon"]):
            instants = np.unique(self._time[wiring.group_of[self._unit] == group])
            count += sizes[group] * len(instants)
        return int(count)

    @property
    def has_graph(self) -> bool:
        """Whether the trial is small enough for the graph, which every forward pass needs."""
        return self.synaptic_events <= MAX_GRAPH_EVENTS

    @cached_property
    def _graph(self) -> Linearisation:
        fix = "Their derivatives need about 100 bytes each. Simulate a shorter trial."
        check_limit(self.synaptic_events, MAX_GRAPH_EVENTS, "synaptic events in one trial", fix)
        return self._linearised(True)

    @cached_property
    def n_weights(self) -> int:
        """Count the weights of the circuit's projections."""
        return sum(projection.weights.size for projection in self.recording.circuit.projections)

    @cached_property
    def _passes(self) -> tuple[Any, Any, Any]:
        """The graph as its backward passes take it."""
        graph, kept = self._graph, len(self._unit) + self.n_weights
        rows = _graph_kernels.share_rows(graph.edges, graph.spans, kept, graph.nodes)
        return graph.edges, graph.spans, rows

    def prepare_gradients(self) -> None:
        """Say that derivatives will be asked for, so that margins come from the same pass."""
        if self.generated:
            self._graph  # noqa: B018

    @cached_property
    def margin(self) -> Array:
        """tau_s d(V - theta)/dt at each spike; infinite where a jump, not a rise, set it off."""
        require(self.recording, "margins")
        if self.generated:
            fan_out = len(self.wiring.weights) / len(self.wiring.group_of)
            small = len(self._unit) * fan_out < _SMALL_GRAPH or "_graph" in vars(self)
            return (self._graph if small else self._linearised(False)).margins[self._fired]
        cause, tape = (array[self._fired] for array in self._tapes[:2])
        rising = tape[:, _kernels.SLOPE] * self.wiring.groups["tau_s"][self.group]
        return np.where(cause == _kernels.OWN, rising, np.inf)

    @cached_property
    def outputs(self) -> Indices:
        """The spikes of the last layer's excitatory neurons."""
        return np.flatnonzero(self.group == len(self.recording.circuit.populations))

    def leaders(self, spikes: Indices) -> tuple[Indices, Indices]:
        """Return the spikes to differentiate for these, and the place of each one's among them.

        A spike that another set off under gain control has that other's derivatives. A leader may
        be a reset, which comes after the spikes.
        """
        if not self.wiring.groups["epsilon"].any():
            return spikes, np.arange(len(spikes))
        return np.unique(self._leader[spikes + self._first] - self._first, return_inverse=True)

    @cached_property
    def _leader(self) -> Indices:
        own = np.arange(len(self._unit))
        if not self.generated:
            return np.where(self._tapes[0] >= 0, self._tapes[0], own)
        edges = self._graph.edges[self._graph.edges["to"] < len(own)]
        alone = np.bincount(edges["to"], minlength=len(own))[edges["to"]] == 1
        crossing = (edges["source"] >= self._first) & (edges["source"] < len(own))
        copies = edges[alone & crossing & (edges["weight"] == 1)]
        own[copies["to"]] = copies["source"]
        return own

    def adjoints(self, spikes: Indices) -> Iterator[tuple[Array, Array]]:
        """Do `gradients`, with a row for each of `event_times` in place of each input."""
        require(self.recording, "derivatives")
        events, n_weights = len(self._unit), self.n_weights
        rows = events + n_weights + 4 * len(self.wiring.group_of)
        for block in _blocks(spikes + self._first, rows):
            if self.generated:
                by_node = _graph_kernels.carry_back(*self._passes, block)
                yield by_node[:events], by_node[events : events + n_weights]
                continue
            yield _kernels.backward(
                *self._network,
                self._time,
                self._events,
                self._tapes,
                block,
                n_weights,
                self._queue(-1),
                self._further[1],
            )

    def gradients(self, spikes: Indices) -> Iterator[tuple[Array, Array]]:
        """Yield d(time)/d(input time) and d(time)/d(weight) in blocks, a column for each spike.

        Rows follow `trial.inputs`, and the circuit's projections one after another: a matrix
        flattened, and `Synapses` in their own order.
        """
        for by_event, by_weight in self.adjoints(spikes):
            yield by_event[: self._first], by_weight

    def responses(self, *, to_weights: bool = False) -> Responses:
        """Prepare forward passes, whose cost follows the inputs, however many spikes there are.

        Their kinds of seeds are the input `TIMES` and, with `to_weights`, the `WEIGHTS`.
        """
        require(self.recording, "derivatives")
        seeds = [range(self._first)]
        if to_weights:
            seeds.append(range(len(self._unit), len(self._unit) + self.n_weights))
        return Responses(self._graph, seeds, range(self._first, self._fired.stop))

    def log_shifts(self, kicks: Array) -> Array:
        """Return ln |shift| of each spike, to first order, if `event_times` are given `kicks`."""
        graph = self._graph
        logs: Array = _graph_kernels.log_growth(graph.edges, graph.spans, kicks, graph.nodes)
        return logs[self._fired]

    def heard(self) -> NDArray[np.bool_]:
        """Mark the input spikes that lie on the causal path of some output spike."""
        member = np.zeros(len(self._unit), np.bool_)
        member[self.outputs + self._first] = True
        _kernels.causal_path(*self._network, self._time, self._events, member, self._queue(-1))
        return member[: self._first]


def replays(recording: Recording) -> Iterator[Replay]:
    """Replay each trial in turn."""
    return (Replay(recording, trial) for trial in trials_of(recording))


def compile_kernels() -> None:
    """Compile or load the kernels now, on a trial without spikes, rather than at first use."""
    circuit = Circuit.stack(1, [{"size": 1, "weights": [[1.0]]}])
    none = Events.of_trial(0, np.zeros(0, np.int64), np.zeros(0))
    time = Milliseconds(1)
    replay = next(replays(Recording(circuit, Stimulus([0], [0.0]), time, "", time, none, none)))
    next(replay.gradients(np.array([-1])))
    replay.heard()
