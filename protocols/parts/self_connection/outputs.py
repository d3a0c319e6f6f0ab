"""The tables and figures of each theorem."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from spikelemma.analysis.inference.growth import asymptotic, exponent
from spikelemma.analysis.inference.seeds import over_seeds
from spikelemma.analysis.plots.expressivity import against, by_condition
from spikelemma.protocols.harness.reporting.results import Figure, Table
from spikelemma.protocols.parts.self_connection import radial, system
from spikelemma.protocols.parts.self_connection.experiments import Measured

_WIDTH, _TIME, _DIMENSION = "Width $n$ (neurons)", "Observation time (s)", "Dimension $m$"


def exponents(table: pd.DataFrame, by: str) -> pd.DataFrame:
    """Fit each group's exponent in time of the error, with its 95% interval over seeds."""
    rows = []
    for label, group in table.groupby(by, sort=False):
        fit = exponent(asymptotic(group, axis="time_s"), "error_hz", "time_s")
        rows.append((label, fit.value, *fit.interval()))
    return pd.DataFrame(rows, columns=[by, "exponent", "exponent_low", "exponent_high"])


def functions(measured: Measured) -> Iterator[Table | Figure]:
    """Theorem 1."""
    errors, steps = measured.errors, measured.steps
    widths, times = measured.options.function_widths, measured.options.function_times
    longest, widest = errors.query("time_s == time_s.max()"), errors.query("width == width.max()")
    medians = longest.drop(columns="seed").groupby(["variant", "width"], sort=False).median()
    yield Table("function_errors", errors)
    yield Table("function_steps", steps)
    caption = "Relative errors in a sine and its central difference: medians over seeds."
    yield Table("function", medians.reset_index(), caption)
    panels = {}
    for name in ("function", "derivative"):
        y, label, title = f"{name}_worst", "Worst error (relative)", name.capitalize()
        at_end, at_widest = f"{title}, {times[-1] / 1000:g} s", f"{title}, $n$ = {widths[-1]}"
        panels[at_end] = partial(against, longest, "width", y, (_WIDTH, label))
        panels[at_widest] = partial(against, widest, "time_s", y, (_TIME, label))
    panels["Step of the difference"] = partial(
        against, steps, "step", "derivative_rms", ("Half-step in $x$", "RMS error (relative)")
    )
    yield Figure(panels, name="function")


def radial_targets(measured: Measured) -> Iterator[Table | Figure]:
    """Theorem 2."""
    widths, changes, options, panels = measured.widths, measured.changes, measured.options, {}
    for target, bound in [(radial.SMOOTH, 7), (radial.SHELLS, 15)]:
        rows = widths[widths["target"] == target]
        met = rows[rows.groupby(["variant", "m"])["reached"].transform("all")]
        law = {f"$m^{{{bound}/4}}$": bound / 4}
        panels[f"Width needed, {target}"] = partial(
            against, met, "m", "width", (_DIMENSION, _WIDTH), slopes=law, names=rows["variant"]
        )
        panels[f"Test error, {target}"] = partial(
            against, rows, "m", "test_error", (_DIMENSION, "RMS error (relative)")
        )
    panels[f"Rotation, $m$ = {options.rotation_dimension}"] = partial(
        against, changes, "width", "change", (_WIDTH, "RMS change (relative)")
    )
    yield Figure(panels, name="radial")
    yield Table("radial_searches", widths)
    yield Table("rotation", changes)
    yield Table(
        "radial",
        widths.groupby(["target", "variant", "m"], as_index=False, sort=False).agg(
            width=("width", "median"), reached=("reached", "mean"), error=("test_error", "median")
        ),
        "Widths chosen on validation points, the share of seeds that met the tolerance there, and "
        "the error on test points: medians over seeds.",
    )


def systems(measured: Measured) -> Iterator[Table | Figure]:
    """Theorem 3."""
    by_time, by_width, by_norm, broken = measured[-4:]
    times, in_time = measured.options.system_times, exponents(by_time, "input")
    last = broken[broken["time_s"] == broken["time_s"].max()]
    columns = ["least_eigenvalue", "negative_share", "drive_hz", "error_hz", "from_nnls_hz"]
    conditions = last.groupby("condition", as_index=False, sort=False)[columns].median()
    conditions = conditions.merge(exponents(broken, "condition"))
    tables = {"time": by_time, "width": by_width, "norms": by_norm, "broken": broken}
    for name, table in tables.items():
        yield Table(f"system_{name}", table.drop(columns="variant"))
    yield Table("system_exponents", in_time, "The exponent in time of the error, for each input.")
    yield Table(
        "system_conditions",
        conditions,
        f"Each condition broken in turn: medians at {times[-1] / 1000:g} s, and exponents in time.",
    )

    error, spikes = r"$|Cf - G\lambda|$ (Hz)", r"$t\,|Cf - G\lambda|$ (Hz s)"
    negative = broken[broken["condition"] == system.NEGATIVE]
    distances = [
        negative.assign(variant="from NNLS", hz=negative["from_nnls_hz"]),
        negative.assign(variant=r"$|Cf - G\lambda|$", hz=negative["error_hz"]),
    ]
    laws = {"$1/t$": -1, r"$1/\sqrt{t}$": -0.5}
    yield Figure(
        {
            "Time": partial(against, by_time, "time_s", "error_hz", (_TIME, error), slopes=laws),
            "Width": partial(
                against,
                by_width,
                "width",
                "error_hz_s",
                (_WIDTH, spikes),
                slopes={r"$\sqrt{n}$": 0.5},
                names=by_time["variant"],
            ),
            "Norms": partial(
                against,
                by_norm,
                "scale",
                "error_hz_s",
                ("Factor on $G$ or $C$", spikes),
                slopes={"bound for $C$": -0.5},
            ),
            f"Conditions, {times[-1] / 1000:g} s": partial(
                by_condition, over_seeds(last, ["condition"], "error_hz", geometric=True), error
            ),
            "Partly negative solution": partial(
                against,
                pd.concat(distances),
                "time_s",
                "hz",
                (_TIME, "Distance (Hz)"),
                slopes={"$1/t$": -1},
            ),
        }
    )
