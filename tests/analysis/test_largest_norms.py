"""The largest sensitivity is that of all spikes, and what is not known is not given as measured."""

import math

import numpy as np
import pandas as pd
import pytest

from cases import cortical_case, layer, looped_case, neuron, random_case
from small_runs import small
from spikelemma.analysis import derivatives, sensitivity
from spikelemma.analysis.measures import norms as norms_module
from spikelemma.analysis.measures import replay as replay_module
from spikelemma.analysis.measures._response_kernels import TIMES
from spikelemma.analysis.measures.norms import (
    all_norms,
    forward_norms,
    largest_norms,
    norms,
    time_norms,
)
from spikelemma.analysis.measures.replay import replays
from spikelemma.analysis.plots.from_rows import medians
from spikelemma.circuits import Circuit, InputError, Stimulus, probes, save_recording, simulate
from spikelemma.protocols import Protocol, at_most, ordinary
from spikelemma.protocols.harness.cli.analyse import analyse_folder


def run(circuit, stimulus, duration="45 ms"):
    return simulate(circuit, stimulus, duration=duration, engine="exact")


def assert_forward_is_backward(case):
    replay = next(replays(run(*case)))
    every = np.arange(len(replay.group))
    backward = np.hstack([by_time for by_time, _ in replay.gradients(every)])
    forward = replay.responses().matrix(TIMES, every).T
    assert (abs(forward - backward).sum(axis=0) <= 1e-8 * abs(backward).sum(axis=0) + 1e-12).all()
    in_weights = forward_norms(replay, every).l1_weights
    np.testing.assert_allclose(in_weights, norms(replay, every).l1_weights, rtol=1e-8, atol=1e-12)
    # `norms` differentiates only one of the spikes that set each other off.
    np.testing.assert_allclose(norms(replay, every).l1_times, abs(backward).sum(axis=0), rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("mechanism", ["refractory", "gain", "wta-hold", "everything"])
def test_forward_passes_agree_with_the_hand_written_backward_pass(mechanism):
    assert_forward_is_backward(looped_case(0, mechanism))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["depressing", "gain-bias", "all-keys"])
def test_forward_passes_agree_with_the_generated_backward_pass(name):
    assert_forward_is_backward(cortical_case(0, name))


@pytest.fixture(scope="module")
def long_replay():
    replay = next(replays(run(*random_case(2, "refractory", length=30), "350 ms")))
    assert len(replay.outputs) > 2 * len(replay.trial.inputs.unit)
    return replay


@pytest.mark.slow
def test_a_large_trial_has_every_l1_times_and_a_lower_bound_in_the_weights(long_replay):
    whole = norms(long_replay, long_replay.outputs, counting=True)
    found = all_norms(long_replay, long_replay.outputs, work=0, counting=True)
    np.testing.assert_allclose(found.l1_times, whole.l1_times, rtol=1e-8)
    assert found.effective_inputs.tolist() == whole.effective_inputs.tolist()
    largest = largest_norms(long_replay, found)
    assert largest.l1_times == pytest.approx(whole.l1_times.max())
    assert np.isnan([largest.l1_times_at_least, largest.l1_weights, largest.l1_total]).all()
    assert 0 < largest.l1_weights_at_least <= whole.l1_weights.max()
    assert largest.differentiated <= 64


@pytest.mark.slow
def test_many_spikes_of_few_inputs_and_weights_need_no_backward_pass(monkeypatch):
    replay = next(replays(run(neuron(3000.0), Stimulus([0] * 5, range(5)))))
    whole = norms(replay, replay.outputs)
    monkeypatch.setattr(norms_module, "_WORTH_A_GRAPH", 0)
    monkeypatch.setattr(replay, "gradients", None)
    found = all_norms(replay, replay.outputs, work=100)
    assert len(found.spikes) > 10_000
    np.testing.assert_allclose(found[1:3], whole[1:3], rtol=1e-5)


@pytest.mark.slow
def test_effective_inputs_do_not_depend_on_how_many_derivatives_are_held(long_replay, monkeypatch):
    whole = time_norms(long_replay, long_replay.outputs, counting=True)
    monkeypatch.setattr(norms_module, "_HELD", 3000)
    np.testing.assert_array_equal(time_norms(long_replay, whole.spikes, counting=True), whole)


def test_without_a_graph_l1_times_too_is_only_a_lower_bound(long_replay, monkeypatch):
    monkeypatch.setattr(replay_module, "MAX_GRAPH_EVENTS", 10)
    largest = largest_norms(long_replay, all_norms(long_replay, long_replay.outputs, work=0))
    assert math.isnan(largest.l1_times)
    assert largest.l1_times_at_least >= 1


