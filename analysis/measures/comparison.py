"""How far apart two sets of spikes are, and where a trial first grazes its threshold."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from spikelemma.analysis.measures.replay import Replay
from spikelemma.circuits.description.circuit import wiring_of
from spikelemma.circuits.jit import njit
from spikelemma.circuits.recording import Events, Recording, fired
from spikelemma.circuits.units import Milliseconds


def output_spikes(recording: Recording) -> Events:
    """Return the spikes of the last layer's excitatory neurons."""
    spikes, circuit = fired(recording), recording.circuit
    is_output = wiring_of(circuit).group_of[spikes.unit] == len(circuit.populations)
    return spikes.select(np.flatnonzero(is_output))  # three times as fast as by the mask


def largest_shift(first: Events, second: Events) -> float:
    """Pair each neuron's spikes in order, within one trial each, and return the largest gap in ms.

    If any neuron's number of spikes differs this is infinite: spikes are never paired across that.
    """
    return clipped_distance(first, second, math.inf)


def clipped_distance(first: Events, second: Events, end_ms: float) -> float:
    """Return the largest difference in ms between each neuron's n-th spikes, in one trial each.

    Times are clipped at `end_ms`, and a missing spike stands there. So a spike that slides out of
    the window is no jump, and the distance is finite. Two silent trials are 0 apart.

    >>> early = Events.of_trial(0, np.array([0, 0]), np.array([1.0, 7.0]))
    >>> clipped_distance(early, early.select(slice(1)), 10.0)
    3.0
    """
    return float(_clipped(first.unit, first.time_ms, second.unit, second.time_ms, float(end_ms)))


@njit(cache=True, nogil=True)
def _clipped(units: Any, times: Any, other_units: Any, other_times: Any, end: float) -> float:
    """Chain each neuron's other spikes, and let its own spikes take them in turn."""
    n_units = max(units.max() if len(units) else 0, other_units.max() if len(other_units) else 0)
    waiting = np.full(n_units + 1, -1)
    following = np.empty(len(other_units), np.int64)
    for k in range(len(other_units) - 1, -1, -1):
        following[k] = waiting[other_units[k]]
        waiting[other_units[k]] = k
    largest = 0.0
    for k in range(len(units)):
        partner, other = waiting[units[k]], end
        if partner >= 0:
            other = min(other_times[partner], end)
            waiting[units[k]] = following[partner]
        largest = max(largest, abs(min(times[k], end) - other))
    for first_left in waiting:
        if first_left >= 0:
            largest = max(largest, end - other_times[first_left])
    return largest


def van_rossum_distance(first: Events, second: Events, tau_ms: float) -> float:
    """Return van Rossum's distance over all neurons, in one trial each.

    Each train is filtered with exp(-t / tau), and the distance is the L2 norm of the difference. It
    is scaled so that a spike more or less counts 1, and a spike moved by d counts the square root
    of 2 (1 - exp(-d / tau)).

    >>> one = Events.of_trial(0, np.array([0]), np.array([1.0]))
    >>> van_rossum_distance(one, one.select(slice(0)), 5.0), van_rossum_distance(one, one, 5.0)
    (1.0, 0.0)
    """
    _, unit, time_ms = Events.join([first, second])
    sign = np.repeat([1.0, -1.0], [len(first.unit), len(second.unit)])
    order = np.lexsort((time_ms, unit))
    gaps = np.diff(time_ms[order], append=np.inf)
    gaps[:-1][np.diff(unit[order]) != 0] = np.inf
    height = total = 0.0
    for jump, decay in zip(sign[order].tolist(), np.exp(-gaps / tau_ms).tolist(), strict=True):
        height += jump
        total += height**2 * (1 - decay**2)
        height *= decay
    return math.sqrt(total)


def first_graze(replay: Replay, floor: float) -> float:
    """Return the time of the first spike with a margin below `floor`, or infinity."""
    return float(replay.trial.fired.time_ms[replay.margin < floor].min(initial=math.inf))


def cut_short(recording: Recording, before_ms: float) -> Recording:
    """Return what a simulation would record if it ended just before this time."""
    end = Milliseconds(min(recording.duration, max(before_ms - 1e-6, 1e-6)))
    spikes, resets = (e.select(e.time_ms <= end) for e in (recording._fired, recording._resets))
    return replace(recording, duration=end, _fired=spikes, _resets=resets, traces=None)
