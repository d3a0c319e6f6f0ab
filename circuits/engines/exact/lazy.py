"""Move only the neurons that an arrival reaches, in a layer whose neurons are independent.

Each neuron has a clock of its own, and knows a time before which it cannot fire. It is left alone
until then, or until its next arrival. So the cost follows the synaptic events. Its numbers lie
together in one row of a table, and the row CROSSING of `cells` repeats when each neuron is due.
"""

import math
from typing import Any

import numpy as np

from spikelemma.circuits.engines.exact.arrivals import (
    fetch_synapses,
    next_feed,
    scale_of,
    take_dense,
    take_sparse,
)
from spikelemma.circuits.engines.exact.coupled import schedule_reset
from spikelemma.circuits.engines.exact.crossings import (
    SERIES,
    STALL,
    positive,
    propagator,
    safe_step,
    spent_in,
)
from spikelemma.circuits.engines.exact.sorting import sort_spikes
from spikelemma.circuits.engines.exact.tables import (
    CROSSING,
    DENSE,
    DONE,
    EVENT_COST,
    FULL,
    NEVER,
    PV,
    RECEPTORS,
    SST,
    Floats,
    Integers,
    Outside,
    Q,
    Row,
    Sparse,
    Table,
    V,
    inline,
    inner,
)
from spikelemma.circuits.jit import AHEAD, prefetch
from spikelemma.circuits.units import TIE_MS

#: The columns of a neuron's row, after its charge, boosts and potential, which are as in `cells`.
#: Its state is that of the time _AT. It can go on by _STEP, to _DUE_AT, without firing. That is
#: the end of its refractory period if it is _RESTING. _LEVEL is how far it must pass the threshold.
_AT, _STEP, _DUE_AT, _RESTING, _LEVEL, _SPIKES = range(V + 1, V + 7)

#: Its row ends with the further rows of `cells`, from LEAK on.
FURTHER = _SPIKES + 1
_LEAK, _THETA, _RESET, _PAUSE, _BIAS, _RECEPTORS = range(FURTHER, FURTHER + 6)

#: A turn ends after this many arrivals, so that Ctrl-C is heard. It must not depend on the fuel,
#: since the order of tied spikes in the log depends on it.
_TURN = 250_000

#: A neuron is fetched this many places before its visit.
_AHEAD_OF_VISITS = 64


@inline
def _lost(x: float) -> float:
    """Return 1 - exp(-x). Most spans take the same branch, which the processor then foresees."""
    if x > 16 * SERIES:
        return 1 - math.exp(-x)
    lost = spent_in(x * (1 / 16))
    for _ in range(4):
        lost *= 2 - lost
    return lost


@inline
def _discharge(
    q: float, rate: float, leak: float, leaked: float, span: float
) -> tuple[float, float]:
    """Return what a charge adds to v in a span in which v loses `leaked`, and what is left."""
    if rate > leak:
        kept, lost = q - leaked * q, _lost((rate - leak) * span)
        return lost * kept * (rate / (rate - leak)), kept - lost * kept
    _, b, k = propagator(span, rate, leak)
    return b * q, k * q


@inline
def _move(layer: Row, own: Floats, span: float) -> None:
    """Move a neuron's state on by a span in which nothing happens to it."""
    leak, held = own[_LEAK], own[_BIAS]
    leaked = _lost(leak * span)
    gained, own[Q] = _discharge(own[Q], layer.rate, leak, leaked, span)
    for k in range(np.uint64(layer.receptors)):
        charge = np.uint64(_RECEPTORS) + k + k
        rate = own[charge + np.uint64(1)]
        if rate == 0:
            held += own[charge]
        else:
            more, own[charge] = _discharge(own[charge], rate, leak, leaked, span)
            gained += more
    if not own[_RESTING]:
        gained += held * (leaked / (1000 * leak) if leak else span / 1000)
        own[V] += gained - leaked * own[V]
    if layer.pv_rate:
        own[PV] -= own[PV] * _lost(layer.pv_rate * span)
    if layer.sst_rate:
        own[SST] -= own[SST] * _lost(layer.sst_rate * span)


