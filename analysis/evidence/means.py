"""Bounds on a mean or a probability, which are judged by an interval over the seeds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spikelemma.analysis.evidence import points
from spikelemma.analysis.evidence.base import Evidence, Judgement, seeds_of
from spikelemma.analysis.evidence.columns import By, Values, measurements, numbers
from spikelemma.analysis.inference.growth import Estimate
from spikelemma.analysis.inference.verdicts import (
    CONSISTENT,
    VIOLATED,
    Finding,
    gravity,
)
from spikelemma.analysis.plots.charts import Chart, Layout
from spikelemma.analysis.tables.text import short, told_apart


@dataclass(frozen=True, kw_only=True, eq=False)
class MeanBound(Evidence):
    """Rows with a `bound` on the mean at each `x`. The mean of truth values is a `probability`."""

    upper: bool
    probability: bool

    rule = (
        "The mean is judged at each point by its 95% interval over the seeds. To violate the "
        "claim, the interval must lie beyond the bound after Bonferroni's correction."
    )

    @property
    def usable(self) -> pd.Series:
        """Mark the rows that have a measurement and a bound."""
        return self.rows["measured"].notna() & self.rows["bound"].notna()

    @property
    def quantity(self) -> str:
        """The mean of what was measured."""
        return f"{self.label}, as a {'probability' if self.probability else 'mean'}"

    def interval(self, rows: pd.DataFrame, level: float = 0.95) -> tuple[float, float, float]:
        """Return the mean over the seeds of one point's rows, and the ends of its interval.

        Student's interval has no width where all seeds agree, so a probability's is at least as
        wide as Clopper and Pearson's.
        """
        seeds = rows[["measured", "bound"]].groupby(seeds_of(rows).to_numpy()).mean()
        mean = float(seeds["measured"].mean())
        if not np.isfinite(seeds.to_numpy()).all():
            return mean, -math.inf, math.inf
        error = float((seeds["measured"] - seeds["bound"]).sem())
        low, high = Estimate(mean, error, len(seeds)).interval(level)
        if not self.probability:
            return mean, low, high
        from scipy.stats import binomtest  # slow to import

        exact = binomtest(int(rows["measured"].sum()), len(rows)).proportion_ci(level)
        if len(seeds) == len(rows):
            return mean, float(exact.low), float(exact.high)
        return mean, max(min(low, exact.low), 0.0), min(max(high, exact.high), 1.0)

    def judge_rows(self, rows: pd.DataFrame, conditions: int) -> Finding:
        """Judge the mean at each `x`, and return the finding that is worst for the claim."""
        each = [group for _, group in rows.groupby(self.x, dropna=False)] if self.x else [rows]
        level = 1 - 0.05 / (conditions * len(each))
        return max((self._judge_point(group, level) for group in each), key=gravity)

    def _judge_point(self, rows: pd.DataFrame, level: float) -> Finding:
        bound = float(rows["bound"].groupby(seeds_of(rows).to_numpy()).mean().mean())
        mean, low, high = self.interval(rows)
        _, wide_low, wide_high = self.interval(rows, level)
        if self.upper:
            within, beyond = high <= bound, wide_low > bound
            witness, excess = rows["measured"].idxmax(), mean - bound
        else:
            within, beyond = low >= bound, wide_high < bound
            witness, excess = rows["measured"].idxmin(), bound - mean
        severity = excess / (abs(bound) or 1)
        finding = Finding(CONSISTENT, mean, low, high, bound, witness=witness, severity=severity)
        if not math.isfinite(mean):
            return finding.undecided("A value is too large for floating point.")
        on_the_bound = math.isclose(low, bound) and math.isclose(high, bound)
        if within or on_the_bound:
            return finding
        if beyond:
            return finding._replace(
                verdict=VIOLATED, interval_low=wide_low, interval_high=wide_high
            )
        return finding.undecided(
            f"The mean's interval, {short(low)} to {short(high)}, is too wide to tell it from the "
            f"bound of {short(bound)}. More seeds would narrow it."
        )

    def in_words(self, finding: Finding) -> str:
        """Give the mean, its interval and its bound."""
        mean, bound = told_apart(finding.measured, finding.bound)
        ends = f"{short(finding.interval_low)} to {short(finding.interval_high)}"
        side = "at most" if self.upper else "at least"
        return f"{self.quantity}: {mean} (interval {ends}), where the claim is {side} {bound}."

    def chart(self, decided: Judgement) -> Chart:
        """Draw the means in their intervals, beside the bound."""
        rows, x_label, left_out = points.placed(self, decided)
        rows, selected = points.one_line_each(rows, self, decided)
        means = pd.DataFrame(
            self._point(group, *labels) for labels, group in rows.groupby(points.POINT, sort=False)
        )
        layout = Layout(
            x_label=x_label,
            y_label=self.quantity,
            x_scale=points.x_scale_of(means, x_label),
            y_scale=points.scale_of(pd.concat([means["y"], means["bound"]])),
            reference="upper bound" if self.upper else "lower bound",
        )
        said = points.with_bars(means, "a mean", "its 95% interval")
        return points.chart_of(self, layout, means, [said, *selected, *left_out])

    def _point(self, rows: pd.DataFrame, condition: str, x: object) -> dict[str, object]:
        mean, low, high = self.interval(rows)
        return {
            "condition": condition,
            "x": x,
            "y": mean,
            "low": low if math.isfinite(low) else math.nan,
            "high": high if math.isfinite(high) else math.nan,
            "bound": rows["bound"].mean(),
            "seeds": rows["seed"].nunique(),
            "premises_held": rows["premises_held"].any(),
            "decides": rows["decides"].any(),
        }


def _mean_bounded(
    table: pd.DataFrame, fields: dict[str, Any], measured: Values, bound: Values, upper: bool
) -> MeanBound:
    given = table[measured] if isinstance(measured, str) else measured
    probability = pd.api.types.infer_dtype(np.ravel(given), skipna=True) == "boolean"
    rows = fields.pop("rows").assign(bound=numbers(table, bound, "bound"))
    return MeanBound(rows=rows, upper=upper, probability=probability, **fields)


def mean_at_most(
    rows: pd.DataFrame,
    measured: Values,
    bound: Values,
    *,
    x: str | None = None,
    by: By = None,
    label: str = "",
    x_label: str = "",
) -> MeanBound:
    """Claim that the expected value of `measured` is at most `bound`, at each value of `x`.

    Rows with the same `seed` are averaged first. Without that column, each row is a repetition.
    The mean of truth values is a probability. See `at_most` for the arguments.

    Examples
    --------
    >>> rows = pd.DataFrame({"failed": [False] * 99 + [True]})
    >>> [mean_at_most(rows, "failed", p).judge().verdict for p in (0.1, 0.02, 0.0001)]
    ['consistent', 'inconclusive', 'violated']
    """
    fields = measurements(rows, measured, x, by, label, x_label)
    return _mean_bounded(rows, fields, measured, bound, upper=True)


def mean_at_least(
    rows: pd.DataFrame,
    measured: Values,
    bound: Values,
    *,
    x: str | None = None,
    by: By = None,
    label: str = "",
    x_label: str = "",
) -> MeanBound:
    """Claim that the expected value of `measured` is at least `bound`. See `mean_at_most`."""
    fields = measurements(rows, measured, x, by, label, x_label)
    return _mean_bounded(rows, fields, measured, bound, upper=False)
