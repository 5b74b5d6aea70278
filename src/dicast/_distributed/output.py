"""Has the workers write a sharded fit's files, into a temporary folder of the client's.

A worker that cannot write there sends its files to the client instead, one task's at a time.
"""

import hashlib
import io
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dicast._data.columns import ItemColumns, Name, RatingColumns
from dicast._data.posterior import LabelProbabilities
from dicast._data.sharded import ShardedRatings
from dicast._distributed.exchange import exchange
from dicast._distributed.shards import Shards
from dicast._distributed.tasks import Cluster
from dicast._io.stored_shards import FOLDER, Scratch, ShardFiles, StoredShards, encode
from dicast._io.writers.tables import ParquetParts

PART_ROWS = 2**19  # about how many items a file of labels has
_LABELS, _POSITION = "labels", "position in the input"

LabelRows = Callable[[Sequence[Name], LabelProbabilities], pl.DataFrame]
"""Makes the rows of the table of labels, from some items' names and labels."""


class _Written(NamedTuple):
    checksums: dict[str, str]
    unwritten: dict[str, bytes]


def write_shards(
    cluster: Cluster,
    ratings: ShardedRatings,
    labels: LabelProbabilities,
    label_rows: LabelRows,
    near: Path | None,
) -> StoredShards:
    """The ratings, the items and the table of labels, in a new folder inside `near` if given."""
    scratch = Scratch(near, [FOLDER, _LABELS])
    try:
        return _write_all(cluster, ratings, labels, label_rows, scratch)
    except BaseException:  # after Ctrl-C the process ends without its finalizers
        scratch.remove()
        raise


def _write_all(
    cluster: Cluster,
    ratings: ShardedRatings,
    labels: LabelProbabilities,
    label_rows: LabelRows,
    scratch: Scratch,
) -> StoredShards:
    shards = ratings.shards
    assert isinstance(shards, Shards)
    by_item = replace(ratings.by_item, attribute=None).split(ratings.edges, whole=True)
    parts = labels.split_items(ratings.edges)
    write = partial(_write_partition, scratch.path / FOLDER)
    written = shards.map(write, range(len(shards)), shards, by_item, parts)
    tables = shards.map(partial(_table, label_rows), by_item, parts)
    checksums = _collect(
        scratch.path / FOLDER, list(written.map(_receipt, written)), written.__getitem__
    )

    frames = cluster.submit(
        "labels", [(pl.concat, [x]) for x in tables.by_shard(range(len(shards)))]
    )
    write_part = partial(_write_part, scratch.path / _LABELS)
    buckets = exchange(cluster, frames, itemgetter(_POSITION), PART_ROWS, write_part)
    receipts = cluster.fetch(cluster.submit("labels", [(_receipt, [each]) for each in buckets]))
    names = _collect(scratch.path / _LABELS, receipts, lambda at: cluster.fetch([buckets[at]])[0])

    files = ShardFiles(scratch.path / FOLDER, ratings.edges, checksums, *ratings.shape[1:])
    table = ParquetParts([scratch.path / _LABELS / name for name in names], len(ratings.items))
    return StoredShards(files, scratch, table)


def _table(label_rows: LabelRows, items: ItemColumns, labels: LabelProbabilities) -> pl.DataFrame:
    return label_rows(items.name, labels).with_columns(pl.Series(_POSITION, items.position))


def _write_partition(
    folder: Path, number: int, rows: RatingColumns, items: ItemColumns, labels: LabelProbabilities
) -> _Written:
    return _write(folder, encode(number, rows, items, labels))


def _write_part(folder: Path, number: int, table: pl.DataFrame) -> _Written:
    table.sort(_POSITION).drop(_POSITION).write_parquet(buffer := io.BytesIO())
    return _write(folder, {f"part-{number:05}.parquet": buffer.getvalue()})


def _write(folder: Path, files: dict[str, bytes]) -> _Written:
    """Each file appears whole, since a task may be cut short or run twice."""
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    try:
        for name, data in files.items():
            (draft := folder / uuid.uuid4().hex).write_bytes(data)
            draft.replace(folder / name)
    except OSError:
        return _Written(checksums, files)
    return _Written(checksums, {})


def _receipt(written: _Written) -> tuple[dict[str, str], bool]:
    return written.checksums, bool(written.unwritten)


def _collect(
    folder: Path, receipts: list[tuple[dict[str, str], bool]], fetch: Callable[[int], _Written]
) -> dict[str, str]:
    """Write the files that the workers could not, and return the checksums of all."""
    for at, (_, unwritten) in enumerate(receipts):
        for name, data in fetch(at).unwritten.items() if unwritten else ():
            (folder / name).write_bytes(data)
    return {name: checksum for checksums, _ in receipts for name, checksum in checksums.items()}
