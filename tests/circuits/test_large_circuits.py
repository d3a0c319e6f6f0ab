"""The engines' short cuts for large circuits: lazy neurons on `exact`, and coasting on `brian2`."""

import numpy as np
import pytest

from cases import assert_same_spikes
from spikelemma.circuits import Circuit, Stimulus, simulate
from spikelemma.circuits.description.circuit import wiring_of
from spikelemma.circuits.engines.exact import lazy, plan, tables

SIZES = {"input": 20, "A": 90, "B": 60}
SILENCE = {"start": "20 ms", "stop": "31 ms"}

#: None of these changes the equations, so they share a build.
KEYS = {
    "nLIF": {},
    "LIF": {"tau_m": "20 ms", "refractory": "2 ms"},
    "equal time constants": {"tau_m": "5 ms", "threshold": 0.4, "refractory": "0.29 ms"},
    "cap": {"tau_m": "20 ms", "refractory": "0.03 ms", "spike_cap": 2},
    "reset": {"refractory": "2 ms", "reset_every": "7 ms", "threshold": 0.5},
    "silence": {"tau_m": "30 ms", "refractory": "1 ms", "silenced": SILENCE},
    "bias": {"tau_m": "20 ms", "refractory": "5 ms", "bias_hz": 55.0, "reset_potential": -0.3},
    "wta": {"wta": {"winners": 4, "bin": "7 ms", "losers": "hold"}, "refractory": "1 ms"},
}


def sparse_case(seed, keys, own_delays=False, back=None):
    """Two sparse layers in a loop. `back` has further keys of the projection that closes it."""
    rng = np.random.default_rng(seed)

    def projection(source, target, low, high, delay):
        post = np.repeat(np.arange(SIZES[target]), 3)
        synapses = {"post": post, "pre": rng.integers(SIZES[source], size=len(post))}
        synapses["weight"] = rng.uniform(low, high, len(post))
        if own_delays:
            synapses["delay_ms"] = rng.uniform(0, 3, len(post))
        return {"source": source, "target": target, "weights": synapses, "delay": delay}

    projections = [
        projection("input", "A", -0.1, 0.5, "0 ms"),
        projection("A", "A", -0.3, 0.3, "0.73 ms"),
        projection("A", "B", 0, 1.2, "0 ms"),
        projection("B", "A", 0, 0.2, "1 ms") | (back or {}),
    ]
    layers = [{"name": name, "size": SIZES[name]} for name in "AB"]
    circuit = Circuit.stack(SIZES["input"], layers, projections=projections, **keys)
    times = rng.uniform(0, 50, 90)
    times[::2] = times[::2].round()  # on windows and resets, and on each other
    return circuit, Stimulus(rng.integers(SIZES["input"], size=len(times)), times)


def run(case, engine, **options):
    return simulate(*case, duration="60.3 ms", engine=engine, **options)


def is_lazy(circuit):
    layers = np.frombuffer(plan.plan_of(wiring_of(circuit)).layers, tables.LAYER)
    return layers["lazy"][layers["start"] > 0].tolist()


def assert_engines_agree(case):
    stepped, exact = run(case, "brian2"), run(case, "exact")
    assert exact.spikes["layer"].value_counts().reindex([1, 2]).min() > 5
    # Both round at 1e-13 ms, and shallow crossings magnify that.
    assert_same_spikes(stepped.spikes, exact.spikes, 1e-8)
    assert_same_spikes(stepped.resets, exact.resets, 1e-8)


@pytest.mark.parametrize("own_delays", [False, True])
@pytest.mark.parametrize("name", KEYS)
def test_the_engines_agree(name, own_delays):
    case = sparse_case(0, KEYS[name], own_delays)
    assert is_lazy(case[0]) == [name != "wta"] * 2
    assert_engines_agree(case)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "back",
    [
        {"receptor": "threshold", "tau_s": "8 ms"},
        {"tau_s": "20 ms"},
        {"release": 0.4, "depression": "30 ms", "facilitation": "10 ms"},
    ],
    ids=["threshold", "tau_s", "plastic"],
)
def test_the_engines_agree_on_other_synapses_and_on_values_for_each_neuron(seed, back):
    circuit, stimulus = sparse_case(seed, KEYS["LIF"], bool(seed % 2), back)
    rng = np.random.default_rng(seed)
    varied = [
        layer.replace(
            tau_m=[f"{value} ms" for value in rng.uniform(10, 40, layer.size)],
            threshold=rng.uniform(0.5, 1, layer.size).tolist(),
        )
        for layer in circuit.populations
    ]
    assert_engines_agree((circuit.replace(populations=varied), stimulus))


