"""The order in which the kernels meet a trial's events."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits.description.derived import per_wiring
from spikelemma.circuits.description.wiring import Wiring
from spikelemma.circuits.jit import njit
from spikelemma.circuits.units import TIE_MS

#: Events, in their order at one instant. A crossing is a spike or a WTA loser's reset.
ARRIVAL, CROSSING, INSTANT_ARRIVAL, RELEASE = range(4)

Indices = NDArray[np.int64]


@per_wiring
def ranks(wiring: Wiring) -> Indices:
    """Number the groups from 1 so that each comes after those that reach it without delay."""
    instant = wiring.links[(wiring.links["delay"] <= 2 * TIE_MS) & (wiring.links["source"] > 0)]
    rank = np.ones(len(wiring.groups), np.int64)
    for _ in instant:
        np.maximum.at(rank, instant["target"], rank[instant["source"]] + 1)
    return rank


def grace_of(wiring: Wiring, tie: float) -> NDArray[np.float64]:
    """Return how late each group's crossings count, so that what ties with them comes first."""
    return tie * ranks(wiring).astype(np.float64)


@njit
def grouped(group: Any, n_groups: int) -> tuple[Any, Any]:
    """Return a stable order of the spikes by their `group`, and where each group's start in it."""
    starts = np.zeros(n_groups + 1, np.int64)
    for own in group:
        starts[own + 1] += 1
    starts = np.cumsum(starts)
    filled = starts.copy()
    spikes = np.empty(len(group), np.int64)
    for spike, own in enumerate(group):
        spikes[filled[own]] = spike
        filled[own] += 1
    return spikes, starts


@njit(forceinline=True)
def _put(events: Any, row: int, kind: int, spike: int, detail: int) -> None:
    events[row, 0], events[row, 1], events[row, 2] = kind, spike, detail


@njit(cache=True, nogil=True)
def _listed(
    groups: Any, links: Any, grace: Any, group: Any, time: Any, n_spikes: int
) -> tuple[Any, Any]:
    """List the events by kind and then by group, as ties go. That makes runs which merge fast."""
    spikes, starts = grouped(group, len(groups))
    most = 2 * len(spikes)
    for link in links:
        if not link.sparse:
            most += starts[link.source + 1] - starts[link.source]
    events = np.zeros((most, 4), np.int64)
    when = np.empty(most)
    row = 0
    for kind in range(RELEASE + 1):
        for source in range(len(groups)):
            own = spikes[starts[source] : starts[source + 1]]
            if source and kind in (CROSSING, RELEASE):
                for spike in own:
                    pauses = int(kind == RELEASE and spike < n_spikes)
                    _put(events, row, kind, spike, pauses)
                    when[row] = time[spike] + grace[source] + pauses * groups[source].refractory
                    row += 1
            for number, link in enumerate(links):
                instant = source > 0 and link.delay <= 2 * TIE_MS
                of_kind = kind == (INSTANT_ARRIVAL if instant else ARRIVAL)
                if link.sparse or link.source != source or not of_kind:
                    continue
                for spike in own[: np.searchsorted(own, n_spikes)]:
                    _put(events, row, kind, spike, number)
                    when[row] = time[spike] + (grace[source] if instant else link.delay)
                    row += 1
    return events[:row], when[:row]


def ordered_events(
    wiring: Wiring, unit: Indices, time: NDArray[np.float64], n_spikes: int, tie: float
) -> tuple[Indices, NDArray[np.float64]]:
    """Order a trial's events, less arrivals on sparse links, and give the times that they sort at.

    `unit` and `time` have the inputs, the spikes, and from `n_spikes` on the resets.
    """
    grace = grace_of(wiring, tie)
    group = wiring.group_of[unit]
    events, when = _listed(wiring.groups, wiring.links, grace, group, time, n_spikes)
    order = when.argsort(kind="stable")
    return events.take(order, axis=0), when.take(order)
