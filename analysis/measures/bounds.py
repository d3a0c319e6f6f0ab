"""The paper's bounds, computed from what was measured. They are kept as logarithms."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spikelemma.analysis.measures._event_order import grouped
from spikelemma.analysis.measures.replay import Array, Replay, replays
from spikelemma.circuits.description.derived import per_wiring
from spikelemma.circuits.description.weights import entries
from spikelemma.circuits.description.wiring import PV_BOOST, SST_BOOST, Wiring
from spikelemma.circuits.jit import njit
from spikelemma.circuits.recording import Recording, require
from spikelemma.circuits.units import TIE_MS


def log10_layer_bound(causal_spikes: Any, w_max: Any, delta: Any) -> Any:
    """Return log10 of 2 |C| max(W_max, 1) / delta (equation 1, with time in units of tau_s)."""
    usable = np.where((delta > 0) & np.isfinite(delta), delta, np.nan)
    return np.log10(2 * np.maximum(causal_spikes, 1) * np.maximum(w_max, 1) / usable)


@per_wiring
def _causal_synapses(wiring: Wiring) -> tuple[Any, ...]:
    """Return the sender, target, weight and delay of each synapse that counts toward delta."""
    links = wiring.links[wiring.links["declared"] > 0]
    listed = [wiring.listed(link) for link in links if link["slot"] not in (PV_BOOST, SST_BOOST)]
    kinds = np.int32, np.int32, np.float64, np.float64
    return tuple(
        np.concatenate([np.zeros(0, kind), *(one[column] for one in listed)], dtype=kind)
        for column, kind in enumerate(kinds)
    )


@njit(cache=True, nogil=True)
def _causal_weights(unit: Any, time: Any, n_inputs: int, n_units: int, synapses: Any) -> Array:
    """Sum the weights in the causal set of each unit's first spike. A silent unit has infinity.

    `unit` and `time` have the input spikes and then those that were fired, each in order of time.
    """
    first = np.full(n_units, math.inf)
    for spike in range(n_inputs, len(unit)):
        first[unit[spike]] = min(first[unit[spike]], time[spike])
    spikes, starts = grouped(unit, n_units)
    sent = time[spikes]
    sums = np.where(np.isinf(first), math.inf, 0.0)
    senders, targets, weights, delays = synapses
    for k, target in enumerate(targets):
        own = sent[starts[senders[k]] : starts[senders[k] + 1]]
        arrived = np.searchsorted(own, first[target] - delays[k] + TIE_MS, side="right")
        sums[target] += weights[k] * arrived
    return sums


@per_wiring
def _largest_weights(wiring: Wiring) -> Array:
    """Return the largest absolute weight of the circuit's projections into each group."""
    largest = np.zeros(len(wiring.groups))
    for link, projection in zip(wiring.links, wiring.projections, strict=True):
        if link["declared"]:
            own = np.abs(entries(projection.weights)).max(initial=0)
            largest[link["target"]] = max(largest[link["target"]], own)
    return largest


class BoundTerms(NamedTuple):
    """What the paper's bound needs of one layer. A silent layer has only `w_max`."""

    max_causal_spikes: float
    w_max: float
    min_margin: float
    delta: float


def bound_terms(replay: Replay) -> list[BoundTerms]:
    """Measure each layer of one trial."""
    wiring = replay.wiring
    n_inputs = len(replay.trial.inputs.unit)
    unit = replay.event_units[: n_inputs + len(replay.group)]
    n_units = len(wiring.group_of)
    synapses = _causal_synapses(wiring)
    sums = _causal_weights(unit, replay.event_times, n_inputs, n_units, synapses)
    terms = []
    for layer, population in enumerate(replay.recording.circuit.populations, 1):
        w_max = _largest_weights(wiring)[layer]
        own = np.flatnonzero(replay.group == layer)
        if not len(own):
            terms.append(BoundTerms(math.nan, w_max, math.nan, math.nan))
            continue
        delta = (sums[wiring.group_of == layer] - population.threshold).min()
        largest_set = replay.causal_spikes[own].max()
        terms.append(BoundTerms(largest_set, w_max, replay.margin[own].min(), delta))
    return terms


def lipschitz_bounds(recording: Recording) -> pd.DataFrame:
    """Evaluate the paper's bound 2 max|C| max(W_max, 1) / delta on each layer of each trial.

    Columns: `trial`, `layer`, `max_causal_spikes`, `w_max`, `min_margin`, `delta`, `log10_bound`.
    `delta` is the paper's sum w - theta, at its least over the causal sets of the neurons' first
    spikes. `min_margin` is the least margin at a crossing, which the paper's bound does not know.
    The sum of `log10_bound` over a trial's layers is Theorem 2.1's bound. A layer that is silent,
    or whose `delta` is not above 0, has none: NaN.
    """
    require(recording, "bounds")
    table = pd.DataFrame(
        {"trial": replay.trial.number, "layer": layer, **terms._asdict()}
        for replay in replays(recording)
        for layer, terms in enumerate(bound_terms(replay), 1)
    )
    bounds = log10_layer_bound(table["max_causal_spikes"], table["w_max"], table["delta"])
    return table.assign(log10_bound=bounds)


def log_covering_number(channels: Any, length: Any, log10_lipschitz: Any, ratio: float) -> Any:
    """Return D S ln(Delta L / gamma) (Theorem 2.3), where `ratio` is Delta / gamma."""
    return channels * length * np.maximum(math.log(ratio) + math.log(10) * log10_lipschitz, 0)
