"""How spikes reach a layer.

All spikes go into one log, inputs first. Each link reads its source's part of the log through a
cursor, so there is no event queue. A reset without a spike is logged as ~unit. Spikes that have
sparse synapses still to reach wait in their layer's heap, which the layer reads as one more feed.
"""

import math

import numpy as np

from spikelemma.circuits.engines.exact.tables import (
    DENSE,
    NEVER,
    WAITING,
    Floats,
    Integers,
    Outside,
    Row,
    Sparse,
    Table,
    inline,
    inner,
)
from spikelemma.circuits.jit import FETCHED, prefetch

#: The columns of a heap: a spike's next arrival, its own time, the synapses left to reach, the
#: factor on their weights and the row that they add to.
_DUE, _SENT, _NEXT, _END, _SCALE, _SLOT = range(6)
HEAP_COLUMNS = 6


@inline
def seek(feed: Row, units: Integers, times: Floats) -> None:
    """Move a link's cursor on to a spike of its source."""
    for entry in range(np.uint64(feed.head), np.uint64(feed.stop)):
        if 0 <= units[entry] - feed.start < feed.size:
            feed.head, feed.arrival = entry, times[entry] + feed.delay
            return
    feed.head, feed.arrival = feed.stop, NEVER


@inner
def _efficacy(feed: Row, synapse: Row, sent: float) -> float:
    """Take a spike through Tsodyks-Markram synapses, and return its weight relative to rest."""
    gap, release = sent - synapse.last, feed.release
    resources = 1 - synapse.spent * math.exp(-gap / feed.depression)
    synapse.u = release + synapse.u * (1 - release) * math.exp(-gap / feed.facilitation)
    synapse.spent, synapse.last = 1 - resources * (1 - synapse.u), sent
    return synapse.u * resources / release


@inline
def next_feed(layer: Row, feeds: Table) -> Row:
    """Return the link on which the next spike reaches a layer. The layer must have one."""
    best = np.uint64(layer.first_feed)
    for number in range(np.uint64(layer.first_feed + 1), np.uint64(layer.end_feed)):
        if feeds[number].arrival < feeds[best].arrival:
            best = np.uint64(number)
    return feeds[best]


@inner
def _place(heap: Floats, count: int, hole: int, spike: tuple[float, ...]) -> None:
    """Fill a hole in a heap of `count` spikes, moving it up or down to where this one belongs."""
    due = spike[_DUE]
    while True:
        other = (hole - 1) // 2
        if hole == 0 or heap[other, _DUE] <= due:
            other = 2 * hole + 1
            if other + 1 < count and heap[other + 1, _DUE] < heap[other, _DUE]:
                other += 1
            if other >= count or heap[other, _DUE] >= due:
                break
        for column in range(HEAP_COLUMNS):
            heap[hole, column] = heap[other, column]
        hole = other
    for column in range(HEAP_COLUMNS):
        heap[hole, column] = spike[column]


@inline
def scale_of(feed: Row, synapses: Table, units: Integers, times: Floats) -> float:
    """Return the factor on the weights of a link's next spike, and let plasticity take note."""
    if feed.release > 0:
        source = units[np.uint64(feed.head)] - feed.start
        return _efficacy(feed, synapses[feed.memory + source], times[feed.head])
    return 1.0


@inline
def take_dense(layer: Row, feed: Row, units: Integers, times: Floats) -> np.uint64:
    """Take a dense link's next spike, and return where its weights start."""
    source = units[np.uint64(feed.head)] - feed.start
    feed.head += 1
    seek(feed, units, times)
    return np.uint64(feed.offset + source * layer.size)


