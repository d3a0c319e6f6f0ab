"""The base of every description: frozen, validated, comparable and plain to serialise."""

from functools import cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from spikelemma.circuits.errors import FieldError, InputError, suggest
from spikelemma.circuits.units import carries_unit


def _plain_number(value: Any) -> Any:
    # pydantic would read True as 1, and a Brian2 quantity as its magnitude in SI units.
    if isinstance(value, bool) or carries_unit(value):
        raise InputError(f"got {value}. Give a plain number, without a unit.")
    return value


Number = Annotated[float, BeforeValidator(_plain_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_plain_number)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(_plain_number)]
Count = Annotated[int, Field(ge=1, lt=2**31), BeforeValidator(_plain_number)]
Seed = Annotated[int, Field(ge=0), BeforeValidator(_plain_number)]
lower_case = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)


def _explain(kind: type[BaseModel], error: ValidationError) -> FieldError:
    # A misspelt key also leaves a field missing; the misspelling is the cause.
    detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    path = ".".join(str(key + 1 if isinstance(key, int) else key) for key in detail["loc"])
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        return FieldError(".".join(filter(None, [path, cause.path])), cause.problem)
    if cause is not None:
        return FieldError(path, str(cause))
    if detail["type"] == "extra_forbidden":
        return FieldError(path, f"unknown key. {suggest(path, kind.model_fields)}")
    if detail["type"] == "missing":
        return FieldError(path, "is missing. Add it.")
    if detail["type"] == "model_type":
        return FieldError(path, f"got {detail['input']!r}. Give a table: {{ key = value }}.")
    return FieldError(path, f"got {detail['input']!r}. {detail['msg'].replace('Input', 'It')}.")


@cache
def defaults_of(kind: type[BaseModel]) -> dict[str, Any]:
    """Return each field's default. pydantic's `model_fields` is too slow to ask in every run."""
    return {name: field.default for name, field in kind.model_fields.items()}


class Value(BaseModel):
    """A frozen description. Derive a variant with `replace`, which validates it again."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # The hash is kept in a slot, since copies and pickles leave slots out. They must hash afresh:
    # a copy may be changed, and another process hashes text differently.
    __slots__ = ("_hash",)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise _explain(type(self), error) from None

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        fields = {name: getattr(self, name) for name in defaults_of(type(self))}
        return type(self)(**fields | changes)

    def _identity(self) -> tuple[Any, ...]:
        values = tuple(map(vars(self).get, defaults_of(type(self))))
        if np.ndarray not in map(type, values):  # most have none, and sweeps compare them often
            return values
        return tuple((v.shape, v.tobytes()) if type(v) is np.ndarray else v for v in values)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._identity() == other._identity()

    def __hash__(self) -> int:
        if (known := getattr(self, "_hash", None)) is None:
            known = hash(self._identity())
            object.__setattr__(self, "_hash", known)
        return known
