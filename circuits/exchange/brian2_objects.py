"""A recording from the monitors and synapses of a Brian2 simulation. It imports no Brian2."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits.description.circuit import Circuit
from spikelemma.circuits.description.synapses import Synapses
from spikelemma.circuits.description.wiring import INPUT
from spikelemma.circuits.errors import InputError, suggest
from spikelemma.circuits.exchange.imported import recording_of, unconnected
from spikelemma.circuits.exchange.trains import joined
from spikelemma.circuits.inputs.stimulus import Stimulus
from spikelemma.circuits.recording import Recording, Unknown

_ON_GRID = Unknown(
    "dynamics", "a SpikeMonitor has times on Brian2's grid, which are not threshold crossings"
)


class _Part(NamedTuple):
    """The neurons `start` up to `stop` of a group, which are units from `first` of `layer`."""

    group: Any
    start: int
    stop: int
    layer: str
    first: int

    def holds(self, group: Any, index: NDArray[np.int64]) -> NDArray[np.bool_]:
        return (index >= self.start) & (index < self.stop) & (group == self.group)


def _is(value: Any, *kinds: str) -> bool:
    return any(base.__name__ in kinds for base in value.__class__.__mro__)


def _listed(values: Any, field: str, kind: str) -> list[Any]:
    items = list(values) if isinstance(values, Iterable) and not _is(values, kind) else [values]
    if others := [item for item in items if not _is(item, kind)]:
        raise InputError(f"{field}: got a {type(others[0]).__name__}. Give Brian2 {kind} objects.")
    return items


def _whole(group: Any) -> tuple[Any, int]:
    """Return the group that a group or subgroup is of, and where in it that starts."""
    return (group.source, int(group.start)) if _is(group, "Subgroup") else (group, 0)


def _parts(monitors: list[Any]) -> list[_Part]:
    parts: list[_Part] = []
    for monitor in monitors:
        if not monitor.record:
            raise InputError(f"monitors: {monitor.name} has only counts. Give it record=True.")
        group, start = _whole(monitor.source)
        layer, first = f"layer{1 + sum(part.layer != INPUT for part in parts)}", 0
        if _is(group, "SpikeGeneratorGroup", "PoissonGroup"):
            layer, first = INPUT, sum(p.stop - p.start for p in parts if p.layer == INPUT)
        part = _Part(group.id, start, start + len(monitor.source), layer, first)
        if any(p.holds(part.group, np.arange(part.start, part.stop)).any() for p in parts):
            raise InputError(f"monitors: {monitor.name} repeats another's neurons. Keep one.")
        parts.append(part)
    if all(part.layer == INPUT for part in parts):
        raise InputError("monitors: none records a NeuronGroup. Give a SpikeMonitor for each.")
    return parts


def _weights(synapses: Any, name: str | None, count: int) -> NDArray[np.float64]:
    variables = sorted(synapses.equations.names - {"lastupdate"})
    chosen = name or next((usual for usual in ("weight", "w") if usual in variables), None)
    if chosen is None and not variables:
        return np.ones(count)
    if chosen not in variables:
        raise InputError(
            f"weight: {synapses.name} has no variable {chosen or 'w'!r}. "
            + suggest(name or "", variables)
        )
    return np.broadcast_to(synapses.state(chosen, use_units=False)[:], count)


def _columns(synapses: Any, weight: str | None) -> Iterator[tuple[NDArray[Any], ...]]:
    """Yield pre, post, weight and delay for each pathway that a presynaptic spike sets off."""
    pre = np.asarray(synapses.i[:], np.int64) + _whole(synapses.source)[1]
    post = np.asarray(synapses.j[:], np.int64) + _whole(synapses.target)[1]
    pathways = [p for p in synapses._pathways if p.prepost == "pre" and p.event == "spike"]
    if pathways:
        # Brian2 rounds a delay to steps, and delivers after the thresholds of the last of them.
        dt = float(synapses.source.clock.dt_)
        delays = [np.broadcast_to(pathway.delay_[:], len(pre)) for pathway in pathways]
        steps = np.floor(np.min(delays, axis=0) / dt + 0.5) + 1
        yield pre, post, _weights(synapses, weight, len(pre)), steps * (dt * 1000)


def _connect(
    every: list[Any], weight: str | None, parts: list[_Part], sizes: dict[str, int]
) -> tuple[list[dict[str, Any]], Unknown]:
    projections, unknown = [], _ON_GRID
    for synapses in every:
        source, target = (_whole(group)[0].id for group in (synapses.source, synapses.target))
        if not len(synapses):
            continue
        for pre, post, weights, delay_ms in _columns(synapses, weight):
            for to in (part for part in parts if part.layer != INPUT):
                left = to.holds(target, post)
                for origin in parts:
                    if (from_here := left & origin.holds(source, pre)).any():
                        listed = Synapses(
                            shape=(sizes[to.layer], sizes[origin.layer]),
                            post=post[from_here] - to.start,
                            pre=pre[from_here] - origin.start + origin.first,
                            weight=weights[from_here],
                            delay_ms=delay_ms[from_here],
                        )
                        projections.append(
                            {"source": origin.layer, "target": to.layer, "weights": listed}
                        )
                        left &= ~from_here
                if left.any():
                    why = f"{synapses.name} comes from neurons that no monitor records"
                    unknown = Unknown("connections", why)
    return projections, unknown if every else Unknown("connections", "no synapses were given")


def from_brian2(monitors: Any, synapses: Any = (), *, weight: str | None = None) -> Recording:
    """Make a recording of a finished Brian2 simulation, for the analysis functions.

    Monitors alone allow spike counts. With the synapses, and a monitor on each of their sources,
    there are causal sets, reach and pieces too. `recording.unavailable` names the rest.

    Parameters
    ----------
    monitors
        One `SpikeMonitor` or several. Those of a `SpikeGeneratorGroup` or `PoissonGroup` become the
        input channels, and the others layers 1, 2 and so on, in order. The last is the output.
    synapses
        The `Synapses` objects. Each delay is taken as one step longer than Brian2 states it,
        because that is when a spike can first cause another.
    weight
        The synaptic variable that holds the weights, if it is not `weight` or `w`. Its present
        values are taken, in SI units, and a weight of 0 is no synapse.
    """
    monitors = _listed(monitors, "monitors", "SpikeMonitor")
    parts, every = _parts(monitors), _listed(synapses, "synapses", "Synapses")
    sizes = {INPUT: 1} | {part.layer: part.first + part.stop - part.start for part in parts}
    starts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
    try:
        end = max(float(monitor.clock.t_[:]) for monitor in monitors) * 1000
        events = joined(
            [
                (0, monitor.i[:] + starts[part.layer] + part.first, monitor.t_[:] * 1000)
                for monitor, part in zip(monitors, parts, strict=True)
            ]
        )
        projections, unknown = _connect(every, weight, parts, sizes)
    except NotImplementedError:  # a standalone device has no values before its run
        end = 0
    if not end:
        raise InputError("monitors: the simulation has not run yet. Run it first.")
    channels, *layers = sizes.values()
    circuit = Circuit.stack(channels, unconnected(layers, channels), projections=projections)
    given = events.select(events.unit < channels)
    spikes = events.select(events.unit >= channels)
    return recording_of(circuit, Stimulus(given.unit, given.time_ms), spikes, end, unknown)
