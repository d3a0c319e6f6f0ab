"""The rows that test the corrected bounds, and those that the corrected bounds refute.

Each table has `seed`, `S`, `part`, `measured`, a bound and `premises_held`. All run on the exact
engine, since the bound in the inputs is attained and leaves no room for a time step's error.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise, product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spikelemma.analysis.inference.verdicts import EXPONENT_TOLERANCE
from spikelemma.analysis.measures import corrected, packing
from spikelemma.analysis.measures.bounds import lipschitz_bounds
from spikelemma.analysis.measures.comparison import clipped_distance, output_spikes
from spikelemma.analysis.measures.sensitivity import sensitivity
from spikelemma.circuits import Circuit, Stimulus, counterexamples, encode_sequence
from spikelemma.circuits.description.weights import entries, with_entries
from spikelemma.circuits.units import TIE_MS, Milliseconds
from spikelemma.protocols.harness.execution.study import Case, Study
from spikelemma.protocols.harness.sweeps.inputs import base_circuit
from spikelemma.protocols.harness.sweeps.labels import NLIF

__all__ = [
    "covering",
    "refractory_bound",
    "refractory_growth",
    "samples_enough",
    "steep_weights",
    "unmet",
    "within_class",
]

#: How far a near pair's token values, of 0 to 1, and its weights differ.
_NEAR = 1e-4

#: The class that is packed: its weights, and its inputs' window in units of tau_s.
_LOW, _HIGH, _WINDOW = 1.5, 2.0, 1.0

#: The longest orbit that a simulation follows.
_ORBIT = 5

_Array = NDArray[np.float64]


def random_network(study: Study, rng: np.random.Generator) -> Circuit:
    """Draw a network of the corrected theorem's class, with uneven weights and up to 3 layers."""
    sizes = rng.integers(1, 7, rng.integers(2, 5)).tolist()
    layers = [
        {
            "size": post,
            "weights": rng.dirichlet(np.full(pre, 0.5), post) * rng.uniform(1.05, 2, (post, 1)),
            "delay": Milliseconds(study.settings.delay * rng.integers(2)),
        }
        for pre, post in pairwise(sizes)
    ]
    return Circuit.stack(sizes[0], layers, tau_s=study.settings.tau_s)


def _encoded(study: Study, tokens: _Array) -> Stimulus:
    vocabulary = np.array([[0.0], [1.0]]).repeat(tokens.shape[1], axis=1)
    window, interval = study.settings.window, study.settings.interval
    return encode_sequence(tokens, window=window, interval=interval, vocabulary=vocabulary)


def _reweighted(circuit: Circuit, change: Callable[[_Array], _Array]) -> Circuit:
    weights = [p.weights for p in circuit.projections]
    return circuit.with_weights([with_entries(w, change(entries(w))) for w in weights])


def _pairs(
    study: Study, circuit: Circuit, length: int, rng: np.random.Generator
) -> Iterator[tuple[str, float, float]]:
    """Yield the name, the output distance and the log10 of its bound for each kind of pair."""
    tokens, far = rng.random((2, length, circuit.inputs))
    near = np.clip(tokens + _NEAR * rng.choice([-1, 1], tokens.shape), 0, 1)
    stronger = _reweighted(circuit, lambda w: w * rng.uniform(1, 1.5, w.shape))
    changed = {
        "inputs, shifted": (circuit, np.minimum(tokens + _NEAR, 1)),
        "inputs, near": (circuit, near),
        "inputs, far": (circuit, far),
        "weights, near": (_reweighted(circuit, lambda w: w + _NEAR), tokens),
        "weights, far": (stronger, tokens),
        "both, far": (stronger, far),
    }
    interval, window = study.settings.interval, study.settings.window
    end = Milliseconds(length * interval)
    cases: list[Case] = [(c, _encoded(study, t)) for c, t in [(circuit, tokens), *changed.values()]]
    before, *outputs = map(output_spikes, study.exact.simulate(cases, end))
    for (part, (other, values)), after in zip(changed.items(), outputs, strict=True):
        layers = corrected.class_of(circuit, other)
        constants = corrected.log10_constants(layers, length, interval=interval, window=window)
        by_weight = max(
            np.abs(entries(a.weights) - entries(b.weights)).max(initial=0)
            for a, b in zip(circuit.projections, other.projections, strict=True)
        )
        # The last term allows for rounding in the spike times.
        with np.errstate(divide="ignore"):
            terms = np.log([window * np.abs(values - tokens).max(), by_weight, TIE_MS])
        bound = np.logaddexp.reduce(terms + math.log(10) * np.array([*constants, 0]))
        yield part, clipped_distance(before, after, end), float(bound / math.log(10))


def _users_circuit(study: Study) -> Circuit | None:
    return study.circuit and base_circuit(study, NLIF, 0).with_layers(refractory=Milliseconds(0))


def unmet(study: Study) -> str:
    """Say which premises of the corrected bounds the user's circuit breaks."""
    parts = corrected.unmet_premises(circuit) if (circuit := _users_circuit(study)) else []
    return f"The bound needs: {'; '.join(parts)}." if parts else ""


def _against_constants(study: Study, refractory: Milliseconds) -> pd.DataFrame:
    rows, columns = [], ["seed", "S", "part", "measured", "log10_bound", "premises_held"]
    if unmet(study):
        return pd.DataFrame([(0, 1, "", math.nan, math.nan, False)], columns=columns)
    for seed, length in product(study.seeds, study.lengths):
        rng = study.rng(f"corrected pairs, {refractory}, {length}", seed)
        network = _users_circuit(study) or random_network(study, rng)
        pairs = _pairs(study, network.with_layers(refractory=refractory), length, rng)
        rows += [(seed, length, *pair, True) for pair in pairs]
    return pd.DataFrame(rows, columns=columns)


