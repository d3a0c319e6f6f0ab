"""The sums of the derivatives of one trial's spikes, and the largest of them."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spikelemma.analysis.measures._response_kernels import TIMES, WEIGHTS, Responses
from spikelemma.analysis.measures.replay import Array, Indices, Replay
from spikelemma.analysis.measures.rounding import lost_to_rounding
from spikelemma.circuits.jit import njit

#: The most spikes times events of the trial for which every spike is differentiated in the weights.
#: That many take about a second with the hand-written kernels, and so many times longer without.
WORK, _GENERATED_COST = 2e9, 4

#: With less work than this, building the graph for forward passes would not pay.
_WORTH_A_GRAPH = 3e7

#: Forward passes serve about this many inputs or weights in the time of one spike's backward pass.
_FORWARD_LEAD = 3

#: The spikes that are differentiated in the weights where there are too many: one pass.
_SAMPLE = 64

#: The share of `l1_times` that the effective inputs carry, less an allowance for rounding.
_SHARE = 0.9 * (1 - 1e-12)

#: To find the effective inputs, so many derivatives are held, and those of so many spikes sorted.
_HELD, _SORTED = 16_000_000, 256


class Norms(NamedTuple):
    """The sensitivities of some spikes of one trial. What was not measured is NaN."""

    spikes: Indices
    l1_times: Array
    l1_weights: Array
    effective_inputs: Array

    def lost(self, replay: Replay) -> NDArray[np.bool_]:
        """Mark the spikes that are lost to rounding."""
        return lost_to_rounding(replay, self.spikes, self.l1_times, self.l1_weights)


class Largest(NamedTuple):
    """The local Lipschitz constants of a trial.

    One is NaN if it was not measured for every spike, or if any spike is lost to rounding. Its
    `_at_least` is then the largest among the spikes that are left, and otherwise NaN.
    """

    differentiated: int
    lost_to_rounding: int
    l1_times: float
    l1_weights: float
    l1_total: float
    l1_times_at_least: float
    l1_weights_at_least: float
    l1_total_at_least: float


def _overflowed(sums: Array) -> Array:
    """Derivatives that overflow cancel to NaN, which here would pass for no measurement."""
    return np.where(np.isnan(sums), np.inf, sums)


def _row_sums(sizes: Array) -> Array:
    with np.errstate(over="ignore"):
        return _overflowed(sizes.sum(axis=1))


@njit(cache=True, nogil=True)
def _column_norms(slopes: Array) -> Array:
    """Sum each column's absolute values, without the copy that NumPy would make of them."""
    sums = np.zeros(slopes.shape[1])
    for row in slopes:
        for column in range(len(sums)):
            sums[column] += abs(row[column])
    return sums


def _effective_inputs(sizes: Array) -> Array:
    """Count the fewest entries of each row that carry 90% of its sum."""
    total = _row_sums(sizes)
    with np.errstate(over="ignore"):
        carried = np.cumsum(np.sort(sizes, axis=1)[:, ::-1], axis=1)
    counts = (carried < _SHARE * total[:, None]).sum(axis=1) + (total > 0)
    return np.where(np.isfinite(total), counts, np.nan)


def norms(replay: Replay, spikes: Indices, *, counting: bool = False) -> Norms:
    """Differentiate some spikes of one trial. With `counting`, count their effective inputs."""
    own, place = replay.leaders(spikes)
    found, done = np.full((3, len(own)), np.nan), 0
    for by_time, by_weight in replay.gradients(own):
        block = slice(done, done := done + by_time.shape[1])
        found[0, block] = _overflowed(_column_norms(by_time))
        found[1, block] = _overflowed(_column_norms(by_weight))
        if counting:
            found[2, block] = _effective_inputs(np.abs(by_time).T)
    l1_times, l1_weights, effective = found[:, place]
    tau_s = replay.wiring.groups["tau_s"][replay.group[spikes]]
    return Norms(spikes, l1_times, l1_weights / tau_s, effective)


