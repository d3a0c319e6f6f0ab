"""What is particular to the exact engine. test_engine_contract.py has what it shares."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar

from spikelemma.circuits import Circuit, EngineError, InputError, Stimulus, limits, simulate
from spikelemma.circuits.engines.exact import crossings, engine, simulator
from spikelemma.circuits.recording import Events

TAU_S = 5.0

#: Never binds, but sends a layer through the kernel for coupled neurons.
OPEN_WTA = {"wta": {"winners": 1000, "bin": "7 ms"}}
#: Divides by 1 to rounding, and sends a layer through the solver for moving thresholds.
IDLE_GAIN = {"gain_control": {"epsilon": 2.0**80}, "threshold": 2.0**-40}
#: Adds nothing that a double can hold, and sends a layer through the kernel for lazy neurons.
IDLE_BIAS = {"bias_hz": 1e-200}
EVERY_SOLVER = pytest.mark.parametrize(
    "keys", [{}, OPEN_WTA, IDLE_GAIN, IDLE_BIAS], ids=["independent", "coupled", "moving", "lazy"]
)

MECHANISMS = {
    "plain": {},
    "lif": {"tau_m": "20 ms", "spike_cap": 9},
    "lazy": {"tau_m": "20 ms", **IDLE_BIAS},
    "all": {
        "gain_control": {"epsilon": 0.25},
        "wta": {"winners": 3, "bin": "10 ms"},
        "pv": {},
        "sst": {},
    },
}


def layer(weights, **keys):
    return Circuit.stack(len(weights[0]), [{"size": len(weights), "weights": weights}], **keys)


def exact(circuit, stimulus, duration, **options):
    return simulate(circuit, stimulus, duration=f"{duration} ms", engine="exact", **options)


def times(circuit, stimulus, duration, neuron=0):
    spikes = exact(circuit, stimulus, duration).spikes
    return spikes.query(f"population == 'E' and neuron == {neuron}")["time_ms"].to_numpy()


def network(width=12, **keys):
    rng = np.random.default_rng(0)
    layers = [{"size": width, "weights": rng.random((width, n)) * 3 / n} for n in (4, width)]
    return Circuit.stack(4, layers, refractory="2 ms", **keys)


def tokens(count, trials=1, start=0.0):
    """One spike per channel in each token, at multiples of 1/1024 ms, which shift exactly."""
    trial, token, channel = np.indices((trials, count, 4)).reshape(3, -1)
    jitter = np.random.default_rng(1).integers(5 * 1024, size=len(token)) / 1024
    return Stimulus(channel, start + 10 * token + jitter, trial)


def response(t, tau_m):
    """The potential after one input of weight 1 at time 0."""
    t = np.maximum(t, 0)
    if tau_m == TAU_S:
        return t / TAU_S * np.exp(-t / TAU_S)
    return (np.exp(-t / tau_m) - np.exp(-t / TAU_S)) / (1 - TAU_S / tau_m)


def peak(function, low, high):
    """Return where a function has its one maximum in a range, and its value there."""
    best = minimize_scalar(
        lambda t: -function(t), bounds=(low, high), method="bounded", options={"xatol": 1e-9}
    )
    assert low + 1e-3 < best.x < high - 1e-3
    return best.x, -best.fun


def check_graze(spikes_at, ratio, low, high):
    """Scale `ratio`, potential over threshold, to peak 1e-10 above 1 and then as far below.

    The potential is then above threshold for some 1e-4 ms of a gap of 1e6 ms.
    """
    top, height = peak(ratio, low, high)
    scale = (1 + 1e-10) / height
    expected = brentq(lambda t: scale * ratio(t) - 1, low, top, xtol=1e-13)
    # Rounding of 1e-15 in the potential moves a crossing this shallow by 1e-9 ms.
    assert spikes_at(scale)[:1] == pytest.approx([expected], abs=2e-8)
    assert len(spikes_at((1 - 1e-10) / height)) == 0


@EVERY_SOLVER
@pytest.mark.parametrize("tau_m", [0.05, 4.0, TAU_S, 20.0, 3000.0])
def test_grazing_a_fixed_threshold_in_a_long_gap(tau_m, keys):
    def spikes_at(scale):
        return times(layer([[scale]], tau_m=f"{tau_m} ms", **keys), Stimulus([0], [0.0]), 1e6)

    check_graze(spikes_at, lambda t: response(t, tau_m), 0, 100)


@pytest.mark.parametrize("tau_m", [TAU_S, 30.0])
def test_grazing_a_boosted_threshold_in_a_long_gap(tau_m):
    """Neuron 1 fires once and sets off a PV cell. Neuron 0 peaks as that boost wears off."""
    pv = {"size": 1, "beta": 2.0, "kernel": "4 ms", "drive": 6.0, "refractory": "100 ms"}
    stimulus = Stimulus([1, 0], [0.0, 3.0])

    def circuit(scale):
        return layer([[scale, 0], [0, 40.0]], tau_m=f"{tau_m} ms", spike_cap=1, pv=pv)

    (sent,) = exact(circuit(0), stimulus, 1e6).spikes.query("population == 'PV'")["time_ms"]
    assert sent + 1 < 3

    def ratio(t):
        return response(t - 3, tau_m) / (1 + 2 * math.exp(-(t - sent - 1) / 4))

    check_graze(lambda scale: times(circuit(scale), stimulus, 1e6), ratio, 3, 100)


@pytest.mark.parametrize(("tau_m", "rival"), [(math.inf, -3.0), (20.0, -3.0), (TAU_S, -9.0)])
def test_grazing_under_gain_control_in_a_long_gap(tau_m, rival):
    """Neuron 1, driven down from 1 ms on, raises the divisor and overtakes neuron 0."""
    leak = {} if tau_m == math.inf else {"tau_m": f"{tau_m} ms"}

    def ratio(t):
        own, other = response(t, tau_m), rival * response(t - 1, tau_m)
        return own / math.sqrt(0.05 + (own**2 + other**2) / 2)

    def spikes_at(scale):
        keys = {"threshold": 1 / scale, "gain_control": {"epsilon": 0.05}, **leak}
        return times(layer([[1.0, 0], [0, rival]], **keys), Stimulus([0, 1], [0.0, 1.0]), 1e6)

    check_graze(spikes_at, ratio, 1, 4)


def test_a_lone_neuron_never_reaches_its_own_normalised_threshold():
    """V / sqrt(epsilon + V^2) stays within 1e-12 of 1 throughout, which must not slow the steps."""
    circuit = layer([[1.0]], gain_control={"epsilon": 1e-12})
    assert len(times(circuit, Stimulus([0], [0.0]), 1e6)) == 0


@EVERY_SOLVER
@pytest.mark.parametrize("weight", [1.0, 1 + 1e-15])
def test_creeping_to_the_threshold_fires_only_with_more_excitation(weight, keys):
    circuit = layer([[weight, -0.5, 0.5]], **keys)
    assert len(times(circuit, Stimulus([0, 1], [0.0, 400.0]), 1e4)) == 0
    assert times(circuit, Stimulus([0, 2], [0.0, 400.0]), 1e4) == pytest.approx([400], abs=1e-9)


@pytest.mark.parametrize("keys", MECHANISMS.values(), ids=MECHANISMS)
def test_a_late_start_only_shifts_the_spikes(keys):
    start = 100_000.0
    early = exact(network(**keys), tokens(4), 80).spikes
    late = exact(network(**keys), tokens(4, start=start), start + 80).spikes
    assert len(early) > 10
    assert late["neuron"].tolist() == early["neuron"].tolist()
    # Times near 1e5 ms are rounded to 1e-11 ms, and refractory periods amplify that.
    np.testing.assert_allclose(late["time_ms"] - start, early["time_ms"], rtol=0, atol=1e-8)


@EVERY_SOLVER
def test_a_long_sequence_does_not_drift(keys):
    """The n-th spike comes in the token that takes the summed weight past n."""
    starts = 1000.0 * np.arange(3000)
    spikes = times(layer([[0.4 + 1e-7]], **keys), Stimulus(np.zeros(3000), starts), 3e6)
    number = np.arange(1, 1201)
    token = np.ceil(number / (0.4 + 1e-7))
    margin = token * (0.4 + 1e-7) - number
    expected = starts[token.astype(int) - 1] + TAU_S * np.log((0.4 + 1e-7) / margin)
    # The smallest margin is 5e-7, so rounding of 1e-15 in the sum moves a spike by 1e-8 ms.
    np.testing.assert_allclose(spikes, expected, rtol=0, atol=1e-7)


@EVERY_SOLVER
@pytest.mark.parametrize("start", [0.0, 1e5])
def test_bursts_follow_the_closed_form(start, keys):
    weights = [20_000.5, 777.25, 3.5]
    circuit = layer([[w] for w in weights], **keys)
    for neuron, w in enumerate(weights):
        expected = start + TAU_S * np.log(w / (w - np.arange(1, w)))
        # Each spike rounds the charge by up to 1e-12, and the last has a margin of 0.25 or more.
        spikes = times(circuit, Stimulus([0], [start]), start + 100, neuron)
        np.testing.assert_allclose(spikes, expected, rtol=0, atol=1e-7)


def test_a_whole_number_of_thresholds_leaves_the_last_spike_out():
    assert len(times(layer([[5000.0]]), Stimulus([0], [0.0]), 1e4)) == 4999


@pytest.mark.parametrize("width", [3, 64, 65, 200])
@pytest.mark.parametrize("tau_m", [None, "5 ms", "20 ms"])
@pytest.mark.parametrize("refractory", ["0 ms", "0.1 ms", "2 ms"])
def test_the_two_kernels_agree(width, tau_m, refractory):
    circuit = network(width).with_layers(tau_m=tau_m, refractory=refractory, spike_cap=7)
    order = ["layer", "neuron", "time_ms"]
    one, other = (
        exact(c, tokens(8), 100).spikes.sort_values(order)[order].to_numpy()
        for c in (circuit, circuit.with_layers(**OPEN_WTA))
    )
    assert len(one) > 0
    np.testing.assert_allclose(one, other, rtol=0, atol=1e-9)


@pytest.mark.parametrize("tau_m", [None, "2 ms", "5 ms", "20 ms"])
@pytest.mark.parametrize("seed", range(12))
def test_the_two_kernels_agree_when_strong_arrivals_of_both_signs_crowd(seed, tau_m):
    """Most runs of arrivals are leapt over, and a neuron may cross and fall back within one."""
    rng = np.random.default_rng(seed)
    width, refractory = rng.choice([1, 2, 9, 70]), rng.choice(["0 ms", "0.3 ms", "2 ms"])
    drawn = rng.normal(0, rng.choice([0.3, 3, 30]), (width, 4))
    circuit = layer(np.c_[drawn, 0.05 - drawn], tau_m=tau_m, refractory=refractory)
    sent, channel = rng.uniform(0, 60, 600), rng.integers(4, size=600)
    stimulus = Stimulus(np.r_[channel, channel + 4], np.r_[sent, sent + rng.uniform(0, 0.1, 600)])
    order = ["neuron", "time_ms"]
    one, other = (
        exact(c, stimulus, 70).spikes.sort_values(order)[order].to_numpy()
        for c in (circuit, circuit.with_layers(**OPEN_WTA))
    )
    assert len(one) > 0
    # A refractory period multiplies rounding by the ratio of the currents at its two ends.
    np.testing.assert_allclose(one, other, rtol=0, atol=1e-7)


@pytest.mark.parametrize("before", range(5))
@pytest.mark.parametrize("tau_m", [None, "20 ms"])
def test_a_crossing_that_the_next_arrivals_would_undo_is_kept(before, tau_m):
    """V passes 1 between two of many close arrivals, and is below 0 at the next but one."""
    channel = [2] * before + [0, 1] + [2] * 8
    circuit = layer([[600.0, -3000.0, 1e-9]], tau_m=tau_m)
    spikes = times(circuit, Stimulus(channel, 0.01 * np.arange(len(channel))), 10)
    assert spikes == pytest.approx([0.01 * before + TAU_S / 600], abs=2e-5)  # first order in t


@pytest.mark.parametrize("width", [5, 7, 33, 128, 129, 400])
@pytest.mark.parametrize("duration", [100, 1e12])
def test_the_next_layer_hears_a_volley_in_order(width, duration):
    """In the long trial, the rounded times by which a volley is first sorted are all equal."""
    drive = np.random.default_rng(width).uniform(1.1, 1.9, width)
    drive[1] = drive[3]
    layers = [{"size": n, "weights": w} for n, w in [(width, drive[:, None]), (1, [[0.5] * width])]]
    spikes = exact(Circuit.stack(1, layers), Stimulus([0], [0.0]), duration).spikes
    sent = Stimulus(np.zeros(width), TAU_S * np.log(drive / (drive - 1)))
    expected = times(layer([[0.5]]), sent, duration)
    assert len(expected) >= 2
    np.testing.assert_allclose(spikes.query("layer == 2")["time_ms"], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("tau_m", [1.0, 3.0, 11.0, 200.0])
@pytest.mark.parametrize("inhibition", [0.0, -30.0])
def test_a_volley_of_lif_neurons_fires_at_the_roots_of_the_closed_form(tau_m, inhibition):
    """After inhibition the potential rises from so far below 0 that only Newton's step is safe."""
    grid, drive = np.linspace(0, 60, 6001), np.geomspace(0.5, 300, 150) - inhibition

    def excess(time, weight):
        ages = np.array([time + 3, time])
        kernel = (np.exp(-ages / tau_m) - np.exp(-ages / 5)) / (1 - 5 / tau_m)
        return inhibition * kernel[0] + weight * kernel[1] - 1

    roots = {}
    for neuron, weight in enumerate(drive):
        if (above := excess(grid, weight) >= 0).any():
            roots[neuron] = 3 + brentq(excess, 0, grid[above.argmax()], (weight,), xtol=1e-15)
    weights = [[inhibition, weight] for weight in drive]
    circuit = layer(weights, tau_s="5 ms", tau_m=f"{tau_m} ms", spike_cap=1)
    spikes = exact(circuit, Stimulus([0, 1], [0.0, 3.0]), 63).spikes
    assert len(roots) > 64
    found = dict(zip(spikes["neuron"], spikes["time_ms"], strict=True))
    assert found == pytest.approx(roots, rel=0, abs=1e-11)


