"""Ratings that are not all in this process: on a cluster's workers, or in files with a digest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from dicast._data.columns import NO_RATINGS, ItemColumns, RatingColumns
from dicast._data.findings import Interval
from dicast._data.label_summary import LabelSummary
from dicast._data.ratings import BaseRatings, Counts, PartitionedRatings, Ratings
from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.errors import InputError
from dicast._utils.partitions import map_partitions, reduce_partitions


@dataclass(frozen=True, eq=False, kw_only=True)
class ShardedRatings(PartitionedRatings):
    """Ratings that exist only as partitions, which may be on a cluster's workers or in files."""

    shards: Sequence[RatingColumns]  # each partition's ratings, with its items numbered from zero
    shard_edges: list[int]

    @property
    def edges(self) -> list[int]:
        return self.shard_edges

    @cached_property
    def counts(self) -> Counts:
        return reduce_partitions(map_partitions(partial(Counts.of, self.shape), self.shards))

    @cached_property
    def per_item(self) -> Integers:
        return np.concatenate(list(map_partitions(attrgetter("per_item"), self.partitions)))

    @cached_property
    def partitions(self) -> Sequence[Ratings]:
        fill = partial(_filled, self._partition(0, ItemColumns.named(()), NO_RATINGS))
        return map_partitions(fill, self.edges[:-1], self.by_item.split(self.edges), self.shards)

    def rows_of(self, items: Integers) -> RatingColumns:
        wanted = np.split(items, np.searchsorted(items, self.edges[1:-1]))
        return RatingColumns.concat(list(map_partitions(_rows_of, self.partitions, wanted)))

    def map_rows(self, change: Callable[[RatingColumns], RatingColumns]) -> Self:
        return replace(self, shards=map_partitions(change, self.shards))


def rewrite_partitions(
    ratings: PartitionedRatings, change: Callable[[Ratings], Ratings], **changes: Any
) -> ShardedRatings:
    """The ratings after a `change` to each partition, and with `changes` to the whole's fields."""
    shards = map_partitions(partial(_rows_after, change), ratings.partitions)
    return ratings.convert(ShardedRatings, shards=shards, shard_edges=ratings.edges, **changes)


def _filled(empty: Ratings, first: int, by_item: ItemColumns, rows: RatingColumns) -> Ratings:
    return replace(empty, first=first, by_item=by_item, by_rating=rows)


def _rows_after(change: Callable[[Ratings], Ratings], partition: Ratings) -> RatingColumns:
    return change(partition).by_rating


def _rows_of(partition: Ratings, items: Integers) -> RatingColumns:
    """Both the `items` and the result have the codes of the whole."""
    rows = partition.rows_of(items - partition.first)
    return replace(rows, item=rows.item + np.int32(partition.first))


class PairCounts(NamedTuple):
    """Rater x rater matrices, each counted on the items that both raters rated."""

    raters: Integers  # those who are compared, the busiest first
    shared: Codes
    first_wrong: Codes  # items on which the row's rater differs from the label
    both_wrong: Codes


class ConfusionCounts(NamedTuple):
    """Entries of the raters' confusion matrices, sorted by rater."""

    rater: Integers
    true: Integers
    answer: Integers
    ratings: Floats  # the expected number in the entry, with pseudo-counts
    row_total: Floats
    variance: Floats  # of their ratio, because the labels are uncertain


@dataclass(frozen=True, eq=False, kw_only=True)
class RatingsDigest(BaseRatings):
    """What a fit keeps of `ShardedRatings`: all that its results need from passes over them."""

    kept_rows: RatingColumns  # those of the few items that the report shows or checks
    rating_counts: Counts
    uninformative: str | None  # why the ratings cannot tell good raters from bad, if they cannot
    alpha: float | None  # Krippendorff's
    pairs: PairCounts
    confusions: ConfusionCounts  # empty if the model's own say all that is needed
    labels: LabelSummary
    chance_accuracy: Floats  # what each rater's answers would score if shuffled among the items
    agreement: dict[str, Interval] | None  # earlier releases did not store it
    shards: Sequence[RatingColumns] = ()  # as in `ShardedRatings`, if the fit has them in files
    shard_edges: Sequence[int] = ()

    @property
    def counts(self) -> Counts:
        return self.rating_counts

    def rows_of(self, items: Integers) -> RatingColumns:
        if not np.isin(items, self.kept_rows.item).all():  # a sharded fit has no unrated item
            raise _not_kept("This")
        return self.kept_rows.take(np.isin(self.kept_rows.item, items))


def require_all(ratings: Ratings | RatingsDigest, task: str) -> Ratings | ShardedRatings:
    """The `ratings` for a `task` that needs every one, or an error if the fit has not kept them."""
    if isinstance(ratings, Ratings):
        return ratings
    if not ratings.shards:
        raise _not_kept(task)
    edges = list(ratings.shard_edges)
    return ratings.convert(ShardedRatings, shards=ratings.shards, shard_edges=edges)


def all_here(ratings: Ratings | ShardedRatings) -> Ratings:
    """With every rating and every item in this process."""
    if isinstance(ratings, Ratings):
        return ratings
    parts = zip(ratings.edges, ratings.shards, strict=False)
    rows = [replace(own, item=own.item + np.int32(first)) for first, own in parts]
    return ratings.with_items_here().convert(Ratings, by_rating=RatingColumns.concat(rows))


def _not_kept(task: str) -> InputError:
    return InputError(
        f"{task} needs all the ratings. A sharded fit has them in the folder 'shards' beside its "
        "fit.nc, and this one has no such folder. Fit again, and keep the result as a folder."
    )
