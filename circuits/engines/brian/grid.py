"""Run a circuit on the time grid, by one of Brian2's methods: one launch for each trial."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits import limits
from spikelemma.circuits.compiled import process
from spikelemma.circuits.compiled.process import sized
from spikelemma.circuits.description.cells import Cells, cells_of
from spikelemma.circuits.description.circuit import Circuit, wiring_of
from spikelemma.circuits.description.injections import expected_count, stretches
from spikelemma.circuits.description.wiring import CURRENT, FIRST_RECEPTOR, Source, Wiring
from spikelemma.circuits.engines.brian import grid_network, structure
from spikelemma.circuits.engines.brian.layout import whole_steps
from spikelemma.circuits.engines.brian.structure import Group, Program, Structure
from spikelemma.circuits.engines.contract import Outcome, Task, runaway, with_gain
from spikelemma.circuits.errors import EngineError
from spikelemma.circuits.models.neuron import Dynamics
from spikelemma.circuits.models.receptors import UNIT
from spikelemma.circuits.models.values import MS
from spikelemma.circuits.recording import Events
from spikelemma.circuits.units import TIE_MS

#: Currents, noise and background are sent to the binary about this many numbers at a time.
_STRETCH = 200_000

_RUN = """
struct {{ double steps, event_budget, record, stretch; }} launch;
std::vector<Additions> sources({sources});
std::vector<double> traces;
const auto trace = [&](const double *values, size_t count) {{
    traces.insert(traces.end(), values, values + count);
}};
read(&launch, 1);
while (now < launch.steps) {{
    if (launch.record) {{ {trace} }}
    if (now % int64_t(launch.stretch) == 0) for (Additions &source : sources) source.refill();
    {add}
    step();
    if ({events} > launch.event_budget) stop("budget", 0, 0, 0);
}}
{write}
write(traces);
"""


def _models(wiring: Wiring, dt: float) -> list[Dynamics]:
    return [cells_of(wiring, k, dt).neuron.dynamics for k in wiring.populations]


def _traced(dynamics: Dynamics) -> list[str]:
    return [dynamics.potential, *dynamics.boosts]


def _receptor(source: Source, cells: Cells) -> tuple[str, Any]:
    """Return the variable that a source adds to, and what an amount of 1 adds in each neuron."""
    dynamics, unit = cells.neuron.dynamics, cells.start.weight_unit
    if (further := source.slot - FIRST_RECEPTOR) >= 0:
        return dynamics.receptors[further], cells.start.known[UNIT.format(further)]
    if source.slot != CURRENT:
        return dynamics.boosts[source.slot - 1], np.ones_like(unit)
    if dynamics.inhibitory_synapse and getattr(source.keys, "weight", 0) < 0:
        return dynamics.inhibitory_synapse, -dynamics.inhibitory_sign * unit
    return dynamics.synapse, unit


def _additions(task: Task, steps: int, stretch: int, dt: float) -> Iterator[NDArray[Any]]:
    """Yield what the binary's `sources` read, stretch by stretch, so that memory stays small."""
    wiring = task.wiring
    ends = (dt * (np.arange(stretch, steps + stretch, stretch) - 1) + TIE_MS).tolist()
    units = [_receptor(one, cells_of(wiring, one.group, dt))[1] for one in wiring.sources]
    drawn = [stretches(wiring, one, ends, task.trial) for one in wiring.sources]
    for parts in zip(*drawn, strict=True):
        for (time_ms, neuron, amount), unit in zip(parts, units, strict=True):
            yield grid_network.steps_up(time_ms, dt)
            yield np.zeros(0, np.int64) if neuron is None else neuron
            yield amount if neuron is None else amount * unit[neuron]


def _program(
    network: Structure, numbers: grid_network.Numbers, wiring: Wiring, dt: float
) -> Program:
    models, added = _models(wiring, dt), []
    for k, source in enumerate(wiring.sources):
        group = network.groups[source.group - 1]
        name, _ = _receptor(source, cells_of(wiring, source.group, dt))
        held = any(one.held and one.name == name for one in models[source.group - 1].equations)
        awake = f", @{group.name}.not_refractory" if held and group.refractory else ""
        added.append(f"sources[{k}].add(now, @{group.name}.{name}, {group.size}{awake});")
    monitored, written, traced = [], [], []
    for group, dynamics in zip(network.groups, models, strict=True):
        for event in ["spike", *{"loss"} & set(group.events)]:
            monitored.append((group.name, event))
            written += [f"@{group.name}_{event}_log.{name}" for name in ("i", "t")]
        written += [f"@{group.name}.{name}, {group.size}" for name in dynamics.rates]
        traced += [f"trace(@{group.name}.{name}, {group.size});" for name in _traced(dynamics)]
    run = _RUN.format(
        sources=len(added),
        add=" ".join(added),
        trace=" ".join(traced),
        events=" + ".join(f"@{name}_{event}_log.i.size()" for name, event in monitored),
        write=" ".join(f"write({array});" for array in written),
    )
    return Program(network, {name: list(given) for name, given in numbers.items()}, run, monitored)


