"""Values as JSON, without pickles, and the digests that identify work by its content."""

import base64
import dataclasses
import hashlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel

from spikelemma.circuits import Circuit, Stimulus
from spikelemma.learning import Classifier
from spikelemma.protocols.harness.execution.code import code_digest
from spikelemma.protocols.harness.execution.data_files import named_file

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


def _index(index: pd.Index) -> dict[str, Any]:
    if isinstance(index, pd.RangeIndex):
        return {"range": [index.start, index.stop, index.step, encode(index.name)]}
    levels = [index.get_level_values(level).to_numpy() for level in range(index.nlevels)]
    return {"index": [encode(levels), encode(list(index.names))]}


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
            columns = {name: column.to_numpy() for name, column in value.items()}
            return {"table": [encode(columns), _index(value.index)]}
        case Circuit():
            return {"circuit": value.model_dump(mode="json")}
        case Classifier():
            return {"classifier": value.model_dump(mode="json")}
        case Stimulus():
            return {"stimulus": encode(vars(value))}
    raise TypeError(f"a {type(value).__name__} cannot be stored")


def decode(data: Any) -> Any:
    """Undo `encode`."""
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
        case {"table": [columns, index]}:
            return pd.DataFrame(decode(columns), index=decode(index))
        case {"range": [start, stop, step, name]}:
            return pd.RangeIndex(start, stop, step, name=decode(name))
        case {"index": [[labels], [name]]}:
            return pd.Index(decode(labels), name=decode(name), tupleize_cols=False)
        case {"index": [levels, names]}:
            return pd.MultiIndex.from_arrays(decode(levels), names=decode(names))
        case {"circuit": fields}:
            return Circuit(**fields)
        case {"classifier": fields}:
            return Classifier(**fields)
        case {"stimulus": fields}:
            return Stimulus(**decode(fields))
    return data


def _parts(value: Any) -> Iterable[Any] | None:
    """Return what data consists of. An object with a `content` method says so itself."""
    if isinstance(value, type):
        return None
    if inspect.ismethod(getattr(value, "content", None)):
        return value.content()
    if isinstance(value, BaseModel):
        return [getattr(value, name) for name in type(value).model_fields]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple | range):
        return value
    return None


def digest(
    value: Any,
    code_of: Callable[[object], bytes] | None = None,
    known: dict[int, tuple[object, bytes]] | None = None,
) -> bytes:
    """Identify a value by its content. With `code_of`, each class in it counts by its code too.

    `known` keeps the digests of objects that many values share. Holding each keeps its id its own.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | bytes):
        return hashlib.sha256(repr(value).encode()).digest()
    known = {} if known is None else known
    if id(value) not in known:
        known[id(value)] = value, hashlib.sha256(_content(value, code_of, known)).digest()
    return known[id(value)][1]


def _content(
    value: Any,
    code_of: Callable[[object], bytes] | None,
    known: dict[int, tuple[object, bytes]],
) -> bytes:
    if isinstance(value, str):
        return repr(value).encode() + named_file(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return f"{value.dtype} {value.shape}".encode() + value.tobytes()
    parts = _parts(value)
    if parts is None:
        parts = [(code_of or code_digest)(value)]
    kind = code_of(type(value)) if code_of else type(value).__name__.encode()
    return kind + b"".join(digest(part, code_of, known) for part in parts)