def test_a_layer_that_each_spike_reaches_much_of_is_moved_as_one():
    weights = {"distribution": "uniform", "seed": 0, "row_sum": 1}
    layers = [{"size": 64, "weights": weights | {"in_degree": degree}} for degree in (32, 2)]
    assert is_lazy(Circuit.stack(64, layers)) == [False, True]


@pytest.mark.parametrize("engine", ["brian2", "exact"])
@pytest.mark.parametrize("name", ["LIF", "cap", "wta"])
def test_traces_do_not_change_a_bit_of_the_spikes(engine, name):
    case = sparse_case(1, KEYS[name])
    assert run(case, engine, record=True, dt="0.3 ms").spikes.equals(run(case, engine).spikes)


def test_the_engines_agree_on_the_traces_of_neurons_that_coast():
    case = sparse_case(1, KEYS["bias"])
    stepped, exact = (run(case, name, record=True).traces["v"] for name in ("brian2", "exact"))
    np.testing.assert_allclose(stepped, exact, rtol=0, atol=1e-9)


@pytest.mark.parametrize("engine", ["brian2", "exact"])
@pytest.mark.parametrize("excess", [1e-7, -1e-7])
def test_a_crossing_that_is_undone_within_its_window_is_kept(engine, excess):
    """V rises to 1 + `excess` at 3.5 ms, and is far below 0 at 4 ms. A loop sets the window."""
    drive = (1 + excess) / -np.expm1(-0.3 / 5)
    synapses = {"post": [0, 0], "pre": [0, 1], "weight": [drive, -100.0]}
    loop = {"post": [1], "pre": [1], "weight": [0.1]}
    projections = [{"source": "layer1", "target": "layer1", "weights": loop, "delay": "1 ms"}]
    circuit = Circuit.stack(2, [{"size": 20, "weights": synapses}], projections=projections)
    spikes = run((circuit, Stimulus([0, 1], [3.2, 3.5])), engine).spikes
    expected = [3.2 + 5 * np.log(drive / (drive - 1))] if excess > 0 else []
    assert spikes["time_ms"].tolist() == pytest.approx(expected, abs=1e-12)


def test_a_lazy_layer_that_takes_several_turns_hears_every_arrival():
    """The n-th spike comes with the arrival that takes the summed weight past n."""
    count, weight = lazy._TURN + 1000, 1.0000001e-3
    synapses = {"post": [0], "pre": [0], "weight": [weight]}
    circuit = Circuit.stack(1, [{"size": 20, "weights": synapses}], tau_s="0.01 ms")
    stimulus = Stimulus(np.zeros(count), np.arange(count))
    spikes = simulate(circuit, stimulus, duration=f"{count} ms", engine="exact").spikes
    assert is_lazy(circuit) == [True]
    assert np.floor(spikes["time_ms"]).tolist() == list(range(999, count, 1000))


def test_neurons_that_take_turns_in_a_batch_keep_their_own_parameters():
    """The stepper has batches for 1,024 neurons. These layers end in the middle of one."""
    rng = np.random.default_rng(0)
    layers = [
        {
            "size": size,
            "weights": rng.uniform(0, most, (size, senders)),
            "threshold": rng.uniform(2, 4, size).tolist(),
            "tau_m": [f"{tau} ms" for tau in rng.choice([10, 20, 40], size)],
        }
        for senders, size, most in [(4, 1301, 1.0), (1301, 7, 0.01)]
    ]
    circuit = Circuit.stack(4, layers, refractory="5 ms")
    assert_engines_agree((circuit, Stimulus(rng.integers(4, size=40), rng.uniform(0, 50, 40))))
