"""The paper's bounds, computed from what was measured. They are kept as logarithms."""

import math
from typing import Any

import numpy as np
import pandas as pd

from spikelemma.analysis.measures.replay import Array, Replay, replays
from spikelemma.circuits.description.weights import entries
from spikelemma.circuits.description.wiring import PV_BOOST, SST_BOOST
from spikelemma.circuits.recording import Recording, require
from spikelemma.circuits.units import TIE_MS


def log10_layer_bound(causal_spikes: Any, w_max: Any, delta: Any) -> Any:
    """Return log10 of 2 |C| max(W_max, 1) / delta (equation 1, with time in units of tau_s)."""
    usable = np.where((delta > 0) & np.isfinite(delta), delta, np.nan)
    return np.log10(2 * np.maximum(causal_spikes, 1) * np.maximum(w_max, 1) / usable)


def _causal_weights(replay: Replay) -> Array:
    """Sum the weights in the causal set of each unit's first spike. A silent unit has infinity."""
    wiring, inputs, fired = replay.wiring, replay.trial.inputs, replay.trial.fired
    first = np.full(len(wiring.group_of), math.inf)
    np.minimum.at(first, fired.unit, fired.time_ms)
    sums = np.where(np.isinf(first), math.inf, 0.0)
    first[np.isinf(first)] = 0
    # Complex numbers sort by their real part, the sender, and then by the time.
    early = [one.select(one.time_ms <= first.max() + TIE_MS) for one in (inputs, fired)]
    sent = np.sort(np.concatenate([one.unit + 1j * one.time_ms for one in early]))
    for link in wiring.links[wiring.links["declared"] > 0]:
        if link["slot"] in (PV_BOOST, SST_BOOST):
            continue
        sender, target, weight, delay, _ = wiring.listed(link)
        latest = sender + 1j * (first[target] - delay + TIE_MS)
        arrived = np.searchsorted(sent, latest, "right") - np.searchsorted(sent.real, sender)
        sums += np.bincount(target, weight * arrived, len(sums))
    return sums


def layer_rows(replay: Replay) -> list[dict[str, float]]:
    """Return one trial's rows of `lipschitz_bounds`, less the trial's number."""
    rows, circuit = [], replay.recording.circuit
    sums = _causal_weights(replay)
    for layer, population in enumerate(circuit.populations, 1):
        in_layer = replay.group == layer
        incoming = [entries(p.weights) for p in circuit.projections if p.target == population.name]
        row = {
            "layer": layer,
            "max_causal_spikes": math.nan,
            "w_max": max((np.abs(weights).max(initial=0) for weights in incoming), default=0.0),
            "min_margin": math.nan,
            "delta": math.nan,
        }
        if in_layer.any():
            row["max_causal_spikes"] = replay.causal_spikes[in_layer].max()
            row["min_margin"] = replay.margin[in_layer].min()
            row["delta"] = (sums[replay.wiring.group_of == layer] - population.threshold).min()
        bound = log10_layer_bound(row["max_causal_spikes"], row["w_max"], row["delta"])
        rows.append(row | {"log10_bound": float(bound)})
    return rows


def lipschitz_bounds(recording: Recording) -> pd.DataFrame:
    """Evaluate the paper's bound 2 max|C| max(W_max, 1) / delta on each layer of each trial.

    Columns: `trial`, `layer`, `max_causal_spikes`, `w_max`, `min_margin`, `delta`, `log10_bound`.
    `delta` is the paper's sum w - theta, at its least over the causal sets of the neurons' first
    spikes. `min_margin` is the least margin at a crossing, which the paper's bound does not know.
    The sum of `log10_bound` over a trial's layers is Theorem 2.1's bound. A layer that is silent,
    or whose `delta` is not above 0, has none: NaN.
    """
    require(recording, "bounds")
    return pd.DataFrame(
        {"trial": replay.trial.number, **row}
        for replay in replays(recording)
        for row in layer_rows(replay)
    )


def log_covering_number(channels: Any, length: Any, log10_lipschitz: Any, ratio: float) -> Any:
    """Return D S ln(Delta L / gamma) (Theorem 2.3), where `ratio` is Delta / gamma."""
    return channels * length * np.maximum(math.log(ratio) + math.log(10) * log10_lipschitz, 0)
