"""Compiled passes over one trial's events. `replay.py` owns the arrays.

The forward pass rebuilds each neuron's state from the recorded spikes. The backward pass is its
adjoint. Each takes time linear in the number of synaptic events.

Arrivals on sparse links come from a `queue` (see `_arrival_queue.py`), which each pass merges with
the listed events. Without sparse links it is None, and compiles to nothing.

`further` has each unit's bias in 1/ms, and for each group the rates of its further receptors.

The backward pass serves a block of output spikes. It carries lambda, the derivative of an output
time in each neuron's state (V, I and the two boosts), and tbar, its derivative in each spike time.
Going back over each kind of event does this:

- A span without events multiplies lambda by the transpose of the span's exact propagator.
- A crossing of g = V - theta D = 0, with the slope g', takes tbar grad(g) / g' from lambda. Under
  gain control, D involves the whole layer.
- The end of a reset or refractory period takes lambda_V I from that spike's tbar, since a later
  release loses that much charge. Then lambda_V = 0.
- The arrival of a weight w adds (w / tau_s) (lambda_I / tau_s - lambda_V) to the sender's tbar, and
  lambda_I / tau_s to dt/dw.
- An arrival on a boost with the kernel tau adds w lambda_boost / tau to the sender's tbar.
- At a plastic synapse, the efficacy's derivative passes to this spike's time and the previous
  one's.

A spike that a neighbour's reset sets off takes that neighbour's derivative. One that the start of a
bin sets off has none.
"""

import math
from typing import Any

import numpy as np

from spikelemma.analysis.measures._arrival_queue import next_arrivals
from spikelemma.analysis.measures._event_order import ARRIVAL, CROSSING, INSTANT_ARRIVAL, RELEASE
from spikelemma.circuits.description.wiring import FIRST_RECEPTOR
from spikelemma.circuits.jit import AHEAD, njit, prefetch
from spikelemma.circuits.units import TIE_MS

#: What set a crossing's time, unless it is the index of the crossing that set it off.
OWN, BIN_START = -1, -2

#: Rows of the state, and of its adjoint. The currents of further receptors start at FURTHER.
V, CURRENT, PV, SST, FURTHER = range(5)

#: The two factors of each row of the adjoint. See `_rewind`.
OWN_SHARE, V_SHARE = range(2)

#: Columns of the per-crossing counts.
SPIKES, NEURONS, SINCE_RESET = range(3)

#: Columns of the per-crossing tape, and of the tape of plastic arrivals.
SLOPE, THETA, DIVISOR, RELEASE_CURRENT = range(4)
RESOURCES, USE, RECOVERY_LEFT, FACILITATION_LEFT, PREVIOUS = range(5)

#: Up to this many derivatives in the weights stay in the processor's cache, and need no prefetch.
_CACHED = 250_000

#: A spike whose potential is further than this from the threshold did not get there by rising.
_JUMP = 1e-7

#: With rates further apart than this, in 1/ms or over a span, two decays can simply be subtracted.
_APART = 1 / 64

_compile = njit(cache=True, nogil=True, error_model="numpy")

# What allocates nothing does without numba's reference counting, which is atomic and slow.
_BARE = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True}
_helper = njit(no_cfunc_wrapper=True, **_BARE)
_inline = njit(no_cfunc_wrapper=True, forceinline=True, **_BARE)


@_inline
def _row(slot: int) -> int:
    """Return the row of the state that a link adds to."""
    return CURRENT + slot if slot < FIRST_RECEPTOR else FURTHER + slot - FIRST_RECEPTOR


@_inline
def _rate(groups: Any, rates: Any, number: int, slot: int) -> float:
    """Return how fast the current decays that a link into group `number` adds to."""
    further = 0 <= slot - FIRST_RECEPTOR < rates.shape[1]
    return rates[number, slot - FIRST_RECEPTOR] if further else 1 / groups[number].tau_s