def run_binary(binary: Path, launch: process.Launch) -> Iterator[NDArray[np.float64]]:
    """Run the binary of a network on the grid, and go through the arrays that it wrote."""
    try:
        return iter(process.run(binary, launch))
    except process.Stopped:
        raise runaway(f"a trial passed {limits.MAX_SPIKES:,} spikes") from None


def _check_finite(group: Group, name: str, final: NDArray[Any], capped: Any, dt: float) -> None:
    """A neuron whose state is NaN never fires again, which must not pass for silence."""
    if (lost := ~np.isfinite(final) & ~capped).any():
        message = (
            f"model: {name} of neuron {np.argmax(lost)} in {group.name} became "
            f"{final[lost][0]} on the time grid, at dt = {dt:g} ms. Shorten dt, lower the "
            'threshold, or use method = "precise".'
        )
        if "claim" in group.events and "loss" not in group.events:
            message += ' A held WTA loser is never reset, so try losers = "reset".'
        raise EngineError(message)


def _traces(wiring: Wiring, models: list[Dynamics], samples: NDArray[Any]) -> list[Any]:
    """Return the potentials and thresholds. A model's threshold is a condition, and has none."""
    v, theta = [], []
    for k, dynamics in enumerate(models, 1):
        group, count = wiring.groups[k], len(_traced(dynamics))
        traced, samples = np.hsplit(samples, [group["size"] * count])
        potential, *boosts = np.hsplit(traced, count)
        rest = np.nan if k in wiring.models else wiring.populations[k].threshold
        v.append(potential)
        theta.append(sum(boosts, np.full(potential.shape, rest)))
    return [np.hstack(v), with_gain(wiring, np.hstack(v), np.hstack(theta))]


def run(
    circuit: Circuit, tasks: Sequence[Task], duration: float, dt: float, record: bool
) -> Iterator[Outcome]:
    """Simulate trials of one circuit on the time grid."""
    limits.check_limit(duration / dt, limits.MAX_STEPS, "steps", "Shorten duration or lengthen dt.")
    wiring, steps = wiring_of(circuit), int(whole_steps(duration, dt)) + 1
    network, numbers = grid_network.network_of(circuit, dt)
    models, each_step = _models(wiring, dt), expected_count(wiring, duration) / steps
    fix = "Lengthen noise.interval, lower background.rate_hz, or shorten dt."
    limits.check_limit(each_step, limits.MAX_INJECTIONS, "arrivals from outside in a step", fix)
    stretch = int(_STRETCH / (each_step + 1e-3)) + 1
    given = {
        name: sized(*(np.array(x, float) for x in one.values())) for name, one in numbers.items()
    }
    binary = structure.binary(_program(network, numbers, wiring, dt))
    links = list(zip(network.links, grid_network.connections(circuit, dt), strict=True))

    def launch(task: Task, inputs: tuple[NDArray[np.int64], ...]) -> Iterator[bytes | NDArray[Any]]:
        yield np.array([dt * MS])
        yield from (given[group.name] for group in network.groups)
        for link, synapses in links:
            yield from (*synapses, given[link.name])
        yield from (column.astype(np.int32) for column in inputs)
        yield np.array([steps, limits.MAX_SPIKES, record, stretch], float)
        yield from _additions(task, steps, stretch, dt)

    for task in tasks:
        inputs = grid_network.input_steps(task.channel, task.time_ms, dt)
        arrays = run_binary(binary, launch(task, inputs))
        spikes, resets = [], [np.zeros((2, 0))]
        for group, row, dynamics in zip(network.groups, wiring.groups[1:], models, strict=True):
            spikes.append(np.array([next(arrays) + row["start"], next(arrays)]))
            if "loss" in group.events:
                resets.append(np.array([next(arrays) + row["start"], next(arrays)]))
            fired = np.bincount(spikes[-1][0].astype(np.int64) - row["start"], minlength=group.size)
            for name in dynamics.rates:
                _check_finite(group, name, next(arrays), fired >= (row["cap"] or np.inf), dt)
        v = theta = None
        if record:
            v, theta = _traces(wiring, models, next(arrays).reshape(steps, -1)[1:])
        yield Outcome(_events(task.trial, spikes, dt), _events(task.trial, resets, dt), v, theta)


def _events(trial: int, parts: list[NDArray[Any]], dt: float) -> Events:
    unit, seconds = np.hstack(parts)
    return Events.of_trial(trial, unit.astype(np.int64), np.round(seconds / (dt * MS)) * dt)
