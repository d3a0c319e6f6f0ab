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
    inline,
    inner,
)
from spikelemma.circuits.jit import njit
from spikelemma.circuits.units import TIE_MS

Columns = tuple[Integers, Integers, Floats]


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


@njit
def _columns(trial: int, count: int) -> Columns:
    return np.full(count, trial), np.empty(count, np.int64), np.empty(count)


@njit(cache=True, nogil=True)
def logged_events(
    trial: int, units: Integers, times: Floats, order: Integers
) -> tuple[Columns, Columns]:
    """Return a log's spikes and its resets as the columns of `Events`. `order` sorts its times."""
    n_resets = 0
    for unit in units:
        n_resets += unit < 0
    spikes = _columns(trial, len(units) - n_resets)
    resets = _columns(trial, n_resets)
    spike = 0
    for place, entry in enumerate(order):
        if units[entry] >= 0:
            spikes[1][spike], spikes[2][spike] = units[entry], times[entry]
            spike += 1
        else:
            resets[1][place - spike], resets[2][place - spike] = ~units[entry], times[entry]
    _sort_ties(spikes[1], spikes[2])
    _sort_ties(resets[1], resets[2])
    return spikes, resets
