"""What every engine is given and gives back, one trial at a time. Times are in ms."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits.description.circuit import (
    Circuit,
    instantaneous_synapses,
    refuse_placeholder,
)
from spikelemma.circuits.description.wiring import Wiring
from spikelemma.circuits.errors import InputError, RunawayError
from spikelemma.circuits.inputs.stimulus import Stimulus
from spikelemma.circuits.recording import Events


class Task(NamedTuple):
    """A circuit, and one trial's input spikes sorted by time. `trial` chooses its noise."""

    wiring: Wiring
    channel: NDArray[np.int64]
    time_ms: NDArray[np.float64]
    trial: int = 0


class Outcome(NamedTuple):
    """One trial's spikes and silent resets, as units of the task's wiring.

    `v` and `theta` are steps x neurons, sampled at dt, 2 dt and so on, or None if not recorded.
    `theta` is the potential needed to fire, with every mechanism.
    """

    spikes: Events
    resets: Events
    v: NDArray[np.float64] | None
    theta: NDArray[np.float64] | None


#: Takes the tasks, the duration, dt and whether to record traces; returns outcomes in order.
Engine: TypeAlias = Callable[[Sequence[Task], float, float, bool], Iterable[Outcome]]


def check_input(circuit: Circuit, stimulus: Stimulus) -> None:
    """Refuse a circuit and a stimulus that do not belong together."""
    for field, value, kind in [("circuit", circuit, Circuit), ("stimulus", stimulus, Stimulus)]:
        if not isinstance(value, kind):
            raise InputError(
                f"{field}: got a {type(value).__name__}. Give a {kind.__name__}; "
                f"load_{field} reads one from a file."
            )
    refuse_placeholder(circuit)
    highest = stimulus.channel.max(initial=0)
    if stimulus.current_hz is not None:
        if not instantaneous_synapses(circuit):
            raise InputError(
                "current_hz: the stimulus holds currents, which only layers that are "
                "`instantaneous` take. Give input spikes, or add that key to the layers."
            )
        highest = stimulus.current_hz.shape[1] - 1
    if highest >= circuit.inputs:
        raise InputError(
            f"channel: the stimulus uses channel {highest}, but the circuit has channels 0 to "
            f"{circuit.inputs - 1}. Count channels from 0, or raise the circuit's inputs."
        )


def with_gain(
    wiring: Wiring, v: NDArray[np.float64], theta: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Multiply traces of the built-in neuron's boosted threshold by gain control's divisor."""
    for group in wiring.groups[wiring.groups["epsilon"] > 0]:
        first = group["start"] - wiring.groups["size"][0]
        columns = slice(first, first + group["size"])
        theta[:, columns] *= np.sqrt(group["epsilon"] + (v[:, columns] ** 2).mean(axis=1))[:, None]
    return theta


def runaway(evidence: str) -> RunawayError:
    """Return the error for firing that has got out of hand."""
    return RunawayError(
        f"Runaway firing: {evidence}. Lower the weights, or add a refractory period or a spike cap."
    )
