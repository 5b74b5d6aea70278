"""Makes `ShardedRatings` of new ratings, alone or with those of a stored fit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dicast._data.columns import ItemColumns, Name, RaterColumns, RatingColumns
from dicast._data.ratings import BLOCK_SIZE, BaseRatings, Ratings
from dicast._data.sharded import ShardedRatings
from dicast._distributed.parquet import UnshardableError
from dicast._distributed.shuffle import BUCKET_SIZE, Coding, Shuffled, shuffle
from dicast._distributed.tasks import Cluster, Future
from dicast._io import matching
from dicast._io.coding.attributes import attribute_texts, with_attributes, with_row_attributes
from dicast._io.coding.joining import JointNames
from dicast._io.coding.ratings import check_size
from dicast._io.options import Repeats
from dicast._io.stored_shards import ShardFiles, StoredShards
from dicast._io.tables import Kind, Table, Warn, as_text, kind_of
from dicast._utils.arrays import Codes


class Unsorted(NamedTuple):
    """New ratings that are on the workers, but not yet together by item."""

    frames: list[Future]  # as `shuffle` takes them
    by_rater: RaterColumns
    classes: Sequence[Name]
    item_kind: Kind
    repeats: Repeats | None
    end: int  # past their last `row`
    local: Ratings | None = None  # if the client has read them, and so resolved their repeats

    @classmethod
    def sent(cls, cluster: Cluster, ratings: Ratings) -> "Unsorted":
        frame = _frame(ratings.by_rating, ratings.by_item)
        frames = cluster.submit("read", [(frame.clone, [])])
        kind = kind_of(ratings.items[0])
        return cls(
            frames, ratings.by_rater, ratings.classes, kind, "keep", len(ratings.items), ratings
        )


def shard(cluster: Cluster, table: Table, new: Unsorted, warn: Warn) -> ShardedRatings:
    """The `new` ratings alone, which the `table` describes."""
    coding = Coding(len(new.by_rater), len(new.classes), new.item_kind, new.repeats, new.end)
    found = shuffle(cluster, new.frames, coding)
    ratings = _ratings(table, found, found.repeated.attach(new.by_rater), new.classes, warn)
    return _with_read_attributes(ratings, table, found)


def stored_files(cluster: Cluster, old: ShardedRatings) -> ShardFiles:
    """Raises `UnshardableError` unless every worker can read them."""
    assert isinstance(old.shards, StoredShards)
    files, slots = old.shards.files, range(len(cluster.slots))
    if not all(cluster.fetch(cluster.spread("read", [(files.folder.is_dir, []) for _ in slots]))):
        raise UnshardableError("the workers cannot see the stored fit's folder")
    return files


def shard_with_stored(
    cluster: Cluster,
    table: Table,
    new: Unsorted | None,
    old: ShardedRatings,
    files: ShardFiles,
    warn: Warn,
    *,
    declared: bool,
) -> ShardedRatings:
    """Any `new` ratings with the `old` ones, which the workers read from their `files`."""
    kind = kind_of(old.items[0])
    new = new or Unsorted([], RaterColumns(old.raters), old.classes, kind, "keep", 0)
    names = JointNames.of(old, new.by_rater.name, new.classes, declared=declared)
    recode = partial(_recoded, names.new_rater, names.new_class)
    frames = cluster.submit("read", [(recode, [frame]) for frame in new.frames])
    read = partial(_read_stored, files, names.old_rater, names.old_class, new.end)
    count = max(len(cluster.slots), len(old.shards) * BLOCK_SIZE // BUCKET_SIZE)
    runs = [run for run in np.array_split(np.arange(len(old.shards)), count) if len(run)]
    frames += cluster.spread("read", [(partial(read, run.tolist()), []) for run in runs])
    kind = kind if kind is new.item_kind else str
    coding = Coding(len(names.raters), len(names.classes), kind, new.repeats, new.end)
    found = shuffle(cluster, frames, coding)

    by_rater = new.by_rater
    if new.local is None and (pairs := found.repeated.pairs) is not None:
        by_rater = found.repeated._replace(pairs=pairs[:, names.new_rater]).attach(by_rater)
    by_rater = names.by_rater(old.by_rater, by_rater, found.replaced)
    ratings = _ratings(table, found, by_rater, names.classes, warn)
    ratings = _with_gold_of(replace(ratings, ordered=old.ordered), old, names.old_class)
    described: list[BaseRatings] = [old, _with_read_attributes(ratings, table, found)]
    described += [] if new.local is None else [new.local]
    for source in (each for each in described if each.attributes):
        ratings = ratings.with_items_here()
        item = matching.find_ids(map(str, source.items), ratings.items)
        ratings = with_attributes(ratings, attribute_texts(source), item)
    return replace(ratings, grouped_by=old.grouped_by)


def _ratings(
    table: Table, found: Shuffled, by_rater: RaterColumns, classes: Sequence[Name], warn: Warn
) -> ShardedRatings:
    check_size(table.source, found.edges[-1], len(classes))
    found.repeated.warn(found.by_item.name, by_rater.name, warn)
    return ShardedRatings(
        shards=found.rows,
        shard_edges=found.edges,
        by_item=found.by_item,
        by_rater=by_rater,
        classes=classes,
    )


def _with_read_attributes(ratings: ShardedRatings, table: Table, found: Shuffled) -> ShardedRatings:
    """Further columns are kept on the client, so the items come here if they have any."""
    if (rows := found.attributes) is None:
        return ratings
    item = rows["code"].to_numpy()
    return with_row_attributes(ratings.with_items_here(), table._replace(columns=rows), item)


def _with_gold_of(ratings: ShardedRatings, old: ShardedRatings, code: Codes) -> ShardedRatings:
    """With the `old` gold, whose class c now has the `code[c]`. The items keep their order."""
    known = old.by_item.take(old.gold_items)
    items = matching.find_ids(map(str, known.name), ratings.items).astype(np.int64)
    selected = np.zeros(len(items), bool) if known.selected is None else known.selected
    return ratings.with_gold_labels(items, code[known.gold], selected)


def _frame(rows: RatingColumns, items: ItemColumns) -> pl.DataFrame:
    names: Any = items.name
    by_item = {"item": as_text(names)[0], "row": pl.Series(items.position, dtype=pl.Int64)}
    if items.text is not None:
        by_item["text"] = pl.Series(items.text, dtype=pl.String)
    return pl.DataFrame(by_item)[rows.item].with_columns(rater=rows.rater, answer=rows.answer)


def _recoded(rater: Codes, answer: Codes, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        rater=rater[frame["rater"].to_numpy()], answer=answer[frame["answer"].to_numpy()]
    )


def _read_stored(
    files: ShardFiles, rater: Codes, answer: Codes, first_row: int, numbers: list[int]
) -> pl.DataFrame:
    frames = []
    for number in numbers:
        found = files.items(number)
        items = ItemColumns(found["name"], found["gold"], found["position"], text=found.get("text"))
        frames.append(_frame(files.ratings(number), items))
    return _recoded(rater, answer, pl.concat(frames)).with_columns(pl.col("row") + first_row)
