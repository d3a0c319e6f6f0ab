"""Run a circuit of instantaneous layers: all its trials in one launch, on the time grid."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits import limits
from spikelemma.circuits.compiled.process import sized
from spikelemma.circuits.description.circuit import Circuit
from spikelemma.circuits.description.plain import shared
from spikelemma.circuits.description.wiring import INPUT
from spikelemma.circuits.engines.brian import structure
from spikelemma.circuits.engines.brian.grid import run_binary
from spikelemma.circuits.engines.brian.layout import capacity_for, whole_steps
from spikelemma.circuits.engines.brian.structure import Group, Link, Program, Structure
from spikelemma.circuits.engines.contract import Outcome, check_input
from spikelemma.circuits.errors import InputError
from spikelemma.circuits.inputs.stimulus import Stimulus, rows_of
from spikelemma.circuits.models.built_in import INSTANTANEOUS_RATE
from spikelemma.circuits.models.values import MS
from spikelemma.circuits.recording import Events

Array = NDArray[np.float64]

#: The constants of a unit, in the order in which the binary reads them, and an input channel's.
COLUMNS = {"theta": 1.0, "surplus": 0.0, "dead_steps": 0.0, "leak": 0.0, "sl_phi_0_0": 0.0}

# One group holds the input channels and all neurons.
_EQUATIONS = f"""
du/dt = {INSTANTANEOUS_RATE} : 1
drive : hertz
leak : hertz (constant)         # 1/tau_m, or 0
theta : 1 (constant)
surplus : 1 (constant)          # the share of u - theta that a reset leaves: 1 or 0
dead_steps : 1 (constant)
sl_phi_0_0 : second (constant)
ready : 1                       # the first step in which it may fire again
fired : 1
burst : 1                       # u at the spike: for an input channel, its spikes in this step
sl_used : integer (shared)
"""
_THRESHOLD = "u >= theta and t_in_timesteps >= ready"
_RESET = """
burst = u
u = surplus*(u - theta)
ready = t_in_timesteps + dead_steps
fired += 1
"""
_ON_SPIKE = {"feed": "u_post += weight*burst_pre", "recurrent": "u_post += weight"}

# Resets come before synapses, so that a reset to 0 wipes no input of the same step.
_SCHEDULE = ["start", "groups", "thresholds", "resets", "synapses", "end"]

# Trial after trial on the same synapses. `_trials` writes what this reads.
_RUN = """
struct { double trials, event_budget, log_spikes, record; } launch;
std::vector<double> initial, checkpoints, channel, arrival, traces;
read(&launch, 1), read(initial), read(checkpoints);
const size_t used = initial.size();
if (!launch.log_spikes) skip(_run_cells_spike_log_codeobject);
for (int64_t trial = 0; trial < launch.trials; trial++) {
    read(@cells.drive, used), read(channel), read(arrival);
    std::copy(initial.begin(), initial.end(), @cells.u);
    std::fill_n(@cells.ready, used, 0), std::fill_n(@cells.fired, used, 0);
    @cells_spike_log.i.clear(), @cells_spike_log.t.clear(), traces.clear();
    now = 0, defaultclock.t[0] = 0;
    size_t next = 0;
    for (const double checkpoint : checkpoints) {
        while (now < checkpoint) {
            while (next < arrival.size() && arrival[next] <= now)
                @cells.u[size_t(channel[next++])] += 1;
            step();
            if (launch.record) traces.insert(traces.end(), @cells.u, @cells.u + used);
            if (@cells_spike_log.i.size() > launch.event_budget + next) stop("budget", 0, 0, 0);
        }
        write(@cells.fired, used);
    }
    write(@cells_spike_log.i), write(@cells_spike_log.t), write(traces);
}
"""


def _program(capacity: int) -> Program:
    update = structure.propagation({"u": INSTANTANEOUS_RATE})
    cells = Group("cells", capacity, _EQUATIONS, update, _THRESHOLD, _RESET)
    links = [
        Link(name, "cells", "cells", "weight : 1", on_pre) for name, on_pre in _ON_SPIKE.items()
    ]
    network = Structure(0, [cells], links, _SCHEDULE)
    return Program(network, {"cells": ["sl_used", *COLUMNS]}, _RUN, [("cells", "spike")])


def _units(circuit: Circuit, dt: float) -> dict[str, Array]:
    """Return `COLUMNS`, the initial potential and the bias of the channels and then the neurons."""
    rows: list[dict[str, Any]] = [COLUMNS | {"initial": 0.0, "bias": 0.0}]
    for layer in circuit.populations:
        if (layer_keys := layer.instantaneous) is None:
            raise InputError(f"circuit: layer {layer.name!r} is not `instantaneous`. Add that key.")
        tau = shared(layer.tau_m or 0.0, "tau_m")
        rows.append(
            {
                "theta": layer.threshold,
                "surplus": layer_keys.reset == "subtract",
                "dead_steps": -whole_steps(-layer_keys.dead_time, dt),
                "leak": 1 / (tau * MS) if tau else 0.0,
                "sl_phi_0_0": MS * (-tau * np.expm1(-dt / tau) if tau else dt),
                "initial": 0.0 if layer_keys.initial is None else layer_keys.initial,
                "bias": 0.0 if layer_keys.bias_hz is None else layer_keys.bias_hz,
            }
        )
    groups = list(zip([circuit.inputs, *(p.size for p in circuit.populations)], rows, strict=True))
    return {key: np.concatenate([np.full(n, r[key], float) for n, r in groups]) for key in rows[0]}


def _synapses(circuit: Circuit) -> list[NDArray[Any]]:
    """List every synapse as units: pre, post and weight, sorted by pre."""
    start, first = {INPUT: 0}, circuit.inputs
    parts: list[Any] = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for layer in circuit.populations:
        start[layer.name] = first
        if layer.instantaneous and (v := layer.instantaneous.self_connection) is not None:
            post, pre = np.nonzero(v)
            parts.append((first + pre, first + post, -v[post, pre]))
        first += layer.size
    for p in circuit.projections:
        listed = p.synapses
        parts.append((start[p.source] + listed.pre, start[p.target] + listed.post, listed.weight))
    pre, post, weight = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(pre, kind="stable")
    return [pre[order].astype(np.int32), post[order].astype(np.int32), weight[order]]


def _trials(
    circuit: Circuit, stimulus: Stimulus, times: Sequence[float], dt: float, log: bool, record: bool
) -> Iterator[list[Array]]:
    """Yield each trial's counts at each of `times`, its spikes' units and times, and its traces."""
    limits.check_limit(
        times[-1] / dt, limits.MAX_STEPS, "steps", "Shorten duration or lengthen dt."
    )
    checkpoints = whole_steps(np.array(times), dt).astype(float)
    units, synapses = _units(circuit, dt), _synapses(circuit)
    used, fed = len(units["bias"]), synapses[0] < circuit.inputs
    pre, post, weight = feed = [column[fed] for column in synapses]
    launch = [
        sized(np.array([dt * MS]), np.array([used], np.int32), *(units[name] for name in COLUMNS)),
        sized(*feed, np.zeros(1), *(column[~fed] for column in synapses), np.zeros(1)),
        sized(np.array([len(stimulus.trials), limits.MAX_SPIKES, log, record], float)),
        sized(units["initial"], checkpoints),
    ]
    currents = np.zeros(circuit.inputs)
    for number, trial in enumerate(stimulus.trials):
        if stimulus.current_hz is not None:
            currents[: stimulus.current_hz.shape[1]] = stimulus.current_hz[number]
        drive = units["bias"] + np.bincount(post, weight * currents[pre], used)
        rows = rows_of(stimulus.trial, trial)
        steps = whole_steps(np.minimum(stimulus.time_ms[rows], times[-1]), dt).astype(float)
        launch.append(sized(drive, stimulus.channel[rows].astype(float), steps))
    arrays = run_binary(structure.binary(_program(capacity_for(used))), b"".join(launch))
    for _ in stimulus.trials:
        yield [next(arrays) for _ in range(len(times) + 3)]


def run(
    circuit: Circuit, stimulus: Stimulus, duration: float, dt: float, record: bool
) -> Iterator[Outcome]:
    """Simulate every trial. A spike is timed at the end of the step in which it is found."""
    theta = _units(circuit, dt)["theta"]
    results = _trials(circuit, stimulus, [duration], dt, True, record)
    for trial, (_, unit, seconds, traces) in zip(stimulus.trials, results, strict=True):
        fired = unit >= circuit.inputs
        time_ms = (np.round(seconds[fired] / (dt * MS)) + 1) * dt
        spikes = Events.of_trial(trial, unit[fired].astype(np.int64), time_ms)
        v = thresholds = None
        if record:
            v = traces.reshape(-1, len(theta))[:, circuit.inputs :]
            thresholds = np.broadcast_to(theta[circuit.inputs :], v.shape)
        yield Outcome(spikes, spikes.select(slice(0)), v, thresholds)


def count_spikes(circuit: Circuit, stimulus: Stimulus, times: Sequence[float], dt: float) -> Array:
    """Count the spikes up to each of the rising `times`, in ms, as times x trials x neurons.

    It runs what `run` does, but keeps no spike, so that a sweep can afford tens of millions.
    """
    check_input(circuit, stimulus)
    counts = [arrays[:-3] for arrays in _trials(circuit, stimulus, times, dt, False, False)]
    return np.array(counts).swapaxes(0, 1)[:, :, circuit.inputs :]
