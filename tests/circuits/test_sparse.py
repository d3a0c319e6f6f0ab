"""Sparse projections against the dense circuits that mean the same, on engines and in measures."""

import numpy as np
import pandas as pd
import pytest

from cases import MECHANISMS, assert_same_spikes, looped_case, tokens
from spikelemma import analysis
from spikelemma.analysis.measures import assumptions, influence, paths, perturbation
from spikelemma.analysis.measures.norms import norms
from spikelemma.analysis.measures.replay import replays
from spikelemma.circuits import Circuit, InputError, Stimulus, Synapses, simulate

ENGINES = ["brian2", "exact"]
SOME = ["plain", "refractory", "leak", "reset-refractory", "gain-refractory", "wta", "everything"]


def run(circuit, stimulus, engine="exact", **keys):
    return simulate(circuit, stimulus, duration="45 ms", engine=engine, dt="0.02 ms", **keys)


def delayed_case(seed, mechanism, loops=True):
    """Shuffled synapses with repeated pairs, a weight of 0, and delays on and off the grid."""
    rng = np.random.default_rng(seed)

    def drawn(shape, count, low, high, delays):
        post, pre = rng.integers(shape, size=(count, 2)).T
        weight = np.r_[0, rng.uniform(low, high, count - 1)]
        delay = rng.choice(delays, count)
        return Synapses(shape=shape, post=post, pre=pre, weight=weight, delay_ms=delay)

    layers = [
        {"size": 5, "weights": drawn((5, 3), 16, -0.1, 1.2, [0, 0.5, 1.237, 11.1])},
        {"size": 3, "weights": drawn((3, 5), 12, -0.1, 1.0, [0, 0.013, 2, 3.71])},
    ]
    extra = [
        ("input", "layer2", rng.uniform(0, 0.2, (3, 3)), "0.3 ms"),
        ("input", "layer2", drawn((3, 3), 4, 0, 0.2, [0, 1]), "0 ms"),
        ("layer1", "layer1", drawn((5, 5), 12, -0.3, 0.2, [0, 0.777, 4]), "0.37 ms"),
        ("layer2", "layer1", drawn((5, 3), 6, -0.3, 0.2, [0, 1.5]), "1 ms"),
    ][: 4 if loops else 2]
    names = "source", "target", "weights", "delay"
    projections = [dict(zip(names, own, strict=True)) for own in extra]
    circuit = Circuit.stack(3, layers, projections=projections, **MECHANISMS[mechanism])
    return circuit, tokens(seed, 3, 3)


def by_delay(circuit):
    """Write one matrix for each delay, and one more whenever a pair repeats at that delay."""
    projections = []
    for p in circuit.projections:
        own, matrices = p.synapses, {}
        delays = np.zeros(own.size) if own.delay_ms is None else own.delay_ms
        for post, pre, weight, delay in zip(own.post, own.pre, own.weight, delays, strict=True):
            stack = matrices.setdefault(float(p.delay + delay), [])
            if all(matrix[post, pre] for matrix in stack):
                stack.append(np.zeros(own.shape))
            next(matrix for matrix in stack if not matrix[post, pre])[post, pre] = weight
        for delay, stack in matrices.items():
            projections += [p.replace(weights=matrix, delay=f"{delay!r} ms") for matrix in stack]
    return circuit.replace(projections=projections)


