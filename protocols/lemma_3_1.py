"""Lemma 3.1: a refractory period bounds the spike count, and leaves L_S exponential in S."""

if __name__ == "__main__":  # before the slow imports, so that Ctrl-C is caught in them
    from spikelemma.protocols import run_script

    run_script("lemma-3.1")

from functools import partial

import numpy as np
import pandas as pd

from spikelemma.protocols import (
    Claim,
    Protocol,
    Settings,
    Sweep,
    Variants,
    first_variant,
    grows_as,
    inputs,
    panels,
    premises,
    repeated,
    searches,
    summaries,
    treated,
)


def periods(settings: Settings) -> Variants:
    return {f"refractory {period}": {"refractory": period} for period in settings.refractory}


def counts(swept: Sweep, corrected: bool = False) -> pd.DataFrame:
    """Each layer's largest count within T, against the periods that fit in T."""
    rows = swept.layers[swept.layers["refractory_ms"] > 0]
    bound = (np.ceil if corrected else np.floor)((rows["T_ms"] / rows["refractory_ms"]).round(9))
    return rows.assign(measured=rows["k_max_within_T"], bound=bound)


def causal_sets(swept: Sweep) -> pd.DataFrame:
    """The largest causal set of each layer after the first. A cap is outside the premises."""
    rows = repeated(treated(swept.layers)).query("layer > 1")
    part = "layer " + rows["layer"].astype(str)
    return rows.assign(measured=rows["max_causal_spikes"], part=part)


def lipschitz(swept: Sweep) -> pd.DataFrame:
    """The local constant in times and weights together, against L^S."""
    return treated(swept.runs).rename(columns={"l1_total": "measured"})


COUNT = "most spikes of a neuron within T"
claims = [
    Claim("3.1-count", "k_max <= floor(T / tau_ref) within T = S Delta_t",
          COUNT, counts, search="any margin"),
    Claim("3.1-count-corrected", "k_max <= ceil(T / tau_ref) within T",
          COUNT, partial(counts, corrected=True), search="any margin"),
    Claim("3.1-causal-growth", "Causal sets still grow in proportion to S",
          "exponent in S of the largest causal set", causal_sets, grows_as(1),
          premises=[*premises.positive_feed_forward, premises.no_cap]),
    Claim("3.1-lipschitz", "L_S <= L^S with a refractory period",
          "l1_times + l1_weights", lipschitz, search="above floor",
          premises=premises.positive_feed_forward),
]  # fmt: skip

excess = panels.excess(
    "Spike count",
    r"$k_\mathrm{max} - \lfloor T/\tau_\mathrm{ref}\rfloor$ (spikes)",
    claims[0],
    inputs.saturated_neuron,
)
protocol = Protocol(
    name="lemma-3.1",
    action="Sweep the refractory period.",
    control={"refractory": "0 ms"},
    variants=periods,
    inputs=[inputs.ordinary, inputs.saturating, inputs.saturated_neuron, inputs.amplifier],
    searches=[searches.most_sensitive(first_variant)],
    claims=claims,
    outputs=[
        summaries.overview(first_variant, "refractory"),
        summaries.standard,
        panels.figure(
            panels.activity(), excess, panels.causal_sets, panels.lipschitz, panels.amplifier
        ),
    ],
)
