"""Causal paths: one spike's as a table, or every spike's as a name. See docs/measures.md."""

from collections.abc import Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spikelemma.analysis.measures import _path_kernels
from spikelemma.analysis.measures._event_order import grace_of
from spikelemma.analysis.measures.replay import Array, Indices
from spikelemma.circuits.description.circuit import wiring_of
from spikelemma.circuits.description.wiring import Wiring
from spikelemma.circuits.errors import InputError
from spikelemma.circuits.inputs.stimulus import rows_of
from spikelemma.circuits.limits import MAX_RESULT_ROWS, check_limit
from spikelemma.circuits.recording import Events, Recording, event_table, fired, require, tie_of
from spikelemma.circuits.units import TIE_MS

#: Two rows of 64-bit words, and a column for each thing named.
Names = NDArray[np.uint64]


class _Incoming(NamedTuple):
    """The synapses of sparse links: those onto unit u run from `first[u]` up to `first[u + 1]`."""

    first: Indices
    sender: NDArray[np.int32]
    lag: Array


class _Timing(NamedTuple):
    """A spike at t has in its causal set those sent on a link at or before t + grace - lag."""

    links: NDArray[np.void]
    lag: Array
    grace: Array
    incoming: _Incoming | None


def _incoming(wiring: Wiring, grace: Array) -> _Incoming | None:
    if not len(wiring.sparse.weight):
        return None
    order = np.argsort(wiring.sparse.target, kind="stable")
    first = np.searchsorted(wiring.sparse.target[order], np.arange(len(wiring.group_of) + 1))
    sender, delay = wiring.sparse.sender[order], wiring.sparse.delay[order]
    source = wiring.group_of[sender]
    return _Incoming(
        first, sender, np.where((source > 0) & (delay <= 2 * TIE_MS), grace[source], delay)
    )


def _timing(wiring: Wiring, tie: float) -> _Timing:
    """Keep the links that `causal_sets` counts, and break ties as it does."""
    links = wiring.links[wiring.counted & (wiring.links["sparse"] == 0)]
    grace = grace_of(wiring, tie)
    instant = (links["source"] > 0) & (links["delay"] <= 2 * TIE_MS)
    lag = np.where(instant, grace[links["source"]], links["delay"])
    return _Timing(links, lag, grace[wiring.group_of], _incoming(wiring, grace))


def path_names(recording: Recording) -> Names:
    """Name the path of each row of `recording.spikes`. Equal paths have equal names."""
    require(recording, "pieces")
    wiring, stimulus, spikes = wiring_of(recording.circuit), recording.stimulus, fired(recording)
    links, lag, grace, incoming = _timing(wiring, tie_of(recording))
    complete = np.array([wiring.matrix(link).all() for link in links], np.bool_)
    unit = np.concatenate([stimulus.channel, spikes.unit])
    time = np.concatenate([stimulus.time_ms, spikes.time_ms])
    inputs, ends = len(stimulus.channel), np.column_stack([stimulus.trials, stimulus.trials + 1])
    bounds = np.hstack(
        [np.searchsorted(stimulus.trial, ends), inputs + np.searchsorted(spikes.trial, ends)]
    )
    network = wiring.groups, links, wiring.weights, wiring.group_of, lag, complete
    names: Names = _path_kernels.path_names(
        *network, unit, time, time + grace[unit], bounds, incoming
    )
    return names[:, inputs:]


def _trains(recording: Recording, trial: int) -> list[Array]:
    """Return each unit's spike times in one trial."""
    stimulus, spikes = recording.stimulus, fired(recording)
    given, in_trial = rows_of(stimulus.trial, trial), rows_of(spikes.trial, trial)
    unit = np.concatenate([stimulus.channel[given], spikes.unit[in_trial]])
    time = np.concatenate([stimulus.time_ms[given], spikes.time_ms[in_trial]])
    counts = np.bincount(unit, minlength=len(wiring_of(recording.circuit).group_of))
    return np.split(time[np.argsort(unit, kind="stable")], np.cumsum(counts)[:-1])