@_inline
def _last_reset(group: Any, time: float) -> float:
    """Return when the latest reset between tokens came. It is first among events at its instant."""
    period = group.reset_every
    return np.floor((time + TIE_MS) / period) * period if period else 0.0


@_inline
def _split(group: Any, start: float, end: float) -> tuple[float, float]:
    """Split a span at its last reset between tokens. Without one, the first part is 0."""
    reset = _last_reset(group, end)
    before = reset - start if reset > _last_reset(group, start) else 0.0
    return before, end - start - before


@_inline
def _passage(group: Any, start: float, end: float) -> tuple[float, float, float, float]:
    """Return what is left of V from `start` to `end`, through any resets between tokens.

    Then come the time before the last reset, the time after it, and what that leaves of V.
    """
    before, after = _split(group, start, end)
    kept = math.exp(-group.leak * after) if group.leak else 1.0
    is_reset = _last_reset(group, end) > _last_reset(group, start)
    return 0.0 if is_reset else kept, before, after, kept


@_inline
def _decayed(rate: float, span: float) -> float:
    return math.exp(-rate * span) if rate and span else 1.0


@_inline
def _carried(leak: float, rate: float, passage: Any) -> tuple[float, float]:
    """Return what a passage leaves of a current that decays at `rate`, and what that adds to V."""
    _, before, after, keep_v = passage
    keep, gap = _decayed(rate, after), abs(rate - leak)
    if gap * max(after, 1.0) > _APART:
        to_v = abs(keep_v - keep) / gap
    else:
        to_v = max(keep_v, keep) * (-math.expm1(-gap * after) / gap if gap else after)
    earlier = _decayed(rate, before)
    return earlier * keep, earlier * to_v


@_inline
def _boosts_kept(group: Any, span: float) -> tuple[float, float]:
    return _decayed(group.pv_rate, span), _decayed(group.sst_rate, span)


@_inline
def _follows_v(group: Any) -> bool:
    """Without gain control or a WTA that holds, V matters only at crossings, where it is known."""
    return bool(group.epsilon or group.hold)


@_inline
def _advance_potentials(
    groups: Any, number: int, first: int, last: int, time: float, neurons: Any, further: Any
) -> None:
    """Move V on to `time`, before the currents are moved."""
    group, (state, at, awake, _), (bias, rates) = groups[number], neurons, further
    span, passage, i_to_v = 0.0, (1.0, 0.0, 0.0, 1.0), 0.0
    for unit in range(np.uint64(first), np.uint64(last)):
        if time - at[unit] != span:
            span, passage = time - at[unit], _passage(group, at[unit], time)
            i_to_v = _carried(group.leak, 1 / group.tau_s, passage)[1]
        v = passage[0] * state[unit, V] + i_to_v * state[unit, CURRENT]
        if bias[unit]:
            v += bias[unit] * _carried(group.leak, 0.0, passage)[1]
        for k in range(rates.shape[1]):
            v += _carried(group.leak, rates[number, k], passage)[1] * state[unit, FURTHER + k]
        state[unit, V] = v if awake[unit] else 0.0


@_inline
def _advance(
    groups: Any, number: int, first: int, last: int, time: float, neurons: Any, further: Any
) -> None:
    """Move some neurons of a group on to `time`."""
    group, (state, at, _, heard), rates = groups[number], neurons, further[1]
    if _follows_v(group):
        _advance_potentials(groups, number, first, last, time, neurons, further)
    reset, rate = _last_reset(group, time), 1 / group.tau_s
    span = before = after = 0.0
    keep_i = keep_pv = keep_sst = 1.0
    for unit in range(np.uint64(first), np.uint64(last)):
        if time - at[unit] != span:
            span = time - at[unit]
            before, after = _split(group, at[unit], time)
            keep_i = _decayed(rate, before) * _decayed(rate, after)
            keep_pv, keep_sst = _boosts_kept(group, span)
        if reset and reset > _last_reset(group, at[unit]):
            heard[unit, SINCE_RESET] = 0
        for k in range(rates.shape[1]):
            own = rates[number, k]
            state[unit, FURTHER + k] *= _decayed(own, before) * _decayed(own, after)
        state[unit, CURRENT] *= keep_i
        state[unit, PV] *= keep_pv
        state[unit, SST] *= keep_sst
        at[unit] = time


