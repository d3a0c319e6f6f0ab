"""The distance between two outputs whose spike times are clipped at the window's end."""

from itertools import zip_longest

import numpy as np
import pytest

from spikelemma.analysis.measures.comparison import clipped_distance
from spikelemma.circuits.recording import Events


def events(units, times):
    return Events.of_trial(0, np.array(units, np.int64), np.array(times, float))


@pytest.mark.parametrize(
    ("first", "second", "distance"),
    [
        (([], []), ([], []), 0),
        (([3], [4]), ([], []), 6),
        (([3], [4]), ([2], [4]), 6),
        (([3], [9.75]), ([3], [50]), 0.25),
        (([3], [20]), ([3, 3], [30, 40]), 0),
        (([3, 3, 3], [1, 8, 9]), ([3, 3], [8, 9]), 7),
    ],
)
def test_known_distances(first, second, distance):
    assert clipped_distance(events(*first), events(*second), 10.0) == distance
    assert clipped_distance(events(*second), events(*first), 10.0) == distance


@pytest.mark.parametrize("seed", range(20))
def test_against_pairing_each_neuron_in_turn(seed):
    rng = np.random.default_rng(seed)
    pair = [events(rng.integers(0, 5, n), rng.uniform(0, 12, n)) for n in rng.integers(0, 30, 2)]
    gaps = [
        abs(min(a, 10) - min(b, 10))
        for unit in range(5)
        for a, b in zip_longest(*(e.time_ms[e.unit == unit] for e in pair), fillvalue=10)
    ]
    assert clipped_distance(*pair, 10.0) == max(gaps, default=0)
