"""The manual agrees with the code and with the standard run, and its links lead somewhere."""

import importlib
import re
import shutil
from types import ModuleType

import pandas as pd
import pytest

from on_disk import ROOT
from spikelemma import protocols
from spikelemma.analysis.certificates import verify
from spikelemma.protocols import write_report
from spikelemma.protocols.harness.cli.names import PROTOCOLS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize(
    "package",
    ["circuits", "analysis", "analysis.certificates", "analysis.plots", "learning", "protocols"],
)
def test_the_api_page_names_every_public_name(package):
    module, text = (
        importlib.import_module(f"spikelemma.{package}"),
        (ROOT / "docs/api.md").read_text("utf-8"),
    )
    assert [name for name in module.__all__ if f"`{name}`" not in text] == []
    assert all(getattr(module, name) for name in module.__all__)


def test_the_manual_names_every_public_part_of_a_protocol():
    text = (ROOT / "docs/own-protocols.md").read_text("utf-8")
    groups = [getattr(protocols, name) for name in protocols.__all__]
    names = [name for group in groups if isinstance(group, ModuleType) for name in group.__all__]
    assert len(names) > 30
    assert [name for name in names if not re.search(rf"`(\w+\.)?{name}[`(]", text)] == []


def test_the_verdicts_in_the_manual_are_those_of_the_standard_run():
    verdicts = pd.read_csv(ROOT / "results" / "claims.csv", index_col="claim")["verdict"]
    row = r"^\| `([\w.-]+)` \|.*?\| \**(consistent|violated|inconclusive|premise-unmet)\** \|"
    stated = [pair for page in PAGES for pair in re.findall(row, page.read_text("utf-8"), re.M)]
    assert len(stated) >= 20
    assert stated == [(claim, verdicts[claim]) for claim, _ in stated]


def test_every_violation_of_the_paper_in_the_standard_run_is_certified_or_proved():
    claims = pd.read_csv(ROOT / "results" / "claims.csv")
    assert claims[["origin", "source", "evidence"]].notna().all(axis=None)
    false = claims.query("origin == 'paper' and verdict == 'violated'")
    assert set(false["evidence"]) == {"certified", "proved"}
    certified = claims.loc[claims["evidence"] == "certified", "counterexample"]
    checks = {check.folder: check.passed for check in verify(ROOT / "results")}
    assert checks == {ROOT / "results" / path: True for path in certified}


def test_every_row_stands_in_the_list_of_statements_and_each_proved_one_has_its_proof():
    claims = pd.read_csv(ROOT / "results" / "claims.csv")
    listed, proofs = (
        (ROOT / f"docs/{n}.md").read_text("utf-8") for n in ("statements", "corrections")
    )
    marks = claims["origin"].map(lambda origin: "\\*" * (origin == "ours"))
    assert [
        c for c, mark in zip(claims["claim"], marks, strict=True) if f"`{c}`{mark}" not in listed
    ] == []
    assert [
        c for c in claims.query("evidence == 'proved'")["claim"] if f"`{c}`" not in proofs
    ] == []


def test_the_standard_run_opens_as_a_report(tmp_path):
    folder = shutil.copytree(ROOT / "results", tmp_path / "r", ignore=shutil.ignore_patterns(".*"))
    page, claims = write_report(folder).read_text("utf-8"), pd.read_csv(folder / "claims.csv")
    assert all(f'<section id="{name}">' in page for name in PROTOCOLS)
    for path in claims.loc[claims["verdict"] == "violated", "counterexample"]:
        assert f"In {path}:" in page
