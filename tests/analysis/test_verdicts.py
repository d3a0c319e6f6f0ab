"""Each kind of verdict, and the other data that turn it the other way."""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikelemma.analysis import fit_growth
from spikelemma.analysis.evidence import at_least, at_most, grows_as, ten_to_the
from spikelemma.analysis.inference.growth import exponent
from spikelemma.analysis.inference.verdicts import gravity

LENGTHS = (4, 8, 16, 32, 64, 128)


def rows(measured, held=True, **columns):
    table = pd.DataFrame({"measured": measured, "S": 1, "premises_held": held, **columns})
    return table.assign(seed=table.index)


def below(table, bound):
    return at_most(table, "measured", bound).given("it", "premises_held")


def law(table, power, **options):
    return grows_as(table, "measured", power, **options).given("it", "premises_held")


def growing(formula, noise=0.05, seeds=8, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame([{"seed": k, "S": s} for k in range(seeds) for s in LENGTHS])
    scatter = rng.normal(0, 1, seeds)[table["seed"]] + rng.normal(0, noise, len(table))
    return table.assign(
        measured=formula(table["S"].astype(float)) * np.exp(scatter), premises_held=True
    )


@pytest.mark.parametrize(
    ("measured", "held", "verdict"),
    [
        ([1, 2, 3], True, "consistent"),
        ([1, 3 * (1 + 1e-12), 3], True, "consistent"),
        ([1, 4, 3], True, "violated"),
        ([1, math.inf, 3], True, "violated"),
        ([1, 4, 3], [True, False, True], "consistent"),
        ([1, 4, 3], False, "premise-unmet"),
        ([math.nan] * 3, True, "inconclusive"),
    ],
)
def test_an_upper_bound(measured, held, verdict):
    assert below(rows(measured, held), 3.0).judge().verdict == verdict


def test_a_lower_bound():
    assert at_least(rows([2.0, 1.0]), "measured", 1.0).judge().verdict == "consistent"
    assert at_least(rows([2.0, 0.1]), "measured", 1.0).judge()[:2] == ("violated", 0.1)


def test_the_finding_is_the_row_of_least_slack_with_the_range_over_seeds():
    finding = below(rows([5.0, 50.0, 20.0]), [1000.0, 1000.0, 200.0]).judge()
    assert (finding.witness, finding.measured, finding.bound) == (2, 20, 200)
    assert finding.log10_slack == pytest.approx(1)
    assert (finding.interval_low, finding.interval_high) == (5, 50)


def test_a_bound_past_the_largest_float_keeps_its_slack():
    assert below(rows([100.0]), ten_to_the(5000)).judge().log10_slack == 4998


def test_overflow_settles_nothing():
    assert below(rows([1.0, math.inf]), ten_to_the(3000)).judge().verdict == "inconclusive"
    overflowing = growing(lambda s: np.where(s < 64, 1, math.inf))
    assert law(overflowing, 0).judge().verdict == "inconclusive"


def test_the_first_tokens_alone_refute_no_growth_law():
    table = growing(lambda s: s**3).query("S <= 16")
    assert law(table, 0).judge().verdict == "violated"
    assert law(table.assign(S=table["S"] // 4), 0).judge().verdict == "inconclusive"


def test_rows_outside_the_premises_or_without_a_value_are_not_counted_as_judged():
    (judgement,) = below(rows([1, 2, math.nan, 1], [True, False, True, True]), 3.0).judgements()
    assert (judgement.rows_judged, judgement.rows_excluded) == (2, 2)


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1))
def test_one_counterexample_is_needed_and_enough(pairs):
    measured, bound = zip(*pairs, strict=True)
    expected = "violated" if any(m > b for m, b in pairs) else "consistent"
    assert below(rows(measured), bound).judge().verdict == expected


@pytest.mark.parametrize(
    ("table", "verdict"),
    [
        (growing(lambda s: s), "consistent"),
        (growing(lambda s: s**2), "violated"),
        (growing(lambda s: s**0), "violated"),
        (growing(lambda s: s, noise=3), "inconclusive"),
        (growing(lambda s: s, seeds=1), "inconclusive"),
        (growing(lambda s: s).query("S < 16"), "inconclusive"),
        (growing(lambda s: s**2).assign(premises_held=False), "premise-unmet"),
    ],
)
def test_a_growth_law(table, verdict):
    assert law(table, 1).judge().verdict == verdict


def test_slower_growth_meets_an_upper_law_only():
    assert law(growing(lambda s: s**0), 1, or_slower=True).judge().verdict == "consistent"
    assert law(growing(lambda s: s**2), 1, or_slower=True).judge().verdict == "violated"


def test_many_conditions_need_stronger_evidence():
    table = growing(lambda s: s**1.5, noise=0.5)
    assert law(table, 1).judge().verdict == "violated"
    assert law(table, 1).judgements(10_000)[0].finding.verdict == "inconclusive"


def test_the_worst_condition_settles_a_claim():
    fine = below(rows([1]), 2).judge()
    outside = below(rows([9], False), 2).judge()
    unsure = law(growing(lambda s: s, noise=3), 1).judge()
    broken = below(rows([3]), 2).judge()
    unmeasured = below(rows([math.nan]), 2).judge()
    ranked = [unmeasured, outside, fine, unsure, broken]
    assert sorted([broken, fine, unmeasured, unsure, outside], key=gravity) == ranked
    assert max([fine, outside], key=partial(gravity, of_a_premise=True)) is outside
    assert below(rows([1, 9, 3], variant=["a", "b", "c"]), 2).judge().measured == 9
    assert below(rows([]), 2).judge().verdict == "inconclusive"


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("logarithmic", lambda s: 1 + 3 * np.log(s / 4)),
        ("power", lambda s: s**1.5),
        ("exponential", lambda s: 1.1**s),
    ],
)
def test_each_law_is_recognised(name, formula):
    assert fit_growth(growing(formula), "measured")["law"] == name