@_inline
def _drive(state: Any, bias: Any, unit: int) -> float:
    """Return the sum of a neuron's currents and its bias."""
    total = state[unit, CURRENT] + bias[unit]
    for row in range(FURTHER, state.shape[1]):
        total += state[unit, row]
    return total


@_helper
def _linearise(group: Any, unit: int, state: Any, bias: Any, tape: Any) -> float:
    """Fill a crossing's tape, and return by what share V is above the threshold."""
    theta = group.threshold + state[unit, PV] + state[unit, SST]
    theta_slope = -group.pv_rate * state[unit, PV] - group.sst_rate * state[unit, SST]
    divisor, divisor_slope = 1.0, 0.0
    if group.epsilon:
        square = growth = 0.0
        for other in range(group.start, group.start + group.size):
            square += state[other, V] ** 2
            growth += state[other, V] * (_drive(state, bias, other) - group.leak * state[other, V])
        divisor = math.sqrt(group.epsilon + square / group.size)
        divisor_slope = growth / group.size / divisor
    v_slope = _drive(state, bias, unit) - group.leak * theta * divisor
    tape[SLOPE] = v_slope - theta_slope * divisor - theta * divisor_slope
    tape[THETA], tape[DIVISOR] = theta, divisor
    return state[unit, V] / (theta * divisor) - 1 if _follows_v(group) else 0.0


@_inline
def _fetch_state(neurons: Any, known: Any, sparse: Any, synapse: int) -> None:
    """Ask for what an arrival changes in the forward pass. A large circuit's is not in cache."""
    unit = np.uint64(sparse.target[synapse])
    state, at, _, heard = neurons
    prefetch(state[unit], 0)
    prefetch(state[unit], state.shape[1] - 1)
    prefetch(heard[unit], 0)
    prefetch(heard[unit], SINCE_RESET)
    prefetch(at, unit)
    prefetch(known, sparse.entry[synapse])


@_helper
def _deliver(
    groups: Any,
    group_of: Any,
    time_of: Any,
    queue: Any,
    until: float,
    known: Any,
    neurons: tuple[Any, Any, Any, Any],
    further: tuple[Any, Any],
) -> None:
    """Do the forward pass for the queue's arrivals up to and including `until`."""
    sparse, (state, _, _, heard) = queue.sparse, neurons
    while queue.due[0] <= until:
        spike, first, end, slot = next_arrivals(queue, time_of)
        number, time = group_of[sparse.target[first]], time_of[spike] + sparse.delay[first]
        row, rate = _row(slot), _rate(groups, further[1], number, slot)
        for synapse in range(first, min(first + AHEAD, end)):
            _fetch_state(neurons, known, sparse, synapse)
        for synapse in range(first, end):
            if synapse + AHEAD < end:
                _fetch_state(neurons, known, sparse, synapse + AHEAD)
            unit, entry = np.uint64(sparse.target[synapse]), np.uint64(sparse.entry[synapse])
            _advance(groups, number, np.int64(unit), np.int64(unit) + 1, time, neurons, further)
            if row < state.shape[1]:
                state[unit, row] += sparse.weight[synapse] * rate
            heard[unit, SPIKES] += 1
            heard[unit, SINCE_RESET] += 1
            heard[unit, NEURONS] += not known[entry]
            known[entry] = True


