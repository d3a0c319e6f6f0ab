"""Derivatives of output spike times, and the paired perturbations that check them."""

import math

import numpy as np
import pytest

from cases import (
    CORTICAL_KEYS,
    MECHANISMS,
    cortical_case,
    layer,
    looped_case,
    neuron,
    random_case,
    tokens,
)
from spikelemma.analysis.measures import replay as replay_module
from spikelemma.analysis.measures.norms import norms
from spikelemma.analysis.measures.perturbation import paired_ratio, shift_inputs, steepest
from spikelemma.analysis.measures.replay import replays
from spikelemma.analysis.measures.sensitivity import sensitivity
from spikelemma.circuits import Circuit, InputError, Stimulus, simulate

#: Small enough to stay within a piece; rounding of 1e-14 ms then leaves an error of 1e-7.
STEP = 1e-7


def run(circuit, stimulus, engine="exact"):
    return simulate(circuit, stimulus, duration="45 ms", engine=engine)


def replay_of(circuit, stimulus):
    return next(replays(run(circuit, stimulus)))


def output_times(circuit, stimulus):
    """Return each output neuron's times in turn, and whose they are."""
    spikes = run(circuit, stimulus).spikes
    spikes = spikes[(spikes["layer"] == len(circuit.populations)) & (spikes["population"] == "E")]
    order = np.argsort(spikes["neuron"].to_numpy(), kind="stable")
    return spikes["time_ms"].to_numpy()[order], spikes["neuron"].to_numpy()[order]


def central_differences(case_at, point):
    rows = []
    for step in STEP * np.eye(len(point)):
        (above, who), (below, same) = (output_times(*case_at(point + s)) for s in (step, -step))
        assert who.tolist() == same.tolist()
        rows.append((above - below) / (2 * STEP))
    return np.array(rows)


def assert_derivatives_match(circuit, stimulus):
    replay = replay_of(circuit, stimulus)
    order = np.argsort(replay.trial.fired.unit[replay.outputs], kind="stable")
    by_time, by_weight = map(np.hstack, zip(*replay.gradients(replay.outputs[order]), strict=True))
    matrices = [projection.weights for projection in circuit.projections]

    def with_times(times):
        return circuit, Stimulus(stimulus.channel, times)

    def with_weights(flat):
        parts = np.split(flat, np.cumsum([matrix.size for matrix in matrices])[:-1])
        shaped = [part.reshape(m.shape) for part, m in zip(parts, matrices, strict=True)]
        return circuit.with_weights(shaped), stimulus

    in_times = central_differences(with_times, stimulus.time_ms)
    in_weights = central_differences(with_weights, np.concatenate([m.ravel() for m in matrices]))
    for found, expected in [(by_time, in_times), (by_weight, in_weights)]:
        assert abs(expected).max() > 0.01
        # Spike by spike. One at a bin's start has a gradient of 0, which both must get exactly.
        assert (abs(found - expected).sum(axis=0) <= 1e-5 * abs(expected).sum(axis=0)).all()

    table = sensitivity(replay.recording).iloc[order]
    np.testing.assert_allclose(table["l1_times"], abs(in_times).sum(axis=0), rtol=1e-5)
    tau_s = circuit.populations[-1].tau_s
    np.testing.assert_allclose(table["l1_weights"], abs(in_weights).sum(axis=0) / tau_s, rtol=1e-5)
    assert table["l1_total"].equals(table["l1_times"] + table["l1_weights"])


@pytest.mark.slow
@pytest.mark.parametrize("delay", ["0 ms", "0.85 ms"])
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_derivatives_match_central_differences(mechanism, delay):
    assert_derivatives_match(*random_case(1, mechanism, delay=delay, length=3))


@pytest.mark.parametrize("mechanism", ["refractory", "reset-gain-pv", "everything"])
def test_derivatives_through_skip_and_recurrent_projections(mechanism):
    assert_derivatives_match(*looped_case(0, mechanism))


@pytest.mark.slow
@pytest.mark.parametrize("name", CORTICAL_KEYS)
def test_derivatives_with_each_key_of_cortical_circuits(name):
    assert_derivatives_match(*cortical_case(0, name))


def test_derivatives_when_layers_differ():
    circuit, stimulus = random_case(0, "refractory", length=3)
    first, last = circuit.populations
    unlike = (
        first.replace(tau_s="3 ms", reset_every="9 ms"),
        last.replace(tau_s="8 ms", tau_m="9 ms"),
    )
    assert_derivatives_match(circuit.replace(populations=unlike), stimulus)


def test_a_weight_of_zero_is_no_synapse():
    stimulus = Stimulus([0, 1], [1.0, 0.0])
    absent, faint = (
        sensitivity(run(neuron(2.0, w), stimulus))["l1_weights"][0] for w in (0, 1e-99)
    )
    assert absent == pytest.approx(1 / 2)
    assert faint == pytest.approx(1 / 2 + 1 - math.exp(-1 / 5) / 2)


@pytest.mark.slow
def test_both_engines_give_the_same_sensitivities():
    case = random_case(0, "everything")
    stepped, exact = (sensitivity(run(*case, engine)) for engine in ("brian2", "exact"))
    np.testing.assert_allclose(stepped["l1_total"], exact["l1_total"], rtol=1e-8)


