r"""Mathematics in a user's text: what stands between dollar signs and is safe to typeset.

A formula may use only commands that both matplotlib and LaTeX without packages know, so `\input`
or a misspelt name leaves it as text, and never stops a figure or a document.
"""

import re
from functools import cache, lru_cache

from matplotlib.font_manager import FontProperties, findfont
from matplotlib.mathtext import MathTextParser
from matplotlib.textpath import text_to_path
from pylatexenc.latex2text import LatexNodes2Text

_GREEK = (
    "alpha beta gamma delta zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon chi "
    "psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SIGNS = (
    "varepsilon epsilon varphi phi vartheta varsigma leq geq neq approx equiv sim simeq propto ll "
    "gg pm mp times div cdot circ otimes oplus odot infty partial nabla sum prod int in notin "
    "subset subseteq supset supseteq cup cap emptyset forall exists wedge vee rightarrow leftarrow "
    "leftrightarrow Rightarrow Leftrightarrow mapsto uparrow downarrow Vert parallel perp top "
    "langle rangle lfloor rfloor lceil rceil ell ast cdots ldots"
)

#: The command of each character that has one. pylatexenc reads no command as the last seven.
SYMBOLS: dict[str, str] = {
    **{LatexNodes2Text().latex_to_text(f"\\{name}"): name for name in f"{_GREEK} {_SIGNS}".split()},
    "\N{MICRO SIGN}": "mu",
    "\N{INCREMENT}": "Delta",
    "\N{LESS-THAN OR SLANTED EQUAL TO}": "leq",
    "\N{GREATER-THAN OR SLANTED EQUAL TO}": "geq",
    "\N{DOT OPERATOR}": "cdot",
    "\N{NOT SIGN}": "neg",
    "\N{DIVIDES}": "mid",
}

_COMMANDS = (
    "frac sqrt mathrm mathbf mathit mathcal mathsf mathbb text hat bar dot ddot tilde vec overline "
    "left right max min sup inf lim log ln exp sin cos tanh det dim arg Pr to prime star quad dots "
    "binom"
)
_KNOWN = {*SYMBOLS.values(), *_COMMANDS.split(), *",;!{}|% "}

#: As in Pandoc, no space is inside either sign and no digit follows, so prices stay text.
_FORMULA = re.compile(r"(?<![\\$])\$([^\s$](?:[^$]*[^\s$\\])?)\$(?![\d$])")

#: What TeX takes as an argument without braces; matplotlib takes anything.
_LETTERS = "|".join([*_GREEK.split(), "(var)?(epsilon|phi|theta)|ell|infty|top|prime|star|ast"])
_ARGUMENT = rf" *([{{a-zA-Z0-9*+-]|\\({_LETTERS})(?![a-z]))"
_NOT_FOR_TEX = re.compile(
    r'[^ -~]|[#&~"`]|(?<!\\)%|\\text(?!\{[a-zA-Z0-9 ,.-]*\})'
    rf"|[_^](?!{_ARGUMENT}| *\\(math|text))"
    rf"|\\(hat|bar|d?dot|tilde|vec|overline|math[a-z]+)(?![a-z])(?!{_ARGUMENT})"
)


@cache
def _checked(written: str) -> str | None:
    formula = re.sub(r"\\([lgn]e)(?![a-zA-Z])", r"\\\1q", written.replace("\N{MINUS SIGN}", "-"))
    formula = "".join(f"\\{SYMBOLS[c]} " if c in SYMBOLS else c for c in formula)
    formula = re.sub("'+", r"{\g<0>}", formula)  # a prime is a superscript, and TeX allows one
    if _NOT_FOR_TEX.search(formula) or set(re.findall(r"\\([a-zA-Z]+|.)", formula)) - _KNOWN:
        return None
    try:
        MathTextParser("path").parse(f"${formula}$")
    except (ValueError, RecursionError):
        return None
    return formula


def pieces(text: str) -> list[tuple[str, str]]:
    r"""Split text into pairs of plain text and the formula, if any, that follows it.

    >>> pieces(r"margin $\delta$, for $5 or $6")
    [('margin ', '\\delta'), (', for $5 or $6', '')]
    """
    found, start = [], 0
    for match in _FORMULA.finditer(text):
        if formula := _checked(match[1]):
            found.append((text[start : match.start()], formula))
            start = match.end()
    return [*found, (text[start:], "")]


def typeset(text: str) -> str:
    """Return text for matplotlib, in which only its formulas are typeset."""
    return "".join(
        plain.replace("$", r"\$") + (formula and f"${formula}$") for plain, formula in pieces(text)
    )


@lru_cache(maxsize=4096)
def _width(word: str, font: FontProperties, face: str) -> float:
    """Measure a word and a space. The style in force decides which `face` a font stands for."""
    maths = bool(re.search(r"(?<!\\)\$", word))
    spaced = f"{word}."  # a space at the end would not count
    return float(text_to_path.get_text_width_height_descent(spaced, font, maths)[0])


def wrapped(text: str, points: float, font: FontProperties | None = None) -> str:
    """Return text for matplotlib in even lines of up to so many points, broken between words."""
    words = [""]
    for plain, formula in pieces(text):
        first, *others = re.split(r"\s+", plain.replace("$", r"\$"))
        words[-1:] = words[-1] + first, *others
        words[-1] += formula and f"${formula}$"

    def broken(most: float) -> list[str]:
        lines, used = words[:1], widths[0]
        for word, size in zip(words[1:], widths[1:], strict=True):
            fits = used + size <= most
            lines[-1:] = [f"{lines[-1]} {word}"] if fits else [lines[-1], word]
            used = size + used * fits
        return lines

    if len(words) == 1:
        return words[0]
    font = font.copy() if font else FontProperties()
    face = findfont(font)
    widths = [_width(word, font, face) for word in words]
    fewest = len(broken(points))
    evenest = (broken(points * share / 20) for share in range(10, 21))
    return "\n".join(next(lines for lines in evenest if len(lines) == fewest))
