"""Lemma 3.4: a hard cap of K spikes per neuron makes L independent of S."""

if __name__ == "__main__":  # before the slow imports, so that Ctrl-C is caught in them
    from spikelemma.protocols import run_script

    run_script("lemma-3.4")

from functools import partial

import pandas as pd

from spikelemma.protocols import (
    Claim,
    Finding,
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
    select,
    sensitivity_against_reach,
    summaries,
)


def caps(settings: Settings) -> Variants:
    first, s = settings.spike_cap[0], settings.winners[0]
    with_wta = {"spike_cap": first, "wta": {"winners": s, "bin": settings.bin}}
    alone = {f"cap K={cap}": {"spike_cap": cap} for cap in settings.spike_cap}
    return {**alone, f"cap K={first}, WTA s={s}": with_wta}


def counts(swept: Sweep) -> pd.DataFrame:
    """Each capped layer's largest count."""
    rows = swept.layers.dropna(subset="spike_cap")
    return rows.assign(measured=rows["k_max"], bound=rows["spike_cap"])


def causal_sets(swept: Sweep, senders: str) -> pd.DataFrame:
    """The largest causal set of each layer that hears a capped one, against K times `senders`."""
    rows = swept.with_presynaptic().dropna(subset=["spike_cap_pre", senders])
    bound = rows[senders] * rows["spike_cap_pre"]
    return rows.assign(measured=rows["max_causal_spikes"], bound=bound)


def capped_lipschitz(swept: Sweep) -> pd.DataFrame:
    """The Lipschitz constants of capped circuits, on the three longest sequences."""
    spikes = swept.over_layers(swept.layers["E_spikes"], "sum")
    capped = swept.over_layers(swept.layers["spike_cap"].notna(), "all")
    rows = repeated(swept.lipschitz(spikes=spikes, capped=capped)).query("capped")
    return rows[rows["S"].isin(rows["S"].drop_duplicates().nlargest(3))]


def flat_once_the_cap_binds(rows: pd.DataFrame, conditions: int) -> Finding:
    """L may grow while neurons still have spikes to spend; the claim is about what comes after."""
    finding = grows_as(0)(rows, conditions)
    if finding.verdict == "violated" and (rows.groupby("seed")["spikes"].nunique() > 1).any():
        note = "L still changes, but the cap has not bound yet. Use longer sequences."
        return finding._replace(verdict="inconclusive", note=note)
    return finding


def deafness(swept: Sweep) -> str:
    runs = select(swept.runs, [cap := list(swept.design.variants)[1]]).query("S == S.max()")
    return f"With {cap}, the last token heard is {runs['reach'].median():g} of {runs['S'].max()}."


SET = "largest causal set, in spikes"
claims = [
    Claim("3.4-count", "k_max <= K at every S",
          "most spikes of a neuron", counts, search="any margin"),
    Claim("3.4-causal-set", "Causal set size <= s K",
          SET, partial(causal_sets, senders="winners_pre"), search="any margin"),
    Claim("3.4-causal-set-corrected", "Causal set size <= n K",
          SET, partial(causal_sets, senders="size_pre"), search="any margin"),
    Claim("3.4-lipschitz", "L does not depend on S",
          "exponent in S of L", capped_lipschitz, flat_once_the_cap_binds,
          premises=premises.positive_feed_forward, note=deafness),
]  # fmt: skip

bounds = {"$sK$": claims[1], "$nK$": claims[2]}
protocol = Protocol(
    name="lemma-3.4",
    action="Sweep the cap, alone and with the WTA whose s the lemma's bound uses.",
    control={"spike_cap": None},
    variants=caps,
    inputs=[inputs.ordinary, inputs.saturating, inputs.rotating_winners],
    searches=[searches.most_sensitive(first_variant)],
    claims=claims,
    outputs=[
        summaries.overview(first_variant, "hard cap"),
        summaries.standard,
        sensitivity_against_reach,
        panels.figure(
            panels.activity(),
            panels.spike_counts,
            panels.causal_set_bounds(bounds),
            panels.lipschitz,
            panels.of_runs("Reach", "reach", "Last token heard"),
        ),
    ],
)
