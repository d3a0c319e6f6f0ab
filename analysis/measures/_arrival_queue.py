"""The arrivals on sparse links, which are too many to list, in order of time or against it.

A flight is one spike on one link, whose synapses are sorted by delay. The flights wait in the order
of their first arrivals. Only the next of them, and those under way, are in a heap, which so stays
small. An arrival sorts at its time, but no earlier than its spike's `earliest`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits.description.wiring import Wiring
from spikelemma.circuits.jit import FETCHED, njit, prefetch

#: Columns of a flight: its spike, its next synapse, the one past its last, and the link's slot.
_SENT, _NEXT, _END, _SLOT = range(4)

#: Entries of `counts`: the flights in the heap, and those that have ever been in it.
_HELD, _ADMITTED = range(2)

_inline = njit(error_model="numpy", _nrt=False, no_cpython_wrapper=True, forceinline=True)


class Queue(NamedTuple):
    """`due` and `order` are the heap, and `starts` is when each flight is first due.

    A `step` of -1 goes back in time, with those times negated. `when` has the times of the trial's
    listed events, going forward. `due[0]` is infinite once the queue is empty.
    """

    when: Any
    due: Any
    order: Any
    counts: Any
    starts: Any
    flights: Any
    earliest: Any
    sparse: Any
    step: int


def _flights(wiring: Wiring, unit: NDArray[np.int64]) -> NDArray[np.int64]:
    """Pair each spike with each sparse link on which it has synapses."""
    parts, first, group = [], wiring.sparse.first, wiring.group_of[unit]
    for link in wiring.links[wiring.links["sparse"] > 0]:
        sent = np.flatnonzero(group == link["source"])
        row = link["row"] + unit[sent] - wiring.groups["start"][link["source"]]
        slot = np.full(len(sent), link["slot"])
        parts.append(np.column_stack([sent, first[row], first[row + 1], slot]))
    flights = np.concatenate(parts)
    return flights[flights[:, _NEXT] < flights[:, _END]]


def queue_of(
    wiring: Wiring, unit: Any, time: Any, earliest: Any, when: Any, step: int
) -> Queue | None:
    """Return a fresh queue for these spikes, or None if none of them has a sparse synapse."""
    flights = _flights(wiring, unit)
    if not len(flights):
        return None
    if step < 0:
        flights[:, [_NEXT, _END]] = flights[:, [_END, _NEXT]] - 1
    sent, synapse = flights[:, _SENT], flights[:, _NEXT]
    starts = step * np.maximum(time[sent] + wiring.sparse.delay[synapse], earliest[sent])
    waiting = np.argsort(starts, kind="stable")
    due, order = np.full(len(flights), starts.min()), np.zeros(len(flights), np.int64)
    heap = due, order, np.ones(2, np.int64)
    return Queue(when, *heap, starts[waiting], flights[waiting], earliest, wiring.sparse, step)


@_inline
def _replace_first(queue: Queue, key: float, flight: int) -> None:
    due, order, hole = queue.due, queue.order, 0
    while 2 * hole + 1 < queue.counts[_HELD]:
        child = 2 * hole + 1
        if child + 1 < queue.counts[_HELD] and due[child + 1] < due[child]:
            child += 1
        if due[child] >= key:
            break
        due[hole], order[hole], hole = due[child], order[child], child
    due[hole], order[hole] = key, flight


@_inline
def _admit(queue: Queue) -> None:
    """Put the next flight in the heap, and ask for its synapses, which are not in the cache."""
    due, order, sparse = queue.due, queue.order, queue.sparse
    hole, flight = queue.counts[_HELD], queue.counts[_ADMITTED]
    queue.counts[_HELD] += 1
    queue.counts[_ADMITTED] += 1
    while hole and due[(hole - 1) // 2] > queue.starts[flight]:
        parent = (hole - 1) // 2
        due[hole], order[hole], hole = due[parent], order[parent], parent
    due[hole], order[hole] = queue.starts[flight], flight
    first, end = queue.flights[flight, _NEXT], queue.flights[flight, _END]
    for count in range(0, min(abs(end - first), FETCHED), 8):
        synapse = first + queue.step * count
        prefetch(sparse.target, synapse)
        prefetch(sparse.weight, synapse)
        prefetch(sparse.delay, synapse)
        prefetch(sparse.entry, synapse)


@_inline
def next_arrivals(queue: Queue, time_of: Any) -> tuple[int, int, int, int]:
    """Take the first flight's synapses of one delay off the queue.

    Return its spike, the first of those synapses and the one past the last, and its slot.
    """
    flight, step, delay = queue.order[0], queue.step, queue.sparse.delay
    own = queue.flights[flight]
    spike, first = own[_SENT], own[_NEXT]
    end = first + step
    while end != own[_END] and delay[end] == delay[first]:
        end += step
    own[_NEXT] = end
    if end != own[_END]:
        key = step * max(time_of[spike] + delay[end], queue.earliest[spike])
        _replace_first(queue, key, flight)
    else:
        queue.counts[_HELD] -= 1
        last = queue.counts[_HELD]
        _replace_first(queue, queue.due[last] if last else np.inf, queue.order[last])
    if flight + 1 == queue.counts[_ADMITTED] < len(queue.flights):
        _admit(queue)
    return spike, first, end, own[_SLOT]
