"""From one row per seed to means with intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special


def over_seeds(
    rows: pd.DataFrame, keys: Sequence[str], value: str, *, geometric: bool = False
) -> pd.DataFrame:
    """Average `value` over the rows that share `keys`, each of which is one seed's.

    Beside the keys and the mean, `<value>_low` and `<value>_high` are Student's 95% interval, and
    `<value>_seeds` counts the seeds that gave a number. One seed has no interval: NaN. A
    `geometric` mean and interval are those of the logarithms, and leave out seeds that gave 0.

    >>> rows = pd.DataFrame({"S": [1, 1], "L": [1.0, 100.0]})
    >>> over_seeds(rows, ["S"], "L", geometric=True)["L"].round(9).tolist()
    [10.0]
    """
    values = rows[value].astype(float)
    if geometric:
        values = np.log(values.where(values > 0))
    groups = values.groupby([rows[key] for key in keys], sort=False, dropna=False)
    mean, seeds = groups.mean(), groups.count()
    half = groups.sem() * special.stdtrit(seeds - 1, 0.975)
    table = pd.DataFrame({value: mean, f"{value}_low": mean - half, f"{value}_high": mean + half})
    with np.errstate(over="ignore"):
        table = np.exp(table) if geometric else table
    return table.assign(**{f"{value}_seeds": seeds}).reset_index()


def where_all_known(rows: pd.DataFrame, x: str = "S") -> pd.DataFrame:
    """Blank a quantity at each point where some seed has only its `_at_least`.

    The seeds that are left there have the smaller values, and so have no fair median.
    """
    point = [
        rows[name] for name in dict.fromkeys(["variant", "neuron", "input", x]) if name in rows
    ]
    blanked = {}
    for name in rows.columns:
        if (least := rows.get(f"{name}_at_least")) is not None:
            blanked[name] = rows[name].mask(least.notna().groupby(point).transform("any"))
    return rows.assign(**blanked)