@pytest.mark.slow
def test_a_graph_that_would_not_fit_is_refused_with_its_limit():
    layers = [{"size": 1000, "weights": np.full((1000, n), 1e-4), "bias_hz": 60} for n in (1, 1000)]
    circuit = Circuit.stack(1, layers, reset_potential=0.01)  # which only the graph can follow
    recording = run(circuit, Stimulus([0], [0.0]), "450 ms")
    with pytest.raises(InputError, match="synaptic events in one trial is more than the limit of"):
        sensitivity(recording, sample=1)


@pytest.mark.parametrize(
    ("weights", "count"), [([1.9, 0.1], 1), ([1.8, 0.2], 1), ([1.7, 0.3], 2), ([0.1] * 20, 18)]
)
def test_simultaneous_inputs_are_effective_by_their_weights(weights, count):
    stimulus = Stimulus(range(len(weights)), [1.0] * len(weights))
    assert sensitivity(run(neuron(*weights), stimulus))["effective_inputs"][0] == count


def test_a_spike_that_no_input_moves_has_no_effective_input():
    circuit = layer(
        [[3.0], [2.0]], wta={"winners": 1, "bin": "7 ms", "losers": "hold"}, spike_cap=1
    )
    table = sensitivity(run(circuit, Stimulus([0], [0.0])))
    assert table[["l1_times", "effective_inputs"]].round(9).to_numpy().tolist() == [[1, 1], [0, 0]]


@pytest.fixture(scope="module")
def amplified():
    return run(*probes.amplifier(60), "650 ms")


def test_spikes_are_marked_before_the_amplifier_leaves_its_orbit(amplified):
    table = sensitivity(amplified)
    lost = table["lost_to_rounding"]
    assert lost.is_monotonic_increasing
    assert 1e12 < table["l1_times"][lost].iloc[0] < 1e14
    released = amplified.stimulus.time_ms[1:] + 0.5  # its tokens come 0.5 ms before each release
    error = abs(table["time_ms"][:59] + probes.AMPLIFIER_REFRACTORY - released)
    assert error[~lost[:59]].max() < 0.1 < 1 < error.max()
    first = lost.idxmax()
    marks = derivatives(amplified, [first - 1, first]).groupby("spike")["lost_to_rounding"].all()
    assert marks.tolist() == [False, True]


def test_analyse_names_a_lower_bound_as_one(amplified, tmp_path):
    save_recording(amplified, tmp_path / "lost")
    said = " ".join(analyse_folder(tmp_path / "lost"))
    assert "Largest l1_times: at least" in said
    assert "marked lost_to_rounding" in said
    assert pd.read_csv(tmp_path / "lost" / "sensitivity.csv")["lost_to_rounding"].any()
    save_recording(run(*probes.amplifier(8), "90 ms"), tmp_path / "short")
    assert "at least" not in " ".join(analyse_folder(tmp_path / "short"))
    assert "Largest l1_times: at least" in " ".join(analyse_folder(tmp_path / "short", 2))


def test_a_run_that_is_lost_to_rounding_decides_no_verdict(tmp_path):
    variants = {"chaotic": {"gain_control": {"epsilon": 0.01}, "refractory": "0.5 ms"}}
    protocol = Protocol("mine", variants=variants, inputs=[ordinary], searches=[])
    for name, bound in {"loose": 1e14, "tight": 0.5}.items():
        protocol.claim(name, statement=name)(at_most_of(bound))

    @protocol.claim
    def short(runs):
        """The runs that are measured can still bear a claim out."""
        return at_most(runs[runs["S"] <= 2], "l1_times", 1e14)

    claims = small(protocol, tmp_path, {"lengths": "1,2,96", "width": 6, "inputs": 3})
    runs = pd.read_csv(tmp_path / "mine" / "runs.csv")
    lost = runs[runs["lost_to_rounding"] > 0]
    assert set(lost["S"]) == {96}
    assert lost[["l1_times", "l1_weights", "l1_total"]].isna().all(axis=None)
    assert lost["l1_times_at_least"].between(1e9, 1e14).all()
    verdicts = {"loose": "inconclusive", "tight": "violated", "short": "consistent"}
    assert claims["verdict"].to_dict() == verdicts
    assert "only a lower bound" in claims.loc["loose", "note"]


def at_most_of(bound):
    return lambda runs: at_most(runs, "l1_times", bound)


def test_a_figure_has_no_median_of_the_seeds_that_are_left():
    rows = pd.DataFrame({"variant": "a", "S": [1, 1, 2, 2], "l1_times": [1, 3, 5, math.nan]})
    chart = medians(rows.assign(l1_times_at_least=[math.nan] * 3 + [1e13]), "l1_times", "L")
    assert chart.points[["x", "y"]].to_numpy().tolist() == [[1, 2]]
