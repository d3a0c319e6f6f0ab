"""Run trials with the precise stepper, many to a launch. precise.h is its state updater."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits import limits
from spikelemma.circuits.compiled import process
from spikelemma.circuits.description.cells import GIVEN, cells_of, columns
from spikelemma.circuits.description.injections import injections
from spikelemma.circuits.description.wiring import Wiring
from spikelemma.circuits.engines.brian import structure
from spikelemma.circuits.engines.brian.layout import Layout, capacity_for, layout_of, whole_steps
from spikelemma.circuits.engines.brian.structure import Group, Link, Program, Structure
from spikelemma.circuits.engines.contract import Outcome, Task, runaway
from spikelemma.circuits.errors import EngineError, InputError, SpikelemmaError
from spikelemma.circuits.models.built_in import PLASTIC_CONSTANTS
from spikelemma.circuits.models.neuron import Dynamics
from spikelemma.circuits.models.quantities import unit_name
from spikelemma.circuits.recording import Events
from spikelemma.circuits.units import TIE_MS

#: A launch ends with the trial that takes it past this size.
_LAUNCH_BYTES = 16_000_000

#: A trial's output: its spikes, its resets, and its traces of the potential and the threshold.
_ARRAYS = 4

# Synapses join `units`, one for each input channel and neuron. Brian2's `delay` counts the steps
# until a spike is posted to its target, and `sl_latency` is the true delay, in ms.
_SYNAPSE = ["weight : 1", "sl_latency : 1", "sl_slot : integer", "sl_delivered : integer"]
_SENT = "sl_sent = spike_time(i, sl_delivered)"
_POST = "sl_delivered += post(j, sl_sent + sl_latency, sl_slot, {amount})"

_SCHEDULE = ["start", "synapses", "groups", "thresholds", "resets", "end"]

_RUN = """
open_trial();
{open}
while (now < launch.steps) {{
    inject(now), step(), send(now - 1, fixed_pre, plastic_pre);
}}
close_trial();
"""


def _group(number: int, dynamics: Dynamics, capacity: int) -> Group:
    potential = unit_name(dynamics.scope[dynamics.potential])
    units = dict.fromkeys([*GIVEN, "sl_divisor"], "1") | dict.fromkeys(
        ["sl_rest", "sl_span"], potential
    )
    units |= {name: unit_name(dimension) for name, dimension in dynamics.constants}
    lines = structure.declarations(dynamics, held=False)
    lines += [f"{name} : {unit} (constant)" for name, unit in units.items()]
    equations = "\n".join([*lines, "sl_step : integer (shared)"])
    update = f"sl_step = advance{number}(t_in_timesteps)"
    # Brian2 gives no state updater to a model without differential equations.
    each_step = "" if dynamics.rates else update
    return Group(f"model{number}", capacity, equations, update, each_step=each_step)


@lru_cache(maxsize=64)
def _program(models: tuple[Dynamics, ...], capacity: int) -> Program:
    groups = [_group(number, dynamics, capacity) for number, dynamics in enumerate(models)]
    given = {group.name: columns(dynamics) for group, dynamics in zip(groups, models, strict=True)}
    opening = "\n".join(
        f"stepper{number}.open({{{', '.join(f'@{group}.{name}' for name in names)}}});"
        for number, (group, names) in enumerate(given.items())
    )
    variables, release = structure.plastic_synapse("(sl_sent*ms)", "constant")
    links = [
        Link(name, "units", "units", "\n".join(model), "\n".join(on_pre))
        for name, model, on_pre in [
            ("fixed", _SYNAPSE, [_SENT, _POST.format(amount="weight")]),
            (
                "plastic",
                _SYNAPSE + variables,
                [_SENT, *release, _POST.format(amount="weight*sl_efficacy")],
            ),
        ]
    ]
    given |= {
        "fixed": ["sl_latency", "sl_slot"],
        "plastic": ["sl_latency", "sl_slot", *PLASTIC_CONSTANTS],
    }
    functions = {"spike_time": (2, "float"), "post": (4, "integer")}
    functions |= {f"advance{number}": (1, "integer") for number in range(len(models))}
    groups.append(Group("units", capacity, "", threshold="False"))
    network = Structure(0, groups, links, _SCHEDULE, functions)
    return Program(network, given, _RUN.format(open=opening), models=models)


def _job(task: Task, layout: Layout, duration: float, dt: float, record: bool) -> list[bytes]:
    samples = int(whole_steps(duration, dt)) * record
    end = max(duration, samples * dt) + 3 * TIE_MS
    fix = "Shorten duration, or lengthen the delays of the fastest loop."
    limits.check_limit(end / layout.window, limits.MAX_STEPS, "steps", fix)
    steps = math.ceil(end / layout.window) + layout.latest_shift
    sizes = task.wiring.groups["size"]
    launch = np.array(
        [layout.window, steps, end, dt, samples, limits.MAX_SPIKES, sizes[0], sizes.sum()]
    )
    inputs = np.column_stack([task.channel, task.time_ms])
    outside = injections(task.wiring, duration, task.trial)
    return [layout.network, process.sized(launch, inputs, outside), layout.populations]


def run(tasks: Sequence[Task], duration: float, dt: float, record: bool) -> Iterator[Outcome]:
    """Simulate each task. A trial's result does not depend on what shares its launch."""
    limits.check_limit(duration / dt, limits.MAX_STEPS, "steps", "Shorten duration or lengthen dt.")
    done = 0
    while done < len(tasks):
        jobs: list[bytes] = []
        programs, size = [], 0
        for task in (tasks[k] for k in range(done, len(tasks))):
            layout = layout_of(task.wiring, dt)
            programs.append(_program(layout.models, capacity_for(len(task.wiring.group_of))))
            if programs[-1] is not programs[0] or size > _LAUNCH_BYTES:
                break
            job = _job(task, layout, duration, dt, record)
            jobs += job
            size += sum(map(len, job))
        try:
            arrays = process.run(structure.binary(programs[0]), jobs)
        except process.Stopped as stop:
            raise _failure(stop, tasks[done + stop.arrays // _ARRAYS].wiring, dt) from None
        for first in range(0, len(arrays), _ARRAYS):
            spikes, resets, *traces = arrays[first : first + _ARRAYS]
            groups, trial = tasks[done].wiring.groups, tasks[done].trial
            v, theta = (x.reshape(-1, groups["size"][1:].sum()) if record else None for x in traces)
            yield Outcome(
                _events(trial, spikes, duration), _events(trial, resets, duration), v, theta
            )
            done += 1


def _events(trial: int, pairs: NDArray[Any], duration: float) -> Events:
    unit, time_ms = pairs.reshape(-1, 2).T
    within = time_ms <= duration + TIE_MS
    return Events.of_trial(trial, unit[within].astype(np.int64), time_ms[within])


def _failure(stop: process.Stopped, wiring: Wiring, dt: float) -> SpikelemmaError:
    where = f"{wiring.name(stop.unit)} at {stop.time_ms:.4g} ms"
    if stop.reason == "budget":
        return runaway(f"a trial passed {limits.MAX_SPIKES:,} spikes ({where})")
    if stop.reason == "flood":
        return runaway(f"the spikes of one moment reach more than 50 million synapses ({where})")
    if stop.reason == "period":
        return InputError(
            f"refractory: in {where}, the period outgrows the time since the spike as soon as it "
            "ends, so the neuron is refractory in some steps only. For a period that ends once, "
            "write the condition `t - lastspike < PERIOD`; or use one of Brian2's methods."
        )
    variable = cells_of(wiring, wiring.group_of[stop.unit], dt).neuron.dynamics.state[stop.variable]
    problem = {
        "stiff": "is stiff: it needs steps below 1e-4 ms. Lengthen the shortest time constant or "
        'raise `tolerance`, or use method = "exponential_euler" on the time grid.',
        "diverges": "diverges, or leaves the range in which its equation has a value. Check the "
        "equation's signs and constants, and that the threshold and the reset bring it back.",
        "held": 'diverges in a held WTA loser, which is never reset. Use losers = "reset".',
    }[stop.reason]
    return EngineError(f"model: in {where}, {variable} {problem}")
