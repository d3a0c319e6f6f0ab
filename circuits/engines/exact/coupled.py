"""Move a layer as one from each event to the next, which allows every mechanism."""

import math

import numpy as np

from spikelemma.circuits.engines.exact.arrivals import inject, receive
from spikelemma.circuits.engines.exact.crossings import (
    ceiling,
    course,
    decay,
    fixed_crossing,
    general_crossing,
    general_divisor,
    moving_crossing,
    positive,
    propagator,
)
from spikelemma.circuits.engines.exact.tables import (
    CROSSING,
    DONE,
    EVENT_COST,
    FIRED,
    FULL,
    LISTED,
    NEVER,
    PAUSE,
    PV,
    RECEPTORS,
    RELEASE,
    RESET,
    SST,
    WON,
    Floats,
    Integers,
    Outside,
    Passage,
    Q,
    Row,
    Sparse,
    Table,
    V,
    inline,
    inner,
)
from spikelemma.circuits.units import TIE_MS


@inline
def passage_of(layer: Row, span: float) -> Passage:
    keep_pv = keep_sst = 0.0
    if layer.boosted:
        keep_pv = decay(layer.pv_rate * span)
        keep_sst = decay(layer.sst_rate * span)
    return span, propagator(span, layer.rate, layer.leak), keep_pv, keep_sst


@inline
def drift(layer: Row, cells: Floats, outside: Outside, passage: Passage) -> None:
    """Move a layer on by a span in which nothing happens."""
    span, (a, b, k), keep_pv, keep_sst = passage
    now, start, end = layer.now, np.uint64(layer.start), np.uint64(layer.start + layer.size)
    if outside is not None and layer.general:
        for neuron in range(layer.start, layer.start + layer.size):
            cells[V, neuron] = course(layer, cells, neuron, span)[0]
            cells[Q, neuron] *= k
            for row in range(RECEPTORS, RECEPTORS + 2 * layer.receptors, 2):
                cells[row, neuron] *= decay(cells[row + 1, neuron] * span)
    else:
        for unit in range(start, end):
            v, q = cells[V, unit], cells[Q, unit]
            cells[V, unit] = a * v + b * q if cells[RELEASE, unit] <= now else 0.0
            cells[Q, unit] = k * q
    if layer.boosted:
        for unit in range(start, end):
            cells[PV, unit] *= keep_pv
            cells[SST, unit] *= keep_sst


@inline
def next_release(layer: Row, cells: Floats, until: float) -> float:
    """Return the next end of a refractory period, or `until` if that is sooner."""
    if layer.refractory == 0:
        return until
    now = layer.now
    for unit in range(np.uint64(layer.start), np.uint64(layer.start + layer.size)):
        release = cells[RELEASE, unit] if cells[RELEASE, unit] > now else NEVER
        until = release if release < until else until
    return until


@inline
def _loses(layer: Row, cells: Floats, unit: int) -> bool:
    return 0 < layer.winners <= layer.taken and cells[WON, unit] != layer.bin_end


@inline
def _is_held(layer: Row, cells: Floats, unit: int) -> bool:
    """Silence resets a loser that crosses in it, so there only its crossing tells."""
    if layer.silent_until > 0:
        return cells[WON, unit] == -layer.bin_end
    return _loses(layer, cells, unit)


@inline
def _cannot_fire(layer: Row, cells: Floats, unit: int) -> bool:
    return (
        cells[RELEASE, unit] > layer.now
        or 0 < layer.cap <= cells[FIRED, unit]
        or (layer.hold != 0 and _is_held(layer, cells, unit))
    )


@inline
def reset_unit(layer: Row, cells: Floats, unit: int, time: float, spiked: bool) -> None:
    cells[V, unit] = cells[RESET, unit] if layer.general else 0.0
    if spiked:
        cells[RELEASE, unit] = time + (cells[PAUSE, unit] if layer.general else layer.refractory)


@inner
def _first_general_crossing(layer: Row, cells: Floats, span: float) -> float:
    """Do `_first_crossing` in a general layer."""
    first, gain = NEVER, general_divisor(layer, cells, 0.0)
    for unit in range(layer.start, layer.start + layer.size):
        cells[CROSSING, unit] = NEVER
        if not _cannot_fire(layer, cells, unit):
            time = general_crossing(layer, cells, unit, span, gain)
            if time <= span:
                cells[CROSSING, unit] = first = span = time
    return first


@inline
def _mean_products(layer: Row, cells: Floats) -> tuple[float, float, float]:
    """Return the layer's means of v v, v q and q q. A refractory neuron's q moves nothing."""
    vv = vq = qq = 0.0
    for unit in range(np.uint64(layer.start), np.uint64(layer.start + layer.size)):
        v = cells[V, unit]
        q = cells[Q, unit] if cells[RELEASE, unit] <= layer.now else 0.0
        vv, vq, qq = vv + v * v, vq + v * q, qq + q * q
    return vv / layer.size, vq / layer.size, qq / layer.size


@inline
def _list_near(layer: Row, cells: Floats, passage: Passage, least_divisor: float) -> np.uint64:
    """List the neurons that may cross in a passage, and return the column past the last of them."""
    _, (a, _, k), keep_pv, keep_sst = passage
    c = 1 - layer.leak / layer.rate * (1 - k)
    end = np.uint64(layer.start)
    for unit in range(np.uint64(layer.start), np.uint64(layer.start + layer.size)):
        cells[CROSSING, unit] = NEVER
        v, q = cells[V, unit], cells[Q, unit]
        least_theta = layer.threshold + keep_pv * cells[PV, unit] + keep_sst * cells[SST, unit]
        least = least_theta * least_divisor
        far = (v < least) & (ceiling(v, q, a, c, k) < least)
        cells[LISTED, end] = np.int64(unit)
        end += np.uint64(not (far | (cells[RELEASE, unit] > layer.now)))
    return end


