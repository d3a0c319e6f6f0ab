"""Turn circuits and stimuli into recordings, on the engine of the caller's choice."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from spikelemma.circuits.description.circuit import (
    Circuit,
    grid_method,
    instantaneous_synapses,
    user_equations,
    wiring_of,
)
from spikelemma.circuits.description.population import check_noise_steps
from spikelemma.circuits.description.supported import Supported
from spikelemma.circuits.description.timing import step_for
from spikelemma.circuits.engines.brian import grid, instantaneous, precise
from spikelemma.circuits.engines.contract import Engine, Outcome, Task, check_input
from spikelemma.circuits.errors import InputError, suggest
from spikelemma.circuits.inputs.stimulus import Stimulus
from spikelemma.circuits.limits import MAX_PERIODS, MAX_TRACE_SAMPLES, check_limit
from spikelemma.circuits.recording import Events, Recording, event_table
from spikelemma.circuits.units import TimeLike, parse_time

_EXACT = Supported(
    each_neuron=True,
    Population="reset_every reset_potential bias_hz currents noise background silenced placeholder "
    "normalisation",
    Normalisation="beta kernel",
    Projection="tau_s release depression facilitation receptor",
    PV="currents silenced",
    SST="currents silenced",
    Period="start stop",
    Current="start stop amplitude interval neurons",
    Noise="std interval seed frozen",
    Background="rate_hz weight seed frozen tau_s receptor",
)


def _exact(tasks: Sequence[Task], duration: float, dt: float, record: bool) -> list[Outcome]:
    from spikelemma.circuits.engines.exact import engine  # numba is slow to import

    return engine.run(tasks, duration, dt, record)


ENGINES: dict[str, Engine] = {"brian2": precise.run, "exact": _exact}


def engine_named(name: str) -> Engine:
    """Look an engine up, or list those that exist."""
    if name not in ENGINES:
        raise InputError(f"engine: {name!r} is unknown. {suggest(str(name), ENGINES)}")
    return ENGINES[name]


def _on_grid(circuit: Circuit) -> str:
    """Say why a circuit runs on the time grid, as a clause of a message, or return ""."""
    return grid_method(circuit) or instantaneous_synapses(circuit)


def check_engine(circuit: Circuit, engine: str) -> None:
    """Refuse a circuit that an engine cannot simulate."""
    if engine != "brian2" and (reason := user_equations(circuit) or _on_grid(circuit)):
        raise InputError(
            f"engine: {engine!r} simulates only the built-in neuron, and {reason}. Use 'brian2'."
        )
    if engine == "exact" and (key := _EXACT.first_beyond(circuit)):
        raise InputError(f"{key.path}: the exact engine does not model {key.what}. Use 'brian2'.")


def simulate(
    circuit: Circuit,
    stimulus: Stimulus,
    *,
    duration: TimeLike,
    engine: str = "brian2",
    dt: TimeLike = None,
    record: bool = False,
) -> Recording:
    """Simulate every trial of a stimulus from rest, for `duration`.

    Spike times are solved inside the step, so `dt` does not round them. `record` also keeps every
    neuron's potential and threshold at each step. A silent circuit gives an empty `spikes` table.
    Only `instantaneous` layers, and a `model` that names one of Brian2's methods, use the grid.
    Without `dt` the step is 0.1 ms, or the one to which a model is tied.

    On the Brian2 engine a trial has at most 100 million windows or steps, and a delay at most 1
    million. A window is 8 ms, or at most the mean delay of a loop, and its spikes may reach at most
    50 million synapses. Linear equations may be stiff, unless their variables feed each other in a
    circle.

    Examples
    --------
    >>> circuit = Circuit.stack(1, [{"size": 1, "weights": [[2.0]]}], tau_s="5 ms")
    >>> recording = simulate(circuit, Stimulus([0], [0.0]), duration="20 ms")
    >>> recording.spikes["time_ms"].round(6).tolist()  # 5 ln 2
    [3.465736]
    """
    runs = [(circuit, stimulus)]
    return simulate_many(runs, duration=duration, engine=engine, dt=dt, record=record)[0]


def simulate_many(
    runs: Sequence[tuple[Circuit, Stimulus]],
    *,
    duration: TimeLike,
    engine: str = "brian2",
    dt: TimeLike = None,
    record: bool = False,
) -> list[Recording]:
    """Do `simulate` for many pairs of circuit and stimulus, which then share launches."""
    end = parse_time(duration, "duration")
    run = engine_named(engine)
    tasks = [_tasks(circuit, stimulus, float(end)) for circuit, stimulus in runs]
    step = step_for([circuit for circuit, _ in runs], dt)
    for circuit, _ in runs:
        check_engine(circuit, engine)
        if _on_grid(circuit):
            for layer in circuit.populations:
                check_noise_steps(layer, step)
    if record:
        samples = (
            sum(len(task.wiring.group_of) for trial_tasks in tasks for task in trial_tasks)
            * end
            / step
        )
        fix = "Record fewer trials, a shorter duration or a longer dt."
        check_limit(samples, MAX_TRACE_SAMPLES, "trace samples", fix)
    settings, on_grid = (float(end), float(step), record), [bool(_on_grid(c)) for c, _ in runs]
    together = [
        task
        for trial_tasks, apart in zip(tasks, on_grid, strict=True)
        if not apart
        for task in trial_tasks
    ]
    shared = iter(run(together, *settings))
    recordings = []
    for (circuit, stimulus), trial_tasks, apart in zip(runs, tasks, on_grid, strict=True):
        if instantaneous_synapses(circuit):
            outcomes = instantaneous.run(circuit, stimulus, *settings)
        else:
            outcomes = grid.run(circuit, trial_tasks, *settings) if apart else shared
        trials = {trial: next(outcomes) for trial in stimulus.trials.tolist()}
        spikes = Events.join([one.spikes for one in trials.values()])
        resets = Events.join([one.resets for one in trials.values()])
        traces = None
        if record:
            tables = [_traces(circuit, k, one, step) for k, one in trials.items()]
            traces = pd.concat(tables, ignore_index=True)
        recordings.append(Recording(circuit, stimulus, end, engine, step, spikes, resets, traces))
    return recordings


def _tasks(circuit: Circuit, stimulus: Stimulus, duration: float) -> list[Task]:
    check_input(circuit, stimulus)
    for p in circuit.populations:
        for field, period in [("reset_every", p.reset_every), ("wta.bin", p.wta and p.wta.bin)]:
            if isinstance(period, float):
                fix = "Lengthen it, or shorten duration."
                check_limit(duration / period, MAX_PERIODS, f"periods of {field}", fix)
    heard = stimulus.time_ms <= duration
    trial, channel = stimulus.trial[heard], stimulus.channel[heard]
    time_ms = stimulus.time_ms[heard]
    wiring, starts = wiring_of(circuit), trial.searchsorted(stimulus.trials).tolist()
    rows = [slice(*ends) for ends in pairwise([*starts, len(trial)])]
    numbered = zip(rows, stimulus.trials.tolist(), strict=True)
    return [Task(wiring, channel[own], time_ms[own], number) for own, number in numbered]


def _traces(circuit: Circuit, trial: int, outcome: Outcome, dt: float) -> pd.DataFrame:
    v, threshold = np.asarray(outcome.v), np.asarray(outcome.theta)
    step, neuron = np.indices(v.shape).reshape(2, -1)
    samples = Events(np.full(v.size, trial), neuron + circuit.inputs, dt * (step + 1.0))
    return event_table(circuit, samples).assign(v=v.ravel(), threshold=threshold.ravel())