@_compile
def forward(
    groups: Any,
    links: Any,
    weights: Any,
    group_of: Any,
    unit_of: Any,
    time_of: Any,
    events: Any,
    known: Any,
    queue: Any,
    further: tuple[Any, Any],
) -> tuple[Any, Any, Any, Any, Any, Any]:
    """Return each crossing's counts, cause and tape, and the tapes of plasticity and gain control.

    `unit_of` and `time_of` cover input spikes and crossings alike. A row of `events` is (kind,
    index of the spike, link, row of a tape); this pass fills the last column, and puts the
    crossing that sets off a cascade first. `known` marks the weights whose sender is already
    counted among the target's causal neurons, or will be by another synapse. For a circuit that
    has more than these kernels model, only the counts mean anything.
    """
    n_units, n_spikes = len(group_of), len(unit_of)
    bias, rates = further
    state, at = np.zeros((n_units, FURTHER + rates.shape[1])), np.zeros(n_units)
    awake, heard = np.ones(n_units, np.bool_), np.zeros((n_units, 3), np.int64)
    neurons = state, at, awake, heard
    last_arrival = np.full((len(links), groups["size"].max()), -1)
    counts, cause = np.zeros((n_spikes, 3), np.int64), np.full(n_spikes, OWN)
    tape = np.zeros((n_spikes, 4))
    n_plastic = n_potentials = 0
    for e in range(len(events)):
        if events[e, 0] == CROSSING:
            group = groups[group_of[unit_of[events[e, 1]]]]
            n_potentials += group.size if group.epsilon else 0
        elif events[e, 0] != RELEASE and links[events[e, 2]].release:
            n_plastic += 1
    plastic, potentials = np.zeros((n_plastic, 5)), np.zeros(n_potentials)
    n_plastic = n_potentials = e = 0

    while e < len(events):
        if queue is not None and queue.due[0] <= queue.when[e]:
            _deliver(groups, group_of, time_of, queue, queue.when[e], known, neurons, further)
        kind, spike = events[e, 0], events[e, 1]
        unit, time = unit_of[spike], time_of[spike]
        number = group_of[unit]
        group = groups[number]
        stop = e + 1
        if kind == RELEASE:
            release = time + events[e, 2] * group.refractory
            _advance(groups, number, unit, unit + 1, release, neurons, further)
            tape[spike, RELEASE_CURRENT], awake[unit] = _drive(state, bias, unit), True
        elif kind == CROSSING:
            if group.epsilon:
                # Neurons that cross at one instant are judged before any of them is reset.
                while (
                    stop < len(events)
                    and events[stop, 0] == CROSSING
                    and time_of[events[stop, 1]] == time
                    and group_of[unit_of[events[stop, 1]]] == group_of[unit]
                ):
                    stop += 1
                end = group.start + group.size
                _advance(groups, number, group.start, end, time, neurons, further)
                for k in range(group.size):
                    potentials[n_potentials + k] = state[group.start + k, V]
            else:
                _advance(groups, number, unit, unit + 1, time, neurons, further)
            highest = -np.inf
            for k in range(e, stop):
                spike = events[k, 1]
                gap = _linearise(group, unit_of[spike], state, bias, tape[spike])
                cause[spike] = (
                    BIN_START if group.hold and gap > _JUMP else OWN if gap > -_JUMP else 0
                )
                events[k, 3] = n_potentials
                if gap > highest:
                    highest, events[k, 1], events[e, 1] = gap, events[e, 1], spike
            cause[events[e, 1]] = min(cause[events[e, 1]], OWN)
            for k in range(e, stop):
                spike = events[k, 1]
                unit = unit_of[spike]
                if cause[spike] == 0:
                    cause[spike] = events[e, 1]
                for column in range(3):
                    counts[spike, column] = heard[unit, column]
                state[unit, V], awake[unit], heard[unit, SINCE_RESET] = 0.0, False, 0
            n_potentials += group.size if group.epsilon else 0
        else:
            link, pre = links[events[e, 2]], unit - group.start
            target, before = groups[link.target], last_arrival[events[e, 2], pre]
            last_arrival[events[e, 2], pre] = e
            efficacy = 1.0
            if link.release:
                row, events[e, 3] = plastic[n_plastic], n_plastic
                row[RESOURCES], row[USE], row[PREVIOUS] = 1.0, link.release, -1
                if before >= 0:
                    old, since = plastic[events[before, 3]], time - time_of[events[before, 1]]
                    row[RECOVERY_LEFT] = math.exp(-since / link.depression)
                    row[FACILITATION_LEFT] = math.exp(-since / link.facilitation)
                    row[RESOURCES] -= (1 - old[RESOURCES] * (1 - old[USE])) * row[RECOVERY_LEFT]
                    row[USE] += old[USE] * (1 - link.release) * row[FACILITATION_LEFT]
                    row[PREVIOUS] = events[before, 1]
                efficacy = row[RESOURCES] * row[USE] / link.release
                n_plastic += 1
            into, scale = _row(link.slot), efficacy
            if into not in (PV, SST):
                scale *= _rate(groups, rates, link.target, link.slot)
            end = target.start + target.size
            _advance(groups, link.target, target.start, end, time + link.delay, neurons, further)
            counted = link.declared or (group.kind == 1 and target.kind > 1)  # `Wiring.counted`
            for post in range(target.size):
                w, unit = weights[link.offset + post * group.size + pre], target.start + post
                if into < state.shape[1]:
                    state[unit, into] += w * scale
                if w and counted:
                    heard[unit, SPIKES] += 1
                    heard[unit, SINCE_RESET] += 1
            if before < 0 and counted:
                for post in range(target.size):
                    synapse = link.offset + post * group.size + pre
                    heard[target.start + post, NEURONS] += (
                        weights[synapse] != 0 and not known[synapse]
                    )
        e = stop
    return counts, cause, tape, plastic, potentials, events


