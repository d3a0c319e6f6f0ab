"""The look that all figures share, and the checks that hold them to it."""

import io

import matplotlib
import pytest
from figure_checks import embedded_fonts, faults_of_saved, layout_faults, pdf_faults
from matplotlib.figure import Figure

from spikelemma.analysis.plots.figures import rendered, save_panels
from spikelemma.analysis.plots.maths import wrapped
from spikelemma.analysis.plots.style import SINGLE_COLUMN, axes, look, paper_style


def panel(ax=None, order=()):
    ax = axes(ax)
    ax.plot([1, 2], [1e-3, 1e6])
    ax.set(yscale="log", xlabel=r"$\tau_s$")
    return ax


@pytest.mark.slow
@pytest.mark.parametrize("mm", [89, 183])
def test_panels_under_a_long_legend_are_fit_for_print(tmp_path, mm):
    variants = [f"a long name, number {k}" for k in range(9)]
    with faults_of_saved() as faults:
        save_panels({"One": panel, "Two": panel}, tmp_path / "f", variants, mm / 25.4)
    assert faults + pdf_faults(tmp_path / "f.pdf", mm) == []


def test_the_checks_find_each_fault_of_a_file():
    with matplotlib.rc_context({"font.size": 6}):
        pdf = rendered(panel().figure, "pdf")
    assert pdf_faults(pdf, 183) == ["89.00 mm wide", "a Type 3 font", "a glyph of 4.2 pt"]
    with paper_style({"pdf.use14corefonts": True}):
        assert "a font is not embedded" in pdf_faults(rendered(panel().figure, "pdf"))


def outlines(font):
    glyphs = font["glyf"]
    return [list(glyphs[name].getCoordinates(glyphs)[0]) for name in font.getGlyphOrder()]


def test_an_embedded_font_has_matplotlibs_glyphs_without_the_tables_for_setting_text():
    figure, plain = Figure(), io.BytesIO()
    figure.text(0.1, 0.5, r"AVON, $\tau_s \leq 5$")
    with paper_style():
        ours = embedded_fonts(rendered(figure, "pdf"))
        figure.savefig(plain, format="pdf")
    usual = embedded_fonts(plain.getvalue())
    assert [outlines(font) for font in ours] == [outlines(font) for font in usual]
    assert ["GPOS" in font for font in ours] == [False, False]
    assert ["GPOS" in font for font in usual] == [True, True]


def test_the_checks_find_each_fault_of_a_layout():
    figure = Figure((SINGLE_COLUMN, 2))
    ax = figure.add_axes((0.2, 0.2, 0.7, 0.6))
    ax.plot([0, 1], [0, 1], label="line")
    ax.legend(loc="center")
    for x, text in [(0.2, "one"), (0.21, "two"), (0.99, "three")]:
        figure.text(x, 0.92, text)
    figure.text(0.5, 0.85, "four", size=6)
    assert layout_faults(figure) == [
        "'four' is small",
        "'three' leaves the figure",
        "'one' meets 'two'",
        "the legend of 'line' covers data",
    ]


def test_a_condition_keeps_its_look_whatever_it_is_drawn_with():
    assert look("WTA", ["PV", "mine", "WTA"]) == look("WTA", []) == look("WTA s=3", ["WTA s=3"])
    names = ["mine", "control", "nLIF", "baseline", *(f"other {k}" for k in range(7))]
    for key in ("color", "marker"):
        assert len({look(name, names)[key] for name in names}) == len(names)


def test_text_is_wrapped_by_the_font_of_the_style_in_force():
    styles = [{}, {"font.size": 16}, {"font.sans-serif": ["DejaVu Sans Mono"]}, {}]
    lines = []
    for style in styles:
        with paper_style(style):
            lines.append(wrapped("little lilies fill it till it is still", 150).count("\n") + 1)
    assert lines == [1, 2, 2, 1]
