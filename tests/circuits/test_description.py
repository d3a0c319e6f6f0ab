"""A circuit is a frozen, validated value."""

import pickle

import numpy as np
import pytest
from pydantic import ValidationError

from cases import MECHANISMS, layer, looped_case, neuron
from spikelemma.circuits import Circuit, InputError, Stimulus, load_circuit, save_circuit, simulate

ONE = {"size": 1, "weights": [[1.0]]}
UNIFORM = {"distribution": "uniform", "seed": 0}


def drawn(**keys):
    return Circuit.stack(50, [{"size": 40, "weights": keys}]).projections[0].weights


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_circuit_survives_json_toml_and_worker_processes(mechanism, tmp_path):
    circuit, _ = looped_case(0, mechanism)
    save_circuit(circuit, tmp_path / "circuit.toml")
    for copy in (
        Circuit.model_validate_json(circuit.model_dump_json()),
        load_circuit(tmp_path / "circuit.toml"),
        pickle.loads(pickle.dumps(circuit)),
    ):
        assert copy == circuit
        assert hash(copy) == hash(circuit)


def test_a_copy_does_not_take_a_hash_along():
    circuit = neuron(1.0)
    before = pickle.dumps(circuit)
    hash(circuit)
    assert pickle.dumps(circuit) == before
    changed = circuit.model_copy(update={"dale": True})
    assert hash(changed) == hash(circuit.replace(dale=True))


def test_every_difference_makes_another_circuit():
    circuits = [looped_case(0, mechanism)[0] for mechanism in MECHANISMS]
    circuits += [neuron(1.0), neuron(np.nextafter(1, 2)), neuron(1.0, delay="1 ms")]
    circuits += [neuron(1.0, 1.0), layer([[1.0], [1.0]])]
    assert len(set(circuits)) == len(circuits)


def test_spelling_and_use_make_no_difference():
    used = neuron(1, tau_s="0.005 s", wta={"winners": 1, "bin": "1 s", "losers": "HOLD"})
    simulate(used, Stimulus([], []), duration="1 ms", engine="exact")
    assert len({used, neuron(1.0, wta={"winners": 1, "bin": "1000 ms", "losers": "hold"})}) == 1


def test_a_circuit_cannot_be_changed():
    weights = np.ones((1, 1))
    circuit = layer(weights)
    weights[0, 0] = 2
    assert circuit == neuron(1.0)
    with pytest.raises(ValueError, match="read-only"):
        circuit.projections[0].weights[0, 0] = 2
    with pytest.raises(ValidationError, match="frozen"):
        circuit.populations[0].threshold = 2


def test_variants_are_validated():
    circuit = neuron(1.0, refractory="2 ms")
    assert circuit.with_layers(spike_cap=3) == neuron(1.0, refractory="2 ms", spike_cap=3)
    assert circuit.with_weights([[[4.0]]]) == neuron(4.0, refractory="2 ms")
    with pytest.raises(InputError, match="spike_cap: got 0"):
        circuit.with_layers(spike_cap=0)
    with pytest.raises(InputError, match="must be post x pre"):
        circuit.with_layers(size=2)
    with pytest.raises(InputError, match=r"got 2 matrices. Give 1"):
        circuit.with_weights([[[1.0]]] * 2)


def test_a_layer_overrides_the_defaults():
    own = ONE | {"tau_m": None, "delay": "2 ms", "reset_every": "10 ms"}
    circuit = Circuit.stack(1, [ONE, own], tau_m="20 ms", delay="1 ms")
    assert [(p.tau_m, p.reset_every) for p in circuit.populations] == [(20, None), (None, 10)]
    links = [(p.source, p.target, p.delay) for p in circuit.projections]
    assert links == [("input", "layer1", 1), ("layer1", "layer2", 2)]


