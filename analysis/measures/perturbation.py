"""Paired perturbations: Lipschitz ratios read off two simulations, with no calculus in them."""

import math
from typing import NamedTuple

import numpy as np

from spikelemma.analysis.measures.comparison import largest_shift, output_spikes
from spikelemma.analysis.measures.norms import Norms
from spikelemma.analysis.measures.replay import Array, Replay
from spikelemma.circuits.description.circuit import Circuit
from spikelemma.circuits.description.population import synaptic_time
from spikelemma.circuits.description.weights import entries, with_entries
from spikelemma.circuits.inputs.stimulus import Stimulus, moved_spikes
from spikelemma.circuits.recording import Recording

#: A step along the steepest direction aims to move the output by `_MOVE_MS`. Below the smallest
#: step, rounding in spike times would swamp the ratio, and no pair is made.
_MOVE_MS, _SMALLEST_STEP, _LARGEST_STEP = 1e-4, 1e-11, 1e-6


class Perturbation(NamedTuple):
    """A changed run, and the output shift in ms that stands for a ratio of 1."""

    circuit: Circuit
    stimulus: Stimulus
    unit_shift_ms: float


def _input_at(replay: Replay, time_ms: Array) -> Stimulus:
    """Keep the trial's number, and with it its noise."""
    inputs = replay.trial.inputs
    return moved_spikes(inputs.unit, time_ms, inputs.trial, np.array([replay.trial.number]))


def shift_inputs(replay: Replay, direction: Array, step_ms: float) -> Perturbation:
    """Move each input spike by `step_ms` times its entry of `direction`, which is at most 1."""
    inputs = replay.trial.inputs
    moved = _input_at(replay, np.maximum(inputs.time_ms + step_ms * direction, 0))
    return Perturbation(replay.recording.circuit, moved, step_ms)


class Steepest(NamedTuple):
    """The perturbations of input times and of weights that move an output spike the most.

    One is None if a spike's norm was not measured, or is too large for a step.
    """

    in_times: Perturbation | None
    in_weights: Perturbation | None


def _shift_weights(replay: Replay, direction: Array, step: float, tau_s: float) -> Perturbation:
    circuit = replay.recording.circuit
    old = [projection.weights for projection in circuit.projections]
    signs = np.split(direction, np.cumsum([weights.size for weights in old])[:-1])
    new = [
        with_entries(w, entries(w) + step * sign.reshape(entries(w).shape))
        for w, sign in zip(old, signs, strict=True)
    ]
    same = _input_at(replay, replay.trial.inputs.time_ms)
    return Perturbation(circuit.with_weights(new), same, step * tau_s)


def _step_for(slopes: Array) -> float | None:
    if not len(slopes) or not slopes.max() <= _MOVE_MS / _SMALLEST_STEP:
        return None
    return float(_MOVE_MS / max(slopes.max(), _MOVE_MS / _LARGEST_STEP))


def steepest(replay: Replay, found: Norms) -> Steepest:
    """Perturb a trial along the gradients of the spikes with the largest of these norms."""
    tau_s = synaptic_time(replay.recording.circuit.populations[-1])
    time_step = _step_for(found.l1_times)
    weight_step = _step_for(found.l1_weights * tau_s)
    if not time_step and not weight_step:
        return Steepest(None, None)
    spikes = found.spikes[[found.l1_times.argmax(), (found.l1_weights * tau_s).argmax()]]
    by_time, by_weight = map(np.hstack, zip(*replay.gradients(spikes), strict=True))
    in_times = in_weights = None
    if time_step:
        in_times = shift_inputs(replay, np.sign(by_time[:, 0]), time_step)
    if weight_step:
        in_weights = _shift_weights(replay, np.sign(by_weight[:, 1]), weight_step, tau_s)
    return Steepest(in_times, in_weights)


def paired_ratio(original: Recording, perturbation: Perturbation, perturbed: Recording) -> float:
    """Return the largest shift of an output spike per unit of perturbation, in one trial.

    If any output neuron's number of spikes changed, no finite ratio exists and this is infinite.
    Spikes are never paired across such a change. Two silent outputs give NaN.
    """
    before, after = output_spikes(original), output_spikes(perturbed)
    if not len(before.unit) and not len(after.unit):
        return math.nan
    return largest_shift(before, after) / perturbation.unit_shift_ms
