"""Text stays text in LaTeX and in spreadsheets, and LaTeX tables fit the line."""

import re

import numpy as np
import pandas as pd
import pytest

from spikelemma.analysis.tables.latex import latex_text, write_latex
from spikelemma.analysis.tables.text import write_csv


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("5% & $1 #2 a_b", r"5\% \& \$1 \#2 a\_b"),
        ("^^5c~", r"\textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
        ("a <= |b| > c", r"a $\leq$ $|$b$|$ $>$ c"),
        ("[1]*", "{[}1]{*}"),
        ("--set", "-{}-set"),
        ("two\n\nparagraphs\x0c", "two paragraphs "),
    ],
)
def test_markup_is_escaped(text, latex):
    assert latex_text(text) == latex


def latex(tmp_path, table, caption="A caption."):
    write_latex(pd.DataFrame(table), tmp_path / "table.tex", caption)
    return (tmp_path / "table.tex").read_text(encoding="utf-8")


def test_captions_headings_and_cells_are_all_escaped(tmp_path):
    text = latex(tmp_path, {r"\one": [r"\two << 1 >>"]}, r"\three")
    for word in ("one", "two", "three"):
        assert rf"\textbackslash{{}}{word}" in text
        assert f"\\{word}" not in text


def test_numbers_are_set_as_mathematics(tmp_path):
    values = [12345.0, 0.12345, -2.5e-7, 3e12, np.inf, np.nan]
    text = latex(tmp_path, {"x": values, "held": [True] + [False] * 5})
    assert re.findall(r"^(\S+) & (yes|no) ", text, re.MULTILINE) == [
        ("$12345$", "yes"),
        ("$0.123$", "no"),
        (r"$-2.5\times10^{-7}$", "no"),
        (r"$3\times10^{12}$", "no"),
        (r"$\infty$", "no"),
        ("--", "no"),
    ]


def test_a_wide_table_wraps_within_the_line_and_a_narrow_one_does_not(tmp_path):
    narrow = {"claim": ["3.1-count"], "measured": [1.5]}
    assert "linewidth-" not in latex(tmp_path, narrow)
    wide = latex(tmp_path, narrow | {"statement": ["a long statement " * 20]})
    claim, measured, statement = map(float, re.findall(r"([\d.]+)\\linewidth-", wide))
    assert 0.99 < claim + measured + statement <= 1
    assert statement > 0.5


def test_a_spreadsheet_runs_no_cell_and_numbers_stay_numbers(tmp_path):
    path = tmp_path / "table.csv"
    table = pd.DataFrame({"=name": ["=1+1", "@SUM(A1)", "-1+A1", "+x", "a=b", None], "x": -1.5})
    write_csv(table, path)
    first = path.read_text()
    assert first.splitlines() == [
        "'=name,x",
        *(f"{cell},-1.5" for cell in ("'=1+1", "'@SUM(A1)", "'-1+A1", "'+x", "a=b", "")),
    ]
    assert table.iloc[0, 0] == "=1+1"
    write_csv(pd.read_csv(path), path)  # as a later run gathers earlier verdicts
    assert path.read_text() == first