def test_a_constant_is_recognised_and_noise_is_not_named():
    assert fit_growth(growing(lambda s: s**0, noise=0), "measured")["law"] == "constant"
    assert fit_growth(growing(lambda s: s**0.3, noise=2), "measured")["law"] == "undecided"


def test_a_drift_of_the_size_of_rounding_has_no_exponent():
    fit = fit_growth(growing(lambda s: 1 + 1e-11 * s, noise=0), "measured")
    assert (fit["exponent_low"], fit["exponent"], fit["exponent_high"]) == (0, 0, 0)
    slight = exponent(growing(lambda s: s**1e-4, noise=0), "measured")
    assert slight.value == pytest.approx(1e-4)


@pytest.mark.slow
def test_intervals_cover_the_exponent_at_their_stated_rate():
    tables = (growing(lambda s: s**1.5, noise=0.4, seeds=4, seed=k) for k in range(200))
    covered = [
        low <= 1.5 <= high for low, high in (exponent(t, "measured").interval() for t in tables)
    ]
    assert 0.90 <= np.mean(covered) <= 0.99  # 95%, within three binomial standard errors


def powers(variant, exponents, held=True):
    rows = [(variant, k, s, s**b, held) for k, b in enumerate(exponents) for s in (4.0, 8.0, 16.0)]
    return pd.DataFrame(rows, columns=["variant", "seed", "S", "measured", "premises_held"])


def test_conditions_outside_the_premises_do_not_widen_the_interval_that_decides():
    steep = powers("a", [0.9, 1.0, 1.1, 1.2])
    alone = law(steep, 0).judge()
    outside = [powers(f"b{k}", [0, 0], held=False) for k in range(50)]
    inside = [powers(f"b{k}", [0, 0]) for k in range(3)]

    def beside(others):
        return law(pd.concat([steep, *others]), 0).judgements()[0].finding

    assert beside(outside) == alone
    # Student's t with 3 degrees of freedom, at 95% and at 1 - 0.05 / 4.
    widened, error = beside(inside), np.std([0.9, 1.0, 1.1, 1.2], ddof=1) / 2
    assert (alone.verdict, widened.verdict) == ("violated", "violated")
    assert alone.interval_low == pytest.approx(1.05 - 3.1824 * error, abs=1e-4)
    assert widened.interval_low == pytest.approx(1.05 - 5.3919 * error, abs=1e-4)
