"""Reach and memory by value, on circuits whose answers are known."""

import math
from functools import partial

import numpy as np
import pytest

from spikelemma.analysis import reach
from spikelemma.analysis.measures.comparison import clipped_distance, output_spikes
from spikelemma.analysis.measures.memory import TOLERANCE_MS, hearing
from spikelemma.circuits import Circuit, InputError, Stimulus
from spikelemma.circuits.engines.simulation import simulate_many


def runner(length):
    return partial(simulate_many, duration=f"{10 * length + 60} ms", engine="exact")


def neuron(weight=1.3, **mechanisms):
    return Circuit.stack(1, [{"size": 1, "weights": [[weight]], **mechanisms}])


def steady(length):
    return Stimulus(np.zeros(length), 10.0 * np.arange(length))


def heard(circuit, length, stimulus=None, simulate=None, **options):
    options = {"interval": 10.0, "window": 5.0, "rng": np.random.default_rng(0)} | options
    return hearing(circuit, stimulus or steady(length), simulate or runner(length), **options)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-4, 1e-6, 1e-8])
def test_an_nlif_remembers_as_far_as_its_closed_form_says(tolerance):
    # Every spike from the last token on is at 5 ln(sum of exp(t_j / 5)) plus a constant.
    weights = np.exp(2.0 * np.arange(32))
    shifts = 5 * np.log1p(weights * (math.e - 1) / weights.sum())
    expected = (32, (shifts > tolerance).sum(), 1.0)
    assert heard(neuron(1.01), 32, tolerance_ms=tolerance) == expected


@pytest.mark.parametrize(("cap", "last"), [(1, 1), (3, 3), (5, 4)])
def test_a_capped_neuron_hears_the_tokens_that_pay_for_its_spikes(cap, last):
    assert heard(neuron(1.4, spike_cap=cap), 32) == (last, 0, 0.0)


def test_a_silent_circuit_hears_nothing():
    assert heard(neuron(1e-3), 8) == (0, 0, 0.0)


def test_a_token_on_a_causal_path_need_not_be_heard():
    # The second neuron is always held, and its lone spike falls on the next bin's start.
    contest = {"winners": 1, "bin": "10 ms", "losers": "hold"}
    layers = [
        {"size": 2, "weights": [[1.9], [1.8]], "wta": contest, "spike_cap": 1},
        {"size": 1, "weights": [[0.0, 1.5]]},
    ]
    circuit = Circuit.stack(1, layers)
    (recording,) = runner(1)([(circuit, steady(1))])
    assert reach(recording, interval="10 ms")["reach"].tolist() == [1]
    assert heard(circuit, 1) == (0, 0, 0.0)
    # A wider window lets the token push both crossings into the next bin.
    found = heard(circuit, 1, window=9.0)
    assert found[:2] == (1, 1)
    assert 0 < found.last_share < 1


@pytest.mark.parametrize("mechanism", [{}, {"spike_cap": 4}, {"refractory": "3 ms"}])
def test_halving_agrees_with_changing_every_token_in_turn(mechanism):
    weights = {"distribution": "uniform", "seed": 1, "row_sum": [1.1, 1.5]}
    circuit = Circuit.stack(1, [{"size": 3, "weights": weights}] * 2, delay="1 ms", **mechanism)
    times, token = steady(24).time_ms, np.arange(24)
    cases = [(circuit, Stimulus(np.zeros(24), times + 5 * (token == k))) for k in range(-1, 24)]
    before, *afters = map(output_spikes, runner(24)(cases))

    def moved(since):
        late = [spikes.select(spikes.time_ms >= since) for spikes in (before, *afters)]
        return [k for k in token if clipped_distance(late[0], late[k + 1], 300) > TOLERANCE_MS]

    assert heard(circuit, 24)[:2] == (max(moved(0)) + 1, 24 - min(moved(232), default=24))


def test_a_long_sequence_costs_fewer_simulations_than_it_has_tokens():
    cases = []

    def simulate(batch):
        cases.extend(batch)
        return runner(512)(batch)

    assert heard(neuron(spike_cap=2), 512, simulate=simulate).reach == 2
    assert len(cases) < 80


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"window": 10.0}, "window"),
        ({"tolerance_ms": math.nan}, "tolerance_ms"),
        ({"stimulus": Stimulus([0], [7.0])}, "stimulus: the spike at 7"),
        ({"stimulus": Stimulus([], [])}, "stimulus"),
        ({"stimulus": Stimulus([0, 0], [0, 0], [0, 1])}, "stimulus: has 2 trials"),
    ],
)
def test_bad_input_is_named(options, field):
    with pytest.raises(InputError, match=field):
        heard(neuron(), 2, **options)
