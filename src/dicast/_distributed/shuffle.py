"""Moves ratings among the workers until each holds whole partitions of the items.

An `exchange` by the item's id gives each bucket whole items, which it codes as a local read would.
The partitions' edges depend on how many repeated ratings are kept, so they are cut from the buckets
after that. The client learns only counts.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dicast._data.columns import UNKNOWN, ItemColumns, RatingColumns
from dicast._data.ratings import even_cuts
from dicast._data.sharded_column import ShardedColumn
from dicast._distributed.exchange import exchange
from dicast._distributed.shards import Shards
from dicast._distributed.tasks import Cluster, Future, Task
from dicast._io import matching
from dicast._io.coding.attributes import first_texts
from dicast._io.coding.repeats import Repeated, resolve_repeats
from dicast._io.columns import ATTRIBUTE
from dicast._io.matching import Distinct
from dicast._io.options import Repeats
from dicast._io.tables import Kind, is_blank
from dicast._utils.arrays import Codes, Floats, Integers, offsets
from dicast._utils.partitions import unzip

BUCKET_SIZE = 2**21  # about how many ratings a bucket has
_TYPES: dict[Kind, list[Any]] = {
    int: [pl.Int64, pl.UInt64],
    float: [pl.Float64],
    bool: [pl.Boolean],
}


class Coding(NamedTuple):
    """What the client has settled."""

    raters: int
    classes: int
    item_kind: Kind
    repeats: Repeats | None
    old_from: int  # the first `row` that is a stored fit's, and so gives way to a new rating


class Shuffled(NamedTuple):
    """The partitions on the workers, and what was found on the way."""

    rows: Sequence[RatingColumns]
    edges: list[int]
    by_item: ItemColumns  # of `ShardedColumn`s
    repeated: Repeated  # among the new ratings
    replaced: Codes  # the raters of whom a new rating has replaced an old one
    attributes: pl.DataFrame | None  # an item's `code`, a `row`, and further columns' values there


class _Counts(NamedTuple):
    """All that the client learns of a bucket."""

    items: int
    ratings: int
    repeated: Repeated
    replaced: Codes
    name_types: list[Any]  # those of `_TYPES` that hold all its names
    has_text: bool
    attributes: pl.DataFrame | None


class _Bucket(NamedTuple):
    """Its items are numbered from zero."""

    rows: RatingColumns
    start: Integers
    items: pl.DataFrame  # each one's `name`, `position` and `text`
    counts: _Counts


def shuffle(cluster: Cluster, frames: Sequence[Future], coding: Coding) -> Shuffled:
    """Partition `frames` of an `item`'s id, a `rater`'s and an `answer`'s code, and a `row`.

    They are in the order of the input, and may have a `text` and further columns.
    """
    buckets = exchange(cluster, frames, _item_keys, BUCKET_SIZE, partial(_coded, coding))
    counts: list[_Counts] = cluster.fetch(
        cluster.submit("count", [(attrgetter("counts"), [bucket]) for bucket in buckets])
    )
    items, ratings = np.cumsum([(0, 0), *(own[:2] for own in counts)], axis=0).T
    cuts = even_cuts(int(ratings[-1]))
    places = np.asarray(np.searchsorted(cuts, ratings, "right"))
    tasks: list[Task] = [
        (partial(_items_at, int(items[at]), cuts[first:last] - ratings[at]), [buckets[at]])
        for at, (first, last) in enumerate(pairwise(places))
    ]
    found = cluster.fetch(cluster.submit("count", tasks))
    edges: list[int] = np.unique(np.concatenate([[0], *found, items[-1:]])).tolist()

    types = (x for x in counts[0].name_types if all(x in own.name_types for own in counts))
    names, has_text = next(types, pl.String), any(own.has_text for own in counts)

    def cut(first: int, last: int) -> Task:
        low, high = np.searchsorted(items, [edges[first], edges[last] - 1], "right")
        own = [edge - int(items[low - 1]) for edge in edges[first : last + 1]]
        return partial(_partitions, own, names), buckets[low - 1 : high]

    rows, columns = unzip(Shards.from_tasks(cluster, len(edges) - 1, cut))
    assert isinstance(columns, Shards)
    by_item: dict[str, Any] = {
        name: ShardedColumn(columns.map(attrgetter(name), columns), edges)
        for name in ("name", "gold", "position", *["text"] * has_text)
    }
    described = [
        own.attributes.with_columns(pl.col("code") + int(first))
        for first, own in zip(items, counts, strict=False)
        if own.attributes is not None
    ]
    return Shuffled(
        rows,
        edges,
        ItemColumns(**by_item),
        Repeated.total([own.repeated.after(int(n)) for n, own in zip(items, counts, strict=False)]),
        np.concatenate([own.replaced for own in counts]),
        pl.concat(described, how="diagonal").sort("row") if described else None,
    )


def _item_keys(frame: pl.DataFrame) -> pl.Series:
    if matching.are_keys(frame["item"]):
        return frame["item"]
    return frame.select(matching.id_key(pl.col("item"))).to_series()


def _coded(coding: Coding, number: int, frame: pl.DataFrame) -> _Bucket:
    ids = Distinct.of(frame["item"])
    codes, names = matching.rank_ids(ids.texts)
    item, row = codes[ids.code], frame["row"].to_numpy()
    given = RatingColumns(item, frame["rater"].to_numpy(), frame["answer"].to_numpy())
    rows, repeated, replaced = _counting(given, row >= coding.old_from, len(names), coding)
    position = np.full(len(names), np.iinfo(np.int64).max)
    np.minimum.at(position, item, row)
    texts = first_texts(frame, item, len(names))
    items = pl.DataFrame({"name": names, "position": position})
    types = [x for x in _TYPES.get(coding.item_kind, []) if not _typed(names, x).has_nulls()]
    described = _attribute_rows(frame.with_columns(code=item))
    return _Bucket(
        rows,
        offsets(rows.item, len(names)),
        items.with_columns(text=pl.lit("") if texts is None else texts),
        _Counts(len(names), len(rows), repeated, replaced, types, texts is not None, described),
    )


def _counting(
    given: RatingColumns, is_old: np.ndarray, items: int, coding: Coding
) -> tuple[RatingColumns, Repeated, Codes]:
    """The sorted ratings that count, what was repeated, and whose old ratings were replaced."""
    shape = items, coding.raters, coding.classes
    if not is_old.any():
        return *resolve_repeats(given, shape, coding.repeats), given.rater[:0]
    old = given.take(is_old)
    new, repeated = resolve_repeats(given.take(~is_old), shape, coding.repeats)
    old_cell, new_cell = (x.item * np.int64(coding.raters) + x.rater for x in (old, new))
    replaced = np.isin(old_cell, new_cell)
    rows = RatingColumns.concat([old.take(~replaced), new]).sorted(shape)
    return rows, repeated, np.unique(old.rater[replaced])


def _typed(names: pl.Series, kind: Any) -> pl.Series:
    return names == "True" if kind == pl.Boolean else names.cast(kind, strict=False)


def _attribute_rows(frame: pl.DataFrame) -> pl.DataFrame | None:
    """For each further column, each item's first value, and a second if it has another."""
    found = []
    for name in (name for name in frame.columns if name.startswith(ATTRIBUTE)):
        rows = frame.select("code", "row", name).filter(~is_blank(frame[name]))
        rows = rows.filter(pl.struct("code", matching.id_key(pl.col(name))).is_first_distinct())
        found.append(rows.group_by("code", maintain_order=True).head(2))
    return pl.concat(found, how="diagonal") if found else None


def _items_at(first: int, cuts: Floats, bucket: _Bucket) -> Integers:
    return first + np.searchsorted(bucket.start, cuts)


def _partitions(
    edges: list[int], name_type: Any, *buckets: _Bucket
) -> list[tuple[RatingColumns, ItemColumns]]:
    """The partitions between `edges`, which count from the first of the buckets' items."""
    firsts, found = np.cumsum([0, *(len(bucket.items) for bucket in buckets)]).tolist(), []
    for first, last in pairwise(edges):
        rows, frames = [], []
        for offset, (own, start, items, _) in zip(firsts, buckets, strict=False):
            low, high = np.clip([first - offset, last - offset], 0, len(items))
            own = own.take(slice(start[low], start[high]))
            rows.append(replace(own, item=own.item + np.int32(offset - first)))
            frames.append(items[np.arange(low, high)])
        name, position, text = pl.concat(frames, rechunk=True)
        columns: dict[str, Any] = {"name": _typed(name, name_type), "text": text}
        gold = np.full(len(name), UNKNOWN, np.int32)
        by_item = ItemColumns(**columns, gold=gold, position=position.to_numpy(writable=True))
        found.append((RatingColumns.concat(rows), by_item))
    return found
