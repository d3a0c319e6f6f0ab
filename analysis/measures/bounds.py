"""The paper's bounds, computed from what was measured. They are kept as logarithms."""

import math
from typing import Any

import numpy as np
import pandas as pd

from spikelemma.analysis.measures.replay import Replay, replays
from spikelemma.circuits.description.weights import entries
from spikelemma.circuits.recording import Recording, require


def log10_layer_bound(causal_spikes: Any, w_max: Any, margin: Any) -> Any:
    """Return log10 of 2 |C| max(W_max, 1) / delta (equation 1, with time in units of tau_s)."""
    usable = np.where((margin > 0) & np.isfinite(margin), margin, np.nan)
    return np.log10(2 * np.maximum(causal_spikes, 1) * np.maximum(w_max, 1) / usable)


def layer_rows(replay: Replay) -> list[dict[str, float]]:
    """Return one trial's rows of `lipschitz_bounds`, less the trial's number."""
    rows, circuit = [], replay.recording.circuit
    for layer, population in enumerate(circuit.populations, 1):
        in_layer = replay.group == layer
        incoming = [entries(p.weights) for p in circuit.projections if p.target == population.name]
        row = {
            "layer": layer,
            "max_causal_spikes": replay.causal_spikes[in_layer].max()
            if in_layer.any()
            else math.nan,
            "w_max": max((np.abs(weights).max(initial=0) for weights in incoming), default=0.0),
            "min_margin": replay.margin[in_layer].min() if in_layer.any() else math.nan,
        }
        bound = log10_layer_bound(row["max_causal_spikes"], row["w_max"], row["min_margin"])
        rows.append(row | {"log10_bound": float(bound)})
    return rows


def lipschitz_bounds(recording: Recording) -> pd.DataFrame:
    """Evaluate the paper's bound 2 max|C| max(W_max, 1) / delta_min on each layer of each trial.

    Columns: `trial`, `layer`, `max_causal_spikes`, `w_max`, `min_margin`, `log10_bound`. The sum of
    `log10_bound` over a trial's layers is Theorem 2.1's bound. A silent layer has none: NaN.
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
