"""Pairs of ratings of the same item, grouped by the pair of raters who gave them."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.ratings import PartitionedRatings, Ratings
from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.partitions import map_partitions, reduce_partitions, unzip

_MOST_PAIRS = 1_000_000  # past this, a random sample of the items stands for them all
_MOST_RATINGS_AN_ITEM = 300  # and likewise of an item's ratings


class Pairs(NamedTuple):
    """The pairs of ratings in one partition."""

    sample: Ratings
    rows: Codes  # 2 x pair of ratings in the sample
    group: Codes  # of each pair of ratings: its pair of raters, numbered within the partition

    def sum_by_pair(self, values: np.ndarray) -> Floats:
        """For each pair of raters, the sum of `values`, one for each pair of ratings."""
        return np.asarray(np.bincount(self.group, values), np.float64)

    def agree(self) -> np.ndarray:
        return np.asarray(self.sample.answer[self.rows[0]] == self.sample.answer[self.rows[1]])


class Overlaps(NamedTuple):
    """The pairs of raters who meet in any partition."""

    pairs: Sequence[Pairs]
    indices: list[Codes]  # for each partition: where its pairs of raters stand among these
    raters: Codes  # 2 x pair of raters, in order; the same one twice for repeats
    shared: Floats  # pair of raters: their pairs of ratings
    rated: Floats  # rater: their ratings in the sample

    @classmethod
    def of(
        cls, ratings: PartitionedRatings, rng: Generator, *, selected: bool = True
    ) -> "Overlaps":
        """Items with selected gold take part only if `selected`."""
        count = reduce_partitions(
            map_partitions(partial(_count_pairs, selected), ratings.partitions)
        )
        pair_up = partial(_pair_up, selected, _MOST_PAIRS / max(count, 1))
        pairs, found = unzip(map_partitions(pair_up, ratings.partitions, seeds_for(ratings, rng)))
        by_pair, by_rater = unzip(found)
        (keys, shared), rated = zip(*by_pair, strict=True), reduce_partitions(by_rater)
        distinct = np.sort(np.concatenate(keys))
        distinct = distinct[np.diff(distinct, prepend=-1) > 0]
        indices = [np.searchsorted(distinct, own).astype(np.int32) for own in keys]
        raters = np.array(np.divmod(distinct, len(ratings.raters)), np.int32)
        overlaps = cls(pairs, indices, raters, np.empty(0), rated.astype(np.float64))
        return overlaps._replace(shared=overlaps.sum_by_pair(shared))

    def sum_by_pair(self, by_partition: Sequence[np.ndarray]) -> Floats:
        """The sums of the partitions' values, which have their pairs of raters first."""
        parts = list(by_partition)
        sums = np.zeros((self.raters.shape[1], *parts[0].shape[1:]))
        for index, values in zip(self.indices, parts, strict=True):
            sums[index] += values
        return sums

    def by_rater(self, values: Floats) -> Floats:
        """For each rater, the sum of `values` over their pairs."""
        return np.asarray(
            sum(np.bincount(own, values, len(self.rated)) for own in self.raters), float
        )


def seeds_for(ratings: PartitionedRatings, rng: Generator) -> list[int]:
    """One for each partition. Unlike a generator, a seed gives the same if work is repeated."""
    return list(rng.integers(2**63, size=len(ratings.partitions)).tolist())


def _sizes(selected: bool, partition: Ratings) -> Integers:
    size = np.minimum(partition.per_item, _MOST_RATINGS_AN_ITEM)
    return np.asarray(
        size
        if selected or partition.by_item.selected is None
        else size * ~partition.by_item.selected
    )


def _count_pairs(selected: bool, partition: Ratings) -> int:
    size = _sizes(selected, partition)
    return int((size * (size - 1) // 2).sum())


def _pair_up(
    selected: bool, share: float, partition: Ratings, seed: int
) -> tuple[Pairs, tuple[tuple[Integers, Codes], Integers]]:
    """Also a key for each pair of raters, their pairs of ratings, and each rater's ratings."""
    rng, size = np.random.default_rng(seed), _sizes(selected, partition)
    if share < 1:
        size *= rng.random(len(size)) < share
    rows = np.flatnonzero(size[partition.item])
    if len(rows) > size.sum():
        item = partition.item[rows]
        shuffled = rows[np.lexsort((rng.random(len(rows)), item))]
        rows = np.sort(shuffled[rows - partition.start[item] < size[item]])
    if len(rows) < len(partition):
        partition = partition.take_ratings(rows)
    later = np.repeat(size.cumsum(), size) - np.arange(len(partition)) - 1
    first = np.repeat(np.arange(len(partition), dtype=np.int32), later)
    second = first + 1 + np.arange(len(first)) - np.repeat(later.cumsum() - later, later)
    key = partition.rater[first].astype(np.int64) * len(partition.raters) + partition.rater[second]
    keys, group, shared = np.unique(key, return_inverse=True, return_counts=True)
    pairs = Pairs(partition, np.array([first, second], np.int32), group.astype(np.int32))
    return pairs, ((keys, shared.astype(np.int32)), partition.per_rater)
