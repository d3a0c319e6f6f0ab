"""A network as Brian2's strings, apart from the numbers that go into them.

The strings and sizes are all that a build depends on. They hold no layer's name, and of the user's
text only what `models.parsing` wrote back.
"""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from spikelemma.circuits.compiled import project
from spikelemma.circuits.errors import EngineError
from spikelemma.circuits.models import built_in, notation
from spikelemma.circuits.models.neuron import Dynamics
from spikelemma.circuits.models.quantities import unit_name

INPUTS = "inputs"

_HERE = Path(__file__).parent
_SOURCES = [_HERE / "network.py", _HERE / "program.py", *sorted(_HERE.glob("*.h"))]


class Group(NamedTuple):
    """A `NeuronGroup`. `each_step` runs before its threshold.

    `method` is one of Brian2's, or else the state updater's own statements. `refractory` is a
    condition. `events` has the conditions of a WTA: a "claim" on one of the bin's places, and a
    "loss", also of a silenced neuron, on which `loser_reset` runs. A group that is `normalised` is
    given its mean square.
    """

    name: str
    size: int
    equations: str
    method: str = "euler"
    threshold: str = ""
    reset: str = ""
    refractory: str = ""
    each_step: str = ""
    events: Mapping[str, str] = {}
    loser_reset: str = ""
    normalised: bool = False


class Link(NamedTuple):
    """A `Synapses` object, which has a `weight`."""

    name: str
    source: str
    target: str
    model: str
    on_pre: str


class Structure(NamedTuple):
    """Brian2's objects. `inputs` is the size of a `SpikeGeneratorGroup`, if there is one.

    `functions` has, for each C++ function that the strings call, its number of arguments and the
    type of its result.
    """

    inputs: int
    groups: list[Group]
    links: list[Link]
    schedule: list[str]
    functions: Mapping[str, tuple[int, str]] = {}


class Program(NamedTuple):
    """A structure, and what its binary does with it for each job of a launch.

    A job starts with the step in seconds. The variables in `given` follow, for each group and link
    in turn; a link's start with pre, post, weight and delay. `run` is C++ that then reads the rest,
    runs `step()` and writes the results. In it, `@name.variable` is one of Brian2's arrays.
    `monitored` names the events that have a log, `name_event_log`. A group with a variable
    `sl_used` has only that many neurons in use. `models` become the structs Model0, Model1 and on.
    """

    structure: Structure
    given: dict[str, list[str]]
    run: str
    monitored: Sequence[tuple[str, str]] = ()
    models: tuple[Dynamics, ...] = ()


def declarations(dynamics: Dynamics, held: bool) -> list[str]:
    """Write a model's variables and named expressions. Without `held`, nothing is held."""
    lines = []
    for one in dynamics.equations:
        left = f"d{one.name}/dt" if one.differential else one.name
        right = f" = {one.expression}" if one.expression else ""
        flag = " (unless refractory)" if one.held and held else ""
        lines.append(f"{left}{right} : {unit_name(one.dimension)}{flag}")
    return lines


def assignments(statements: Iterable[tuple[str, str]]) -> list[str]:
    """Write statements as Brian2 takes them."""
    return [f"{name} = {value}" for name, value in statements]


def propagation(rates: Mapping[str, str], held: Sequence[str] = ()) -> str:
    """Write the exact step of linear equations, x += Phi f(x).

    Entry i, j of Phi is sl_phi_i_j, or sl_held_i_j while the variables in `held` stand still.
    """
    awake = "int(not_refractory)"
    entry = f"({awake}*sl_phi_{{0}} + (1 - {awake})*sl_held_{{0}})" if held else "sl_phi_{0}"
    lines = [
        f"sl_rate_{k} = {awake}*({rate})" if name in held else f"sl_rate_{k} = {rate}"
        for k, (name, rate) in enumerate(rates.items())
    ]
    for i, name in enumerate(rates):
        terms = (f"{entry.format(f'{i}_{j}')}*sl_rate_{j}" for j in range(len(rates)))
        lines.append(f"{name} += {' + '.join(terms)}")
    return "\n".join(lines)


def plastic_synapse(sent: str, flags: str) -> tuple[list[str], list[str]]:
    """Return the variables of a plastic synapse, and the statements that set `sl_efficacy`."""
    model = [f"{name} : {unit}" for name, unit in built_in.PLASTIC_VARIABLES.items()]
    model += [f"{name} : {unit} ({flags})" for name, unit in built_in.PLASTIC_CONSTANTS.items()]
    return model, [
        notation.renamed(line, "t", sent) for line in assignments(built_in.ON_PLASTIC_SPIKE)
    ]


def _generate(description: str, folder: Path) -> None:
    (folder / "program.json").write_text(description, encoding="utf-8")
    if failure := project.run_generator([sys.executable, "-m", f"{__package__}.program"], folder):
        raise EngineError(
            f"model: Brian2 could not turn the equations into C++: {failure}. Correct them, or try "
            'another method: "precise" and "euler" take any equations.'
        )


def binary(program: Program) -> Path:
    """Return a program's binary, building it if the cache lacks it."""
    description = json.dumps(program)
    return project.binary(description, _SOURCES, partial(_generate, description))
