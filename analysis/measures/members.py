"""The members of causal sets: which arrivals a spike had heard."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spikelemma.analysis.measures._event_order import grace_of
from spikelemma.analysis.measures.norms import norms
from spikelemma.analysis.measures.replay import Array, Indices, Replay
from spikelemma.analysis.measures.selection import by_trial, labelled, rows_named
from spikelemma.circuits.description.circuit import wiring_of
from spikelemma.circuits.description.wiring import Listed, Wiring
from spikelemma.circuits.limits import MAX_RESULT_ROWS, check_limit
from spikelemma.circuits.recording import (
    Events,
    Recording,
    Trial,
    event_table,
    fired,
    require,
    tie_of,
)
from spikelemma.circuits.units import TIE_MS


class _Members(NamedTuple):
    """Arrivals. `event` counts a trial's input spikes, and then those that its neurons fired."""

    spike: Indices
    event: Indices
    sender: Indices
    sent_ms: Array
    arrival_ms: Array
    weight: Array


_NONE = _Members._make([*np.zeros((3, 0), np.int64), *np.zeros((3, 0))])


def _synapses_onto(wiring: Wiring, units: Indices) -> Listed:
    """List the synapses that count in the causal sets of some units, in order of their target."""
    links = wiring.links[wiring.counted & np.isin(wiring.links["target"], wiring.group_of[units])]
    parts = [[np.zeros(0, kind) for kind in ("i8", "i8", "f8", "f8", "i8")]]
    for listed in map(wiring.listed, links):
        kept = np.isin(listed.target, units)
        parts.append([column[kept] for column in listed])
    joined = Listed._make(map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(joined.target, kind="stable")
    return Listed._make(column[order] for column in joined)


def _members(
    recording: Recording, synapses: Listed, trial: Trial, spikes: Indices
) -> Iterator[_Members]:
    """Yield the causal set of each spike, in order of arrival. Ties go as in `causal_sets`."""
    wiring = wiring_of(recording.circuit)
    sent = Events.join([trial.inputs, trial.fired])
    by_unit = np.argsort(sent.unit, kind="stable")
    first = np.searchsorted(sent.unit[by_unit], np.arange(len(wiring.group_of) + 1))
    grace = grace_of(wiring, tie_of(recording))[wiring.group_of]
    instant = (wiring.group_of[synapses.sender] > 0) & (synapses.delay <= 2 * TIE_MS)
    lag = np.where(instant, grace[synapses.sender], synapses.delay)
    for spike in spikes:
        unit = trial.fired.unit[spike]
        own = np.arange(*np.searchsorted(synapses.target, [unit, unit + 1]))
        counts = first[synapses.sender[own] + 1] - first[synapses.sender[own]]
        synapse = np.repeat(own, counts)
        nth = np.arange(len(synapse)) - np.repeat(np.cumsum(counts) - counts, counts)
        event = by_unit[first[synapses.sender[synapse]] + nth]
        time = sent.time_ms[event]
        arrival = time + synapses.delay[synapse]
        heard = np.flatnonzero(time + lag[synapse] <= trial.fired.time_ms[spike] + grace[unit])
        heard = heard[np.argsort(arrival[heard], kind="stable")]
        columns = event, sent.unit[event], time, arrival, synapses.weight[synapse]
        row = np.full(len(heard), trial.rows.start + spike)
        yield _Members._make([row, *(column[heard] for column in columns)])


def _influences(replay: Replay, spikes: Indices, sets: list[_Members]) -> Iterator[Array]:
    columns = (column for by_event, _ in replay.adjoints(spikes) for column in by_event.T)
    lost = norms(replay, spikes).lost(replay)
    for column, members, unsound in zip(columns, sets, lost, strict=True):
        yield np.where(unsound, np.nan, column[members.event])


def causal_members(recording: Recording, spikes: Any, *, influence: bool = False) -> pd.DataFrame:
    """List the causal sets of some spikes, with a row for each arrival that `causal_sets` counts.

    `spikes` is as in `derivatives`. A row starts with one of them, after its number as `spike`. The
    sender is `pre_neuron` in `pre_population` of `pre_layer`, where layer 0 is the input. Then come
    `sent_ms`, `arrival_ms`, and the synapse's `weight` at rest.

    The column `influence`, if asked for, is how far the spike moves for each ms that the sender's
    spike is moved, by all routes. It is NaN if the spike is lost to rounding.

    Examples
    --------
    >>> from spikelemma.circuits import Circuit, Stimulus, simulate
    >>> circuit = Circuit.stack(2, [{"size": 1, "weights": [[0.7, 0.8]]}], delay="1 ms")
    >>> recording = simulate(circuit, Stimulus([0, 1, 0], [0, 1, 25]), duration="30 ms")
    >>> causal_members(recording, 0)[["pre_neuron", "arrival_ms", "weight"]].to_numpy().tolist()
    [[0.0, 1.0, 0.7], [1.0, 2.0, 0.8]]
    """
    require(recording, "derivatives" if influence else "causal sets")
    wiring, rows = wiring_of(recording.circuit), rows_named(recording, spikes)
    synapses = _synapses_onto(wiring, np.unique(fired(recording).unit[rows]))
    sets, moved, count = [_NONE], [np.zeros(0)], 0
    for trial, chosen in by_trial(recording, rows):
        for members in _members(recording, synapses, trial, chosen):
            count += len(members.spike)
            check_limit(count, MAX_RESULT_ROWS, "arrivals in causal sets", "Choose fewer spikes.")
            sets.append(members)
        if influence:
            moved += _influences(Replay(recording, trial), chosen, sets[-len(chosen) :])
    found = _Members._make(map(np.concatenate, zip(*sets, strict=True)))
    senders = event_table(recording.circuit, Events(found.spike, found.sender, found.sent_ms))
    table = labelled(recording, found.spike).assign(
        **{f"pre_{name}": senders[name] for name in ("layer", "population", "neuron")},
        sent_ms=found.sent_ms,
        arrival_ms=found.arrival_ms,
        weight=found.weight,
    )
    return table.assign(influence=np.concatenate(moved)) if influence else table
