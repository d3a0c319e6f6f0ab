"""The models of the protocol `samples`, and one training of one of them."""

import zlib
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from spikelemma.circuits import Circuit, InputError
from spikelemma.circuits.description.value import Count, Positive, Value
from spikelemma.circuits.errors import suggest
from spikelemma.circuits.units import Milliseconds
from spikelemma.learning import Classifier, Decoder, Training
from spikelemma.learning.plan import on_grid, plan_of
from spikelemma.learning.schedule import Accuracy, Signs, Surrogate
from spikelemma.learning.tasks import CHANNELS, CLASSES, TASKS, Drawn, as_stimulus
from spikelemma.protocols.harness.execution.content import storable
from spikelemma.protocols.harness.execution.settings import Settings, Several
from spikelemma.protocols.harness.sweeps.conditions import Changes, each_mechanism

SPIKING = ("nLIF", "refractory", "gain control", "WTA", "PV+SST", "hard cap", "LIF")
BASELINES = ("RNN", "GRU", "Transformer")

#: Silent tokens after the last, in which its spikes pass through the layers.
TAIL_TOKENS = 2


class Options(Value):
    """The settings of the protocol `samples`. docs/samples.md describes each key."""

    models: Several[str] = (*SPIKING, *BASELINES)
    tasks: Several[str] = tuple(TASKS)
    lengths: Several[Annotated[Count, Field(ge=2, le=1024)]]
    seeds: Annotated[Count, Field(le=1000)]
    sizes: Several[Annotated[Count, Field(ge=2, le=10**6)]]
    target: Annotated[Accuracy, Field(gt=0.5)] = 0.75
    held_out: Annotated[Count, Field(le=10**6)] = 512
    replayed: Count = 128

    width: Annotated[Count, Field(le=4096)] = 16
    depth: Annotated[Count, Field(le=100)] = 2
    winners: Count = 4
    weights: Several[Signs] = ("positive", "signed")

    schedule: Literal["updates", "epochs"] = "updates"
    updates: Count
    epochs: Count = 20
    batch: Annotated[Count, Field(ge=2, le=2**16)] = 32
    learning_rate: Positive = 0.02
    surrogate: Surrogate = "fast-sigmoid"
    steps_per_token: Annotated[Count, Field(le=1000)] = 1

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        for field, known in [("models", (*SPIKING, *BASELINES)), ("tasks", tuple(TASKS))]:
            for name in getattr(self, field):
                if name not in known:
                    raise InputError(f"{field}: {name!r} is unknown. {suggest(name, known)}")
        for field in ("models", "tasks", "lengths", "sizes", "weights"):
            if len(set(given := getattr(self, field))) < len(given):
                raise InputError(f"{field}: got {given}. Give each value once.")
        return self


class Cell(NamedTuple):
    """One search for M*."""

    variant: str
    S: int
    weights: Signs
    task: str
    seed: int


class Recipe(NamedTuple):
    """All that one training depends on, but for its size. A baseline matches `start` in size."""

    cell: Cell
    start: Classifier
    training: Training
    interval: float
    data: tuple[str, int, int, int, int]
    replayed: int


@storable
class Outcome(NamedTuple):
    """One training on M examples. A baseline has no `network`."""

    M: int
    reached: bool
    updates: int
    training_accuracy: float
    validation_accuracy: float
    test_accuracy: float
    stepped_accuracy: float
    parameters: int
    network: Classifier | None


def _mechanism(variant: str, settings: Settings, options: Options) -> Changes:
    each = each_mechanism(settings.replace(winners=options.winners))
    each |= {"PV+SST": {**each["PV"], **each["SST"]}, "LIF": {"tau_m": settings.tau_m}}
    return each.get(variant, {})


def cells(options: Options) -> list[Cell]:
    """List the searches, with those that share compiled code side by side."""
    signed: tuple[Signs, ...] = ("signed",)
    return [
        Cell(variant, length, weights, task, seed)
        for variant in options.models
        for length in sorted(options.lengths)
        for weights in (signed if variant in BASELINES else options.weights)
        for task in options.tasks
        for seed in range(options.seeds)
    ]


