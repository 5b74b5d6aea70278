"""Turns a chain's state into plain values and arrays and back, and keeps those in a file.

Unlike unpickling, reading runs no code: it builds only standard collections, arrays and dicast's
own classes, and calls no constructor. The file is a zip archive of JSON and raw numbers, whose
checksums reveal damage.
"""

import hashlib
import importlib
import json
import math
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dicast._utils.partitions import Remote
from dicast._version import VERSION

_PLAIN = (type(None), bool, int, float, str)
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_OWN_MODULE = re.compile(r"dicast(\._?[a-z]\w*)+")  # not __main__, which runs when it is imported
DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    OSError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    RuntimeError,
)
"""What reading a damaged file may raise."""
DRAFT_SUFFIX = ".part"


Value = TypeVar("Value")


class Transient(Generic[Value]):
    """A part of a state that can be computed again. Once serialized, its `value` is None."""

    value: Value | None = None

    def __init__(self, value: Value) -> None:
        self.value = value


class Serialized(NamedTuple):
    """A graph of objects as a list of nodes, each a kind and the indices of earlier nodes.

    Instances may refer to each other, so each starts empty and a later "fill" node sets its
    attributes. The last node names the root.
    """

    nodes: list[list[Any]]
    arrays: list[np.ndarray]


def serialize(root: Any, shared: Sequence[Any] = ()) -> Serialized:
    """Serialize `root`, with only a reference to each of the `shared` objects.

    Partitions that are on a cluster are fetched, and become lists.
    """
    encoder = _Encoder(shared)
    nodes, root_index = encoder.serialized.nodes, encoder.index(root)
    for instance in encoder.unfilled:  # the list grows during the loop
        nodes.append(["fill", encoder.index(instance), encoder.index(vars(instance))])
    nodes.append(["root", root_index])
    return encoder.serialized


class _Encoder:
    def __init__(self, shared: Sequence[Any]) -> None:
        self.serialized = Serialized([["shared", index] for index in range(len(shared))], [])
        self.unfilled: list[Any] = []
        # Keeping each object alive stops its id from being reused.
        self._seen = {id(value): (index, value) for index, value in enumerate(shared)}

    def index(self, value: Any) -> int:
        """The index of the node for `value`, which is added if it is new."""
        if id(value) not in self._seen:
            self.serialized.nodes.append(self._node(value))
            self._seen[id(value)] = len(self.serialized.nodes) - 1, value
        return self._seen[id(value)][0]

    def _node(self, value: Any) -> list[Any]:
        kind, index, arrays = type(value), self.index, self.serialized.arrays
        if kind in _PLAIN:
            return ["plain", value]
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            arrays.append(np.asarray(value))
            return ["array" if isinstance(value, np.ndarray) else "scalar", len(arrays) - 1]
        if kind in _COLLECTIONS.values() or isinstance(value, Remote):
            return ["list" if isinstance(value, Remote) else kind.__name__, *map(index, value)]
        if kind is dict or (kind is defaultdict and value.default_factory is list):
            return [kind.__name__, *(index(side) for pair in value.items() for side in pair)]
        if kind is range:
            return ["range", *map(index, (value.start, value.stop, value.step))]
        if not _OWN_MODULE.fullmatch(kind.__module__):
            raise TypeError(f"A chain's state may not hold a {kind.__name__}.")
        name = f"{kind.__module__}:{kind.__qualname__}"
        if isinstance(value, tuple):
            return [name, *map(index, value)]
        if not isinstance(value, Transient):
            self.unfilled.append(value)
        return [name]


def deserialize(serialized: Serialized, shared: Sequence[Any] = ()) -> Any:
    """Undo `serialize`. An object that had several references to it is again one object."""
    values: list[Any] = []
    for kind, *parts in serialized.nodes:
        if kind == "plain":
            values.append(parts[0])
        elif kind == "shared":
            values.append(shared[parts[0]])
        elif kind == "array":
            values.append(serialized.arrays[parts[0]])
        elif kind == "scalar":
            values.append(serialized.arrays[parts[0]][()])
        else:
            values.append(_build(kind, [values[part] for part in parts]))
    return values[-1]


def _build(kind: str, parts: list[Any]) -> Any:
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](parts)
    if kind in ("dict", "defaultdict"):
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return dict(pairs) if kind == "dict" else defaultdict(list, pairs)
    if kind == "range":
        return range(*parts)
    if kind == "fill":
        return vars(parts[0]).update(parts[1])
    if kind == "root":
        return parts[0]
    module, name = kind.split(":")
    cls = _OWN_MODULE.fullmatch(module) and vars(importlib.import_module(module)).get(name)
    if not isinstance(cls, type) or cls.__module__ != module:
        raise ValueError(f"{kind} is no class of dicast's.")
    return tuple.__new__(cls, parts) if issubclass(cls, tuple) else object.__new__(cls)


def in_memory_order(array: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The array with its axes in memory order, and the transposition that restores them.

    A copy must keep the memory order, because NumPy sums in that order and rounds accordingly.
    """
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    order = sorted(order) if array.flags.c_contiguous else order
    return np.asarray(array.transpose(order), order="C"), np.argsort(order).tolist()


def write_archive(path: Path, header: Mapping[str, Any], serialized: Serialized) -> None:
    """Write a draft, and replace `path` with it atomically once it is on the disk."""
    draft, layouts = path.with_name(path.name + DRAFT_SUFFIX), []
    try:
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                with archive.open("numbers", "w", force_zip64=True) as numbers:
                    for array in serialized.arrays:
                        values, axes = in_memory_order(array)
                        numbers.write(values.reshape(-1).view(np.uint8).data)
                        layouts.append([values.dtype.str, values.shape, axes])
                archive.writestr("tree.json", json.dumps([serialized.nodes, layouts]))
                archive.writestr("about.json", json.dumps(header))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_header(path: Path) -> dict[str, Any]:
    """The header that the file was written with, after checking the whole file for damage."""
    with zipfile.ZipFile(path) as archive:
        compressed = any(member.compress_type for member in archive.infolist())
        if compressed or archive.testzip() is not None:
            raise ValueError("The archive is not as it was written.")
        return dict(json.loads(archive.read("about.json")))


def read_archive(path: Path) -> Serialized:
    """The state that `write_archive` wrote."""
    with zipfile.ZipFile(path) as archive, archive.open("numbers") as numbers:
        nodes, layouts = json.loads(archive.read("tree.json"))
        arrays = []
        for kind, shape, axes in layouts:
            data = numbers.read(np.dtype(kind).itemsize * math.prod(shape))
            arrays.append(np.frombuffer(data, kind).reshape(shape).copy().transpose(axes))
        return Serialized(nodes, arrays)


@cache
def source_version() -> str:
    """The version and a hash of the source. Only the same source may read a serialized state."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(package.rglob("*.py"), key=lambda path: path.parts):
        digest.update(path.read_text(encoding="utf-8").encode())
    return f"{VERSION}+{digest.hexdigest()[:8]}"
