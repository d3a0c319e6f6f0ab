"""Poisson rates that vary in time, and the sum of two stimuli."""

import numpy as np
import pytest

from spikelemma.circuits import InputError, Stimulus
from spikelemma.circuits.inputs.stimulus import moved_spikes


def test_constant_rates_draw_the_spikes_that_they_did_when_released():
    rates, rng = np.array([[30.0, 0, 70], [5, 90, 10]]), np.random.default_rng(4)
    counts = rng.poisson(rates * 330 / 1000).ravel()
    trial, channel = np.indices(rates.shape).reshape(2, -1).repeat(counts, axis=1)
    released = Stimulus(channel, 330 * rng.random(len(channel)), trial)
    assert Stimulus.poisson(rates, duration="330 ms", seed=4).spikes.equals(released.spikes)


def test_each_step_has_its_own_rate():
    spikes = Stimulus.poisson([[[0, 4e4, 1e4], [2e4, 0, 0]]], duration="300 ms", seed=0)
    counts = np.histogram2d(spikes.channel, spikes.time_ms, [[0, 1, 2], [0, 100, 200, 300]])[0]
    expected = np.array([[0, 4000, 1000], [2000, 0, 0]])
    assert (abs(counts - expected) <= 4 * np.sqrt(expected)).all()
    with pytest.raises(InputError, match="rate_hz: got -1"):
        Stimulus.poisson([[[1, -1]]], duration="1 s", seed=0)


def test_a_sum_has_the_spikes_of_both_and_a_single_trial_joins_every_trial():
    many, cue = Stimulus([0], [5], trial=[2], trials=[2, 4]), Stimulus([1, 1], [1, 9])
    expected = [[2, 1, 1], [2, 0, 5], [2, 1, 9], [4, 1, 1], [4, 1, 9]]
    assert (many + cue).spikes.to_numpy().tolist() == expected
    assert (cue + many).spikes.to_numpy().tolist() == expected
    assert (many + many).trial.tolist() == [2, 2]
    with pytest.raises(InputError, match="different trials"):
        many + Stimulus([0, 0], [1, 1], trial=[0, 1])


def test_currents_add_only_to_currents():
    total = Stimulus.constant([[1, 2], [3, 4]]) + Stimulus.constant([[10, 20]])
    assert total.current_hz.tolist() == [[11, 22], [13, 24]]
    for other in (Stimulus([0], [1]), Stimulus.constant([[1]])):
        with pytest.raises(InputError, match="current_hz: constant currents add only"):
            total + other


def test_moved_spikes_are_the_stimulus_that_the_constructor_makes():
    rng = np.random.default_rng(0)
    for count in range(30):
        columns = rng.integers(3, size=count), rng.integers(4, size=count) / 2
        columns += rng.integers(3, size=count), np.arange(4)
        found, expected = vars(moved_spikes(*columns)), vars(Stimulus(*columns))
        assert list(found) == list(expected)
        assert found.pop("current_hz") is None
        for name, column in found.items():
            np.testing.assert_array_equal(column, expected[name], strict=True)
            assert not column.flags.writeable


@pytest.mark.parametrize("time", [-1.0, np.nan, np.inf])
def test_a_spike_cannot_be_moved_to_no_time(time):
    zero = np.array([0])
    with pytest.raises(InputError, match="time_ms: entry 1"):
        moved_spikes(zero, np.array([time]), zero, zero)