def recipe(cell: Cell, settings: Settings, options: Options, study_seed: int) -> Recipe:
    """Draw a cell's initial network. Models share their data; lengths and seeds do not."""
    entropy = [study_seed, cell.seed, cell.S, zlib.crc32(cell.task.encode())]
    data_seed, model_seed = np.random.SeedSequence(entropy).generate_state(2).tolist()
    rng, kind = np.random.default_rng(model_seed), cell.weights

    def weights(shape: tuple[int, int]) -> Any:
        # Mostly small and a few large, so that positive neurons differ in what they hear.
        drawn = rng.gamma(0.5, 4 / shape[1], shape)
        return drawn if kind == "positive" else drawn + rng.normal(0, shape[1] ** -0.5, shape)

    circuit = Circuit.stack(
        CHANNELS,
        [{"size": options.width, "weights": weights}] * options.depth,
        tau_s=settings.tau_s,
        delay=settings.delay,
        **_mechanism(cell.variant, settings, options),
    )
    embedding = rng.normal(0, 0.1 * options.width**-0.5, (CLASSES, options.width))
    start = Classifier(
        circuit=circuit,
        decoder=Decoder(reads="counts", embedding=embedding),
        duration=Milliseconds((cell.S + TAIL_TOKENS) * settings.interval),
    )
    training = Training(
        step=Milliseconds(settings.interval / options.steps_per_token),
        updates=options.updates,
        epochs=options.epochs if options.schedule == "epochs" else None,
        batch=options.batch,
        learning_rate=options.learning_rate,
        surrogate=options.surrogate,
        weights=kind,
        target=options.target,
        seed=model_seed,
    )
    plan_of(circuit, start.duration, training.step)  # refuses bad settings before any training
    data = cell.task, cell.S, data_seed, options.held_out, max(options.sizes)
    return Recipe(cell, start, training, float(settings.interval), data, options.replayed)


@lru_cache(maxsize=256)
def _drawn(task: str, length: int, seed: int, part: int, size: int) -> Drawn:
    return TASKS[task](np.random.default_rng([seed, part]), size, length)


def examples(recipe: Recipe, part: Literal["validation", "test", "pool"]) -> Drawn:
    """Return one of three independent sets. Training takes the first M examples of the pool."""
    task, length, seed, held_out, largest = recipe.data
    size = largest if part == "pool" else held_out
    return _drawn(task, length, seed, zlib.crc32(part.encode()), size)


def train_once(recipe: Recipe, size: int) -> Outcome:
    """Train on `size` examples. The test set is scored after the weights have been chosen."""
    from spikelemma.learning import baselines, fitting, training

    start, variant = recipe.start, recipe.cell.variant
    pool = examples(recipe, "pool")
    parts = [
        (pool[0][:size], pool[1][:size]),
        examples(recipe, "validation"),
        examples(recipe, "test"),
    ]
    parameters = sum(p.weights.size for p in start.circuit.projections)
    parameters += CLASSES * (start.circuit.populations[-1].size + 1)
    model: fitting.Model
    if variant in BASELINES:
        model = baseline = baselines.Baseline.matching(variant, CHANNELS, CLASSES, parameters)
        sets = [fitting.Examples(tokens.astype(np.float32), labels) for tokens, labels in parts]
        rng, parameters = np.random.default_rng(recipe.training.seed), baseline.parameters(CLASSES)
        embedding = rng.normal(0, 0.1 * baseline.width**-0.5, (CLASSES, baseline.width))
        readout = [embedding, np.zeros(CLASSES)]
        fit = fitting.fit(model, baseline.initial(rng), readout, sets[0], sets[1], recipe.training)
        network = None
    else:
        model = spiking = training.model_of(start, recipe.training)
        sets = [
            fitting.Examples(
                on_grid(as_stimulus(tokens, recipe.interval), CHANNELS, spiking.plan), labels
            )
            for tokens, labels in parts
        ]
        network, fit = training.fit_classifier(start, sets[0], sets[1], recipe.training)
    first = fitting.Examples(sets[2].inputs[: recipe.replayed], sets[2].labels[: recipe.replayed])
    best = fit.history["validation_accuracy"].max()
    return Outcome(
        size,
        bool(best >= recipe.training.target),
        fit.history["update"].max(),
        fit.history["training_accuracy"].max(),
        best,
        fitting.accuracy(model, fit, sets[2]),
        fitting.accuracy(model, fit, first),
        parameters,
        network,
    )
