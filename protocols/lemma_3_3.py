"""Lemma 3.3: WTA and PV/SST inhibition bound causal sets and margins, and keep the growth in S."""

if __name__ == "__main__":  # before the slow imports, so that Ctrl-C is caught in them
    from spikelemma.protocols import run_script

    run_script("lemma-3.3")

from functools import partial

import numpy as np
import pandas as pd

from spikelemma.protocols import (
    Claim,
    Protocol,
    Settings,
    Sweep,
    Variants,
    at_least,
    first_of_each,
    grows_as,
    inputs,
    panels,
    premises,
    repeated,
    searches,
    summaries,
    treated,
)


def inhibition(settings: Settings) -> Variants:
    s, beta, wta = settings.winners[0], settings.beta[0], {"bin": settings.bin}
    by_current = {"beta": beta, "mode": "current"}
    return {
        **{f"WTA s={k}": {"wta": wta | {"winners": k}} for k in settings.winners},
        f"WTA s={s}, held": {"wta": wta | {"winners": s, "losers": "hold"}},
        **{
            f"{name} beta={value:g}": {kind: {"beta": value} for kind in name.lower().split("+")}
            for value in settings.beta
            for name in ("PV", "SST", "PV+SST")
        },
        f"PV+SST beta={beta:g}, current": {"pv": by_current, "sst": by_current},
    }


def shown(variants: Variants) -> list[str]:
    return [name for name in variants if name in first_of_each(variants) or name.endswith("held")]


def causal_sets(swept: Sweep, corrected: bool = False) -> pd.DataFrame:
    """The largest causal set of each layer that hears a WTA layer."""
    rows = swept.with_presynaptic().dropna(subset="winners_pre")
    senders = rows["winners_pre"]
    if corrected:
        senders = np.minimum(rows["size_pre"], senders * rows["bins_pre"])
    return rows.assign(measured=rows["max_causal_spikes"], bound=senders * rows["k_max_pre"])


def margins(swept: Sweep) -> pd.DataFrame:
    """Each layer's smallest margin, also on inputs searched for it. Under 1e-4 counts as 0."""
    rows = treated(swept.layers)
    return rows.assign(measured=rows["min_margin"], bound=1e-4)


def scaling(swept: Sweep) -> pd.DataFrame:
    """Each Lipschitz constant of a variant, divided by the control's on the same seed and input."""
    return repeated(swept.ratios_to_control())


SET, assumed = "largest causal set, in spikes", premises.positive_feed_forward
claims = [
    Claim("3.3-causal-set", "Causal set size <= s k_max", SET, causal_sets, search="any margin"),
    Claim("3.3-causal-set-corrected", "Causal set size <= min(n, s bins) k_max",
          SET, partial(causal_sets, corrected=True), search="any margin"),
    Claim("3.3-margin", "The margin stays bounded away from 0, over layers and over S",
          "smallest margin", margins, at_least, search="any margin", premises=assumed),
    Claim("3.3-scaling", "WTA, PV and SST change constants, not the growth with S",
          "exponent in S of L over the control's L", scaling, grows_as(0), premises=assumed),
]  # fmt: skip

bounds = {r"$s\,k_\mathrm{max}$": claims[0], "corrected": claims[1]}
protocol = Protocol(
    name="lemma-3.3",
    action="Sweep the winners of a WTA, and the strength of PV and SST apart and together.",
    control={"wta": None, "pv": None, "sst": None},
    variants=inhibition,
    inputs=[
        inputs.ordinary,
        inputs.saturating.only(shown),
        inputs.rotating_winners.only(lambda variants: [v for v in variants if "WTA" in v]),
    ],
    searches=[searches.most_sensitive(first_of_each), searches.smallest_margin(first_of_each)],
    claims=claims,
    outputs=[
        summaries.overview(lambda variants: first_of_each(variants)[1::3], "WTA", "PV+SST"),
        summaries.standard,
        panels.figure(
            panels.activity(first_of_each),
            panels.raster(lambda variants: first_of_each(variants)[:2]),
            panels.causal_set_bounds(bounds),
            panels.lipschitz,
            panels.of_runs("Margins", "min_margin", r"Smallest margin $\delta$"),
            variants=shown,
        ),
    ],
)
