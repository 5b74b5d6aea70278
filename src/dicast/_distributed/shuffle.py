"""Moves ratings among the workers until each holds whole partitions of the items.

The partitions' edges depend on how many repeated ratings are kept, which is known only once an
item's ratings are together. So each group of files is split into a chunk for each bucket of items,
the chunks of a bucket are joined and its repeats resolved, and the partitions are cut from buckets.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from dicast._data.columns import RatingColumns
from dicast._data.ratings import partition_edges
from dicast._distributed.parquet import Content, Lookup
from dicast._distributed.shards import Shards
from dicast._distributed.tasks import Cluster, Future, Task
from dicast._io import matching
from dicast._io.coding.repeats import Repeated, resolve_repeats
from dicast._io.options import Repeats
from dicast._utils.arrays import Codes

_BUCKET_SIZE = 2**22  # about how many ratings a bucket has

_Bucket = tuple[RatingColumns, Repeated]


class Coding(NamedTuple):
    """The codes and settings that the client has chosen."""

    raters: Lookup
    classes: list[str]
    shape: tuple[int, int, int]
    repeats: Repeats | None
    rows: int  # repeats included


class Shuffled(NamedTuple):
    """The partitions on the workers, the items at which they begin, and the repeats found."""

    rows: Sequence[RatingColumns]
    edges: list[int]
    repeated: Repeated


def shuffle(
    cluster: Cluster, contents: Sequence[Future], items: Future, coding: Coding
) -> Shuffled:
    """Partition the ratings in `contents`, whose items are coded by the `Lookup` in `items`."""
    count = max(len(cluster.slots), coding.rows // _BUCKET_SIZE)
    bounds = np.unique(np.linspace(0, coding.shape[0], count + 1).astype(np.int64))
    split = partial(_split, coding, bounds)
    splits = cluster.submit("split", [(split, [content, items]) for content in contents])
    # Files that are already partitioned by item leave most chunks empty, and those are not moved.
    filled = np.array(cluster.fetch(cluster.submit("split", [(_filled, [one]) for one in splits])))
    wanted = np.argwhere(filled.T)  # rows of (bucket, group)
    takes = [(itemgetter(int(bucket)), [splits[group]]) for bucket, group in wanted]
    chunks = cluster.submit("chunk", takes)
    join, ends = (
        partial(_join_chunks, coding),
        np.searchsorted(wanted[:, 0], np.arange(len(bounds))),
    )
    buckets = cluster.spread("bucket", [(join, chunks[slice(*span)]) for span in pairwise(ends)])
    counted = cluster.fetch(cluster.submit("count", [(_counted, [bucket]) for bucket in buckets]))
    edges = partition_edges(np.append(0, np.concatenate([sizes for sizes, _ in counted]).cumsum()))

    def cut(first: int, last: int) -> Task:
        low, high = np.searchsorted(bounds, [edges[first], edges[last] - 1], "right")
        return partial(_partitions, edges[first : last + 1]), buckets[low - 1 : high]

    repeated = Repeated.total([found for _, found in counted])
    return Shuffled(Shards.from_tasks(cluster, len(edges) - 1, cut), edges, repeated)


def _split(
    coding: Coding, bounds: np.ndarray, content: Content, items: Lookup
) -> list[RatingColumns]:
    """The coded ratings as a chunk for each bucket, in the order of the input."""
    ids, raters, labels = content[:3]
    if not len(ids.code):
        return [RatingColumns(ids.code, raters.code, labels.code)] * (len(bounds) - 1)
    codes = items.of(ids.texts)
    bucket_of_id = np.searchsorted(bounds[1:], codes, "right")
    bucket = bucket_of_id.astype(np.min_scalar_type(len(bounds)))[ids.code]
    order, ends = np.argsort(bucket, kind="stable"), np.bincount(bucket, minlength=len(bounds) - 1)
    item, rater = codes[ids.code], coding.raters.of(raters.texts)[raters.code]
    answer = matching.find_labels(labels.texts, coding.classes)[labels.code]
    chunks = np.split(order, ends.cumsum()[:-1])
    return [RatingColumns(item[chunk], rater[chunk], answer[chunk]) for chunk in chunks]


def _filled(chunks: list[RatingColumns]) -> list[bool]:
    return [len(chunk.item) > 0 for chunk in chunks]


def _join_chunks(coding: Coding, *chunks: RatingColumns) -> _Bucket:
    return resolve_repeats(RatingColumns.concat(chunks), coding.shape, coding.repeats)


def _counted(bucket: _Bucket) -> tuple[Codes, Repeated]:
    """How many ratings each item of the bucket has, and the bucket's repeats."""
    rows, repeated = bucket
    return np.bincount(rows.item - rows.item[0]).astype(np.int32), repeated


def _partitions(edges: list[int], *buckets: _Bucket) -> list[RatingColumns]:
    """The partitions between `edges`, each with its items counted from zero."""
    rows = RatingColumns.concat([rows for rows, _ in buckets])
    spans = (slice(*ends) for ends in pairwise(np.searchsorted(rows.item, edges)))
    return [
        RatingColumns(
            rows.item[span] - np.int32(first), rows.rater[span].copy(), rows.answer[span].copy()
        )
        for first, span in zip(edges, spans, strict=False)
    ]