def _arrived(
    wiring: Wiring, timing: _Timing, trains: list[Array], unit: int, ordinals: Indices
) -> Iterator[tuple[int, Indices]]:
    """Yield each sender of a neuron, and how many of its spikes had arrived at each ordinal."""
    starts, group = wiring.groups["start"], wiring.group_of[unit]
    moments = trains[unit][ordinals] + timing.grace[unit]
    for k in np.flatnonzero(timing.links["target"] == group):
        link = timing.links[k]
        senders = np.flatnonzero(wiring.matrix(link)[unit - starts[group]])
        for sender in (senders + starts[link["source"]]).tolist():
            yield sender, np.searchsorted(trains[sender] + timing.lag[k], moments, side="right")
    if incoming := timing.incoming:
        arriving = slice(incoming.first[unit], incoming.first[unit + 1])
        for sender, lag in zip(
            incoming.sender[arriving].tolist(), incoming.lag[arriving], strict=True
        ):
            yield sender, np.searchsorted(trains[sender] + lag, moments, side="right")


def causal_path(recording: Recording, spike: int) -> pd.DataFrame:
    """List the causal set of one spike and, recursively, those of its members.

    `spike` is a row number of `recording.spikes`. The table has a row for each neuron's spike on
    the path and each sender that it had heard from. Beside the columns of `recording.spikes`, `nth`
    counts the neuron's spikes from 1, and the causal set holds the first `pre_spikes` spikes of
    `pre_neuron` in `pre_population` of `pre_layer`, where layer 0 is the input. Two paths are the
    same if their tables agree in all but `trial` and `time_ms`.

    Examples
    --------
    >>> from spikelemma.circuits import Circuit, Stimulus, simulate
    >>> circuit = Circuit.stack(2, [{"size": 1, "weights": [[0.7, 0.4]]}])
    >>> stimulus = Stimulus([0, 0, 1], [0, 1, 25])
    >>> path = causal_path(simulate(circuit, stimulus, duration="30 ms", engine="exact"), 0)
    >>> path[["nth", "pre_layer", "pre_neuron", "pre_spikes"]].to_dict("records")
    [{'nth': 1, 'pre_layer': 0, 'pre_neuron': 0, 'pre_spikes': 2}]
    """
    require(recording, "causal sets")
    wiring, spikes = wiring_of(recording.circuit), fired(recording)
    if not isinstance(spike, Integral) or not 0 <= spike < len(spikes.unit):
        raise InputError(
            f"spike: got {spike!r}. Give a row number, from 0, of recording.spikes, which has "
            f"{len(spikes.unit)} rows."
        )
    trial, root = int(spikes.trial[spike]), int(spikes.unit[spike])
    ordinal = np.count_nonzero(spikes.unit[rows_of(spikes.trial, trial).start : spike] == root)
    timing, trains = _timing(wiring, tie_of(recording)), _trains(recording, trial)

    # Causal sets only grow, so a unit's members are its first spikes, and the last speaks for all.
    members, waiting = np.zeros(len(trains), np.int64), {root: int(ordinal)}
    while waiting:
        unit, last = waiting.popitem()
        for sender, (count,) in _arrived(wiring, timing, trains, unit, np.array([last])):
            if count > members[sender]:
                members[sender], waiting[sender] = count, count - 1

    ordinals = {unit: np.arange(members[unit]) for unit in np.flatnonzero(members).tolist()}
    ordinals[root] = np.append(np.arange(members[root]), ordinal)
    parts, size = [np.zeros((4, 0), np.int64)], 0
    for unit, seen in ordinals.items():
        for sender, counts in _arrived(wiring, timing, trains, unit, seen):
            parts.append(np.array(np.broadcast_arrays(unit, seen, sender, counts))[:, counts > 0])
            size += parts[-1].shape[1]
        check_limit(size, MAX_RESULT_ROWS, "rows of a causal path", "Choose an earlier spike.")
    rows = np.hstack(parts)
    units, nth, senders, counts = rows[:, np.lexsort(rows[::-1])]
    time = np.concatenate(trains)[np.cumsum([0, *map(len, trains)])[units] + nth]
    source = wiring.groups[wiring.group_of[senders]]
    return event_table(recording.circuit, Events(np.full(size, trial), units, time)).assign(
        nth=nth + 1,
        pre_layer=source["layer"],
        pre_neuron=senders - source["start"],
        pre_spikes=counts,
        pre_population=np.array(wiring.cell_types)[wiring.group_of[senders]],
    )
