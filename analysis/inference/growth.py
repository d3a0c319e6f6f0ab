"""Growth laws along an axis, such as the sequence length S, with intervals over seeds."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

Array = NDArray[np.float64]

LAWS = ("constant", "logarithmic", "power", "exponential")

#: Below this many tokens, activity is still starting.
START_UP = 4

#: A law is named only if it fits best in this share of resamplings of the seeds.
_DECISIVE, _RESAMPLES = 0.9, 400

#: Residuals smaller than this, in natural logarithms, are rounding and favour no law.
_NOISE_FLOOR = 1e-6


class Estimate(NamedTuple):
    """A mean over seeds, with its standard error."""

    value: float
    error: float
    seeds: int

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return Student's interval, which is unbounded with fewer than two seeds."""
        if self.seeds < 2:
            return -math.inf, math.inf
        half = float(special.stdtrit(self.seeds - 1, (1 + level) / 2)) * self.error
        return self.value - half, self.value + half


def asymptotic(table: pd.DataFrame, shortest: float = START_UP, axis: str = "S") -> pd.DataFrame:
    """Leave out the rows below `shortest` on the axis, if three other values remain."""
    long = table[table[axis] >= shortest]
    return long if long[axis].nunique() >= 3 else table


def last_three(table: pd.DataFrame, axis: str = "S") -> pd.DataFrame:
    """Keep the rows of the three largest values on the axis."""
    return table[table[axis].isin(table[axis].drop_duplicates().nlargest(3))]


def _logs(table: pd.DataFrame, value: str, axis: str = "S") -> tuple[Array, Array]:
    """Return the lengths, and ln(value) as seeds x lengths. Silent or non-positive runs are NaN."""
    values = table[value].to_numpy(float, na_value=np.nan)
    usable = (values > 0) & np.isfinite(values)
    seeds, row = np.unique(table["seed"].to_numpy()[usable], return_inverse=True)
    lengths, column = np.unique(table[axis].to_numpy(float)[usable], return_inverse=True)
    largest = np.full((len(seeds), len(lengths)), np.nan)
    np.fmax.at(largest, (row, column), values[usable])
    return lengths, np.log(largest)


def _line_slope(x: Array, y: Array) -> float:
    """Return the least-squares slope, which is 0 if `y` varies only by rounding."""
    if np.ptp(y) < _NOISE_FLOOR:
        return 0.0
    x = x - x.mean()
    return float(x @ (y - y.mean()) / (x @ x))


def _slope(logs: Array, x: Array) -> Estimate:
    """Fit a line to each seed. Lengths of one seed are not independent, but seeds are."""
    slopes = []
    for y in logs:
        if (seen := np.isfinite(y)).sum() >= 3:
            slopes.append(_line_slope(x[seen], y[seen]))
    if not slopes:
        return Estimate(math.nan, math.nan, 0)
    mean = round(float(np.mean(slopes)), 12) + 0.0
    if len(slopes) == 1:
        return Estimate(mean, math.nan, 1)
    error = float(np.std(slopes, ddof=1)) / math.sqrt(len(slopes))
    return Estimate(mean, round(error, 12), len(slopes))


def exponent(table: pd.DataFrame, value: str, axis: str = "S") -> Estimate:
    """Estimate b in value ~ axis^b from a table with those two columns and `seed`."""
    lengths, logs = _logs(table, value, axis)
    return _slope(logs, np.log(lengths))


@np.errstate(divide="ignore", invalid="ignore")
def least_power(steps: ArrayLike, values: ArrayLike) -> float:
    """Return the least b in value ~ step^b, from one step to the next.

    >>> round(least_power([1, 1e-2, 1e-4], [1, 1e-2, 1e-3]), 6)
    0.5
    """
    return float((np.diff(np.log(values)) / np.diff(np.log(steps))).min())


def _squares(y: Array, x: Array | None = None) -> Array:
    """Residual sum of squares along the last axis, about a constant or a line in `x`."""
    y = y - y.mean(axis=-1, keepdims=True)
    if x is not None:
        x = x - x.mean()
        y = y - (y @ x)[..., None] * x / (x @ x)
    return np.asarray((y**2).sum(axis=-1))


def _criteria(means: Array, lengths: Array) -> Array:
    """Return the Bayesian information criterion of each law, fitted to each row of mean logs."""
    x, n = np.log(lengths / lengths.min()), len(lengths)
    bends = np.r_[np.geomspace(1e-2, 1e3, 150), -np.linspace(0.01, 0.99, 50) / x.max()]
    curves = np.log1p(bends[:, None] * x)
    curves -= curves.mean(axis=1, keepdims=True)
    nearest = (_squares(curves) - 2 * means @ curves.T).argmin(axis=1)
    logarithmic = _squares(means - curves[nearest])
    squares = np.column_stack(
        [_squares(means), logarithmic, _squares(means, x), _squares(means, lengths)]
    )
    return np.asarray(
        n * np.log(squares / n + _NOISE_FLOOR**2) + np.array([1, 2, 2, 2]) * math.log(n)
    )


def fit_growth(table: pd.DataFrame, value: str) -> dict[str, float | str]:
    """Fit and compare a, a + b ln S, a S^b and a b^S on a table of `seed`, `S` and `value`.

    Laws are fitted to the mean of ln(value) over seeds and compared by BIC. `share_<law>` is how
    often a law wins when seeds are resampled, and `law` is "undecided" unless one wins 90% of the
    time over at least four lengths and three seeds. `exponent` and `factor_per_token` are the b of
    the power and exponential laws, each with a 95% interval over seeds.

    There are 400 resamplings. A length at which any seed is silent is left out of the comparison.

    Examples
    --------
    >>> rows = [{"seed": k, "S": s, "L": (k + 1) * s**2} for k in range(3) for s in (1, 2, 4, 8)]
    >>> fit = fit_growth(pd.DataFrame(rows), "L")
    >>> fit["law"], round(fit["exponent"], 6)
    ('power', 2.0)
    """
    lengths, logs = _logs(table, value)
    power, rate = _slope(logs, np.log(lengths)), _slope(logs, lengths)
    complete = np.isfinite(logs).all(axis=0)
    shares = np.full(len(LAWS), np.nan)
    if complete.sum() >= 4 and len(logs) >= 3:
        picks = np.random.default_rng(0).integers(len(logs), size=(_RESAMPLES, len(logs)))
        criteria = _criteria(logs[:, complete][picks].mean(axis=1), lengths[complete])
        shares = np.bincount(criteria.argmin(axis=1), minlength=len(LAWS)) / _RESAMPLES
    with np.errstate(over="ignore"):
        factors = np.exp([rate.value, *rate.interval()]).tolist()
    ends = "", "_low", "_high"
    return {
        "law": LAWS[shares.argmax()] if shares.max() >= _DECISIVE else "undecided",
        **{f"exponent{e}": v for e, v in zip(ends, [power.value, *power.interval()], strict=True)},
        **{f"factor_per_token{e}": v for e, v in zip(ends, factors, strict=True)},
        **{f"share_{law}": float(share) for law, share in zip(LAWS, shares, strict=True)},
    }