@inline
def _look_ahead(layer: Row, own: Floats) -> tuple[float, float, float]:
    """Return how far v is short of the threshold, how fast it closes in, and a safe step.

    The step goes to the root of a parabola that stays above v for all later times, as in
    `crossings.course`. Boosts are convex, and so lie above their tangent.
    """
    leak, current = own[_LEAK], layer.rate * own[Q]
    slope = current + own[_BIAS] * 0.001 - leak * own[V]
    bend = layer.rate * positive(-current) + leak * positive(current)
    for k in range(np.uint64(layer.receptors)):
        charge = np.uint64(_RECEPTORS) + k + k
        rate = own[charge + np.uint64(1)]
        current = rate * own[charge]
        slope += current if rate else own[charge] * 0.001
        bend += rate * positive(-current) + leak * positive(current)
    bend += leak * positive(-slope)
    slope += layer.pv_rate * own[PV] + layer.sst_rate * own[SST]
    short = own[_LEVEL] + (own[_THETA] + own[PV] + own[SST]) - own[V]
    step = safe_step(short, slope, bend)
    return short, slope, step if step < NEVER else NEVER


@inline
def _fire(trial: Row, layer: Row, own: Floats, unit: int, units: Integers, times: Floats) -> float:
    """Reset a neuron that has crossed and log that. Return for how long it cannot fire again."""
    now = own[_AT]
    silent = layer.silent_from <= now + TIE_MS < layer.silent_until
    if trial.logged < len(units):
        units[trial.logged], times[trial.logged] = ~unit if silent else unit, now
    trial.logged += 1
    own[V], own[_LEVEL] = own[_RESET], 0.0
    if silent:
        return 0.0
    own[_SPIKES] += 1
    pause = NEVER if own[_SPIKES] == layer.cap else own[_PAUSE]
    own[_RESTING] = pause > 0
    return pause


@inner
def _visit(
    trial: Row, layer: Row, own: Floats, unit: int, units: Integers, times: Floats, limit: float
) -> float:
    """Take a neuron's step, and let it wake or fire there. Return when it is due again."""
    _move(layer, own, own[_STEP])
    own[_AT], own[_RESTING] = own[_DUE_AT], 0.0
    short, slope, step = _look_ahead(layer, own)
    if step * (layer.rate + own[_LEAK] + layer.pv_rate + layer.sst_rate) <= 1e-12:
        stall = STALL * own[_THETA]
        if own[_LEVEL] > 0 or short <= -stall or slope >= stall * layer.rate:
            _move(layer, own, step)
            own[_AT] = min(own[_AT] + step, limit)
            step = _fire(trial, layer, own, unit, units, times)
        else:
            own[_LEVEL] = stall  # v crept here; it fires only if it goes on past rounding
    own[_STEP], own[_DUE_AT] = step, own[_AT] + step
    return own[_DUE_AT]


@inline
def _bring(
    trial: Row, layer: Row, own: Floats, unit: int, units: Integers, times: Floats, now: float
) -> None:
    """Bring a neuron to an event. Those of one instant all come before it is looked at again."""
    while own[_DUE_AT] <= now and own[_AT] < now and _may_visit(trial, layer, own[_DUE_AT], units):
        _visit(trial, layer, own, unit, units, times, now)
    _move(layer, own, now - own[_AT])
    own[_AT] = now


@inline
def _may_visit(trial: Row, layer: Row, due: float, units: Integers) -> bool:
    """A reset between tokens comes before a crossing that ties with it."""
    return due + TIE_MS < layer.next_reset and trial.logged <= len(units)


@inline
def _aim(layer: Row, own: Floats) -> float:
    """Choose a neuron's next step after an event, and return when it is due."""
    if own[_RESTING]:
        own[_STEP] = own[_DUE_AT] - own[_AT]
    else:
        own[_LEVEL] = 0.0
        own[_STEP] = _look_ahead(layer, own)[2]
        own[_DUE_AT] = own[_AT] + own[_STEP]
    return own[_DUE_AT]


@inline
def _fetch(neurons: Floats, cells: Floats, unit: np.uint64) -> None:
    """Ask for a neuron's numbers ahead of their use. A large circuit's are not in the cache."""
    prefetch(cells[CROSSING], unit)
    for column in range(0, neurons.shape[1], 8):
        prefetch(neurons[unit], column)
    prefetch(neurons[unit], neurons.shape[1] - 1)


