"""The queue gives every arrival on a sparse link once, and in order of time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikelemma.analysis.measures._arrival_queue import next_arrivals, queue_of
from spikelemma.circuits import Circuit
from spikelemma.circuits.description.circuit import wiring_of
from spikelemma.circuits.jit import njit


@njit
def emptied(queue, time):
    taken = []
    while queue.due[0] < np.inf:
        spike, first, end, _ = next_arrivals(queue, time)
        for synapse in range(first, end, queue.step):
            taken.append((spike, synapse))
    return taken


@pytest.mark.parametrize("step", [1, -1])
@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 30))
def test_arrivals_come_as_a_sort_of_them_all_would_give_them(step, seed, synapses, spikes):
    rng = np.random.default_rng(seed)
    pre = np.append(0, rng.integers(4, size=synapses))
    listed = {
        "pre": pre,
        "post": rng.integers(5, size=len(pre)),
        "weight": np.ones(len(pre)),
        "delay_ms": rng.integers(4, size=len(pre)),  # so that many tie
    }
    wiring = wiring_of(Circuit.stack(4, [{"size": 5, "weights": listed}]))
    unit = np.append(0, rng.integers(4, size=spikes))
    time = rng.integers(20, size=len(unit)) / 2

    queue = queue_of(wiring, unit, time, np.zeros(len(unit)), np.zeros(0), step)
    taken = emptied(queue, time)
    assert sorted(taken) == list(map(tuple, np.argwhere(unit[:, None] == wiring.sparse.sender)))
    arrivals = [step * (time[spike] + wiring.sparse.delay[synapse]) for spike, synapse in taken]
    assert arrivals == sorted(arrivals)
