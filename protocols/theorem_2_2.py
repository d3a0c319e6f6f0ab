"""Theorem 2.2: for S tokens a network obeys L^S, and the paper's conjecture about the LIF."""

if __name__ == "__main__":  # before the slow imports, so that Ctrl-C is caught in them
    from spikelemma.protocols import run_script

    run_script("theorem-2.2")

from collections.abc import Iterator
from functools import partial

import pandas as pd

from spikelemma.protocols import (
    Claim,
    Figure,
    Protocol,
    Sweep,
    Table,
    assumptions,
    inputs,
    premises,
    searches,
    summaries,
)
from spikelemma.protocols.parts.theorems import leak_limit, outputs

#: The length at which depth, width, margin, borders and the leak are studied.
FIXED_LENGTH = 8

leaky = partial(leak_limit.falling_ratios, longest=FIXED_LENGTH)


def with_borders(swept: Sweep) -> Sweep:
    length = swept.design.study.length_up_to(FIXED_LENGTH)
    return searches.across_pieces(swept, assumptions.broken_in_turn(swept.design, length))


def sequences(swept: Sweep) -> pd.DataFrame:
    """The local constant, or a pair's ratio, against L^S with the margin that held throughout."""
    return searches.with_pairs(swept.runs.query("S > 1"))


def sequences_literally(swept: Sweep) -> pd.DataFrame:
    """The local constant against L^S, where L and its margin come from one token alone."""
    keys, intact = ["variant", "neuron", "input", "seed"], swept.meets(premises.assumption_2_1)
    token = swept.runs.loc[(swept.runs["S"] == 1) & intact, [*keys, "log10_L"]]
    rows = swept.runs.query("S > 1").drop(columns="log10_L").merge(token, on=keys)
    return rows.assign(measured=rows["l1_total"], log10_bound=rows["S"] * rows["log10_L"])


def tables_and_figure(swept: Sweep) -> Iterator[Table | Figure]:
    yield from outputs.tables(swept, both := swept.then(with_borders))
    yield from summaries.growth(swept)
    yield Table("leak_limit", gaps := leak_limit.gaps(swept.then(leaky)))
    yield outputs.sequence_figure(both, sequences_literally(swept), gaps)


any_margin = [one for one in premises.assumption_2_1 if one is not premises.margin]
claims = [
    Claim("2.2-sequence", "A network obeys L^S for S tokens",
          outputs.QUANTITY, sequences, search="above floor", on=with_borders,
          premises=premises.assumption_2_1, note=outputs.jumps_in_words),
    Claim("2.2-sequence-literal",
          "L_S <= L^S with a constant of 1, and the margin in L that of one token",
          "l1_times + l1_weights", sequences_literally, search="any margin", premises=any_margin,
          note="The theorem's O(L^S) allows a constant for each network."),
    Claim("2.2-lif-limit", "The LIF's L tends to the nLIF's as Delta_t / tau_m goes to 0",
          "relative difference in L at the smallest ratio", leak_limit.in_the_limit,
          leak_limit.vanishes, neuron="LIF", on=leaky, premises=premises.positive_feed_forward,
          note=leak_limit.in_words),
]  # fmt: skip

protocol = Protocol(
    name="theorem-2.2",
    action="Sweep S, depth, width, margin and leak, and break each assumption in turn.",
    settings=assumptions.longer_tail,
    control=None,
    variants={assumptions.BASELINE: {}},
    inputs=[
        assumptions.broken_in_turn,
        searches.most_sensitive([assumptions.BASELINE, assumptions.MIXED, assumptions.REFRACTORY]),
        partial(assumptions.along_axes, longest=FIXED_LENGTH),
        inputs.late_graze,
    ],
    searches=[],
    claims=claims,
    outputs=[tables_and_figure],
)