def test_a_layer_that_a_projection_targets_needs_no_weights():
    skip = {"source": "input", "target": "out", "weights": [[1.0]]}
    circuit = Circuit.stack(1, [ONE, {"size": 1, "name": "out"}], projections=[skip], delay="1 ms")
    links = [(p.source, p.target, p.delay) for p in circuit.projections]
    assert links == [("input", "layer1", 1), ("input", "out", 1)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tau_s": 5}, 'tau_s: 5 has no unit.*"5 ms"'),
        ({"tau_m": "0 ms"}, "tau_m: 0 ms is out of range"),
        ({"refractory": "-1 ms"}, "refractory: -1 ms is out of range"),
        ({"reset_every": "0 ms"}, "reset_every: 0 ms is out of range"),
        ({"delay": 1}, "delay: 1 has no unit"),
        ({"threshold": 0}, "threshold: got 0. It should be greater than 0"),
        ({"threshold": float("nan")}, "threshold: got nan"),
        ({"size": 1.5}, "size: got 1.5"),
        ({"spike_cap": True}, "spike_cap: got True"),
        ({"refactory": "1 ms"}, "refactory: unknown key. Did you mean 'refractory'"),
        ({"weight": [[1.0]]}, "weight: unknown key. Did you mean 'weights'"),
        ({"wta": 3}, "wta: got 3. Give a table"),
        ({"wta": {"winners": 1}}, "wta.bin: is missing"),
        ({"wta": {"winner": 1, "bin": "1 ms"}}, "wta.winner: unknown key. Did you mean 'winners'"),
        ({"wta": {"winners": 1, "bin": "1 ms", "losers": "x"}}, "wta.losers: .*'reset' or 'hold'"),
        ({"gain_control": {"epsilon": 0}}, "gain_control.epsilon: got 0"),
        ({"pv": {"release": 1.5}}, "pv.release: got 1.5"),
        ({"sst": {"delay": "0 ms"}}, "sst.delay: 0 ms is out of range"),
        ({"weights": [[float("inf")]]}, "weights: row 1, column 1 is inf"),
        ({"weights": [1.0]}, r"weights: has shape \(1,\)"),
        ({"weights": [[1.0], [1.0, 2.0]]}, "weights: the rows differ in length"),
        ({"weights": [[1j]]}, "weights: .*plain real numbers"),
        ({"weights": {"distribution": "uniform"}}, "weights.seed: is missing"),
        ({"weights": UNIFORM | {"std": 1}}, "weights: the uniform distribution has no std"),
        ({"weights": UNIFORM | {"low": 2}}, "weights: the range from 2.0 to 1.0 is empty"),
        ({"weights": UNIFORM | {"low": -2, "high": -1, "row_sum": 1}}, "weights: a drawn row sums"),
    ],
)
def test_an_error_names_the_layer_the_key_and_the_value(keys, message):
    with pytest.raises(InputError, match=rf"^layers\.2\.{message}"):
        Circuit.stack(1, [ONE, ONE | keys])


@pytest.mark.parametrize(
    ("inputs", "layers", "keys", "message"),
    [
        (0, [ONE], {}, "^inputs: got 0"),
        (1, [], {}, "^layers: there are none"),
        (1, [ONE], {"tau_s": 5}, "^tau_s: 5 has no unit"),
        (1, [{"size": 1}], {}, "^layers.1.weights: is missing"),
        (2, [{"size": 1, "weights": [[1.0], [1.0]]}], {}, "are 2 x 1, .* 1 rows of 2. Transpose"),
        (2, [ONE], {}, "from input to layer1 are 1 x 1, .* Fix them or the sizes"),
        (1, [ONE | {"name": "input"}], {}, "'input' is taken"),
        (1, [ONE, ONE | {"name": "layer1"}], {}, "'layer1' is taken"),
        (1, [ONE], {"projections": [{"source": "layr1", "target": "layer1"}]}, "mean 'layer1'"),
        (1, [ONE], {"projections": [{"source": "layer1", "target": "input"}]}, "target 'input'"),
        (1, [{"size": 10**9, "weights": UNIFORM}], {}, "neurons is more than the limit"),
        (1, [ONE], {"pv": {"size": 10**9}}, "neurons is more than the limit"),
        (40_000, [{"size": 40_000, "weights": UNIFORM}], {}, "synapses is more than the limit"),
        (1, [{"size": 9000, "weights": UNIFORM}], {"pv": {"size": 9000}}, "synapses is more than"),
    ],
)
def test_a_circuit_that_does_not_fit_together_is_refused(inputs, layers, keys, message):
    with pytest.raises(InputError, match=message):
        Circuit.stack(inputs, layers, **keys)


@pytest.mark.parametrize(
    ("keys", "duration", "message"),
    [({}, "1e6 s", "steps is more than"), ({"delay": "10000 s"}, "1 ms", "steps in a delay")],
)
def test_too_many_steps_are_refused(keys, duration, message):
    with pytest.raises(InputError, match=message):
        simulate(neuron(1.0, **keys), Stimulus([], []), duration=duration)


def test_drawn_weights_follow_their_seed_and_distribution():
    uniform = drawn(**UNIFORM, low=2, high=3)
    assert uniform.shape == (40, 50)
    assert 2 <= uniform.min() < 2.01 < 2.99 < uniform.max() <= 3
    assert (uniform == drawn(**UNIFORM, low=2, high=3)).all()
    assert (uniform != drawn(distribution="uniform", seed=1, low=2, high=3)).all()
    normal = drawn(distribution="normal", seed=0, mean=-1, std=0.5)
    assert (normal.mean(), normal.std()) == pytest.approx((-1, 0.5), abs=0.045)  # 4 standard errors


def test_row_sums_are_a_number_or_a_range():
    np.testing.assert_allclose(drawn(**UNIFORM, row_sum=1.5).sum(axis=1), 1.5, rtol=1e-14)
    sums = drawn(**UNIFORM, row_sum=[1.1, 1.5]).sum(axis=1)
    assert 1.1 <= sums.min() < 1.2 < 1.4 < sums.max() <= 1.5
