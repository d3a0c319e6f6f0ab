"""One small run of the lemmas and theorems: its rows, its evidence, and how each verdict turns."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from spikelemma.analysis.measures.normalisation import largest_jacobian_norms
from spikelemma.circuits import load_recording
from spikelemma.protocols import run
from spikelemma.protocols.harness.claims.claim import claim_rows
from spikelemma.protocols.harness.claims.judging import judge_conditions, overall
from spikelemma.protocols.harness.cli import commands
from spikelemma.protocols.harness.cli.names import LEMMAS
from spikelemma.protocols.harness.execution.study import Study
from spikelemma.protocols.harness.reporting.results import Results

SMALL = {"lengths": "1,2,4,8,16", "seeds": 3, "width": 5, "inputs": 4, "epsilon": "0.1,1"}
SMALL |= {"search_length": 2, "search_effort": 3}
PROTOCOLS = [*LEMMAS, "theorem-2.1", "theorem-2.2"]

LEMMA_CLAIMS = """
    3.1-count 3.1-count-corrected 3.1-causal-growth 3.1-lipschitz 3.2-jacobian 3.2-layer
    3.2-scaling 3.3-causal-set 3.3-causal-set-corrected 3.3-margin 3.3-scaling 3.4-count
    3.4-causal-set 3.4-causal-set-corrected 3.4-lipschitz
""".split()  # noqa: SIM905
CLAIMS = [*LEMMA_CLAIMS, "C.1-local", "2.1-global", "2.2-sequence"]
CLAIMS += ["2.2-sequence-literal", "2.2-lif-limit"]


@pytest.fixture(scope="module")
def small_run(tmp_path_factory):
    """The folder, and what each claim was judged on."""
    out, judged, judge = tmp_path_factory.mktemp("run"), {}, Results.judge

    def watched(self, claim, swept):
        judged[claim.name] = claim, swept.then(claim.on) if claim.on else swept
        judge(self, claim, swept)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Results, "judge", watched)
        run(PROTOCOLS, out=out, preset="quick", settings=SMALL)
    return out, judged


@pytest.fixture
def out(small_run):
    return small_run[0]


@pytest.fixture
def claims(out):
    return pd.read_csv(out / "claims.csv", index_col="claim")


def test_every_claim_has_its_row(claims):
    assert list(claims.index) == CLAIMS
    assert list(claims)[:5] == ["statement", "measured", "bound", "log10_slack", "verdict"]
    assert claims[["measured", "bound", "verdict", "verdict_lif"]].notna().all(axis=None)


def test_the_known_answers_come_out(claims):
    false = ["3.1-count", "3.2-jacobian", "3.3-causal-set", "3.4-causal-set"]
    true = [name for name in CLAIMS if name.endswith("corrected")]
    true += ["3.1-lipschitz", "3.4-count", "C.1-local", "2.1-global", "2.2-sequence"]
    assert set(claims.loc[false, "verdict"]) == {"violated"}
    assert set(claims.loc[true, "verdict"]) == {"consistent"}
    assert claims.loc["3.4-causal-set", "measured"] > claims.loc["3.4-causal-set", "bound"] == 9
    # The weights' term |C| / delta is half of the bound, and nearly all of L as delta falls.
    assert claims.loc["C.1-local", "log10_slack"] == pytest.approx(np.log10(2), abs=0.01)
    # Weight 1.5 + e: the third spike has a margin of 2 e, where one token's L is 2 * 1.5 / 0.5.
    assert claims.loc["2.2-sequence-literal", "bound"] == pytest.approx(36, rel=1e-3)
    assert claims.loc["2.2-sequence-literal", "verdict"] == "violated"
    # A LIF's spike appears with no slope, and there its output jumps.
    assert claims.loc["2.2-sequence", "verdict_lif"] == "violated"


@pytest.mark.parametrize("name", CLAIMS)
def test_other_measurements_turn_each_verdict(small_run, name):
    claim, swept = small_run[1][name]
    claim = replace(claim, premises=())
    rows, swept = claim_rows(claim, swept), replace(swept, on_exact=None)
    if not claim.quantity.startswith("exponent"):
        bound = rows["bound"] if "bound" in rows else 10 ** rows["log10_bound"].clip(upper=300)
        values = [0.5 * bound, 2 * bound][:: -1 if name == "3.3-margin" else 1]
    else:
        target = float(name == "3.1-causal-growth")
        values = [rows["S"] ** target, rows["S"] ** (target + 1)]
    # These columns can only soften a violation; their own tests are below.
    rows = rows.assign(premises_held=True, spikes=1, control_is_exact=True, levelled_off=True)
    verdicts = [
        overall(judge_conditions(other, swept), claim.neuron).finding.verdict
        for value in values
        for other in [replace(claim, rows=lambda _, value=value: rows.assign(measured=value))]
    ]
    assert verdicts == ["consistent", "violated"]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("3.2-layer", {"premises_held": True, "control_is_exact": False, "measured": 1e9}),
        ("2.2-lif-limit", {"levelled_off": False, "measured": 1.0}),
        ("3.4-lipschitz", {"spikes": lambda rows: rows["S"], "measured": lambda rows: rows["S"]}),
    ],
)
def test_an_excess_that_proves_nothing_is_inconclusive(small_run, name, change):
    claim, swept = small_run[1][name]
    rows = claim_rows(claim := replace(claim, premises=()), swept).assign(**change)
    judgements = judge_conditions(replace(claim, rows=lambda _: rows), swept)
    assert overall(judgements, claim.neuron).finding.verdict == "inconclusive"


def judged_with(small_run, name, constant):
    """Judge a claim where each Lipschitz constant is `constant(runs)`, and the control's is 3 S."""
    claim, swept = small_run[1][name]
    runs = swept.runs
    values = np.where(runs["variant"] == "control", 3.0 * runs["S"], constant(runs))
    runs = runs.assign(l1_times=values, l1_weights=values, l1_total=values)
    swept = replace(swept, runs=runs, layers=swept.layers.assign(E_spikes=1), on_exact=None)
    return overall(judge_conditions(claim, swept), "nLIF").finding