@_inline
def _add(target: Any, row: int, factor: float, source: Any, source_row: int) -> None:
    sums, terms = target[row], source[source_row]
    for column in range(len(sums)):
        sums[column] += factor * terms[column]


@_inline
def _rewind(
    groups: Any, number: int, first: int, last: int, time: float, neurons: Any, rates: Any
) -> None:
    """Take some neurons of a group back to `time`, in their factors alone.

    A row of a neuron's adjoint stands for its factor OWN_SHARE times itself, plus its factor
    V_SHARE times the row of V. That spares an arrival a pass over all rows and columns.
    """
    group, (_, at, live, factors) = groups[number], neurons
    span, passage = 0.0, (1.0, 0.0, 0.0, 1.0)
    keep_i, i_to_v, keep_pv, keep_sst = 1.0, 0.0, 1.0, 1.0
    for unit in range(first, last):
        if live[unit] and at[unit] != time:
            if at[unit] - time != span:
                span, passage = at[unit] - time, _passage(group, time, at[unit])
                keep_i, i_to_v = _carried(group.leak, 1 / group.tau_s, passage)
                keep_pv, keep_sst = _boosts_kept(group, span)
            own = factors[unit]
            _extend(own, CURRENT, keep_i, i_to_v)
            for k in range(rates.shape[1]):
                keep, to_v = _carried(group.leak, rates[number, k], passage)
                _extend(own, FURTHER + k, keep, to_v)
            own[V, OWN_SHARE] *= passage[0]
            own[PV, OWN_SHARE] *= keep_pv
            own[SST, OWN_SHARE] *= keep_sst
        at[unit] = time


@_inline
def _extend(factors: Any, row: int, keep: float, to_v: float) -> None:
    factors[row, OWN_SHARE] *= keep
    factors[row, V_SHARE] = keep * factors[row, V_SHARE] + to_v * factors[V, OWN_SHARE]


