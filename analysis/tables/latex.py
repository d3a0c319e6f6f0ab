"""Tables as LaTeX."""

import math
import re
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader

from spikelemma.analysis.plots.style import printed_length
from spikelemma.analysis.tables.text import short

_SPECIAL = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<=": r"$\leq$",
    ">=": r"$\geq$",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    # At the start of a row, these two would be read as options of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "`": r"\textasciigrave{}",
    '"': r'\texttt{"}',
}

#: The digits of \scriptsize text on a line of LaTeX's narrowest standard page, 345 pt, and
#: those that the space between two columns takes. Wider pages stretch the columns.
_LINE, _GAP = 86, 1.3
_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    variable_start_string="<<",
    variable_end_string=">>",
    block_start_string="<%",
    block_end_string="%>",
    trim_blocks=True,
    keep_trailing_newline=True,
)


def latex_text(text: str) -> str:
    """Escape text so that LaTeX prints it as it is."""
    line = re.sub(r"[\s\x00-\x1f\x7f]+", " ", text)
    escaped = re.sub("|".join(map(re.escape, _SPECIAL)), lambda match: _SPECIAL[match[0]], line)
    return re.sub("-(?=-)", "-{}", escaped)  # not a dash


def _breakable(latex: str) -> str:
    """Let a line break after an underscore, as it does after a hyphen."""
    return re.sub(r"(?<=\w{2}\\_)(?=\w{4})", r"\\allowbreak{}", latex)


def _latex_cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return "" if pd.isna(value) else _breakable(latex_text(str(value)))
    number = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", short(float(value)))
    return "$" + number.replace("inf", r"\infty") + "$" if number else "--"


def _lengths(name: str, column: pd.Series) -> tuple[float, float]:
    """Return the widths of a column's longest word, and of its longest cell or heading word."""
    words, cells = name.split(), []
    for value in column.dropna().unique():
        if isinstance(value, Real):
            words.append(short(float(value)).replace("e", "====").replace("-", "="))
        else:
            cells.append(str(value))
            words += re.split(r"\s|(?<=\w-)|(?<=\w{2}_)(?=[^\W_]{4})", str(value))
    longest_word = max(map(printed_length, words), default=1)
    return longest_word, max([longest_word, *map(printed_length, cells)])


def _layout(table: pd.DataFrame) -> tuple[str, list[str]]:
    """Return a font size and columns that fit the line, wrapping the longest cells first."""
    right = [pd.api.types.is_numeric_dtype(column) for _, column in table.items()]
    least, most = np.array([_lengths(name, column) for name, column in table.items()]).T + _GAP
    unwrapped = np.maximum(most, [printed_length(name) + _GAP for name in table.columns])
    if unwrapped.sum() <= 0.9 * _LINE:
        return "scriptsize", ["r" if flush else "l" for flush in right]
    size, line = ("scriptsize", _LINE) if least.sum() <= _LINE else ("tiny", 1.17 * _LINE)
    fitting = (np.clip(cap, least, most) for cap in range(_LINE, -1, -1))
    widths = next((option for option in fitting if option.sum() <= line), least)
    return size, [
        rf">{{\ragged{'left' if flush else 'right'}\arraybackslash}}"
        rf"p{{\dimexpr{math.floor(1000 * share) / 1000}\linewidth-2\tabcolsep}}"
        for flush, share in zip(right, widths / widths.sum(), strict=True)
    ]


def write_latex(table: pd.DataFrame, path: Path, caption: str) -> None:
    """Write a table no wider than the text, for the array, booktabs and longtable packages."""
    table = table.rename(columns=lambda name: str(name).replace("_", " "))
    size, columns = _layout(table)
    text = _TEMPLATES.get_template("table.tex.jinja").render(
        caption=latex_text(caption),
        size=size,
        columns=columns,
        heading=[latex_text(name) for name in table.columns],
        rows=[[_latex_cell(value) for value in row] for row in table.astype(object).to_numpy()],
    )
    path.write_text(text, encoding="utf-8")