def assert_same_measures(first, second):
    assert (first.spikes["layer"] == 2).sum() > 2
    for measure in [
        analysis.causal_sets,
        analysis.lipschitz_bounds,
        analysis.sensitivity,
        lambda recording: analysis.reach(recording, interval="10 ms"),
        lambda recording: paths.causal_path(recording, len(recording.spikes) - 1),
    ]:
        pd.testing.assert_frame_equal(measure(first), measure(second), rtol=1e-6, atol=1e-8)
    np.testing.assert_array_equal(paths.path_names(first), paths.path_names(second))
    one, other = next(replays(first)), next(replays(second))
    np.testing.assert_array_equal(one.heard(), other.heard())
    unmet = [assumptions.broken_parts(run.circuit, 0, 1.0) for run in (first, second)]
    assert unmet[0] == unmet[1]
    matrices = [influence.influence(replay, 10.0, 3).matrix for replay in (one, other)]
    np.testing.assert_allclose(*matrices, rtol=1e-6, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("mechanism", SOME)
def test_sparse_equals_dense(engine, mechanism):
    dense, stimulus = looped_case(1, mechanism)
    sparse = dense.with_weights([p.synapses for p in dense.projections])
    first, second = run(dense, stimulus, engine), run(sparse, stimulus, engine)
    assert_same_spikes(first.spikes, second.spikes, 1e-10)
    assert_same_measures(first, second)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("loops", [False, True])
@pytest.mark.parametrize("mechanism", SOME)
def test_own_delays_equal_one_projection_per_delay(engine, mechanism, loops):
    circuit, stimulus = delayed_case(2, mechanism, loops)
    first = run(circuit, stimulus, engine, record=True)
    second = run(by_delay(circuit), stimulus, engine, record=True)
    # Sums are taken in another order, so the two agree to rounding.
    assert_same_spikes(first.spikes, second.spikes, 1e-8)
    np.testing.assert_allclose(first.traces["v"], second.traces["v"], rtol=0, atol=1e-7)
    assert_same_measures(first, second)


def test_engines_agree_on_many_spikes_in_flight_and_crowded_inputs():
    rng = np.random.default_rng(3)
    drawn = {"distribution": "uniform", "seed": 3, "delay": ["0.1 ms", "20 ms"]}
    layers = [{"size": 30, "weights": drawn | {"probability": 0.5, "row_sum": 0.2}}]
    loop = drawn | {"in_degree": 8, "low": -0.2, "high": 0.2}
    projections = [{"source": "layer1", "target": "layer1", "weights": loop}]
    circuit = Circuit.stack(6, layers, projections=projections, refractory="1 ms")
    times = np.repeat(rng.uniform(0, 20, 60), 3) + rng.uniform(0, 0.01, 180)
    stimulus = Stimulus(np.repeat(rng.integers(6, size=60), 3), times, trial=np.arange(180) // 90)
    first, second = (run(circuit, stimulus, engine).spikes for engine in ENGINES)
    assert len(first) > 80
    assert_same_spikes(first, second, 1e-7)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_repeated_pair_is_two_arrivals_from_one_neuron(engine):
    twice = Synapses(shape=(1, 1), post=[0, 0], pre=[0, 0], weight=[0.7, 0.8], delay_ms=[2, 0.25])
    circuit = Circuit.stack(1, [{"size": 1, "weights": twice}], delay="1 ms")
    row = analysis.causal_sets(run(circuit, Stimulus([0], [0.0]), engine)).iloc[0]
    expected = 5 * np.log((0.7 * np.exp(3 / 5) + 0.8 * np.exp(1.25 / 5)) / 0.5)
    assert row["time_ms"] == pytest.approx(expected, abs=1e-9)
    assert (row["causal_spikes"], row["causal_neurons"]) == (2, 1)
    assert row["margin"] == pytest.approx(0.5)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_loop_with_one_instant_synapse_is_refused(engine):
    loop = {"post": [0, 1], "pre": [1, 0], "weight": [0.1, 0.1], "delay_ms": [1, 0]}
    projections = [{"source": "layer1", "target": "layer1", "weights": loop}]
    circuit = Circuit.stack(1, [{"size": 2, "weights": [[2.0], [2.0]]}], projections=projections)
    with pytest.raises(InputError, match="delay: a loop"):
        run(circuit, Stimulus([0], [0.0]), engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_projection_may_have_no_synapses(engine):
    layers = [{"size": 1, "weights": [[2.0]]}]
    layers.append({"size": 2, "weights": {"post": [], "pre": [], "weight": []}})
    recording = run(Circuit.stack(1, layers), Stimulus([0], [0.0]), engine)
    assert analysis.causal_sets(recording)["layer"].tolist() == [1]
    assert analysis.lipschitz_bounds(recording)["w_max"].tolist() == [2, 0]


@pytest.mark.slow
def test_trials_have_the_same_pieces_as_with_one_projection_per_delay():
    circuit, once = delayed_case(4, "refractory")
    times = np.abs(once.time_ms + np.random.default_rng(4).normal(0, 0.02, (40, 9)))
    stimulus = Stimulus(np.tile(once.channel, 40), times.ravel(), np.repeat(np.arange(40), 9))
    first, second = (analysis.pieces(run(c, stimulus)) for c in (circuit, by_delay(circuit)))
    assert 1 < first["piece"].nunique() < 40
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.slow
@pytest.mark.parametrize("mechanism", ["refractory", "leak", "reset-refractory", "everything"])
def test_derivatives_equal_central_differences(mechanism):
    circuit, stimulus = delayed_case(5, mechanism)
    replay, step = next(replays(run(circuit, stimulus))), 1e-6
    by_time, by_weight = next(replay.gradients(replay.outputs))

    def slope(case):
        ahead, behind = (next(replays(run(*case(sign * step)))) for sign in (1, -1))
        times = [one.trial.fired.time_ms[one.outputs] for one in (ahead, behind)]
        return (times[0] - times[1]) / (2 * step)

    def reweighted(entry, change):
        weights = [p.synapses for p in circuit.projections]
        flat = np.concatenate([own.weight for own in weights])
        flat[entry] += change * (flat[entry] != 0)
        parts = np.split(flat, np.cumsum([own.size for own in weights])[:-1])
        changed = [own.replace(weight=part) for own, part in zip(weights, parts, strict=True)]
        return circuit.with_weights(changed), stimulus

    assert np.count_nonzero(by_weight.any(axis=1)) > 20
    # Rounding of 1e-13 ms over the step, and curvature, leave about five digits.
    for k, row in enumerate(np.eye(len(by_time))):
        found = slope(
            lambda h, row=row: (circuit, Stimulus(stimulus.channel, stimulus.time_ms + h * row))
        )
        np.testing.assert_allclose(by_time[k], found, rtol=1e-4, atol=1e-5)
    for k in range(len(by_weight)):
        found = slope(lambda h, k=k: reweighted(k, h))
        np.testing.assert_allclose(by_weight[k], found, rtol=1e-4, atol=1e-5)

    steepest = norms(replay, replay.outputs)
    pair = perturbation.steepest(replay, steepest).in_weights
    ratio = perturbation.paired_ratio(replay.recording, pair, run(pair.circuit, pair.stimulus))
    assert ratio == pytest.approx(steepest.l1_weights.max(), rel=1e-3)