@_helper
def _settle(
    groups: Any, number: int, first: int, last: int, time: float, neurons: Any, rates: Any
) -> None:
    """Do `_rewind`, and multiply the factors out. Subnormal numbers would only slow the pass."""
    adjoint, _, _, factors = neurons
    rows = factors.shape[1]
    _rewind(groups, number, first, last, time, neurons, rates)
    for unit in range(first, last):
        v = adjoint[rows * unit + V]
        for row in range(rows - 1, V, -1):
            own_share, v_share = factors[unit, row, OWN_SHARE], factors[unit, row, V_SHARE]
            if own_share != 1 or v_share != 0:
                own = adjoint[rows * unit + row]
                for column in range(len(own)):
                    value = own_share * own[column] + (v_share * v[column] if v_share else 0.0)
                    own[column] = 0.0 if abs(value) < 1e-200 else value
            factors[unit, row, OWN_SHARE], factors[unit, row, V_SHARE] = 1.0, 0.0
        v_share = factors[unit, V, OWN_SHARE]
        if v_share != 1:
            for column in range(len(v)):
                v[column] *= v_share
        factors[unit, V, OWN_SHARE] = 1.0


@_inline
def _unhear(
    neurons: Any, unit: int, row: int, rate: float, weight: float, by_time: Any, by_weight: Any
) -> None:
    """Add to the derivatives in an arrival's time and weight. It adds to a current's `row`."""
    adjoint, _, _, factors = neurons
    v, current = adjoint[factors.shape[1] * unit + V], adjoint[factors.shape[1] * unit + row]
    weight_i, weight_v = rate * factors[unit, row, OWN_SHARE], rate * factors[unit, row, V_SHARE]
    time_i = weight * rate * weight_i
    time_v = weight * rate * (weight_v - factors[unit, V, OWN_SHARE])
    for column in range(len(v)):
        of_i, of_v = current[column], v[column]
        by_time[column] += time_i * of_i + time_v * of_v
        by_weight[column] += weight_i * of_i + weight_v * of_v


@_inline
def _fetch_adjoint(neurons: Any, by_weight: Any, sparse: Any, synapse: int) -> None:
    """Do `_fetch_state` for the backward pass."""
    unit = sparse.target[synapse]
    adjoint, at, _, factors = neurons
    rows = factors.shape[1]
    for row in range(0, rows, 2):
        prefetch(factors[unit, row], 0)
    prefetch(factors[unit, rows - 1], V_SHARE)
    prefetch(adjoint[rows * unit + V], 0)
    prefetch(adjoint[rows * unit + rows - 1], 0)
    prefetch(at, unit)
    prefetch(by_weight[sparse.entry[synapse]], 0)


@_helper
def _undeliver(
    groups: Any,
    group_of: Any,
    time_of: Any,
    queue: Any,
    since: float,
    neurons: tuple[Any, Any, Any, Any],
    results: tuple[Any, Any, Any],
    rates: Any,
) -> None:
    """Do the backward pass for the queue's arrivals after `since`."""
    sparse, live = queue.sparse, neurons[2]
    by_time, by_weight, moved = results
    while queue.due[0] < -since:
        spike, first, end, slot = next_arrivals(queue, time_of)
        number, time = group_of[sparse.target[first]], time_of[spike] + sparse.delay[first]
        row, rate = _row(slot), _rate(groups, rates, number, slot)
        for synapse in range(first, max(first - AHEAD, end), -1):
            _fetch_adjoint(neurons, by_weight, sparse, synapse)
        for synapse in range(first, end, -1):
            if synapse - AHEAD > end:
                _fetch_adjoint(neurons, by_weight, sparse, synapse - AHEAD)
            unit = np.int64(sparse.target[synapse])
            if not live[unit]:
                continue
            _rewind(groups, number, unit, unit + 1, time, neurons, rates)
            moved[spike] = True
            sums = by_time[spike], by_weight[sparse.entry[synapse]]
            _unhear(neurons, unit, row, rate, sparse.weight[synapse], sums[0], sums[1])


