"""Run a circuit of instantaneous layers: all its trials in one launch, on the time grid."""

import hashlib
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits import limits
from spikelemma.circuits.description.circuit import Circuit
from spikelemma.circuits.description.wiring import INPUT
from spikelemma.circuits.engines.contract import Outcome, check_input
from spikelemma.circuits.engines.grid.engine import run_binary, sized
from spikelemma.circuits.engines.precise.build import cached
from spikelemma.circuits.engines.precise.layout import MS, whole_steps
from spikelemma.circuits.errors import EngineError, InputError
from spikelemma.circuits.inputs.stimulus import Stimulus, rows_of

Array = NDArray[np.float64]

#: The smallest build. Every circuit of up to this many units shares it.
BASE_CAPACITY = 4096

#: The constants of a unit, in the order in which the binary reads them, and an input channel's.
COLUMNS = {"theta": 1.0, "surplus": 0.0, "dead_steps": 0.0, "keep": 1.0, "charging": 0.0}

_PROGRAM = Path(__file__).with_name("program.py")
_HEADER = _PROGRAM.parent.parent / "grid" / "grid_io.h"


@cache
def _fingerprint() -> str:
    sources = _PROGRAM.read_bytes() + _HEADER.read_bytes() + " ".join(COLUMNS).encode()
    return hashlib.sha256(sources).hexdigest()[:16]


def _generate(capacity: int, project: Path) -> None:
    shutil.copyfile(_HEADER, project / _HEADER.name)
    command = [sys.executable, "-m", f"{__package__}.program", str(project), str(capacity)]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
    if done.returncode:
        raise EngineError(f"Brian2 could not generate its C++ project:\n{done.stderr[-1500:]}")


def _units(circuit: Circuit, dt: float) -> dict[str, Array]:
    """Return `COLUMNS`, the initial potential and the bias of the channels and then the neurons."""
    rows: list[dict[str, Any]] = [COLUMNS | {"initial": 0.0, "bias": 0.0}]
    for layer in circuit.populations:
        if (layer_keys := layer.instantaneous) is None:
            raise InputError(f"circuit: layer {layer.name!r} is not `instantaneous`. Add that key.")
        tau = layer.tau_m
        rows.append(
            {
                "theta": layer.threshold,
                "surplus": layer_keys.reset == "subtract",
                "dead_steps": -whole_steps(-layer_keys.dead_time, dt),
                "keep": np.exp(-dt / tau) if tau else 1.0,
                "charging": MS * (-tau * np.expm1(-dt / tau) if tau else dt),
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
        np.array([dt * MS, checkpoints[-1], limits.MAX_SPIKES, record], float).tobytes(),
        np.int32(used).tobytes(),
        *(units[name].tobytes() for name in COLUMNS),
        sized(*feed, *(column[~fed] for column in synapses), units["initial"], checkpoints),
        np.array([len(stimulus.trials), log], float).tobytes(),
    ]
    currents = np.zeros(circuit.inputs)
    for number, trial in enumerate(stimulus.trials):
        if stimulus.current_hz is not None:
            currents[: stimulus.current_hz.shape[1]] = stimulus.current_hz[number]
        drive = units["bias"] + np.bincount(post, weight * currents[pre], used)
        rows = rows_of(stimulus.trial, trial)
        steps = whole_steps(np.minimum(stimulus.time_ms[rows], times[-1]), dt).astype(float)
        launch += [drive.tobytes(), sized(stimulus.channel[rows].astype(float), steps)]
    capacity = max(BASE_CAPACITY, 1 << (used - 1).bit_length())
    binary = cached(f"instantaneous-{_fingerprint()}-{capacity}", partial(_generate, capacity))
    arrays = run_binary(binary, b"".join(launch))
    for _ in stimulus.trials:
        yield [next(arrays) for _ in range(len(times) + 3)]


def run(
    circuit: Circuit, stimulus: Stimulus, duration: float, dt: float, record: bool
) -> Iterator[Outcome]:
    """Simulate every trial. A spike is timed at the end of the step in which it is found."""
    theta = _units(circuit, dt)["theta"]
    for _, unit, seconds, traces in _trials(circuit, stimulus, [duration], dt, True, record):
        fired = unit >= circuit.inputs
        spikes = unit[fired].astype(np.int64), (np.round(seconds[fired] / (dt * MS)) + 1) * dt
        v = thresholds = None
        if record:
            v = traces.reshape(-1, len(theta))[:, circuit.inputs :]
            thresholds = np.broadcast_to(theta[circuit.inputs :], v.shape)
        yield Outcome(*spikes, np.zeros(0, np.int64), np.zeros(0), v, thresholds)


def count_spikes(circuit: Circuit, stimulus: Stimulus, times: Sequence[float], dt: float) -> Array:
    """Count the spikes up to each of the rising `times`, in ms, as times x trials x neurons.

    It runs what `run` does, but keeps no spike, so that a sweep can afford tens of millions.
    """
    check_input(circuit, stimulus)
    counts = [arrays[:-3] for arrays in _trials(circuit, stimulus, times, dt, False, False)]
    return np.array(counts).swapaxes(0, 1)[:, :, circuit.inputs :]
