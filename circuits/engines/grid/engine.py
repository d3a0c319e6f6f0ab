"""Run a circuit with equations of the user's own: one build per structure, one launch per trial."""

import hashlib
import json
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
from spikelemma.circuits.description.circuit import Circuit, wiring_of
from spikelemma.circuits.engines.contract import Outcome, Task, runaway
from spikelemma.circuits.engines.grid import blueprint
from spikelemma.circuits.engines.grid.blueprint import MS, Constants, Group, Structure
from spikelemma.circuits.engines.precise import build, process
from spikelemma.circuits.engines.precise.layout import whole_steps
from spikelemma.circuits.errors import EngineError

_HERE = Path(__file__).parent

#: SymPy can take without end over some equations.
_GENERATION_LIMIT_S = 600


@cache
def _sources() -> bytes:
    return b"".join(
        (_HERE / name).read_bytes() for name in ("grid_io.h", "network.py", "program.py")
    )


def _generate(description: str, project: Path) -> None:
    shutil.copyfile(_HERE / "grid_io.h", project / "grid_io.h")
    (project / "structure.json").write_text(description, encoding="utf-8")
    command = [sys.executable, "-m", f"{__package__}.program", str(project)]
    try:
        done = subprocess.run(
            command, cwd=project, capture_output=True, text=True, timeout=_GENERATION_LIMIT_S
        )
    except subprocess.TimeoutExpired:
        failure = f"it had not finished after {_GENERATION_LIMIT_S} s"
    else:
        if done.returncode == 0:
            return
        failure = done.stderr.strip()[-1000:].rstrip(".")
    raise EngineError(
        f"model: Brian2 could not turn the equations into C++: {failure}. Correct them, or try "
        'method = "euler", which takes any equations.'
    )


def _binary(structure: Structure, constants: Constants) -> Path:
    description = json.dumps([structure, {name: list(given) for name, given in constants.items()}])
    key = hashlib.sha256(_sources() + description.encode()).hexdigest()[:24]
    return build.cached(f"plain-{key}", partial(_generate, description))


def sized(*arrays: NDArray[Any]) -> bytes:
    """Return arrays as the binary reads them, each after its length."""
    return b"".join(np.int64(len(array)).tobytes() + array.tobytes() for array in arrays)


def run_binary(binary: Path, launch: bytes) -> Iterator[NDArray[np.float64]]:
    """Run the binary, and yield the arrays that it wrote."""
    done = process.start(binary, launch)
    if done.stderr.startswith(b"spikelemma-stop budget"):
        raise runaway(f"a trial passed {limits.MAX_SPIKES:,} spikes")
    if done.returncode or done.stderr:
        raise process.crashed(done.returncode, done.stderr.decode(errors="replace"))
    offset = 0
    while offset < len(done.stdout):
        count = int(np.frombuffer(done.stdout, np.int64, 1, offset)[0])
        yield np.frombuffer(done.stdout, np.float64, count, offset + 8)
        offset += 8 * (count + 1)


def _check_finite(group: Group, name: str, final: NDArray[Any], capped: Any, dt: float) -> None:
    """A neuron whose state is NaN never fires again, which must not pass for silence."""
    if (lost := ~np.isfinite(final) & ~capped).any():
        held = "claim" in group.events and "loss" not in group.events
        raise EngineError(
            f"model: {name} of neuron {np.argmax(lost)} in {group.name} became "
            f"{final[lost][0]} with method {group.method!r} at dt = {dt:g} ms. Shorten dt, lower "
            "the threshold or try another method; 'exact' divides by 0 at equal time constants."
            + ' A held WTA loser is never reset, so try losers = "reset".'
            * held
        )


def _traces(structure: Structure, constants: Constants, samples: NDArray[Any]) -> list[Any]:
    """Return the potentials and thresholds. A model's threshold is a condition, and has none."""
    v, theta = [], []
    for group in structure.groups:
        traced, samples = np.hsplit(samples, [group.size * len(group.traced)])
        potential, *boosts = np.hsplit(traced, len(group.traced))
        rest = constants[group.name]["theta_0"] if group.built_in else np.nan
        v.append(potential)
        theta.append(sum(boosts, np.full(potential.shape, rest)))
    return [np.hstack(v), np.hstack(theta)]


def run(
    circuit: Circuit, tasks: Sequence[Task], duration: float, dt: float, record: bool
) -> Iterator[Outcome]:
    """Simulate trials of one circuit on the time grid."""
    limits.check_limit(duration / dt, limits.MAX_STEPS, "steps", "Shorten duration or lengthen dt.")
    wiring, steps = wiring_of(circuit), int(whole_steps(duration, dt)) + 1
    structure, constants = blueprint.blueprint(circuit, dt)
    values = {name: np.array(list(given.values())).tobytes() for name, given in constants.items()}
    network = np.array([dt * MS, steps, limits.MAX_SPIKES, record], np.float64).tobytes()
    network += b"".join(values[group.name] for group in structure.groups)
    for link, synapses in zip(structure.links, blueprint.connections(circuit, dt), strict=True):
        network += values[link.name] + sized(*synapses)
    binary = _binary(structure, constants)

    for task in tasks:
        channel, step = blueprint.input_steps(task.channel, task.time_ms, dt)
        arrays = run_binary(
            binary, network + sized(channel.astype(np.int32), step.astype(np.int32))
        )
        spikes, resets = [], [np.zeros((2, 0))]
        for group, row in zip(structure.groups, wiring.groups[1:], strict=True):
            spikes.append(np.array([next(arrays) + row["start"], next(arrays)]))
            if "loss" in group.events:
                resets.append(np.array([next(arrays) + row["start"], next(arrays)]))
            fired = np.bincount(spikes[-1][0].astype(np.int64) - row["start"], minlength=group.size)
            for name in group.changing:
                _check_finite(group, name, next(arrays), fired >= (row["cap"] or np.inf), dt)
        v = theta = None
        if record:
            v, theta = _traces(structure, constants, next(arrays).reshape(steps, -1)[1:])
        yield Outcome(*_events(spikes, dt), *_events(resets, dt), v, theta)


def _events(parts: list[NDArray[Any]], dt: float) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    unit, seconds = np.hstack(parts)
    return unit.astype(np.int64), np.round(seconds / (dt * MS)) * dt
