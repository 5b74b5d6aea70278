"""The files in which a sharded fit keeps its ratings and its items, two for each partition.

They are Arrow IPC files in the folder `shards` beside fit.nc, which has their checksums.
"""

import hashlib
import io
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dicast._data.columns import UNKNOWN, ItemColumns, RatingColumns
from dicast._data.posterior import LabelProbabilities
from dicast._data.sharded import RatingsDigest
from dicast._data.sharded_column import Held, ShardedColumn
from dicast._io.stored_parts import check_codes
from dicast._io.writers.folder import link_files
from dicast._io.writers.tables import ParquetParts
from dicast._utils.arrays import Integers
from dicast._utils.errors import InputError
from dicast._utils.partitions import Lazy

FOLDER = "shards"
_ITEM_COLUMNS = ("name", "position", "gold", "selected", "text")
_LABEL_COLUMNS = ("label", "label_probability")
_RATING_COLUMNS = ("item", "rater", "answer")


def encode(
    number: int, rows: RatingColumns, items: ItemColumns, labels: LabelProbabilities
) -> dict[str, bytes]:
    """The names and contents of one partition's files."""
    by_item = {name: values for name, _, values in items.present() if name in _ITEM_COLUMNS}
    tables = {
        "ratings": {name: getattr(rows, name) for name in _RATING_COLUMNS},
        "items": by_item | dict(zip(_LABEL_COLUMNS, labels, strict=True)),
    }
    files = {}
    for kind, columns in tables.items():
        pl.DataFrame(columns).write_ipc(buffer := io.BytesIO(), compression="lz4")
        files[_name(kind, number)] = buffer.getvalue()
    return files


def _name(kind: str, number: int) -> str:
    return f"{kind}-{number:05}.arrow"


class ShardFiles(NamedTuple):
    """Where the files are, and what they must hold."""

    folder: Path
    edges: list[int]
    checksums: Mapping[str, str]  # SHA-256, by the file's name
    raters: int
    classes: int

    def ratings(self, number: int) -> RatingColumns:
        found = self._read("ratings", number)
        rows = RatingColumns(*(found[name] for name in _RATING_COLUMNS))
        check_codes(rows.item, self.edges[number + 1] - self.edges[number])
        check_codes(rows.rater, self.raters)
        check_codes(rows.answer, self.classes)
        return rows

    def items(self, number: int) -> dict[str, Any]:
        found = self._read("items", number)
        check_codes(found["gold"], self.classes, UNKNOWN)
        check_codes(found["label"], self.classes)
        return found

    def paths(self) -> list[Path]:
        numbers = range(len(self.edges) - 1)
        return [self.folder / _name(kind, at) for kind in ("items", "ratings") for at in numbers]

    def _read(self, kind: str, number: int) -> dict[str, Any]:
        path = self.folder / _name(kind, number)
        try:
            data = path.read_bytes()
        except OSError:
            raise _lost(path) from None
        if hashlib.sha256(data).hexdigest() != self.checksums.get(path.name):
            raise _lost(path)
        return {
            column.name: column
            if column.name in ("name", "text")
            else np.array(column.to_numpy(), order="C")
            for column in pl.read_ipc(data)
        }


def _lost(path: Path) -> InputError:
    return InputError(
        f"{str(path)!r} is missing, damaged or of another fit. A sharded fit keeps its items and "
        f"ratings in the folder {FOLDER!r} beside its fit.nc. Restore that folder, or fit again."
    )


class StoredShards(Lazy[RatingColumns]):
    """The partitions of the ratings, each of which is read when it is needed."""

    def __init__(
        self,
        files: ShardFiles,
        scratch: "Scratch | None" = None,
        labels: ParquetParts | None = None,
    ) -> None:
        """Files that the workers have just written are in a `scratch` folder, with the `labels`."""
        super().__init__(len(files.edges) - 1, files.ratings)
        self.files, self.scratch, self.labels = files, scratch, labels
        self._items = lru_cache(maxsize=2)(files.items)

    def behind(
        self, digest: RatingsDigest, labels: LabelProbabilities, held: Integers | None
    ) -> tuple[RatingsDigest, LabelProbabilities]:
        """A fit that has these files. If only some items are `held`, it has only their rows."""
        digest = replace(digest, shards=self, shard_edges=self.files.edges)
        if held is None:
            return digest, labels

        def column(name: str, values: Any) -> Any:
            parts = Lazy(len(self), partial(self._part, name))
            return ShardedColumn(parts, self.files.edges, Held(held, values))

        columns = {name: column(name, values) for name, _, values in digest.by_item.present()}
        labels = LabelProbabilities._make(map(column, _LABEL_COLUMNS, labels))
        return digest.with_item_columns(**columns), labels

    def _part(self, name: str, number: int) -> Any:
        return self._items(number)[name]

    def copy_to(self, folder: Path) -> None:
        try:
            link_files(self.files.paths(), folder)
        except FileNotFoundError as error:
            raise _lost(Path(error.filename)) from None


class Scratch:
    """A temporary folder, which lasts for as long as this object is referred to."""

    def __init__(self, parent: Path | None, inside: Sequence[str]) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=".dicast-", dir=parent)).absolute()
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        for name in inside:
            (self.path / name).mkdir()