@inline
def _likeliest_first(
    cells: Floats, start: np.uint64, end: np.uint64, threshold: float, divisor: float
) -> None:
    """Head the list with the neuron that seems to cross first, which cuts the others' search."""
    best, soonest = start, NEVER
    for place in range(start, end):
        unit = np.uint64(np.int64(cells[LISTED, place]))
        theta = threshold + cells[PV, unit] + cells[SST, unit]
        wait = (theta * divisor - cells[V, unit]) / positive(cells[Q, unit])
        best = np.uint64(place) if wait < soonest else best
        soonest = wait if wait < soonest else soonest
    cells[LISTED, start], cells[LISTED, best] = cells[LISTED, best], cells[LISTED, start]


@inline
def _first_crossing(layer: Row, cells: Floats, passage: Passage) -> float:
    """Return how soon a neuron crosses, if in this passage, and note it for all that do then."""
    span, (a, _, k), _, _ = passage
    rate, leak = layer.rate, layer.leak
    vv = vq = qq = 0.0
    least_divisor = 1.0
    if layer.epsilon > 0:
        vv, vq, qq = _mean_products(layer, cells)
        least_rms = positive(a * math.sqrt(vv) - (1 - k) * math.sqrt(qq))
        least_divisor = math.sqrt(layer.epsilon + least_rms * least_rms)
    start, end = np.uint64(layer.start), _list_near(layer, cells, passage, least_divisor)
    if end > start + np.uint64(1):
        _likeliest_first(cells, start, end, layer.threshold, least_divisor)
    first = NEVER
    for place in range(start, end):
        unit = np.uint64(np.int64(cells[LISTED, place]))
        if _cannot_fire(layer, cells, unit):
            continue
        # Neither solver's steps depend on `span`, so equal neurons tie exactly as it shrinks.
        if layer.boosted or layer.epsilon > 0:
            time = moving_crossing(layer, cells, unit, span, vv, vq, qq)
        else:
            time = fixed_crossing(cells[V, unit], cells[Q, unit], span, rate, leak, layer.threshold)
        if time <= span:
            cells[CROSSING, unit] = first = span = time
    return first


@inline
def _open_bin(layer: Row) -> None:
    if layer.winners > 0 and layer.now + TIE_MS >= layer.bin_end:
        number = np.floor((layer.now + TIE_MS) / layer.bin) + 1
        if number * layer.bin <= layer.now + TIE_MS:
            number += 1
        layer.bin_end, layer.taken = number * layer.bin, 0


@inline
def reset_if_due(layer: Row, cells: Floats) -> None:
    if layer.now >= layer.next_reset:
        for unit in range(layer.start, layer.start + layer.size):
            if cells[RELEASE, unit] < layer.now:
                cells[V, unit] = 0
        schedule_reset(layer)


@inline
def schedule_reset(layer: Row) -> None:
    layer.next_reset = (np.rint(layer.next_reset / layer.reset_every) + 1) * layer.reset_every


@inner
def run_coupled(
    trial: Row,
    layer: Row,
    feeds: Table,
    synapses: Table,
    weights: Floats,
    cells: Floats,
    units: Integers,
    times: Floats,
    sparse: Sparse,
    outside: Outside,
) -> int:
    """Run a layer as one, from each arrival, crossing, release, bin or reset to the next.

    In a loop, it stops before the first event that a spike not yet fired could arrive ahead of.
    """
    horizon = layer.due + layer.lookahead
    while trial.fuel > 0:
        trial.fuel -= 8 * layer.size + EVENT_COST
        until = receive(layer, feeds, synapses, weights, cells, units, times, sparse)
        until = inject(layer, cells, outside, until)
        until = next_release(layer, cells, until if until < trial.end else trial.end)
        _open_bin(layer)
        if layer.hold and layer.taken == layer.winners and layer.bin_end < until:
            until = layer.bin_end
        reset_if_due(layer, cells)
        until = layer.next_reset if layer.next_reset < until else until
        span = positive(until - layer.base - layer.elapsed)
        passage = passage_of(layer, span)
        if outside is not None and layer.general:
            first = _first_general_crossing(layer, cells, span)
        else:
            first = _first_crossing(layer, cells, passage)
        crossing = layer.base + (layer.elapsed + first)
        if crossing + TIE_MS >= layer.next_reset:
            first = crossing = NEVER
        due = crossing if crossing < until else until
        if first > span and until == trial.end:
            due = NEVER
        if due > horizon or due == NEVER:
            layer.due = due
            break
        if first < span:
            passage = passage_of(layer, first)
        drift(layer, cells, outside, passage)
        layer.now = layer.due = due
        if first > span:
            layer.base, layer.elapsed = until, 0.0
            continue
        layer.elapsed += first
        _open_bin(layer)
        silent = layer.silent_from <= due + TIE_MS < layer.silent_until
        for unit in range(np.uint64(layer.start), np.uint64(layer.start + layer.size)):
            if cells[CROSSING, unit] != first:
                continue
            loses = silent or _loses(layer, cells, unit)
            if loses and layer.hold and not silent:
                cells[WON, unit] = -layer.bin_end
                continue
            if trial.logged == len(units):
                return FULL
            units[trial.logged] = ~np.int64(unit) if loses else np.int64(unit)
            times[trial.logged] = due
            trial.logged += 1
            reset_unit(layer, cells, unit, due, not loses)
            if not loses:
                cells[FIRED, unit] += 1
                layer.taken += cells[WON, unit] != layer.bin_end
                cells[WON, unit] = layer.bin_end
    return DONE