def within_class(study: Study) -> pd.DataFrame:
    """The distance between two clipped outputs, against |inputs| + c S |weights|.

    Each seed and length has a random network, or else the user's without leak or refractory period.
    """
    return _against_constants(study, Milliseconds(0))


def refractory_bound(study: Study) -> pd.DataFrame:
    """The distance between two clipped outputs, against the bound for a refractory period."""
    tables = {p: _against_constants(study, p) for p in study.settings.refractory}
    named = [rows.assign(part=rows["part"] + f", refractory {p}") for p, rows in tables.items()]
    return pd.concat(named, ignore_index=True)


def refractory_growth(study: Study) -> pd.DataFrame:
    """The factor by which each token raises l1_times within the window, against one token's L."""
    lengths = np.arange(1, _ORBIT + 1)
    orbits = map(counterexamples.refractory_orbit, lengths.tolist())
    runs = [study.exact.simulate([(one.circuit, one.stimulus)], one.duration)[0] for one in orbits]
    slopes = np.array([sensitivity(run)["l1_times"].max() for run in runs])
    once_a_token = np.array([len(run.spikes) for run in runs]) == lengths
    rows = {
        "S": lengths[1:],
        "measured": slopes[1:] / slopes[:-1],
        "premises_held": once_a_token[1:],
    }
    bound = 10 ** lipschitz_bounds(runs[0])["log10_bound"].sum()
    return pd.DataFrame(rows).assign(seed=0, part="", bound=bound)


def steep_weights(study: Study) -> pd.DataFrame:
    """The exponent in 1/h of l1_weights for the weight 1.5 + h, which is 0 if a constant exists."""
    case = counterexamples.steep_in_the_weight()
    (run,) = study.exact.simulate([(case.circuit, case.stimulus)], case.duration)
    slopes = sensitivity(run).groupby("neuron")["l1_weights"].max().to_numpy()
    h = entries(case.circuit.projections[0].weights).ravel() - 1.5
    rows = {"part": [f"h {x:.1g}" for x in h[::2]], "measured": np.log2(slopes[::2] / slopes[1::2])}
    return pd.DataFrame(rows).assign(
        seed=0, S=case.length, bound=EXPONENT_TOLERANCE, premises_held=True
    )


def packing_case(gamma: float, capped: bool = False) -> Case:
    """Return one neuron for each weight of the packing, and its input. tau_s is 1 ms."""
    weights = packing.packing_weights(_LOW, _HIGH, gamma)[:, None]
    layer = {"size": len(weights), "weights": weights, "spike_cap": 1 if capped else None}
    return Circuit.stack(1, [layer], tau_s="1 ms"), Stimulus([0], [0])


def covering(study: Study, *, capped: bool = False, outputs: int | None = None) -> pd.DataFrame:
    """The size of a simulated packing of a class, against the paper's bound on its covering number.

    `capped` takes Lemma 3.4's bound, which is twice as large for one token. Two outputs are enough
    at a small gamma, and five at the paper's gamma = delta / L. `outputs` sets another number.
    """
    papers_gamma = (_LOW - 1) / packing.paper_constant(_LOW, _HIGH)
    rows = []
    for gamma, enough in [(papers_gamma, 5), (1e-3, 2), (1e-4, 2)]:
        width = outputs or enough
        (recording,) = study.exact.simulate([packing_case(gamma, capped)], Milliseconds(10))
        spikes = output_spikes(recording)
        rows.append(
            {
                "part": f"gamma {gamma:g}, {width} outputs",
                "measured": packing.packing_size(spikes.time_ms, gamma, width),
                "bound": packing.paper_covering(_LOW, _HIGH, _WINDOW * (1 + capped), gamma),
                "premises_held": np.array_equal(
                    recording.spikes["neuron"], np.arange(recording.circuit.populations[0].size)
                ),
            }
        )
    return pd.DataFrame(rows).assign(seed=0, S=1)


def samples_enough(
    study: Study, bound: float, *, refractory: Milliseconds | None = None
) -> pd.DataFrame:
    """The exponent, from S to 2 S, of a number of samples that is proved enough for a random class.

    The table adds that number as `samples`, and the simulated `k_max`. The premises hold if k_max
    grows from S to 2 S, which shows that nothing caps it. The rows are of the three longest S.
    """
    rows, interval, window = [], study.settings.interval, study.settings.window
    for seed in study.seeds:
        rng = study.rng("sample class", seed)
        circuit = random_network(study, rng).with_layers(refractory=refractory or Milliseconds(0))
        layers = corrected.class_of(circuit)
        for length in study.lengths[-3:]:
            both, tokens = (length, 2 * length), rng.random((2 * length, circuit.inputs))
            cases = [(circuit, _encoded(study, tokens[:s])) for s in both]
            recordings = study.exact.simulate(cases, study.duration(2 * length))
            few, many = (np.bincount(output_spikes(r).unit).max(initial=0) for r in recordings)
            need = [
                corrected.samples_enough(layers, s, interval=interval, window=window) for s in both
            ]
            exponent = math.log2(need[1] / need[0])
            rows.append((seed, length, "", exponent, many > few, need[0], few))
    columns = ["seed", "S", "part", "measured", "premises_held", "samples", "k_max"]
    return pd.DataFrame(rows, columns=columns).assign(bound=bound)