@pytest.mark.parametrize("name", ["3.2-scaling", "3.3-scaling", "3.4-lipschitz"])
@pytest.mark.parametrize(("excess", "verdict"), [(0, "consistent"), (1.5, "violated")])
def test_the_exponent_of_a_known_power_law_is_reported(small_run, name, excess, verdict):
    power = excess + (name != "3.4-lipschitz")  # the others are over the control's
    finding = judged_with(small_run, name, lambda runs: (2 + runs["seed"]) * runs["S"] ** power)
    assert (finding.verdict, finding.measured) == (verdict, pytest.approx(excess, abs=1e-9))


@pytest.mark.parametrize(("share", "verdict"), [(0.99, "consistent"), (1.01, "violated")])
def test_a_layer_is_judged_against_g_times_the_control(small_run, share, verdict):
    gain = largest_jacobian_norms(SMALL["width"], 1.0)["max norm"]  # epsilon 0.1 has G > 2
    finding = judged_with(small_run, "3.2-layer", lambda runs: share * 3 * gain)
    assert (finding.verdict, finding.bound) == (verdict, pytest.approx(3 * gain))


def test_a_verdict_that_depends_on_dt_is_inconclusive(small_run):
    claim, swept = small_run[1]["3.4-count"]
    other = replace(swept, layers=swept.layers.assign(k_max=99), on_exact=None)
    finding = overall(judge_conditions(claim, replace(swept, on_exact=other)), "nLIF").finding
    assert finding.verdict == "inconclusive"
    assert "depends on dt" in finding.note


def replay(folder, tmp_path, monkeypatch):
    """Run the first two commands of a counterexample's README."""
    monkeypatch.chdir(folder)
    lines = [line for line in (folder / "README.txt").read_text().splitlines() if "replay" in line]
    for line in lines[-2:]:
        commands.main(
            [str(tmp_path) if word == "replay" else word for word in shlex.split(line)[1:]]
        )
    return lambda name: pd.read_csv(tmp_path / f"{name}.csv")