def test_events_are_sorted_by_time_and_then_by_unit():
    rng = np.random.default_rng(0)
    for count in range(40):
        unit, time_ms = rng.integers(9, size=count), rng.integers(2 * count + 1, size=count) / 2
        for times in (time_ms, np.sort(time_ms)):
            events = Events.of_trial(0, unit, times)
            assert np.c_[events.time_ms, events.unit].tolist() == sorted(
                np.c_[times, unit].tolist()
            )


def test_a_log_is_split_into_spikes_and_resets_in_the_same_order():
    rng = np.random.default_rng(0)
    for count in [*range(30), 3000]:
        units = rng.integers(-40, 40, count)
        times = rng.integers(5, size=count) / 2
        spikes, resets = simulator.logged_events(7, units, times)
        for found, unit in (spikes, units), (resets, ~units):
            expected = Events.of_trial(7, unit[unit >= 0], times[unit >= 0])
            np.testing.assert_array_equal(found, expected)


def test_the_series_are_exact_to_rounding():
    for x in np.linspace(0, 0.2, 2001).tolist():
        spent = crossings.spent_in.py_func(short := min(x, 1 / 8))
        assert 1 - spent == pytest.approx(math.exp(-short), rel=3e-16, abs=0)
        assert crossings._log_ratio.py_func(1.0, x) == pytest.approx(
            math.log1p(x), rel=1e-15, abs=0
        )


