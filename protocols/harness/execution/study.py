"""A study: the settings, seed, engine and data that every protocol of one run shares."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits import Circuit, InputError, Recording, SpikelemmaError, Stimulus
from spikelemma.circuits.description.circuit import refuse_placeholder, user_equations
from spikelemma.circuits.engines.simulation import engine_named, simulate_many
from spikelemma.circuits.units import Milliseconds
from spikelemma.protocols.harness.execution import effort
from spikelemma.protocols.harness.execution.cluster import on_cluster
from spikelemma.protocols.harness.execution.content import decode, encode
from spikelemma.protocols.harness.execution.data_files import unchanged, watched
from spikelemma.protocols.harness.execution.given_spikes import tokens_in
from spikelemma.protocols.harness.execution.progress import tracked
from spikelemma.protocols.harness.execution.settings import Settings, settings_for
from spikelemma.protocols.harness.execution.store import Store, keys_of
from spikelemma.protocols.harness.execution.user_modules import importing_from
from spikelemma.protocols.harness.execution.workers import in_workers

Case = tuple[Circuit, Stimulus]
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

#: A hundredth of the default tolerance, and still well above rounding.
_FINE = 1e-12


@lru_cache(maxsize=8)
def _finer(circuit: Circuit) -> Circuit:
    layers = [
        p.replace(model=p.model.replace(tolerance=min(p.model.tolerance or 1, _FINE)))
        if p.model
        else p
        for p in circuit.populations
    ]
    return circuit.replace(populations=layers)


def _entry(
    function: Callable[..., Any],
    folder: Path | None,
    caught: tuple[type[Exception], ...],
    job: tuple[str, tuple[Any, ...]],
) -> tuple[str, Any]:
    """Make one call. Return its key, with the store's entry or an error that is `caught`."""
    key, arguments = job
    try:
        with importing_from(folder), watched() as files:
            result = function(*arguments)
        return key, [encode(result), files]
    except caught as error:
        return key, error