def test_the_size_of_a_block_changes_nothing(monkeypatch):
    recording = run(*random_case(0, "pv"))
    whole = sensitivity(recording)
    monkeypatch.setattr(replay_module, "_BLOCK", 3)
    np.testing.assert_allclose(sensitivity(recording)["l1_total"], whole["l1_total"], rtol=1e-13)


def test_trials_are_differentiated_apart_and_silence_has_no_rows():
    circuit, first = random_case(0, "refractory")
    trials = [first, Stimulus([], []), tokens(1, 3, 2)]
    table = sensitivity(run(circuit, Stimulus.from_trials(trials)))
    assert table["trial"].unique().tolist() == [0, 2]
    for number, stimulus in enumerate(trials):
        alone = sensitivity(run(circuit, stimulus))["l1_total"]
        assert table["l1_total"][table["trial"] == number].tolist() == alone.tolist()


@pytest.mark.parametrize("sample", [1, 3, 4, 10, 25, 1000])
def test_a_sample_has_each_neurons_last_spike_and_the_smallest_margins(sample):
    replay = replay_of(*random_case(0, "plain"))
    whole = sensitivity(replay.recording, sample=None)
    some = sensitivity(replay.recording, sample=sample)
    assert len(some) == some["time_ms"].nunique() == min(sample, len(whole))
    chosen = whole["time_ms"].isin(some["time_ms"])
    np.testing.assert_allclose(some["l1_total"], whole["l1_total"][chosen], rtol=1e-13)
    assert chosen[whole.groupby("neuron").tail(1).index].sum() >= min(sample - sample // 2, 3)
    if sample >= 2 * 3:
        assert chosen[np.argsort(replay.margin[replay.outputs])[: sample // 2]].all()


def test_a_sensitivity_that_overflows_is_infinite():
    circuit, stimulus = random_case(0, "gain", length=1500)
    table = sensitivity(simulate(circuit, stimulus, duration="15 s", engine="exact"), sample=8)
    assert table["l1_total"].iloc[-1] == math.inf
    assert table[["l1_times", "l1_weights"]].notna().all(axis=None)
    assert table["lost_to_rounding"].iloc[-1]


def test_an_empty_sample_is_refused():
    with pytest.raises(InputError, match="sample: got 0"):
        sensitivity(run(*random_case(0, "plain")), sample=0)


def ratio(replay, perturbation):
    perturbed = run(perturbation.circuit, perturbation.stimulus)
    return paired_ratio(replay.recording, perturbation, perturbed)


@pytest.mark.parametrize("in_weights", [False, True])
@pytest.mark.parametrize("mechanism", ["refractory", "gain", "wta", "sst", "reset", "everything"])
def test_the_steepest_pair_attains_the_largest_derivative(mechanism, in_weights):
    replay = replay_of(*random_case(0, mechanism))
    found = norms(replay, replay.outputs)
    largest = (found.l1_weights if in_weights else found.l1_times).max()
    # A one-sided difference over 1e-4 ms of output is off by the curvature.
    assert ratio(replay, steepest(replay, found)[in_weights]) == pytest.approx(largest, rel=1e-3)


def test_shifting_every_input_shifts_every_output_alike():
    replay = replay_of(*random_case(0, "refractory"))
    assert ratio(replay, shift_inputs(replay, np.ones(12), 1e-3)) == pytest.approx(1, rel=1e-9)


def test_spikes_are_paired_within_a_neuron_even_if_two_neurons_swap_places():
    replay = replay_of(layer([[2.0, 0], [0, 2.0]]), Stimulus([0, 1], [1.0, 1.5]))
    assert ratio(replay, shift_inputs(replay, np.array([1, -1]), 0.5)) == pytest.approx(1)


def test_a_changed_spike_count_has_no_finite_ratio():
    replay = replay_of(neuron(2.0, -2.0), Stimulus([0, 1], [0.0, 5 * math.log(2) + 0.01]))
    assert ratio(replay, shift_inputs(replay, np.array([0, -1]), 0.001)) == 0
    assert ratio(replay, shift_inputs(replay, np.array([0, -1]), 0.1)) == math.inf


def test_a_spike_that_passes_to_another_neuron_has_no_finite_ratio():
    circuit = layer([[2.0, 0], [0, 2.0]], wta={"winners": 1, "bin": "1 s"})
    replay = replay_of(circuit, Stimulus([0, 1], [1.0, 1.1]))
    assert ratio(replay, shift_inputs(replay, np.array([1, -1]), 0.1)) == math.inf


def test_a_silent_output_has_no_ratio_and_no_steepest_direction():
    circuit = Circuit.stack(1, [{"size": 1, "weights": [[w]]} for w in (2.0, 0.5)])
    replay = replay_of(circuit, Stimulus([0], [0.0]))
    assert math.isnan(ratio(replay, shift_inputs(replay, np.ones(1), 0.1)))
    assert steepest(replay, norms(replay, replay.outputs)).in_times is None


def test_no_pair_is_made_where_rounding_would_swamp_it():
    late = simulate(neuron(1 + 1e-9), Stimulus([0], [0.0]), duration="1 s", engine="exact")
    replay = next(replays(late))
    found = norms(replay, replay.outputs)
    assert found.l1_weights == pytest.approx([1e9], rel=1e-5)
    assert steepest(replay, found).in_weights is None
