"""What a journal asks of a figure, as lists of the faults found.

with faults_of_saved() as faults:
    ...  # anything that saves figures as PDF in this process
assert not faults
assert not pdf_faults(path, width_mm=89)
"""

import io
import re
import zlib
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import numpy as np
from fontTools.ttLib import TTFont
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.path import Path as Outline
from matplotlib.text import Text
from matplotlib.transforms import Bbox

#: In points: any text, and a glyph of a subscript or superscript in it.
SMALLEST_PT, SMALLEST_GLYPH_PT = 7, 5

#: A text's box includes the room for ascenders and descenders, so boxes may touch by this much.
_TOUCH_PT = 0.5


def _streams(pdf):
    for stream in re.findall(rb"stream\n(x.*?)endstream", pdf, re.DOTALL):
        yield zlib.decompressobj().decompress(stream)


def embedded_fonts(pdf):
    """Open each TrueType font in a PDF's bytes."""
    return [TTFont(io.BytesIO(one)) for one in _streams(pdf) if one.startswith(b"\0\1\0\0\0")]


def pdf_faults(pdf, width_mm=None):
    """Read the width, the fonts and the size of every glyph from a PDF's path or bytes."""
    data, faults = pdf if isinstance(pdf, bytes) else Path(pdf).read_bytes(), []
    width = float(re.search(rb"/MediaBox\s*\[\s*0 0 ([\d.]+)", data)[1]) * 25.4 / 72
    if width_mm and abs(width - width_mm) > 0.01:
        faults.append(f"{width:.2f} mm wide")
    if re.search(rb"/Subtype\s*/Type3", data):
        faults.append("a Type 3 font")
    elif len(re.findall(rb"/BaseFont", data)) > 2 * len(re.findall(rb"/FontFile2", data)):
        faults.append("a font is not embedded")  # an embedded one is named twice
    sizes = set()
    for drawn in _streams(data):
        sizes |= set(map(float, re.findall(rb"/F\d+\s+([\d.]+)\s+Tf", drawn)))
    return faults + [
        f"a glyph of {size:g} pt" for size in sorted(sizes) if size < SMALLEST_GLYPH_PT
    ]


def _drawn_texts(figure):
    """Only drawing tells which tick labels are shown."""
    texts, draw = {}, Text.draw

    def noting(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            texts[text] = Text.get_window_extent(text, renderer).frozen()

    with patch.object(Text, "draw", noting):
        figure.draw_without_rendering()
    return texts


def _covers_data(box, ax):
    if (box := Bbox.intersection(box, ax.bbox)) is None:
        return False
    for line in ax.lines:
        points = line.get_transform().transform(line.get_xydata())
        if line.get_marker() not in ("None", "") and box.count_contains(points):
            return True
        if line.get_linestyle() != "None" and Outline(points).intersects_bbox(box, filled=False):
            return True
    for many in ax.collections:
        if isinstance(many, LineCollection):
            paths = map(many.get_transform().transform_path, many.get_paths())
            if any(path.intersects_bbox(box, filled=False) for path in paths):
                return True
        points = many.get_offset_transform().transform(many.get_offsets())
        if np.any(many.get_offsets()) and box.count_contains(points):
            return True
    return False


def layout_faults(figure):
    """Find text that is small, leaves the figure or meets other text, and legends over data."""
    touch = _TOUCH_PT * figure.dpi / 72
    texts = _drawn_texts(figure)
    boxes = [(text.get_text(), box.padded(-touch)) for text, box in texts.items()]
    faults = [f"{t.get_text()!r} is small" for t in texts if t.get_fontsize() < SMALLEST_PT]
    faults += [
        f"{text!r} leaves the figure"
        for text, box in boxes
        if figure.bbox.padded(touch).count_contains(box.corners()) < 4
    ]
    faults += [f"{a!r} meets {b!r}" for (a, x), (b, y) in combinations(boxes, 2) if x.overlaps(y)]
    for key in figure.findobj(Legend):
        parts = [part for part in key.texts + key.legend_handles if part is not None]
        inner = Bbox.union([part.get_window_extent() for part in parts])
        if any(_covers_data(inner, ax) for ax in figure.axes):
            faults.append(f"the legend of {key.texts[0].get_text()!r} covers data")
    return faults


@contextmanager
def faults_of_saved():
    """Yield a list that gains both kinds of fault of each figure that is saved as a PDF."""
    faults, savefig = [], Figure.savefig

    def checking(figure, target, **options):
        savefig(figure, target, **options)
        if options.get("format") == "pdf" or str(target).endswith(".pdf"):
            pdf = target.getvalue() if isinstance(target, io.BytesIO) else target
            faults.extend(pdf_faults(pdf) + layout_faults(figure))

    with patch.object(Figure, "savefig", checking):
        yield faults