def test_each_violated_row_has_a_counterexample_that_replays(out, claims, tmp_path, monkeypatch):
    for verdict, column in [("verdict", "counterexample"), ("verdict_lif", "counterexample_lif")]:
        assert ((claims[verdict] == "violated") == claims[column].notna()).all()
    for name, row in claims[claims["verdict"] == "violated"].iterrows():
        table = replay(out / row["counterexample"], tmp_path / name, monkeypatch)
        assert len(load_recording(tmp_path / name).spikes) > 0
        again = {
            "3.1-count": lambda t=table, end=10 * row["S"]: (t("spikes")["time_ms"] <= end).sum(),
            "3.3-causal-set": lambda t=table: (
                t("causal_sets").query("layer == 2")["causal_spikes"].max()
            ),
            "3.4-causal-set": lambda t=table: (
                t("causal_sets").query("layer == 2")["causal_spikes"].max()
            ),
            "3.3-margin": lambda t=table: t("causal_sets")["margin"].min(),
            "2.2-sequence-literal": lambda t=table: t("sensitivity")["l1_total"].max(),
        }
        if name in again:
            assert again[name]() == pytest.approx(row["measured"], rel=1e-6)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_protocol_leaves_figures_a_manifest_and_its_agreement(out, protocol):
    pdf = (out / protocol / "figure.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert (out / protocol / "figure.png").read_bytes().startswith(b"\x89PNG")
    manifest = json.loads((out / protocol / "manifest.json").read_text())
    assert (manifest["engine"], manifest["seed"], manifest["format_version"]) == ("brian2", 0, 1)
    agreement = pd.read_csv(out / protocol / "agreement.csv")
    calm = agreement[~agreement["variant"].str.startswith("epsilon")]  # gain control is chaotic
    assert calm["agree"].sum() >= 0.98 * calm["runs"].sum() > 0


def test_paired_perturbations_confirm_the_derivatives(out):
    pairs = pd.read_csv(out / "lemma-3.3" / "perturbations.csv").query("input == 'ordinary'")
    assert pairs["confirmed"].sum() >= 0.95 * pairs["steepest_pairs"].sum() > 0


def test_each_assumption_is_broken_alone_and_detected(out):
    table = pd.read_csv(out / "theorem-2.1" / "assumptions.csv", keep_default_na=False)
    unmet = table.query("neuron == 'nLIF'").set_index("variant")["unmet"]
    assert {variant: text.split(" (")[0] for variant, text in unmet.items()} == {
        "baseline": "",
        "recurrent": "feed-forward",
        "dead neuron": "every neuron can fire",
        "silent neuron": "non-empty causal sets",
        "mixed signs": "positive weights",
        "vanishing margin": "margin",
        "refractory": "instantaneous reset",
    }


def test_outputs_jump_with_mixed_signs_and_never_under_the_assumptions(out):
    pairs = pd.read_csv(out / "theorem-2.2" / "pairs.csv").query("neuron == 'nLIF'")
    baseline, mixed = (pairs[pairs["variant"] == name] for name in ("baseline", "mixed signs"))
    assert not baseline["jump"].any()
    assert baseline["ratio"].max() <= 1 + 1e-3  # known answer 2, up to rounding over 1e-7 ms
    assert mixed.loc[mixed["jump"], "ratio"].min() > 1e3


def test_the_lif_nears_the_nlif_with_a_slower_leak_and_not_with_denser_tokens(out):
    gaps = (
        pd.read_csv(out / "theorem-2.2" / "leak_limit.csv")
        .groupby(["route", "ratio"])["measured"]
        .max()
    )
    assert gaps["slower leak", 1e-7] < 1e-3 < 0.1 < gaps["slower leak", 0.1]
    assert gaps["denser tokens", 1e-7] > 0.1


def test_the_cap_goes_deaf_and_the_reset_does_not(out):
    table = pd.read_csv(out / "lemma-3.4" / "reach.csv", index_col="variant")
    assert table.loc[["hard cap", "token reset", "control"], "reach"].tolist() == [3, 16, 16]
    assert table.loc["token reset", "l1_weights"] < table.loc["control", "l1_weights"]


def tables(folder):
    return {
        path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in (".csv", ".tex")
    }


def test_the_same_seed_gives_the_same_tables_alone_and_on_one_core(out, tmp_path):
    run("lemma-3.2", out=tmp_path, preset="quick", settings=SMALL, jobs=1)
    assert tables(tmp_path / "lemma-3.2") == tables(out / "lemma-3.2")


def test_a_rerun_redraws_without_simulating(out, monkeypatch):
    before = tables(out / "lemma-3.1")
    monkeypatch.setattr(Study, "simulate", None)
    run("lemma-3.1", out=out, preset="quick", settings=SMALL, jobs=1)
    assert tables(out / "lemma-3.1") == before
    assert len(pd.read_csv(out / "claims.csv")) == len(CLAIMS)