@inline
def _hear(state: tuple[Any, ...], now: float, unit: np.uint64, row: int, amount: float) -> None:
    """Give one neuron an arrival, which adds to what `cells` would have in `row`."""
    trial, layer, neurons, cells, units, times = state
    own = neurons[unit]
    _bring(trial, layer, own, np.int64(unit), units, times, now)
    own[np.uint64(row if row < RECEPTORS else row - RECEPTORS + _RECEPTORS)] += amount
    cells[CROSSING, unit] = _aim(layer, own)


@inline
def _next_arrival(layer: Row, feeds: Table, injections: Table) -> tuple[float, bool]:
    """Return when the next arrival reaches a layer, and whether it comes from outside."""
    spike = next_feed(layer, feeds).arrival if layer.first_feed < layer.end_feed else NEVER
    if layer.injection < layer.end_injection and injections[layer.injection].time < spike:
        return injections[layer.injection].time, True
    return spike, False


@inner
def _deliver(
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
    limit: float,
) -> float:
    """Deliver all that arrives up to `limit`, or up to the earlier time that it returns."""
    injections, neurons = outside
    _, target, weight, _, _ = sparse
    state, work = (trial, layer, neurons, cells, units, times), 0
    while True:
        now, injected = _next_arrival(layer, feeds, injections)
        if now > limit:
            break
        if injected:
            one = injections[layer.injection]
            _hear(state, now, np.uint64(one.unit), np.int64(one.slot), one.amount)
            layer.injection += 1
        else:
            feed = next_feed(layer, feeds)
            scale = scale_of(feed, synapses, units, times)
            if feed.kind == DENSE:
                row = np.int64(take_dense(layer, feed, units, times)) - layer.start
                for unit in range(layer.start, layer.start + layer.size):
                    amount = scale * weights[row + unit]
                    if amount:
                        _hear(state, now, np.uint64(unit), feed.slot, amount)
                work += layer.size
            else:
                waiting = feeds[layer.end_feed - 1]
                first, end, scale = take_sparse(feed, waiting, scale, units, times, sparse)
                for k in range(np.uint64(first), np.uint64(min(first + AHEAD, end))):
                    _fetch(neurons, cells, np.uint64(target[k]))
                fetch_synapses(feed, units, sparse)
                for k in range(np.uint64(first), np.uint64(end)):
                    if k + np.uint64(AHEAD) < np.uint64(end):
                        _fetch(neurons, cells, np.uint64(target[k + np.uint64(AHEAD)]))
                    _hear(state, now, np.uint64(target[k]), feed.slot, scale * weight[k])
                work += end - first
        work += 1
        if work > _TURN:
            limit = now
    trial.fuel -= EVENT_COST * work
    return limit


@inner
def run_lazy(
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
    """Run a layer for one turn, which in a loop ends before a spike not yet fired could arrive."""
    injections, neurons = outside
    before, start = trial.logged, layer.due
    limit = min(start + layer.lookahead, layer.next_reset, trial.end)
    state = trial, layer, feeds, synapses, weights, cells, units, times
    limit = _deliver(*state, sparse, outside, limit)
    soonest = _next_arrival(layer, feeds, injections)[0]
    end = np.uint64(layer.start + layer.size)
    for unit in range(np.uint64(layer.start), end):
        later = unit + np.uint64(_AHEAD_OF_VISITS)
        if later < end and cells[CROSSING, later] <= limit:
            _fetch(neurons, cells, later)
        due = cells[CROSSING, unit]
        while due <= limit and _may_visit(trial, layer, due, units):
            due = _visit(trial, layer, neurons[unit], np.int64(unit), units, times, limit)
            cells[CROSSING, unit] = due
        if limit == layer.next_reset:
            own = neurons[unit]
            _bring(trial, layer, own, np.int64(unit), units, times, limit)
            if not own[_RESTING]:
                own[V] = 0.0
            cells[CROSSING, unit] = due = _aim(layer, own)
        soonest = due if due < soonest else soonest
    if trial.logged > len(units):
        return FULL
    if limit == layer.next_reset:
        schedule_reset(layer)
    layer.due = soonest if soonest + TIE_MS < layer.next_reset else layer.next_reset
    trial.fuel -= layer.size + EVENT_COST * (1 + trial.logged - before)
    sort_spikes(cells, units, times, before, trial.logged, start, limit - start)
    return DONE