@inner
def take_sparse(
    feed: Row, waiting: Row, scale: float, units: Integers, times: Floats, sparse: Sparse
) -> tuple[int, int, float]:
    """Take a feed's next spike. Return the range of synapses that it reaches now, and its scale."""
    first, _, _, delay, heaps = sparse
    heap, now = heaps[waiting.offset], feed.arrival
    if feed.kind == WAITING:
        sent, start, end = heap[0, _SENT], int(heap[0, _NEXT]), int(heap[0, _END])
        scale, feed.slot = heap[0, _SCALE], int(heap[0, _SLOT])
        waiting.memory = k = waiting.memory - 1
        last = heap[k, 0], heap[k, 1], heap[k, 2], heap[k, 3], heap[k, 4], heap[k, 5]
        _place(heap, k, 0, last)
    else:
        sender, sent = feed.offset + units[feed.head] - feed.start, times[feed.head]
        start, end = first[sender], first[sender + 1]
        feed.head += 1
        seek(feed, units, times)
    synapse = end if start < end and sent + delay[end - 1] <= now else start
    while synapse < end and sent + delay[synapse] <= now:
        synapse += 1
    if synapse < end:
        waiting.memory = count = waiting.memory + 1
        left = sent + delay[synapse], sent, float(synapse), float(end), scale, float(feed.slot)
        _place(heap, count, count - 1, left)
    waiting.arrival = heap[0, _DUE] if waiting.memory else NEVER
    return start, synapse, scale


@inline
def fetch_synapses(feed: Row, units: Integers, sparse: Sparse) -> None:
    """Ask for the synapses of a link's next spike. A large circuit's are not in the cache."""
    if feed.kind == WAITING or feed.head == feed.stop:
        return
    first, target, weight, delay, _ = sparse
    sender = feed.offset + units[feed.head] - feed.start
    start, end = first[sender], first[sender + 1]
    prefetch(delay, end - 1)
    for synapse in range(start, min(end, start + FETCHED), 8):
        prefetch(target, synapse)
        prefetch(weight, synapse)


@inline
def take_row(
    layer: Row,
    feed: Row,
    feeds: Table,
    synapses: Table,
    weights: Floats,
    units: Integers,
    times: Floats,
    sparse: Sparse,
) -> tuple[np.uint64, float]:
    """Take a link's next spike. Return where its row of weights starts, and the factor on them.

    What a sparse link delivers now is spread into the spare row at the end of `weights`.
    """
    scale = scale_of(feed, synapses, units, times)
    if sparse is not None and feed.kind != DENSE:
        waiting, row = feeds[layer.end_feed - 1], len(weights) - layer.size
        first, end, scale = take_sparse(feed, waiting, scale, units, times, sparse)
        _, target, weight, _, _ = sparse
        for i in range(np.uint64(row), np.uint64(len(weights))):
            weights[i] = 0
        for synapse in range(first, end):
            weights[row + target[synapse] - layer.start] += scale * weight[synapse]
        return np.uint64(row), 1.0
    return take_dense(layer, feed, units, times), scale


@inner
def receive(
    layer: Row,
    feeds: Table,
    synapses: Table,
    weights: Floats,
    cells: Floats,
    units: Integers,
    times: Floats,
    sparse: Sparse,
) -> float:
    """Deliver all that has arrived by now, and return the time of the next arrival."""
    start = np.uint64(layer.start)
    while layer.first_feed < layer.end_feed:
        feed = next_feed(layer, feeds)
        if feed.arrival > layer.now:
            return feed.arrival
        row, scale = take_row(layer, feed, feeds, synapses, weights, units, times, sparse)
        slot = feed.slot
        for i in range(np.uint64(layer.size)):
            cells[slot, start + i] += scale * weights[row + i]
    return NEVER


@inner
def inject(layer: Row, cells: Floats, outside: Outside, until: float) -> float:
    """Deliver what has come from outside by now. Return the time of the next, if before `until`."""
    while outside is not None and layer.injection < layer.end_injection:
        one = outside[0][layer.injection]
        if one.time > layer.now:
            return one.time if one.time < until else until
        cells[one.slot, one.unit] += one.amount
        layer.injection += 1
    return until


@inner
def announce(
    source: Row, layers: Table, feeds: Table, units: Integers, times: Floats, first: int, end: int
) -> None:
    """Show a new stretch of the log to the links that leave `source`."""
    for target in range(len(layers)):
        layer = layers[target]
        for number in range(layer.first_feed, layer.end_feed):
            feed = feeds[number]
            if feed.start == source.start:
                if feed.head == feed.stop:
                    feed.head = first
                feed.stop = end
                seek(feed, units, times)
                if feed.arrival < layer.due:
                    layer.due = feed.arrival