def _in_times(replay: Replay, responses: Responses, spikes: Indices, counting: bool) -> Norms:
    l1_times, l1_weights, effective = np.full((3, len(spikes)), np.nan)
    if not counting:
        return Norms(spikes, _overflowed(responses.sums(TIMES, spikes)), l1_weights, effective)
    step = max(_HELD // max(len(replay.trial.inputs.unit), 1), 1)
    for start in range(0, len(spikes), step):
        part = slice(start, start + step)
        slopes = responses.matrix(TIMES, spikes[part])
        for first in range(0, len(spikes[part]), _SORTED):
            rows = slice(first, first + _SORTED)
            sizes = np.abs(slopes[rows])
            l1_times[part][rows] = _row_sums(sizes)
            effective[part][rows] = _effective_inputs(sizes)
    return Norms(spikes, l1_times, l1_weights, effective)


def time_norms(replay: Replay, spikes: Indices, *, counting: bool = False) -> Norms:
    """Do `norms` in the input times alone, by forward passes that serve all spikes at once."""
    return _in_times(replay, replay.responses(), spikes, counting)


def forward_norms(replay: Replay, spikes: Indices, *, counting: bool = False) -> Norms:
    """Do `norms` by a forward pass for each block of inputs and of weights."""
    responses = replay.responses(to_weights=True)
    l1_weights = _overflowed(responses.sums(WEIGHTS, spikes))
    tau_s = replay.wiring.groups["tau_s"][replay.group[spikes]]
    return _in_times(replay, responses, spikes, counting)._replace(l1_weights=l1_weights / tau_s)


def sample_of(replay: Replay, spikes: Indices, limit: int) -> Indices:
    """Choose at most `limit` of some spikes, where large sensitivities are likely first.

    Up to half of the sample is the last spikes of neurons, and up to half is in order of rising
    margin. The rest is evenly spread through the trial.
    """
    if len(spikes) <= limit:
        return spikes
    from_end = np.unique(replay.trial.fired.unit[spikes][::-1], return_index=True)[1]
    grazing = np.argsort(replay.margin[spikes], kind="stable")[: limit // 2]
    first = np.concatenate([len(spikes) - 1 - np.sort(from_end)[: limit - limit // 2], grazing])
    chosen = pd.unique(first)[:limit]
    rest = np.setdiff1d(np.arange(len(spikes)), chosen)
    spread = rest[np.linspace(0, len(rest) - 1, limit - len(chosen)).astype(np.int64)]
    return spikes[np.union1d(chosen, spread)]


def all_norms(
    replay: Replay, spikes: Indices, work: float = WORK, *, counting: bool = False
) -> Norms:
    """Return the norms of all these spikes, which are in order, as far as `work` allows.

    Backward passes cost by the spike, and forward ones by the input and the weight, so the cheaper
    are made. Beyond `work`, only a sample has `l1_weights`.
    """
    events = max(replay.synaptic_events + len(replay.event_times), 1)
    each = events * (_GENERATED_COST if replay.generated else 1)
    affordable = max(work / each, _SAMPLE)
    leaders, _ = replay.leaders(spikes)
    backward = len(leaders)
    forward = len(replay.trial.inputs.unit) + replay.n_weights
    cheaper = forward < _FORWARD_LEAD * backward and backward * each > _WORTH_A_GRAPH
    if cheaper and forward <= affordable and replay.has_graph:
        return forward_norms(replay, spikes, counting=counting)
    if replay.has_graph:  # forward passes would take as long
        affordable = max(affordable, len(replay.trial.inputs.unit))
    if backward <= affordable:
        return norms(replay, spikes, counting=counting)
    if replay.has_graph:
        found = time_norms(replay, spikes, counting=counting)
        steepest = spikes[np.argsort(found.l1_times, kind="stable")[-_SAMPLE // 4 :]]
    else:
        found, steepest = Norms(spikes, *np.full((3, len(spikes)), np.nan)), spikes[:0]
    spread = spikes[np.linspace(0, len(spikes) - 1, _SAMPLE // 4).astype(np.int64)]
    chosen = np.concatenate([steepest, spread, sample_of(replay, spikes, _SAMPLE // 2)])
    sampled = norms(replay, np.unique(chosen), counting=counting)
    for column, values in zip(found[1:], sampled[1:], strict=True):
        column[np.searchsorted(spikes, sampled.spikes)] = values
    return found


def largest_norms(replay: Replay, found: Norms) -> Largest:
    """Return the largest of a trial's norms, or lower bounds where they are not known."""
    lost, known, least = found.lost(replay), [], []
    for values in (found.l1_times, found.l1_weights, found.l1_times + found.l1_weights):
        sound = values[~lost & ~np.isnan(values)]
        most = float(sound.max(initial=0))
        whole = len(sound) == len(values)
        known.append(most if whole and len(values) else math.nan)
        least.append(math.nan if whole else most)
    return Largest(int(np.sum(~np.isnan(found.l1_weights))), int(lost.sum()), *known, *least)