@pytest.mark.parametrize("keys", MECHANISMS.values(), ids=MECHANISMS)
def test_neither_dt_nor_recording_nor_pausing_changes_a_bit(keys, monkeypatch):
    def spikes(**options):
        return exact(network(**keys), tokens(8), 100, **options).spikes

    expected = spikes()
    assert spikes(dt="37 ms").equals(expected)
    assert spikes(dt="0.07 ms", record=True).equals(expected)
    monkeypatch.setattr(simulator, "_FUEL", 1)
    assert spikes().equals(expected)


@pytest.mark.parametrize("keys", MECHANISMS.values(), ids=MECHANISMS)
def test_threads_give_the_same_bits(keys, monkeypatch):
    def spikes(_=None):
        return exact(network(**keys), tokens(32, trials=9), 350).spikes

    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    expected = spikes()
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    threads, make = set(), simulator.Simulator
    monkeypatch.setattr(
        engine, "Simulator", lambda *args: threads.add(threading.current_thread()) or make(*args)
    )
    assert spikes().equals(expected)
    assert threading.main_thread() not in threads
    with ThreadPoolExecutor(2) as pool:
        assert all(one.equals(expected) for one in pool.map(spikes, range(4)))


def ring(forward, back, weight=2.0):
    layers = [{"size": 1, "weights": [[2.0]]}, {"size": 1, "weights": [[2.0]], "delay": forward}]
    link = {"source": "layer2", "target": "layer1", "weights": [[weight]], "delay": back}
    return Circuit.stack(1, layers, projections=[link], refractory="1 ms")


