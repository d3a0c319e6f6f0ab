"""The look of every figure: its sizes, and each condition's colour and marker.

The colours are Okabe and Ito's and then mostly Paul Tol's, which colour-blind readers tell apart.
In grey, the markers tell conditions apart.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spikelemma.circuits.errors import InputError, suggest

#: Journal column widths, 89 mm and 183 mm, in inches.
SINGLE_COLUMN, DOUBLE_COLUMN = 89 / 25.4, 183 / 25.4

#: In points. Matplotlib sets subscripts and superscripts at 70% of it.
TEXT_SIZE = 8

BLUE, VERMILLION, GREEN, ORANGE, PINK, SKY, BLACK = COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000"),
)
GREY = "#555555"

#: Black is left to bounds. The two lengths have no common factor, so 132 conditions differ.
_PALETTE = *COLOURS[:6], "#332288", "#882255", "#999933", "#6B4C1E", "#AA4499"
_MARKERS = "os^Dv<>PXdph"

#: In points: markers that need more than 4 to be told from others in grey.
_SIZES = {"*": 7, "P": 5, "X": 5, "^": 4.5, "v": 4.5, "<": 4.5, ">": 4.5}

#: The place in those two of each condition that the built-in protocols share. A mechanism's first
#: value looks like the mechanism. Where two meet in a figure, the later one gives way.
_SHARED = (
    (
        "nLIF",
        "baseline",
        "as given",
        "refractory 3 ms",
        "epsilon 0.1",
        "gain control 0.1",
        "WTA s=6",
        "cap K=1",
    ),
    ("refractory", "refractory 2 ms", "PV beta=2", "conductance"),
    (
        "gain control",
        "gain control 0.25",
        "epsilon 0.25",
        "refractory 7 ms",
        "SST beta=2",
        "cap K=8",
        "mixed signs",
        "adex",
    ),
    (
        "WTA",
        "WTA s=3",
        "epsilon 1",
        "gain control 1",
        "cap K=3, WTA s=3",
        "recurrent",
        "izhikevich",
    ),
    ("PV", "PV beta=0.5", "dead neuron", "hodgkin-huxley", "RNN"),
    ("SST", "SST beta=0.5", "silent neuron", "GRU"),
    ("PV+SST", "PV+SST beta=0.5", "vanishing margin"),
    ("hard cap", "cap K=3", "PV+SST beta=2"),
    ("token reset", "Transformer"),
    ("LIF", "lif", "PV+SST beta=0.5, current", "latch", "reset + refractory"),
    ("PV latch", "WTA, held", "WTA s=3, held", "LIF, fast leak"),
)
_PLACES = {name: place for place, names in enumerate(_SHARED) for name in names}
_FIXED = {"control": {"color": GREY, "marker": "x"}, "constructed": {"color": BLACK, "marker": "*"}}

_PAPER = {
    "font.size": TEXT_SIZE,
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # fixed, since placing titles is a quarter of the work of drawing
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "legend.fontsize": "medium",
    "legend.frameon": False,
    "legend.handlelength": 1.8,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.25,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # embedded TrueType, which journals ask for
    "ps.fonttype": 42,  # matplotlib 3.11 goes by this one when it splits a PDF's fonts into parts
    "svg.hashsalt": "spikelemma",  # so that the same figure gives the same bytes
    "figure.dpi": 200,
    "text.hinting": "no_hinting",  # so that text is as wide in the PNG as in the PDF
}


@contextmanager
def paper_style(*styles: Any) -> Iterator[None]:
    """Draw and save for print in this context, with any matplotlib `styles` on top."""
    for style in styles:
        if isinstance(style, str) and not (
            style in matplotlib.style.available or Path(style).is_file()
        ):
            hint = suggest(
                style, sorted(name for name in matplotlib.style.available if name[0] != "_")
            )
            raise InputError(f"style: {style!r} is no file, and no style of matplotlib's. {hint}")
    with matplotlib.style.context(["default", _PAPER, *filter(None, styles)]):
        yield


def axes(ax: Axes | None) -> Axes:
    """Return `ax`, or new axes on a figure one column wide."""
    return ax or Figure((SINGLE_COLUMN, 0.75 * SINGLE_COLUMN), layout="constrained").add_subplot()


def look(variant: str, order: Sequence[str]) -> dict[str, Any]:
    """Return a condition's colour and marker. Those of the built-in protocols never change.

    Any other takes the first look that is free in `order`, which should list all of its protocol's.
    """
    if variant in _FIXED:
        return dict(_FIXED[variant])
    names = [name for name in dict.fromkeys([*order, variant]) if name not in _FIXED]
    places = {_PLACES[name]: name for name in reversed(names) if name in _PLACES}
    free = (place for place in count() if place not in places)
    found = {name: place for place, name in places.items()}
    found |= {name: next(free) for name in names if name not in found}
    place = found[variant]
    return {"color": _PALETTE[place % len(_PALETTE)], "marker": _MARKERS[place % len(_MARKERS)]}


def marker_look(variant: str, order: Sequence[str]) -> dict[str, Any]:
    """Return a condition's `look`, with the size and the edge that suit its marker."""
    style = look(variant, order)
    marker = style["marker"]
    return style | {"ms": _SIZES.get(marker, 4), "mew": 0.8 if marker == "x" else 0}
