"""The circuits and spikes on which variants are tried."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from spikelemma.circuits import Circuit, Stimulus, probes
from spikelemma.circuits.description.draws import frozen, redrawn
from spikelemma.circuits.example import Example
from spikelemma.circuits.units import Milliseconds
from spikelemma.protocols.harness.execution.effort import SIDE_LENGTH
from spikelemma.protocols.harness.execution.study import Case, Study
from spikelemma.protocols.harness.sweeps.conditions import Choice, Condition, Design, Variants
from spikelemma.protocols.harness.sweeps.drive import token_stimulus
from spikelemma.protocols.harness.sweeps.labels import AS_GIVEN, CONTROL, LIF, ORDINARY


@dataclass(frozen=True)
class Input:
    """A circuit and its spikes, which `make(study, neuron, seed, length)` returns as a pair.

    `neuron` is "nLIF", "LIF" or "model". A `probe` brings a circuit of its own, so it is left out
    of a run on the user's. `longest` limits S, and `variants` take the place of the protocol's.
    """

    name: str
    make: Callable[[Study, str, int, int], Case]
    probe: bool = False
    longest: float = math.inf
    variants: Variants | None = None
    choice: Choice = list

    def only(self, choice: Choice) -> "Input":
        """Return this input for some variants alone, beside the control."""
        return replace(self, choice=choice)

    def example(self, study: Study, neuron: str, seed: int, length: int) -> Example:
        """Return one of its cases, with the study's timing."""
        circuit, stimulus = self.make(study, neuron, seed, length)
        return Example(circuit, stimulus, study.duration(length), length, study.settings.interval)

    def __call__(self, design: Design) -> list[Condition]:
        """Cross the variants with each kind of neuron. All share their seeds."""
        study = design.study
        if self.probe and (study.circuit or study.model):
            return []
        longest = self.longest
        seeds = study.seeds
        if study.brief and self.name != ORDINARY:
            longest = min(longest, SIDE_LENGTH)
            seeds = seeds[:1]
        lengths = tuple(length for length in study.lengths if length <= longest)
        kept = CONTROL, AS_GIVEN, *design.names(self.choice)
        chosen = {name: changes for name, changes in design.variants.items() if name in kept}
        conditions = []
        for neuron in design.neurons:
            make = partial(_shared, {}, partial(self.example, study, neuron))
            for name, changes in (self.variants or chosen).items():
                labels = name, neuron, self.name
                conditions.append(Condition(*labels, make, lengths, seeds, changes))
        return conditions


def _shared(
    made: dict[tuple[int, int], Example],
    make: Callable[[int, int], Example],
    seed: int,
    length: int,
) -> Example:
    """Make the example of a seed and a length once, for all variants."""
    if (seed, length) not in made:
        made[seed, length] = make(seed, length)
    return made[seed, length]


def leak_of(study: Study, neuron: str) -> Milliseconds | None:
    """Return `tau_m` for a seeded circuit of this kind of neuron."""
    return study.settings.tau_m if neuron == LIF else None


def base_circuit(study: Study, neuron: str, seed: int) -> Circuit:
    """Return the user's circuit as given, or a seeded stack of these neurons with positive weights.

    Dale's law is not checked again, since perturbed and mixed weights break it on purpose.
    Each seed has its own noise, which all of its trials share so that they can be compared.
    """
    if study.circuit:
        return frozen(redrawn(study.circuit, seed)).replace(dale=False)
    return _seeded_circuit(study, neuron, seed)


@lru_cache(maxsize=64)
def _seeded_circuit(study: Study, neuron: str, seed: int) -> Circuit:
    settings = study.settings
    tau_m = leak_of(study, neuron)
    scale = probes.leak_compensation(settings.tau_s, tau_m)
    rng = study.rng("weights", seed)
    layers = []
    for pre in [study.channels] + [settings.width] * (settings.depth - 1):
        drawn = rng.random((settings.width, pre))
        sums = rng.uniform(min(settings.row_sum), max(settings.row_sum), (settings.width, 1))
        layers.append(
            {"size": settings.width, "weights": scale * sums * drawn / drawn.sum(1)[:, None]}
        )
    keys = {"model": study.model} if study.model else {"tau_s": settings.tau_s, "tau_m": tau_m}
    return Circuit.stack(study.channels, layers, delay=settings.delay, **keys)


def _ordinary(study: Study, neuron: str, seed: int, length: int) -> Case:
    return base_circuit(study, neuron, seed), token_stimulus(study, seed, length)


def _saturating(study: Study, neuron: str, seed: int, length: int) -> Case:
    interval = study.settings.interval
    repeats = study.settings.saturation
    circuit, once = _ordinary(study, neuron, seed, length)
    token, within = np.divmod(once.time_ms, interval)
    times = token * interval + (within + interval * np.arange(repeats)[:, None]) / repeats
    return circuit, Stimulus(np.tile(once.channel, repeats), times.ravel())


#: One spike for each channel and token.
ordinary = Input(ORDINARY, _ordinary)

#: Each token is squeezed and repeated `saturation` times within its interval.
saturating = Input("saturating", _saturating)