def test_a_loop_without_delay_is_refused():
    with pytest.raises(InputError, match=r"delay: a loop .* layer 1 .* total delay of 0"):
        exact(ring("0 ms", "0 ms"), Stimulus([0], [0.0]), 10)
    link = {"source": "layer1", "target": "layer1", "weights": [[0.5]]}
    with pytest.raises(InputError, match="total delay of 0"):
        exact(layer([[2.0]], projections=[link]), Stimulus([0], [0.0]), 10)


def test_a_link_without_weights_closes_no_loop():
    spikes = exact(ring("0 ms", "0 ms", weight=0), Stimulus([0], [0.0]), 20).spikes
    assert spikes["time_ms"].tolist() == pytest.approx([5 * math.log(2), 10 * math.log(2)])


@pytest.mark.parametrize("delay", [1e-9, 1.5])
def test_a_loop_needs_only_one_delay_however_short(delay):
    """Moving the delay along the ring shifts layer 2 by it, and leaves layer 1 as it was."""
    stimulus, wait = Stimulus([0], [1000.0]), f"{delay} ms"
    late, early = (
        exact(circuit, stimulus, 1100).spikes.groupby("layer").head(20).set_index("layer")
        for circuit in (ring(wait, "0 ms"), ring("0 ms", wait))
    )
    assert len(late) == 40
    for number, shift in [(1, 0), (2, delay)]:
        expected = early["time_ms"][number] + shift
        np.testing.assert_allclose(late["time_ms"][number], expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("keys", [{}, {"wta": {"winners": 1, "bin": "1 s"}}], ids=["plain", "wta"])
def test_the_budget_counts_spikes_and_silent_resets(keys, monkeypatch):
    circuit, stimulus = layer([[3000.5], [3000.5]], **keys), Stimulus([0], [0.0])
    monkeypatch.setattr(limits, "MAX_SPIKES", 6000)
    recording = exact(circuit, stimulus, 100)
    assert len(recording.spikes) + len(recording.resets) == 6000
    monkeypatch.setattr(limits, "MAX_SPIKES", 5999)
    with pytest.raises(EngineError, match=r"Runaway firing: a trial passed 5,999 spikes \(layer 1"):
        exact(circuit, stimulus, 100)


@EVERY_SOLVER
@pytest.mark.parametrize("tau_m", [None, "20 ms"])
def test_a_burst_too_fast_for_the_clock_is_a_runaway(tau_m, keys, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPIKES", 1000)
    with pytest.raises(EngineError, match="Runaway"):
        exact(layer([[1e30]], tau_m=tau_m, **keys), Stimulus([0], [1.0]), 10)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
@pytest.mark.parametrize("trials", [1, 4])
def test_ctrl_c_stops_a_long_trial(trials):
    """Uninterrupted, each trial takes many seconds."""
    circuit = layer(np.full((20_000, 4), -1.0), gain_control={"epsilon": 1.0})
    stimulus = tokens(50_000, trials)
    exact(circuit, tokens(1), 10)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    started = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            exact(circuit, stimulus, 500_000)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - started < 3


def test_numba_is_imported_only_for_this_engine():
    code = "import sys, spikelemma.circuits; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