@_compile
def backward(
    groups: Any,
    links: Any,
    weights: Any,
    group_of: Any,
    unit_of: Any,
    time_of: Any,
    events: Any,
    tapes: tuple[Any, Any, Any, Any],
    outputs: Any,
    n_weights: int,
    queue: Any,
    rates: Any,
) -> tuple[Any, Any]:
    """Return d(output time)/d(spike time) and d(output time)/d(weight), a column per output."""
    width, n_units, rows = len(outputs), len(group_of), FURTHER + rates.shape[1]
    by_time, by_weight = np.zeros((len(unit_of), width)), np.zeros((n_weights, width))
    adjoint, at = np.zeros((rows * n_units, width)), np.zeros(n_units)
    live, moved = np.zeros(n_units, np.bool_), np.zeros(len(unit_of), np.bool_)
    factors = np.zeros((n_units, rows, 2))
    factors[:, :, OWN_SHARE] = 1.0
    neurons, results = (adjoint, at, live, factors), (by_time, by_weight, moved)
    most = groups["size"].max() if len(tapes[2]) else 0
    by_spent, by_use = np.zeros((len(links) * most, width)), np.zeros((len(links) * most, width))
    synapses = by_spent, by_use, np.zeros((1, width)), np.zeros((1, width))
    for column in range(width):
        by_time[outputs[column], column], moved[outputs[column]] = 1.0, True
    network = groups, links, weights, group_of, unit_of
    _go_back(network, time_of, events, tapes, queue, rates, neurons, results, synapses)
    return by_time, by_weight


@_helper
def _go_back(
    network: tuple[Any, Any, Any, Any, Any],
    time_of: Any,
    events: Any,
    tapes: tuple[Any, Any, Any, Any],
    queue: Any,
    rates: Any,
    neurons: tuple[Any, Any, Any, Any],
    results: tuple[Any, Any, Any],
    synapses: tuple[Any, Any, Any, Any],
) -> None:
    """Do the backward pass, in the arrays that `backward` has made."""
    groups, links, weights, group_of, unit_of = network
    cause, tape, plastic, potentials = tapes
    adjoint, _, live, factors = neurons
    by_time, by_weight, moved = results
    by_spent, by_use, by_efficacy, spare = synapses
    width, rows = by_time.shape[1], factors.shape[1]
    most = len(by_spent) // max(len(links), 1)
    started = False
    for e in range(len(events) - 1, -1, -1):
        kind, spike = events[e, 0], events[e, 1]
        started = started or (kind == CROSSING and moved[spike])
        if not started:
            continue
        if queue is not None and queue.due[0] < -queue.when[e]:
            _undeliver(groups, group_of, time_of, queue, queue.when[e], neurons, results, rates)
        unit, time = unit_of[spike], time_of[spike]
        number = group_of[unit]
        group = groups[number]
        if kind == RELEASE:
            if live[unit]:
                release = time + events[e, 2] * group.refractory
                _settle(groups, number, unit, unit + 1, release, neurons, rates)
                _add(by_time, spike, -tape[spike, RELEASE_CURRENT], adjoint, rows * unit + V)
                moved[spike] = True
                adjoint[rows * unit + V] = 0.0  # V is forgotten at a reset
        elif kind == CROSSING:
            if not moved[spike] or cause[spike] == BIN_START:
                continue
            if cause[spike] != OWN:
                _add(by_time, cause[spike], 1.0, by_time, spike)
                moved[cause[spike]] = True
                continue
            first, last = (
                (group.start, group.start + group.size) if group.epsilon else (unit, unit + 1)
            )
            _settle(groups, number, first, last, time, neurons, rates)
            live[first:last] = True
            delay = 1 / tape[spike, SLOPE]  # per unit that the threshold rises
            _add(adjoint, rows * unit + V, -delay, by_time, spike)
            if group.pv_rate:
                _add(adjoint, rows * unit + PV, delay * tape[spike, DIVISOR], by_time, spike)
            if group.sst_rate:
                _add(adjoint, rows * unit + SST, delay * tape[spike, DIVISOR], by_time, spike)
            if group.epsilon:
                share = delay * tape[spike, THETA] / (tape[spike, DIVISOR] * group.size)
                for k in range(group.size):
                    _add(
                        adjoint,
                        rows * (first + k) + V,
                        share * potentials[events[e, 3] + k],
                        by_time,
                        spike,
                    )
        else:
            link, pre = links[events[e, 2]], unit - group.start
            target, efficacy = groups[link.target], 1.0
            if link.release:
                row = events[e, 3]
                efficacy = plastic[row, RESOURCES] * plastic[row, USE] / link.release
                by_efficacy[:] = 0.0
            end, into = target.start + target.size, _row(link.slot)
            rate = _rate(groups, rates, link.target, link.slot)
            _rewind(groups, link.target, target.start, end, time + link.delay, neurons, rates)
            for post in range(target.size):
                synapse, heard_by = link.offset + post * group.size + pre, target.start + post
                w = weights[synapse]
                if not w or not live[heard_by]:
                    continue
                moved[spike] = True
                if into in (PV, SST):
                    decay = target.pv_rate if into == PV else target.sst_rate
                    share = w * decay * factors[heard_by, into, OWN_SHARE]
                    _add(by_time, spike, share, adjoint, rows * heard_by + into)
                    continue
                sums = by_weight[synapse] if link.declared else spare[0]
                if by_weight.size > _CACHED and link.declared and post + AHEAD < target.size:
                    for column in range(0, width, 8):
                        prefetch(by_weight[synapse + AHEAD * group.size], column)
                if link.release:
                    spare[:] = 0.0
                _unhear(neurons, heard_by, into, rate, w * efficacy, by_time[spike], sums)
                if link.release and not link.declared:
                    _add(by_efficacy, 0, w, spare, 0)
            if link.release and plastic[events[e, 3], PREVIOUS] >= 0:
                old, slot = plastic[events[e, 3]], events[e, 2] * most + pre
                resources, use, previous = old[RESOURCES], old[USE], int(old[PREVIOUS])
                moved[previous] |= moved[spike]
                for column in range(width):
                    direct, spent = by_efficacy[0, column] / link.release, by_spent[slot, column]
                    d_resources = direct * use - spent * (1 - use)
                    d_use = (direct + spent) * resources + by_use[slot, column]
                    d_interval = (
                        d_resources * (1 - resources) / link.depression
                        - d_use * (use - link.release) / link.facilitation
                    )
                    by_time[spike, column] += d_interval
                    by_time[previous, column] -= d_interval
                    by_spent[slot, column] = -d_resources * old[RECOVERY_LEFT]
                    by_use[slot, column] = d_use * (1 - link.release) * old[FACILITATION_LEFT]
    if queue is not None:
        _undeliver(groups, group_of, time_of, queue, -np.inf, neurons, results, rates)