@dataclass(frozen=True, eq=False)
class Study:
    """What a run was asked for, and the means to draw, simulate and store.

    `circuit` and either `tokens` or `spikes`, where given, take the place of the seeded defaults.
    """

    settings: Settings
    seed: int = 0
    engine: str = "brian2"
    circuit: Circuit | None = None
    tokens: NDArray[np.float64] | None = None
    jobs: int | None = None
    scheduler: str | None = None
    store: Store = field(default_factory=Store, repr=False)
    #: The settings of the running protocol alone, if it has `presets`.
    options: Any = None
    #: The folder of the running protocol's file, from which it can import.
    folder: Path | None = None
    #: The name of a model that takes the place of the seeded circuits' neuron.
    model: str | None = None
    #: Whether Brian2 takes the place of the exact engine for the circuits that it runs faster.
    cheapest: bool = False
    spikes: Stimulus | None = None

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"seed: got {self.seed}. Give a whole number, 0 or more.")
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"jobs: got {self.jobs}. Give 1 or more.")
        engine_named(self.engine)
        if self.circuit:
            refuse_placeholder(self.circuit)
        if self.tokens is None:
            return
        if self.spikes is not None:
            raise InputError("spikes, tokens: got both. Give the input as one or the other.")
        rows, columns = self.tokens.shape
        if self.circuit and self.circuit.inputs != columns:
            raise InputError(
                f"tokens: have {columns} columns, but the circuit has {self.circuit.inputs} "
                "inputs. Give one row per token and one column per input."
            )
        if rows < 2:
            raise InputError(f"tokens: {rows} rows are too few. Give one row per token.")

    @property
    def channels(self) -> int:
        """The number of input channels."""
        if self.circuit:
            return self.circuit.inputs
        return self.settings.inputs if self.tokens is None else int(self.tokens.shape[1])

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        """The sequence lengths. They include 1, on which L rests, and end with the tokens."""
        longest = max(self.settings.lengths) if self.tokens is None else len(self.tokens)
        if self.spikes is not None:
            longest = tokens_in(self.spikes, self.settings.interval)
        return tuple(sorted({1, *(min(length, longest) for length in self.settings.lengths)}))

    @cached_property
    def brief(self) -> bool:
        """Whether searches and checks are cut short, as they are by default on a large circuit."""
        settings = self.settings
        if settings.effort != "auto":
            return settings.effort == "brief"
        if self.circuit:
            return effort.is_large(self.circuit)
        senders = self.channels + (settings.depth - 1) * settings.width
        return settings.width * senders > effort.LARGE

    @property
    def own_neuron(self) -> bool:
        """Whether its circuits have a model in place of the built-in neuron."""
        return bool(self.model or (self.circuit and user_equations(self.circuit)))

    @cached_property
    def exact(self) -> "Study":
        """The same study on the exact engine, against which Brian2 is checked.

        That engine has only the built-in neuron. A model stays on Brian2, at a finer tolerance.
        """
        return replace(self, engine="exact", cheapest=False)

    @cached_property
    def searching(self) -> "Study":
        """The same study on whichever engine is cheaper for each circuit."""
        return replace(self, engine="exact", cheapest=True)

    @property
    def measuring(self) -> "Study":
        """Only what a measurement of given cases depends on, so that other studies can share it."""
        used = {key: getattr(self.settings, key) for key in ("dt", "interval", "tail")}
        used["window"] = used["interval"]
        used["effort"] = "brief" if self.brief else "full"
        return Study(settings_for("quick", used), self.seed, self.engine, cheapest=self.cheapest)

    def length_up_to(self, most: float) -> int:
        """Return the longest of the study's lengths that is no more than `most`."""
        return max(length for length in self.lengths if length <= most)

    def with_settings(self, **changes: Any) -> "Study":
        """Return the same study with some settings changed."""
        return replace(self, settings=self.settings.replace(**changes))

    @property
    def seeds(self) -> range:
        """The numbers of the repetitions. Given spikes allow one for each of their trials."""
        if self.spikes is not None:
            return range(min(self.settings.seeds, len(self.spikes.trials)))
        return range(self.settings.seeds)

    def rng(self, purpose: str, seed: int = 0) -> np.random.Generator:
        """Return a generator that depends on what it is for, and not on when it is asked for."""
        return np.random.default_rng([self.seed, seed, zlib.crc32(purpose.encode())])

    def duration(self, length: int) -> Milliseconds:
        """Return how long a sequence is simulated: its tokens, and a tail for the last spikes."""
        return Milliseconds(length * self.settings.interval + self.settings.tail)

    def simulate(
        self, cases: Sequence[Case], duration: Milliseconds, *, record: bool = False
    ) -> list[Recording]:
        """Simulate cases together, on the study's engine."""
        dt, engine = self.settings.dt, self.engine
        if self.cheapest and any(effort.cheaper_on_brian2(circuit) for circuit, _ in cases):
            engine = "brian2"
        if engine == "exact" and any(user_equations(circuit) for circuit, _ in cases):
            cases, engine = [(_finer(circuit), stimulus) for circuit, stimulus in cases], "brian2"
        return simulate_many(cases, duration=duration, engine=engine, dt=dt, record=record)

    def map(
        self, title: str, work: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> list[_Result]:
        """Do `work` on each item on this machine's cores, in the items' order, keeping nothing."""
        queue = list(enumerate(items))
        with in_workers(self.jobs or -1, lambda job: (job[0], work(job[1])), queue) as results:
            done = dict(tracked(results, title, len(queue)))
        return [done[number] for number, _ in queue]

    def compute(
        self, title: str, function: Callable[..., _Result], calls: Iterable[tuple[Any, ...]]
    ) -> list[_Result]:
        """Return `function(*arguments)` for each call, from the store or from the workers.

        A result is kept under the function's code and its arguments, while the files that it read
        are unchanged. It is made of numbers, text, arrays, tables, circuits, stimuli, lists and
        dicts.
        """
        return self._stored(title, function, list(calls), caught=())

    def attempt(
        self, title: str, function: Callable[..., _Result], calls: Iterable[tuple[Any, ...]]
    ) -> list[_Result | SpikelemmaError]:
        """Do `compute`, but let a call fail alone. Its error is returned, and is not stored."""
        return self._stored(title, function, list(calls), caught=(SpikelemmaError,))

    def _stored(
        self,
        title: str,
        function: Callable[..., Any],
        calls: list[tuple[Any, ...]],
        caught: tuple[type[Exception], ...],
    ) -> list[Any]:
        with importing_from(self.folder):
            keys = keys_of(function, calls)
        entries = {key: self.store.get(key) for key in keys}
        current = {key for key, entry in entries.items() if entry and unchanged(entry[1])}
        missing = {key: call for key, call in zip(keys, calls, strict=True) if key not in current}

        if missing:
            start = partial(in_workers, (self.jobs or -1) if len(missing) > 1 else 1)
            if self.scheduler:
                start = partial(on_cluster, self.scheduler)
            work = partial(_entry, function, self.folder, caught)
            with start(work, list(missing.items())) as results:
                for key, entry in tracked(results, title, len(missing)):
                    if isinstance(entry, list):
                        self.store.put(key, entry)
                    entries[key] = entry
        return [decode(e[0]) if isinstance(e := entries[key], list) else e for key in keys]

    def content(self) -> list[Any]:
        """Return what results can depend on, which leaves out where the work is done."""
        given = self.circuit, self.tokens, self.spikes, self.options, self.model
        return [self.settings, self.seed, self.engine, self.cheapest, *given]
