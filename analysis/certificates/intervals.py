"""Intervals that are sure to contain a real number, and the first zero of a function of them."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from mpmath.ctx_iv import MPIntervalContext  # type: ignore[import-untyped]

#: The arithmetic of mpmath's `iv`, at a precision that no other user of mpmath shares.
iv = MPIntervalContext()
iv.prec = 256

#: `x.a` and `x.b` are the ends of an interval x. A float is taken at its exact binary value.
Interval: TypeAlias = Any

_MAX_BOXES = 2000


class Refused(Exception):
    """The checker cannot vouch for a run. The message says why."""


def below(x: Interval, y: Interval) -> bool:
    """Say whether x < y is certain."""
    return bool(iv.mpf(x).b < iv.mpf(y).a)


def least(values: Iterable[Interval]) -> Interval:
    """Enclose the minimum."""
    lows, highs = zip(*((x.a, x.b) for x in values), strict=True)
    return iv.mpf([min(lows), min(highs)])


def greatest(values: Iterable[Interval]) -> Interval:
    """Enclose the maximum."""
    return -least(-x for x in values)


def first_zero(f: Callable[[Interval], tuple[Interval, Interval]], end: Interval) -> Interval:
    """Enclose the first zero of f in [0, end], or return None if f stays negative there.

    `f` returns a value and a slope, and f(0) < 0. Boxes are taken from the left. One is dropped if
    f is negative all over it, kept if f rises through 0 in it, and halved otherwise.
    """
    boxes = [iv.mpf([0, end.b])]
    for _ in range(_MAX_BOXES):
        if not boxes:
            return None
        box = boxes.pop()
        slope, last = f(box)[1], f(box.b)[0]
        if below(0, slope) and below(0, last):
            while True:  # Newton's method for intervals, which never loses the zero
                step = box.mid - f(box.mid)[0] / f(box)[1]
                wider, box = box, iv.mpf([max(box.a, step.a), min(box.b, step.b)])
                if not below(box.delta, 0.75 * wider.delta):
                    return box
        if not below(last if below(0, slope) else f(box.mid)[0] + slope * (box - box.mid), 0):
            boxes += [iv.mpf([box.mid, box.b]), iv.mpf([box.a, box.mid])]
    raise Refused("a potential comes too near its threshold to tell whether it crosses")
