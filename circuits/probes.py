"""Small circuits, with inputs that are hard on the paper's claims. Times are in ms."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import exprel

from spikelemma.circuits.description.circuit import Circuit
from spikelemma.circuits.inputs.stimulus import Stimulus
from spikelemma.circuits.units import Milliseconds

TAU_S = 5.0

#: Beyond this many tokens the amplifier magnifies float64 rounding until it leaves its orbit.
AMPLIFIER_MAX_LENGTH = 32
AMPLIFIER_REFRACTORY = Milliseconds(6.75)


def unit_response(time: float, tau_s: float, tau_m: float | None) -> float:
    """Return V at `time` after a weight of 1 arrives at a resting neuron."""
    slow, fast = sorted([1 / tau_s, 1 / tau_m if tau_m else 0.0])
    return float(time / tau_s * math.exp(-slow * time) * exprel((slow - fast) * time))


def _peak_time(tau_s: float, tau_m: float) -> float:
    return tau_s if tau_m == tau_s else math.log(tau_m / tau_s) / (1 / tau_s - 1 / tau_m)


def leak_compensation(tau_s: float, tau_m: float | None) -> float:
    """Return the factor on weights that lets one volley lift a LIF as high as it lifts an nLIF."""
    return 1 / unit_response(_peak_time(tau_s, tau_m), tau_s, tau_m) if tau_m else 1.0


def _stack(inputs: int, weights: list[np.ndarray], tau_m: float | None, **keys: object) -> Circuit:
    scale = leak_compensation(TAU_S, tau_m)
    layers = [{"size": len(w), "weights": scale * w} for w in weights]
    leak = Milliseconds(tau_m) if tau_m else None
    return Circuit.stack(inputs, layers, tau_s=Milliseconds(TAU_S), tau_m=leak, **keys)  # type: ignore[arg-type]


def saturated_neuron(
    length: int, interval: float, *, phase: float = 0.0, tau_m: float | None = None
) -> tuple[Circuit, Stimulus]:
    """One neuron with a weight of 200 and four evenly spaced inputs per token, from `phase` on.

    It fires almost as soon as each refractory period ends, which tests Lemma 3.1's count.
    """
    times = phase + interval / 4 * np.arange(4 * length)
    return _stack(1, [np.array([[200.0]])], tau_m), Stimulus(np.zeros(len(times)), times)


def steady_neuron(
    length: int, interval: float, weight: float, *, tau_m: float | None = None
) -> tuple[Circuit, Stimulus]:
    """One neuron with one input per token. The nLIF's last margin is what S w leaves over theta."""
    times = interval * np.arange(length)
    return _stack(1, [np.array([[weight]])], tau_m), Stimulus(np.zeros(length), times)


def amplifier(
    length: int, *, lead: float = 0.5, tau_m: float | None = None
) -> tuple[Circuit, Stimulus]:
    """One refractory neuron whose tokens each arrive `lead` before its refractory period ends.

    Each spike then passes its predecessor's shift on, multiplied by I(release) / I(crossing),
    so that sensitivity grows exponentially with the number of tokens.
    """
    circuit = _stack(1, [np.array([[2.0]])], tau_m, refractory=AMPLIFIER_REFRACTORY)
    weight = float(circuit.projections[0].weights[0, 0])
    latest = _peak_time(TAU_S, tau_m) if tau_m else 10 * TAU_S
    times, release, charge = [1.0], 1.0, weight  # charge is tau_s I at the release
    while len(times) < length:
        rise = brentq(
            lambda t, q: q * unit_response(t, TAU_S, tau_m) - 1, 0, latest, (charge,), xtol=1e-15
        )
        release += rise + AMPLIFIER_REFRACTORY
        times.append(release - lead)
        charge *= math.exp(-(rise + AMPLIFIER_REFRACTORY) / TAU_S)
        charge += weight * math.exp(-lead / TAU_S)
    return circuit, Stimulus(np.zeros(length), times)


def rotating_winners(
    length: int, interval: float, *, seed: int = 0, tau_m: float | None = None
) -> tuple[Circuit, Stimulus]:
    """32 neurons with a channel each, of which every token drives the next three.

    A per-bin WTA thus has new winners in every bin. Eight neurons listen to all 32, with weights
    from so weak that they need nearly every neuron's spike, to so strong that one token is enough.
    """
    size, active = 32, 3
    rng = np.random.default_rng(seed)
    first = np.diag(rng.uniform(3.1, 3.9, size))
    listeners = np.geomspace(1.01 / size, 0.4, 8)[:, None] * rng.uniform(1, 1.02, (8, size))
    token, slot = np.indices((length, active)).reshape(2, -1)
    times = interval * (token + 0.1 * rng.random(len(token)))
    return _stack(size, [first, listeners], tau_m), Stimulus((active * token + slot) % size, times)