@_helper
def _trace(time_of: Any, queue: Any, since: float, listening: Any, member: Any) -> None:
    """Do `causal_path` for the queue's arrivals after `since`."""
    while queue.due[0] < -since:
        spike, first, end, _ = next_arrivals(queue, time_of)
        for synapse in range(first, end, -1):
            member[spike] |= listening[queue.sparse.target[synapse]]


@_compile
def causal_path(
    groups: Any,
    links: Any,
    weights: Any,
    group_of: Any,
    unit_of: Any,
    time_of: Any,
    events: Any,
    member: Any,
    queue: Any,
) -> None:
    """Mark in `member` every spike from which the spikes already marked can be reached."""
    listening = np.zeros(len(group_of), np.bool_)
    for e in range(len(events) - 1, -1, -1):
        if queue is not None and queue.due[0] < -queue.when[e]:
            _trace(time_of, queue, queue.when[e], listening, member)
        kind, spike = events[e, 0], events[e, 1]
        unit = unit_of[spike]
        group = groups[group_of[unit]]
        if kind == CROSSING and member[spike]:
            listening[unit] = True
            if group.epsilon or group.winners:
                listening[group.start : group.start + group.size] = True
        elif kind in (ARRIVAL, INSTANT_ARRIVAL):
            link = links[events[e, 2]]
            target = groups[link.target]
            for post in range(target.size):
                synapse = link.offset + post * group.size + unit - group.start
                if listening[target.start + post] and weights[synapse]:
                    member[spike] = True
                    break
    if queue is not None:
        _trace(time_of, queue, -np.inf, listening, member)
