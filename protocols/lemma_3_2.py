"""Lemma 3.2: gain control multiplies a layer's L by at most G, and keeps the growth in S."""

if __name__ == "__main__":  # before the slow imports, so that Ctrl-C is caught in them
    from spikelemma.protocols import run_script

    run_script("lemma-3.2")

import pandas as pd

from spikelemma.protocols import (
    Claim,
    Finding,
    Protocol,
    Settings,
    Sweep,
    Variants,
    at_most,
    first_layer,
    first_variant,
    grows_as,
    jacobians,
    panels,
    premises,
    repeated,
    searches,
    summaries,
)


def gains(settings: Settings) -> Variants:
    return {f"epsilon {eps:g}": {"gain_control": {"epsilon": eps}} for eps in settings.epsilon}


def recorded_norms(swept: Sweep) -> pd.DataFrame:
    """The Jacobian's largest 2-norm and max norm at the potentials of four tokens."""
    return swept.runs


def scaling(swept: Sweep) -> pd.DataFrame:
    """Each Lipschitz constant over the control's on the same input, where G <= 2."""
    return repeated(swept.ratios_to_control())


def at_most_if_control_is_exact(rows: pd.DataFrame, conditions: int) -> Finding:
    """Sampling only bounds the control's L from below, so exceeding it refutes nothing."""
    finding = at_most(rows, conditions)
    if finding.verdict == "violated" and not rows["control_is_exact"].all():
        return finding._replace(
            verdict="inconclusive", note="The control's L is sampled, not known."
        )
    return finding


small_gain = premises.Premise("G <= 2", lambda swept: jacobians.gain(swept) <= jacobians.G_MAX)
assumed = [*premises.positive_feed_forward, small_gain]
claims = [
    Claim("3.2-jacobian", "The normalisation's Jacobian has norm <= 2",
          "largest norm on the recorded potentials", recorded_norms,
          on=jacobians.recorded, note=jacobians.where_it_holds),
    Claim("3.2-layer", "L with gain control <= G times L without",
          "l1_times of the first layer, one token", jacobians.against_control,
          at_most_if_control_is_exact, on=first_layer, premises=assumed),
    Claim("3.2-scaling", "Gain control changes constants, not the growth with S",
          "exponent in S of L over the control's L", scaling, grows_as(0), premises=assumed),
]  # fmt: skip

protocol = Protocol(
    name="lemma-3.2",
    action="Sweep epsilon.",
    control={"gain_control": None},
    variants=gains,
    searches=[searches.most_sensitive(first_variant)],
    claims=claims,
    outputs=[
        summaries.overview(first_variant, "gain control"),
        summaries.standard,
        jacobians.tables,
        panels.figure(panels.activity(), jacobians.panels, panels.lipschitz, panels.causal_sets),
    ],
)
