"""Values as JSON, without pickles, and the digests that identify work by its content."""

import base64
import dataclasses
import hashlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel

from spikelemma.circuits import Circuit, Stimulus
from spikelemma.learning import Classifier
from spikelemma.protocols.harness.execution.code import code_digest

_Kind = TypeVar("_Kind", bound=type)
_RECORDS: dict[str, Callable[[list[object]], object]] = {repr(tuple): tuple}


def storable(kind: _Kind) -> _Kind:
    """Let a NamedTuple be stored. Nothing else is ever built from a name in a file."""
    _RECORDS[repr(kind)] = lambda items: kind(*items)
    return kind


def _array(values: np.ndarray) -> dict[str, Any]:
    if values.dtype.kind not in "biuf":
        return {"objects": [encode(item) for item in values.tolist()]}
    data = base64.b64encode(values.tobytes()).decode()
    return {"array": [values.dtype.str, values.shape, data]}


def encode(value: Any) -> Any:
    """Return lists and dicts from which `decode` gets the value back, bit for bit."""
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode(item) for item in value]
        case tuple() if repr(type(value)) in _RECORDS:
            return {"tuple": [repr(type(value)), encode(list(value))]}
        case dict():
            return {"dict": [encode(list(value)), encode(list(value.values()))]}
        case np.ndarray():
            return _array(value)
        case pd.DataFrame():
            return {"table": encode({name: column.to_numpy() for name, column in value.items()})}
        case Circuit():
            return {"circuit": value.model_dump(mode="json")}
        case Classifier():
            return {"classifier": value.model_dump(mode="json")}
        case Stimulus():
            return {"stimulus": encode(vars(value))}
    raise TypeError(f"a {type(value).__name__} cannot be stored")


def decode(data: Any) -> Any:
    """Undo `encode`. A table comes back with a default index."""
    match data:
        case list():
            return [decode(item) for item in data]
        case {"tuple": [name, items]}:
            return _RECORDS[name](decode(items))
        case {"dict": [keys, values]}:
            return dict(zip(decode(keys), decode(values), strict=True))
        case {"array": [dtype, shape, text]}:
            return np.frombuffer(bytearray(base64.b64decode(text)), dtype).reshape(shape)
        case {"objects": items}:
            return decode(items)
        case {"table": columns}:
            return pd.DataFrame(decode(columns))
        case {"circuit": fields}:
            return Circuit(**fields)
        case {"classifier": fields}:
            return Classifier(**fields)
        case {"stimulus": fields}:
            return Stimulus(**decode(fields))
    return data


def _parts(value: Any) -> Any:
    """Return what a value consists of. An object with a `content` method says so itself."""
    if hasattr(value, "content"):
        return value.content()
    if isinstance(value, BaseModel):
        return [getattr(value, name) for name in type(value).model_fields]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple | range):
        return value
    return [code_digest(value)]


def digest(value: Any) -> bytes:
    """Identify a value by its content."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str | bytes):
        return hashlib.sha256(repr(value).encode()).digest()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return hashlib.sha256(f"{value.dtype} {value.shape}".encode() + value.tobytes()).digest()
    parts = b"".join(map(digest, _parts(value)))
    return hashlib.sha256(type(value).__name__.encode() + parts).digest()
