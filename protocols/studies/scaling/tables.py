"""What the runs of `scaling` come to: states, medians, growth, and ratios to the intact circuit."""

import pandas as pd

from spikelemma.analysis.inference.growth import asymptotic, fit_growth
from spikelemma.analysis.inference.seeds import over_seeds
from spikelemma.protocols.studies.scaling.conditions import INTACT
from spikelemma.protocols.studies.scaling.measuring import SETS
from spikelemma.protocols.studies.scaling.states import ACTIVE

CONDITION = ["variant", "matched"]
_CELLS = [*CONDITION, "population"]

_GROWING = "k_max", *SETS, "effective_inputs", "l1_times"
_COMPARED = "rate_hz", *SETS, "effective_inputs", "l1_times"


def states(runs: pd.DataFrame) -> pd.DataFrame:
    """Count the seeds of each condition that are in each state."""
    groups = runs.groupby([*CONDITION, "state"], sort=False)
    return groups["seed"].nunique().rename("seeds").reset_index()


def active(runs: pd.DataFrame) -> pd.DataFrame:
    """Keep the conditions that are active on every seed, since some seeds are no fair sample."""
    whole = (runs["state"] == ACTIVE).groupby([runs[key] for key in CONDITION]).transform("all")
    return runs[whole]


def left_out(runs: pd.DataFrame) -> str:
    """Name, in sentences, the conditions that are not fitted."""
    rows, seeds = states(runs), runs["seed"].nunique()
    sentences = []
    conditions = len(rows.drop_duplicates(CONDITION))
    unfit = rows[rows["state"] != ACTIVE]
    for (state, count), same in unfit.groupby(["state", "seeds"], sort=False):
        verb = "is silent" if state == "silent" else state
        ending = f"{verb} on {count} of {seeds} seeds."
        if conditions > 1 and len(same) == conditions:
            sentences.append(f"Every condition {ending}")
            continue
        for variant, matched in same[CONDITION].itertuples(index=False):
            where = f"{variant}, at the intact rate," if matched else variant
            sentences.append(f"The condition {where} {ending}")
    return " ".join(sentences)


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """Return medians over seeds on the longest sequence, of what every seed has."""
    rows = active(runs)
    each = rows[rows["S"] == rows["S"].max()].groupby([*_CELLS, "S"], sort=False)
    values = each[[*_COMPARED, "exponent_hz"]]
    return values.median().where(values.count() == rows["seed"].nunique()).reset_index()


def growth(runs: pd.DataFrame) -> pd.DataFrame:
    """Fit each quantity's growth with S, over the lengths at which every seed has it."""
    fits = []
    for labels, own in active(runs).groupby(_CELLS, sort=False):
        for name in _GROWING:
            known = own[own[name].notna().groupby(own["S"]).transform("all")]
            if known["S"].nunique() >= 3:
                fit = fit_growth(asymptotic(known), name)
                fits.append(dict(zip(_CELLS, labels, strict=True)) | {"quantity": name} | fit)
    return pd.DataFrame(fits) if fits else pd.DataFrame(columns=[*_CELLS, "quantity"])


def paired(runs: pd.DataFrame) -> pd.DataFrame:
    """Divide each seed's intact value by its weakened one, on the longest sequence."""
    rows = active(runs)
    rows = rows[rows["S"] == rows["S"].max()]
    rows = rows.melt([*_CELLS, "seed"], list(_COMPARED), "quantity", "weakened")
    keys = ["population", "seed", "quantity"]
    intact = rows.loc[rows["variant"] == INTACT, [*keys, "weakened"]]
    both = rows[rows["variant"] != INTACT].merge(
        intact.rename(columns={"weakened": INTACT}), on=keys
    )
    both["ratio"] = both[INTACT] / both["weakened"].where(both["weakened"] > 0)
    whole = both["ratio"].notna().groupby([both[key] for key in (*_CELLS, "quantity")])
    return both[whole.transform("all").astype(bool)]


def ratios(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the geometric mean over seeds of each ratio of `paired`, with its interval."""
    return over_seeds(paired(runs), [*_CELLS, "quantity"], "ratio", geometric=True)
