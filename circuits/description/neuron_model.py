"""A neuron model of the user's own, in Brian2's notation. See docs/own-models.md."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from spikelemma.circuits.description import notation
from spikelemma.circuits.description.notation import CONDITION, Equation, Scope
from spikelemma.circuits.description.quantities import (
    NUMBER,
    SECOND,
    Quantity,
    as_text,
    combine,
    parse_quantity,
    unit_name,
)
from spikelemma.circuits.description.value import FieldError, Value, lower_case
from spikelemma.circuits.errors import InputError, suggest

_MAX_TEXT = 20_000


@contextmanager
def _within(path: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise FieldError(path, str(error)) from None


def _pairs(table: Any) -> tuple[tuple[str, str], ...]:
    """Freeze a table of names and values, in its order."""
    if not isinstance(table, Mapping | tuple):
        raise InputError(f'got {table!r}. Give a table, such as {{ tau = "10 ms" }}.')
    pairs = []
    for name, given in dict(table).items():
        with _within(str(name)):
            if not isinstance(text := as_text(given), str):
                raise InputError(f'got {given!r}. Give a number, or text such as "10 ms".')
        pairs.append((str(name), text))
    return tuple(pairs)


_Text = Annotated[str, Field(max_length=_MAX_TEXT)]
_Table = Annotated[Any, PlainValidator(_pairs), PlainSerializer(dict)]
_Method = Literal["euler", "rk2", "rk4", "exponential_euler", "exact"]


class NeuronModel(Value):
    """Brian2 equations that take the place of a layer's built-in neuron.

    The syntax and the units are checked here, without Brian2. A circuit with such a layer is
    simulated on the time grid, and has no margins, bounds or derivatives.

    Attributes
    ----------
    equations, threshold, reset
        As a Brian2 `NeuronGroup` takes them. Variables marked `(unless refractory)` are held
        during the layer's refractory period.
    constants
        Names and values: numbers, text such as "281 pF", or Brian2 quantities.
    initial
        The start of each variable that does not start at 0: a value, or an expression.
    synapse, weight_unit
        A spike that arrives on a weight w adds w times `weight_unit` to the variable `synapse`.
    inhibitory_synapse
        If given, a negative weight adds its magnitude to this variable instead.
    potential
        The variable that traces show, and that `reset_every` returns to its initial value.
    method
        Brian2's integration method.

    Examples
    --------
    >>> lif = NeuronModel(
    ...     equations="dv/dt = -v / tau : volt",
    ...     threshold="v > 15*mV",
    ...     reset="v = 0*mV",
    ...     constants={"tau": "20 ms"},
    ...     synapse="v",
    ...     weight_unit="1 mV",
    ... )
    >>> dict(lif.replace(constants={"tau": "10 ms"}).constants)
    {'tau': '10 ms'}
    """

    equations: _Text
    threshold: _Text
    reset: _Text = ""
    constants: _Table = ()
    initial: _Table = ()
    synapse: str
    inhibitory_synapse: str | None = None
    weight_unit: Annotated[str, BeforeValidator(as_text)] = "1"
    potential: str = "v"
    method: Annotated[_Method, lower_case] = "euler"

    @model_validator(mode="after")
    def _check(self) -> Self:
        parse(self)
        return self


class Parsed(NamedTuple):
    """A model whose every expression has passed the whitelist."""

    equations: list[Equation]
    threshold: str
    reset: list[str]
    constants: dict[str, Quantity]
    initial: dict[str, str]
    weight_unit: Quantity


def _names(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])[A-Za-z]\w*", re.sub("#.*", "", text)))


def _spelt(key: str, names: set[str]) -> str:
    """Return the name that a key stands for. Like any key, it may be in another letter case."""
    alike = [name for name in names if name.lower() == key.lower()]
    return alike[0] if len(alike) == 1 else key


def _constants(model: NeuronModel, defined: set[str]) -> dict[str, Quantity]:
    texts = [model.equations, model.threshold, model.reset, *dict(model.initial).values()]
    used, constants = _names("\n".join(texts)), {}
    for key, text in model.constants:
        with _within(f"constants.{key}"):
            notation.check_name(name := _spelt(key, used - defined))
            if name in defined:
                raise InputError("is a variable of the equations. Set its start in `initial`.")
            if name not in used:
                raise InputError("no equation uses it. Check its spelling, or remove it.")
            constants[name] = parse_quantity(text)
    return constants


def _checked(equations: list[Equation], scope: Scope) -> list[Equation]:
    checked = []
    for one in equations:
        if one.expression is not None:
            with _within(f"equations, {f'd{one.name}/dt' if one.differential else one.name}"):
                wanted = combine(one.dimension, SECOND, -one.differential)
                one = one._replace(expression=notation.expression(one.expression, wanted, scope))
        checked.append(one)
    uses = {e.name: _names(e.expression) for e in checked if e.expression and not e.differential}
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        circle = " and ".join(error.args[1][1:])
        raise FieldError("equations", f"{circle}: the definition is circular. Break it.") from None
    return checked


def _state_variable(name: str, state: Scope) -> str:
    if name not in state:
        raise InputError(f"{name!r} is no state variable of the equations. {suggest(name, state)}")
    return name


@lru_cache(maxsize=64)
def parse(model: NeuronModel) -> Parsed:
    """Check a model's syntax, names and units, and return it in the form that Brian2 is given."""
    with _within("equations"):
        equations = notation.split_equations(model.equations)
        names = [one.name for one in equations]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"{twice[0]} is defined twice. Keep one definition.")
    constants = _constants(model, set(names))
    scope = {e.name: e.dimension for e in equations} | {
        k: q.dimension for k, q in constants.items()
    }
    state = {e.name: e.dimension for e in equations if e.differential or e.expression is None}
    equations, initial = _checked(equations, scope), {}
    with _within("threshold"):
        threshold = notation.expression(model.threshold, CONDITION, scope)
    with _within("reset"):
        reset = notation.statements(model.reset, state, scope)
    for key, text in model.initial:
        with _within(f"initial.{key}"):
            name = _state_variable(_spelt(key, set(state)), state)
            product = re.sub(rf"^\s*({NUMBER})\s+(?=[A-Za-z])", r"\1*", text)
            initial[name] = notation.expression(product, state[name], scope)
    with _within("potential"):
        _state_variable(model.potential, state)
    with _within("weight_unit"):
        unit = parse_quantity(model.weight_unit)
    for field in ("synapse", "inhibitory_synapse"):
        if (name := getattr(model, field)) is not None:
            with _within(field):
                wanted = state[_state_variable(name, state)]
            if wanted != unit.dimension:
                raise FieldError(
                    "weight_unit",
                    f"got {model.weight_unit!r}, but a weight adds to {name}, whose unit is "
                    f"{unit_name(wanted)}. Say what a weight of 1 adds, in that unit.",
                )
    return Parsed(equations, threshold, reset, constants, initial, unit)
