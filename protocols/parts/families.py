"""Three families of inputs with closed forms, each on one small network. See docs/corrections.md.

Each table has `seed`, `S`, `part`, `measured`, `bound` and `premises_held`, and is judged by
`at_most`. Nothing here is random. The neurons have tau_s = 5 ms and a threshold of 1.
"""

import math

import numpy as np
import pandas as pd

from spikelemma.analysis.inference.verdicts import EXPONENT_TOLERANCE
from spikelemma.analysis.measures.bounds import lipschitz_bounds
from spikelemma.analysis.measures.causal import causal_sets
from spikelemma.analysis.measures.comparison import clipped_distance, output_spikes
from spikelemma.analysis.measures.normalisation import largest_jacobian_norms
from spikelemma.analysis.measures.sensitivity import sensitivity
from spikelemma.circuits import Circuit, Stimulus
from spikelemma.circuits.probes import TAU_S
from spikelemma.circuits.units import Milliseconds
from spikelemma.protocols.harness.work.study import Case, Study

#: The values of h for which each family in h is simulated, and how long.
STEPS, DURATION = (1e-3, 1e-6, 1e-9), Milliseconds(150)

#: The orbit's tokens, in ms. Beyond its longest length, rounding throws a simulation off it.
ORBIT_INTERVAL, ORBIT_WINDOW, ORBIT_MAX_LENGTH = 30.0, 21.0, 5

_EPSILON = 0.5


def _layer(weights: list[list[float]], **mechanisms: object) -> Circuit:
    layer = {"size": len(weights), "weights": weights, **mechanisms}
    return Circuit.stack(len(weights[0]), [layer], tau_s=Milliseconds(TAU_S))


def refractory_orbit(length: int) -> Case:
    """One refractory neuron that fires once a token, each time long after its release."""
    weight, refractory = 1.5, 7.0
    fading = math.exp(-(ORBIT_INTERVAL - refractory) / TAU_S)
    at_release = 1 / (1 - fading)  # tau_s I, which then just suffices until the next spike is due
    times, margin = [ORBIT_WINDOW], weight - 1
    spike = ORBIT_WINDOW + TAU_S * math.log(weight / margin)
    while len(times) < length:
        missing = at_release - margin * math.exp(-refractory / TAU_S)
        times.append(spike + refractory - TAU_S * math.log(weight / missing))
        spike, margin = spike + ORBIT_INTERVAL, at_release * fading
    circuit = _layer([[weight]], refractory=Milliseconds(refractory))
    return circuit, Stimulus(np.zeros(length), times)


def refractory_growth(study: Study) -> pd.DataFrame:
    """The factor by which each token raises l1_times within the window, against one token's L."""
    lengths = np.arange(1, ORBIT_MAX_LENGTH + 1)
    recordings = [
        study.exact.simulate([refractory_orbit(s)], Milliseconds(s * ORBIT_INTERVAL))[0]
        for s in lengths
    ]
    slopes = np.array([sensitivity(r)["l1_times"].max() for r in recordings])
    once_a_token = np.array([len(r.spikes) for r in recordings]) == lengths
    return pd.DataFrame(
        {
            "seed": 0,
            "S": lengths[1:],
            "part": "",
            "measured": slopes[1:] / slopes[:-1],
            "bound": 10 ** lipschitz_bounds(recordings[0])["log10_bound"].sum(),
            "premises_held": once_a_token[1:],
        }
    )


def gain_control_race(h: float) -> Case:
    """Two normalised neurons, and a second input that comes h after the first neuron is due."""
    circuit = _layer([[1.5, 0.1], [0.9, 1.0]], gain_control={"epsilon": _EPSILON})
    return circuit, Stimulus([0, 1], [0, TAU_S * math.log(6) + h])


def gain_control_jump(study: Study) -> pd.DataFrame:
    """The distance between two outputs over that between their inputs, against G L."""
    rows, gain = [], max(largest_jacobian_norms(2, _EPSILON).values())
    for h in STEPS:
        pair = study.exact.simulate([gain_control_race(-h), gain_control_race(h)], DURATION)
        jump = clipped_distance(output_spikes(pair[0]), output_spikes(pair[1]), DURATION)
        log10 = max(lipschitz_bounds(recording)["log10_bound"].sum() for recording in pair)
        rows.append({"part": f"h {h:g}", "measured": jump / (2 * h), "bound": gain * 10**log10})
    return pd.DataFrame(rows).assign(seed=0, S=1, premises_held=gain <= 2)


def held_loser(h: float) -> Case:
    """A WTA loser that is held until the next bin, and then has 1 + h of its charge to come."""
    circuit = _layer([[1.6], [1.5]], wta={"winners": 1, "bin": "10 ms", "losers": "hold"})
    second = 10 + TAU_S * math.log((1 + h) / 1.5 - math.exp(-10 / TAU_S))
    return circuit, Stimulus([0, 0], [0, second])


def vanishing_margin(study: Study) -> pd.DataFrame:
    """The exponent in h of the smallest margin, which is 0 if the margin stays away from 0."""
    recordings = study.exact.simulate([held_loser(h) for h in STEPS], DURATION)
    margins = np.array([causal_sets(recording)["margin"].min() for recording in recordings])
    return pd.DataFrame(
        {
            "seed": 0,
            "S": 2,
            "part": [f"h {h:g}" for h in STEPS[1:]],
            "measured": np.diff(np.log(margins)) / np.diff(np.log(STEPS)),
            "bound": EXPONENT_TOLERANCE,
            "premises_held": True,
            "margin": margins[1:],
        }
    )
