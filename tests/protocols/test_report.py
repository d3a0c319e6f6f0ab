"""The HTML report, on a protocol whose names are full of markup."""

import base64
import shlex
import shutil
from html.parser import HTMLParser

import pytest

from on_disk import STORED
from spikelemma.circuits import InputError
from spikelemma.protocols import run, write_report
from spikelemma.protocols.harness.cli import commands

NAME = """=1+1 <script>alert("x")</script> $\\frac & 'q'"""
PROTOCOL = f"""
from spikelemma.protocols import Claim, Protocol

def rows(swept):
    "Count the output's spikes."
    return swept.runs.assign(measured=swept.runs["output_spikes"], bound=2)

name = {NAME!r}
protocol = Protocol("mine", [Claim("few", name, name, rows)], {{name: {{"spike_cap": 5}}}})
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts += [text.strip()] if text.strip() else []

    def after(self, label):
        return self.texts[self.texts.index(label) + 1]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "mine.py").write_text(PROTOCOL)
    settings = {"lengths": "1,2", "seeds": 2, "width": 3, "search_effort": 2, "tau_s": "4 ms"}
    tokens = [[0, 1.5], [2, 0.5], [1, 1]]
    run(
        folder / "mine.py",
        out=folder / "out",
        preset="quick",
        settings=settings,
        tokens=tokens,
        seed=3,
        jobs=1,
    )
    write_report(folder / "out")
    return folder / "out"


def test_verdicts_come_first_and_each_claim_has_its_parts(out):
    page = Page(out / "report.html")
    assert page.texts.index("Verdicts") < page.texts.index("violated") < page.texts.index("Method")
    assert "Count the output's spikes." in page.after("Method")
    assert "spikelemma simulate circuit.toml input.csv" in page.after("Counterexample")
    assert page.after("Table: every condition") == "neuron"
    assert {"image", "use"} <= {tag for tag, _ in page.tags}


def test_the_page_needs_no_other_file(out):
    tags = Page(out / "report.html").tags
    links = [own[key] for _, own in tags for key in ("href", "src") if key in own]
    ids = {f"#{own['id']}" for _, own in tags if "id" in own}
    assert all(link.startswith("data:") or link in ids for link in links)
    embedded = next(own["href"] for _, own in tags if own.get("download") == "input.csv")
    saved = out / "mine" / "counterexamples" / "few" / "input.csv"
    assert base64.b64decode(embedded.split(",")[1]) == saved.read_bytes()


def test_a_name_stays_text_everywhere(out):
    page = Page(out / "report.html")
    assert page.after("few") == NAME
    assert "script" not in {tag for tag, _ in page.tags}
    assert "\"'=1+1 <script>" in (out / "claims.csv").read_text()
    assert r"\$\textbackslash{}frac \&" in (out / "claims.tex").read_text()


def test_the_command_repeats_the_run(out, monkeypatch):
    monkeypatch.chdir(out)
    commands.main(
        [*shlex.split(Page(out / "report.html").after("To repeat it"))[1:], "--jobs", "1"]
    )
    assert (out / "again/mine/runs.csv").read_bytes() == (out / "mine/runs.csv").read_bytes()


def test_stored_results_get_a_report_but_a_users_page_is_kept(tmp_path):
    folder = shutil.copytree(STORED / "results", tmp_path / "results")
    assert "Statement" in Page(write_report(folder)).texts
    (folder / "report.html").write_text("mine")
    with pytest.raises(InputError, match="did not write it"):
        write_report(folder)
