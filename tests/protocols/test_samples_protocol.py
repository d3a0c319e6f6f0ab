"""The protocol `samples`, at a tiny size."""

import shlex

import numpy as np
import pandas as pd
import pytest

from spikelemma.circuits import InputError
from spikelemma.learning import Classifier
from spikelemma.protocols import run, samples
from spikelemma.protocols.harness.execution.settings import settings_for
from spikelemma.protocols.harness.execution.study import Study
from spikelemma.protocols.harness.reporting.results import Results
from spikelemma.protocols.parts.samples import learners, tables

TINY = {"models": "nLIF,RNN", "tasks": "cue", "lengths": "2,3,4", "seeds": 1, "sizes": "2,16,128"}
TINY |= {"depth": 1, "updates": 50, "target": 0.9, "held_out": 100}
SETTINGS, QUICK = settings_for("quick", {}), samples.PRESETS["quick"]


def test_a_killed_run_resumes_and_its_tables_agree(tmp_path, monkeypatch):
    pytest.importorskip("optax")
    fitting = pytest.importorskip("spikelemma.learning.fitting")
    settings = {f"samples.{key}": value for key, value in TINY.items()}
    options = {"out": tmp_path, "preset": "quick", "settings": settings, "engine": "exact"}
    fit, calls = fitting.fit, []

    def counted(*arguments):
        calls.append(1)
        if len(calls) == 9:
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(fitting, "fit", counted)
    with pytest.raises(KeyboardInterrupt):
        run("samples", jobs=1, **options)
    claims = run("samples", jobs=1, **options).set_index("claim")
    trainings, searches = (
        pd.read_csv(tmp_path / "samples" / f"{x}.csv") for x in ("trainings", "searches")
    )
    assert len(calls) == len(trainings) + 1

    assert (trainings["reached"] == (trainings["validation_accuracy"] >= 0.9)).all()
    assert (trainings.loc[~trainings["reached"], "updates"] == 50).all()
    smallest = trainings[trainings["reached"]].groupby(["variant", "S"])["M"].min()
    assert smallest.to_dict() == searches.set_index(["variant", "S"])["high"].to_dict()
    spiking = searches.query("variant == 'nLIF'")
    assert spiking["l1_times"].tolist() == pytest.approx([1] * 3)  # positive weights average times
    assert (spiking["exact_accuracy"] > 0.8).all()
    assert claims.loc["3.4-samples", "verdict"] == "inconclusive"  # it was not trained
    assert (tmp_path / "samples" / "figure.png").is_file()


@pytest.mark.parametrize(
    ("weights", "verdict"), [("positive", "violated"), ("signed", "premise-unmet")]
)
def test_a_violation_needs_its_premise_and_leaves_evidence(weights, verdict, tmp_path):
    options = QUICK.replace(models="hard cap", tasks="cue", weights=weights, seeds=3)
    cells = learners.cells(options)
    start = learners.recipe(cells[0], SETTINGS, options, 0).start
    outcome = learners.Outcome(8, True, 1, 1.0, 1.0, 1.0, 1.0, 1, start)
    tried = {cell: {8: outcome} for cell in cells}
    searches = pd.DataFrame(cells).eval("high = S**3").eval("low = high / 2")
    searches = searches.assign(reached=True, fitted=True)
    results = Results(tmp_path / "samples")
    searched = samples.Searched(Study(SETTINGS, options=options), tried, searches)
    results.judge(samples.protocol.claims[-1], searched, searched.study)
    results.close()
    row = pd.read_csv(tmp_path / "samples" / "claims.csv").iloc[0]
    assert (row["verdict"], row["measured"]) == (verdict, pytest.approx(3, abs=0.01))
    if verdict == "violated":
        folder = tmp_path / row["counterexample"]
        assert Classifier.load(folder / "S8-seed2") == start
        words = shlex.split((folder / "README.txt").read_text().splitlines()[-1])
        keys = dict(word.split("=") for word in words if "=" in word)
        mine = {key[8:]: keys.pop(key) for key in list(keys) if key.startswith("samples.")}
        assert samples.PRESETS["standard"].replace(**mine) == options
        assert settings_for("standard", keys) == SETTINGS


@pytest.mark.parametrize("claim", samples.protocol.claims, ids=lambda claim: claim.name)
def test_each_claim_holds_for_slow_growth_and_fails_for_fast(claim):
    cells = pd.DataFrame(learners.cells(QUICK.replace(models=learners.SPIKING, seeds=3)))

    def verdict(power):
        searches = cells.eval(f"high = 4 * S**{power}").eval("low = high / 2")
        searched = samples.Searched(None, {}, searches.assign(reached=True, fitted=True))
        return claim.judge(claim.rows(searched), 1).verdict

    assert (verdict(0.5), verdict(3)) == ("consistent", "violated")


def test_models_share_their_data_and_the_three_sets_are_apart():
    def drawn(variant, seed, part):
        cell = learners.Cell(variant, 8, "signed", "cue", seed)
        return learners.examples(learners.recipe(cell, SETTINGS, QUICK, 0), part)[0]

    assert np.array_equal(drawn("nLIF", 0, "pool"), drawn("GRU", 0, "pool"))
    sets = [drawn("nLIF", seed, part) for seed in (0, 1) for part in ("pool", "validation", "test")]
    assert len(np.unique(np.concatenate(sets), axis=0)) == sum(map(len, sets))


def test_no_law_is_named_from_an_open_interval():
    labels = {"variant": "nLIF", "weights": "signed", "task": "match"}
    high = [64, 128, np.inf] + [np.inf] * 9
    searches = pd.DataFrame(labels | {"S": np.repeat([4, 8, 16, 32], 3), "high": high})
    searches = searches.assign(
        low=np.minimum(searches["high"] / 2, 2048), reached=np.isfinite(high)
    )
    row = tables.exponents(searches).iloc[0]
    assert (row["allowed"], row["high"], row["law"]) == ("S^2", np.inf, "inconclusive")


def test_bad_options_are_named():
    with pytest.raises(InputError, match="models: 'LSTM' is unknown"):
        QUICK.replace(models="nLIF,LSTM")
    with pytest.raises(InputError, match=r"lengths: got \(4, 4\)\. Give each value once"):
        QUICK.replace(lengths="4,4")
    with pytest.raises(InputError, match=r"target: got 0\.5"):
        QUICK.replace(target=0.5)
