"""Whole figures, laid out for a journal's columns and saved."""

import io
import math
import string
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from spikelemma.analysis.plots.keys import key_above, variant_key
from spikelemma.analysis.plots.style import DOUBLE_COLUMN, paper_style

#: In inches: a row of panels, and the least width of one.
_ROW_HEIGHT, _PANEL_WIDTH = 2.1, 2.3

#: The pixels of an image to an inch, in print.
_DPI = 600

#: Each format's date is left out, so that the same figure gives the same bytes.
FORMATS: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
    "png": {},
}

#: A font's tables for setting text. A PDF's text is set already, so it needs none of them, and to
#: cut them down to its glyphs would take a third of the time of the whole figure.
_LAYOUT_TABLES = ["GDEF", "GPOS", "GSUB", "MATH", "kern"]


class Panel(Protocol):
    """A part of a figure: a `Chart`, or a function that is called as one is."""

    def __call__(self, *, ax: Axes, order: Sequence[str]) -> Axes:
        """Draw on the axes and return them. `order` lists the conditions of the figure."""


@contextmanager
def _without_layout_tables() -> Iterator[None]:
    """Have matplotlib embed fonts without `_LAYOUT_TABLES`, for which it has no setting."""
    from fontTools import subset  # slow to import

    usual = subset.Options
    subset.Options = partial(usual, drop_tables=usual().drop_tables + _LAYOUT_TABLES)
    try:
        yield
    finally:
        subset.Options = usual


def rendered(figure: Figure, kind: str, dpi: float | None = None) -> bytes:
    """Return a figure as a file of one of `FORMATS`, exactly as wide as the figure."""
    if layout := figure.get_layout_engine():  # once, not for each file
        layout.execute(figure)
    figure.set_layout_engine(None)  # with "none", savefig would draw twice
    drawn = io.BytesIO()
    whole = figure.bbox_inches if matplotlib.rcParams["savefig.bbox"] else None
    with _without_layout_tables():
        figure.savefig(drawn, format=kind, dpi=dpi, metadata=FORMATS[kind], bbox_inches=whole)
    return drawn.getvalue()


def for_print(figure: Figure, kind: str) -> bytes:
    """Return it `rendered` at a journal's resolution, in a whole number of pixels."""
    width = figure.get_figwidth()
    return rendered(figure, kind, (round(width * _DPI) + 1e-6) / width)


def save(figure: Figure, stem: Path) -> None:
    """Write `stem`.pdf and `stem`.png."""
    Path(f"{stem}.pdf").write_bytes(rendered(figure, "pdf"))
    with Image.open(io.BytesIO(rendered(figure, "png"))) as image:
        # With 256 colours it looks the same in less than half the bytes.
        image.convert("RGB").quantize().save(f"{stem}.png", dpi=image.info["dpi"])


def title(ax: Axes, number: int, text: str, raised: float = 0) -> None:
    """Give a panel its letter and title, `raised` by so many points."""
    pad = matplotlib.rcParams["axes.titlepad"] + raised
    ax.set_title(rf"$\mathbf{{{string.ascii_lowercase[number]}}}$   {text}", pad=pad)


def _key_height(ax: Axes) -> float:
    """Return the points by which a panel's own legend rises above its axes."""
    if not (legend := ax.get_legend()):
        return 0
    return max(0, 72 * (legend.get_window_extent().y1 - ax.bbox.y1) / ax.figure.dpi - 2)


def save_panels(
    panels: Mapping[str, Panel],
    stem: Path,
    variants: Sequence[str] = (),
    width: float = DOUBLE_COLUMN,
) -> None:
    """Lay titled panels out in even rows, under one legend of the `variants`."""
    rows = math.ceil(len(panels) / max(1, width // _PANEL_WIDTH))
    columns = math.ceil(len(panels) / rows) if panels else 1
    with paper_style():
        figure = Figure((width, rows * _ROW_HEIGHT + 0.1), layout="constrained")
        drawn = [
            panel(ax=figure.add_subplot(rows, columns, number), order=variants)
            for number, panel in enumerate(panels.values(), 1)
        ]
        keys = [
            max(map(_key_height, drawn[k : k + columns])) for k in range(0, len(drawn), columns)
        ]
        for number, (text, ax) in enumerate(zip(panels, drawn, strict=True)):
            title(ax, number, text, keys[number // columns])
        figure.set_figheight(figure.get_figheight() + sum(keys) / 72)
        key_above(figure, variant_key(variants, variants))
        save(figure, stem)
