"""Put logged spikes in order of time: those that a layer has just fired, and a whole trial's."""

from typing import Any

import numpy as np

from spikelemma.circuits.engines.exact.tables import (
    SORT_KEY,
    SORT_MAX,
    SORT_TIME,
    SORT_UNIT,
    Floats,
    Integers,
    cached,
    inline,
    inner,
)
from spikelemma.circuits.units import TIE_MS


@inline
def _rank_sort(
    cells: Floats, units: Integers, times: Floats, first: int, end: int, now: float, span: float
) -> None:
    """Nearly sort the spikes of a span by counting earlier keys, with no branch to mispredict.

    A key is 32 bits, so that many fit a vector: a rounded time, and then the spike's place.
    """
    start, count = np.uint64(first), np.uint64(end - first)
    keys, scale = cells[SORT_KEY].view(np.int32), (2**30 // SORT_MAX) / max(span, TIE_MS)
    padded = np.uint64(end - first + 31 & -32)
    for i in range(count):
        cells[SORT_TIME, i], cells[SORT_UNIT, i] = times[start + i], units[start + i]
        keys[i] = np.int32((times[start + i] - now) * scale) * SORT_MAX + np.int32(i)
    for i in range(count, padded):
        keys[i] = 2**31 - 1
    for i in range(count):
        key, rank = keys[i], np.int32(0)
        for j in range(padded):
            rank = np.int32(rank + (keys[j] < key))
        place = start + np.uint32(rank)
        units[place], times[place] = cells[SORT_UNIT, i], cells[SORT_TIME, i]


@inline
def _insertion_sort(values: Any, keys: Any, first: int, end: int, gap: int) -> None:
    """Sort the entries of a stretch that are `gap` apart by their keys."""
    least, step = np.uint64(first + gap), np.uint64(gap)
    for entry in range(least, np.uint64(end)):
        value, key, place = values[entry], keys[entry], np.uint64(entry)
        while place >= least and keys[place - step] > key:
            values[place], keys[place] = values[place - step], keys[place - step]
            place -= step
        values[place], keys[place] = value, key


@inline
def _shell_sort(values: Any, keys: Any, first: int, end: int) -> None:
    gap = end - first
    while gap >= 16:
        gap = gap * 4 // 11 | 1
        _insertion_sort(values, keys, first, end, gap)
    _insertion_sort(values, keys, first, end, 1)


@inner
def sort_spikes(
    cells: Floats, units: Integers, times: Floats, first: int, end: int, now: float, span: float
) -> None:
    """Sort the spikes of a span by time, in place. Very many take Shell's method."""
    if end - first > SORT_MAX:
        _shell_sort(units, times, first, end)
        return
    if end - first > 6:
        _rank_sort(cells, units, times, first, end, now, span)
    _insertion_sort(units, times, first, end, 1)


@inner
def _sort_ties(units: Integers, times: Floats) -> None:
    """Sort the events of each instant by their unit."""
    first, mixed = 0, False
    for end in range(1, len(units) + 1):
        if end < len(units) and times[end] == times[first]:
            mixed |= units[end] < units[end - 1]
            continue
        if mixed:
            _shell_sort(times, units, first, end)
        first, mixed = end, False


@cached
def sort_log(
    units: Integers, times: Floats, order: Integers, to_units: Integers, to_times: Floats
) -> int:
    """Copy a log's spikes, and then its resets, as `Events` has them. Return the number of spikes.

    `order` sorts the log's times.
    """
    n_spikes = 0
    for unit in units:
        n_spikes += unit >= 0
    spike, reset = 0, n_spikes
    for entry in order:
        if units[entry] >= 0:
            to_units[spike], to_times[spike] = units[entry], times[entry]
            spike += 1
        else:
            to_units[reset], to_times[reset] = ~units[entry], times[entry]
            reset += 1
    _sort_ties(to_units[:n_spikes], to_times[:n_spikes])
    _sort_ties(to_units[n_spikes:], to_times[n_spikes:])
    return n_spikes
