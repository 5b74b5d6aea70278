"""Ratings as integer codes: who gave which answer to which item.

There are three types, by where the ratings are. Only the first has the arrays `item`, `rater` and
`answer`, so reading those from another is a type error.

| type             | the ratings are                   | is a                 |
|------------------|-----------------------------------|----------------------|
| `Ratings`        | in this process                   | `PartitionedRatings` |
| `ShardedRatings` | wherever their partitions are     | `PartitionedRatings` |
| `RatingsDigest`  | summed up, and in files or gone   | `BaseRatings`        |

Readers hand out codes in sorted order of the names, and ratings are sorted by code, so no model can
see the order of the input's rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from dicast._data.answers import Answers
from dicast._data.columns import UNKNOWN, ItemColumns, Name, RaterColumns, RatingColumns, TimeKind
from dicast._data.posterior import LabelProbabilities
from dicast._data.sharded_column import (
    ShardedColumn,
    map_rows,
    rows_other_than,
    split_rows,
    with_rows,
)
from dicast._utils.arrays import Codes, Flags, Floats, Integers, offsets, stable_order
from dicast._utils.partitions import map_partitions, reduce_partitions, unzip

BLOCK_SIZE = 2**17
"""Ratings in a partition. Random streams are keyed by partition, so seeded results depend on it."""

Kind = TypeVar("Kind", bound="BaseRatings")
Partitioned = TypeVar("Partitioned", bound="PartitionedRatings")


class Block(NamedTuple):
    """A partition as compiled code takes it. Its items are numbered from zero."""

    first: int  # the first item's code in the whole
    start: Integers  # item n's ratings are start[n]:start[n + 1] of `rater` and `answer`
    rater: Codes
    answer: Codes
    gold: Codes
    rater_start: Integers  # the same ratings again, grouped by rater
    rated_item: Codes
    rated_answer: Codes
    guess: Floats  # item x class: where a fit is to start, or no rows for the vote


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseRatings(Answers, ABC):
    """All that is known of the items, raters and classes. Nothing changes it once it is made."""

    classes: Sequence[Name]
    ordered: bool = False  # the classes are grades
    feature_columns: Sequence[str] | None = None  # the features' names, if they came with any
    time_kind: TimeKind | None = None  # None if the ratings have no times

    @property
    def gold(self) -> Codes:
        return self.by_item.gold

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of items, raters and classes."""
        return len(self.items), len(self.raters), len(self.classes)

    @property
    def has_sharded_items(self) -> bool:
        """Whether the items' columns are `ShardedColumn`s."""
        return isinstance(self.by_item.name, ShardedColumn)

    @cached_property
    def gold_items(self) -> Integers:
        """The items that have a gold label."""
        gold: Any = self.gold
        if isinstance(gold, ShardedColumn) and gold.held is not None:  # a fit holds all its gold
            return np.asarray(gold.held.rows[gold.held.values != UNKNOWN])
        return rows_other_than(gold, UNKNOWN)

    @cached_property
    def random_gold(self) -> Integers:
        """The items whose gold labels are a random sample."""
        known, selected = self.gold_items, self.by_item.selected
        return known if selected is None else known[~selected[known]]

    def with_gold_labels(self, items: Integers, labels: Codes, selected: Flags) -> Self:
        """With these gold labels for distinct `items`, which are in ascending order."""
        chosen = self.by_item.selected
        if chosen is None:
            chosen = map_rows(partial(np.zeros_like, dtype=bool), self.gold)
        return self.with_item_columns(
            gold=with_rows(self.gold, items, labels), selected=with_rows(chosen, items, selected)
        )

    def with_items_here(self) -> Self:
        return replace(self, by_item=self.by_item.gathered()) if self.has_sharded_items else self

    def starting_at(self, labels: LabelProbabilities | None) -> Self:
        """With the `labels` at which a fit is to start, or without any."""
        classes, probabilities = labels or (None, None)
        return self.with_item_columns(guess=classes, guess_probability=probabilities)

    @property
    @abstractmethod
    def counts(self) -> "Counts": ...

    @property
    def per_rater(self) -> Integers:
        """How many ratings each rater gave."""
        return self.counts.per_rater

    @property
    def per_class(self) -> Integers:
        """How many times each class was the answer."""
        return self.counts.per_class

    def __len__(self) -> int:
        """The number of ratings."""
        return int(self.per_class.sum())

    @abstractmethod
    def rows_of(self, items: Integers) -> RatingColumns:
        """The ratings of some `items`, which are in ascending order."""

    def take_items(self, items: Integers) -> "Ratings":
        """Some `items`, which are in ascending order, and their ratings as a set of their own."""
        rows = self.rows_of(items)
        rows = replace(rows, item=np.searchsorted(items, rows.item).astype(np.int32))
        return self.convert(
            Ratings, by_item=self.by_item.take(items), by_rating=rows.sorted(self.shape)
        )

    def without_gold(self) -> Self:
        return self.with_item_columns(gold=np.full_like(self.gold, UNKNOWN))

    def convert(self, kind: type[Kind], **changes: Any) -> Kind:
        """Ratings of another `kind` with these items, raters and classes, but for `changes`."""
        shared = {name: getattr(self, name) for name in BaseRatings.__dataclass_fields__}
        return kind(**shared | changes)


class Counts(NamedTuple):
    """The numbers of ratings."""

    per_rater: Integers
    per_class: Integers

    @classmethod
    def of(cls, shape: tuple[int, int, int], rows: RatingColumns) -> "Counts":
        _, raters, classes = shape
        return cls(
            np.bincount(rows.rater, minlength=raters), np.bincount(rows.answer, minlength=classes)
        )


class PartitionedRatings(BaseRatings):
    """Ratings that `map_partitions` and `reduce_partitions` can work on, wherever they are."""

    @property
    @abstractmethod
    def per_item(self) -> Integers:
        """How many ratings each item has."""

    @property
    @abstractmethod
    def edges(self) -> list[int]:
        """Partition n has the items from `edges[n]` up to `edges[n + 1]`."""

    @property
    @abstractmethod
    def partitions(self) -> Sequence["Ratings"]:
        """Runs of items with about `BLOCK_SIZE` ratings each, and numbers in place of names."""

    @abstractmethod
    def map_rows(self, change: Callable[[RatingColumns], RatingColumns]) -> Self:
        """With the `change` made to the ratings, each of which must keep its item."""

    @cached_property
    def blocks(self) -> Sequence[Block]:
        return map_partitions(Ratings.block, self.partitions)

    @cached_property
    def rated_items(self) -> int:
        """How many items have a rating."""
        sizes = map_partitions(attrgetter("per_item"), self.partitions)
        return int(reduce_partitions(map_partitions(np.count_nonzero, sizes)))

    def split_items(self, values: np.ndarray) -> Sequence[np.ndarray]:
        """`values`, which have items first, cut as the `partitions` are."""
        return split_rows(values, self.edges)

    def join_labels(self, parts: Sequence[LabelProbabilities]) -> LabelProbabilities:
        """The partitions' labels as one, which is sharded if the items are."""
        if not self.has_sharded_items:
            return LabelProbabilities.joined(parts)
        columns: list[Any] = list(unzip(parts))
        return LabelProbabilities._make(ShardedColumn(each, self.edges) for each in columns)

    def with_classes(self, classes: Sequence[Name], code: Codes) -> Self:
        """With more `classes`, among which each present class c has the `code[c]`."""
        gold = map_rows(np.append(code, np.int32(UNKNOWN)).take, self.gold)
        recode = partial(RatingColumns.with_class_codes, code=code, classes=len(classes))
        return replace(self.with_item_columns(gold=gold), classes=classes).map_rows(recode)

    def _partition(self, first: int, by_item: ItemColumns, rows: RatingColumns) -> "Ratings":
        return Ratings(
            by_rating=rows,
            by_item=by_item,
            by_rater=self.by_rater.partition(0, len(self.raters)),
            classes=range(len(self.classes)),
            ordered=self.ordered,
            time_kind=self.time_kind,
            first=first,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Ratings(PartitionedRatings):
    """Ratings that are all in this process."""

    by_rating: RatingColumns
    first: int = 0  # in a partition, the first item's code in the whole

    @classmethod
    def of(
        cls,
        codes: Sequence[np.ndarray],
        names: tuple[Sequence[Name], Sequence[Name], Sequence[Name]],
        gold: Codes | None = None,
    ) -> "Ratings":
        """From item, rater and answer `codes` in any order, and the `names` that they stand for."""
        items, raters, classes = names
        by_item = ItemColumns.named(items)
        return cls(
            by_rating=RatingColumns(*codes).sorted((len(items), len(raters), len(classes))),
            by_item=by_item if gold is None else replace(by_item, gold=gold),
            by_rater=RaterColumns(raters),
            classes=classes,
        )

    @property
    def item(self) -> Codes:
        return self.by_rating.item

    @property
    def rater(self) -> Codes:
        return self.by_rating.rater

    @property
    def answer(self) -> Codes:
        return self.by_rating.answer

    @property
    def guess(self) -> LabelProbabilities | None:
        """Where a fit is to start, if not at the vote."""
        classes, chances = self.by_item.guess, self.by_item.guess_probability
        return None if classes is None or chances is None else LabelProbabilities(classes, chances)

    def __len__(self) -> int:
        return len(self.item)

    @cached_property
    def counts(self) -> Counts:
        return Counts.of(self.shape, self.by_rating)

    @cached_property
    def start(self) -> Integers:
        """Item n's ratings are those from `start[n]` up to `start[n + 1]`."""
        return offsets(self.item, len(self.items))

    @property
    def per_item(self) -> Integers:
        return np.diff(self.start)

    @cached_property
    def edges(self) -> list[int]:
        return partition_edges(self.start)

    @cached_property
    def partitions(self) -> Sequence["Ratings"]:
        return [self.partition(first, last) for first, last in pairwise(self.edges)]

    def partition(self, first: int, last: int) -> "Ratings":
        """The items from `first` up to `last`, numbered from zero."""
        rows = self.by_rating.take(slice(self.start[first], self.start[last]))
        if first:
            rows = replace(rows, item=rows.item - np.int32(first))
        return self._partition(self.first + first, self.by_item.partition(first, last), rows)

    def rows_of(self, items: Integers) -> RatingColumns:
        if len(items) == 1:  # the report asks for one at a time
            return self.by_rating.take(slice(*self.start[items[0] : items[0] + 2]))
        return self.by_rating.take(np.flatnonzero(np.isin(self.item, items)))

    def map_rows(self, change: Callable[[RatingColumns], RatingColumns]) -> Self:
        return replace(self, by_rating=change(self.by_rating))

    def take_ratings(self, rows: np.ndarray) -> "Ratings":
        """Some `rows`, in ascending order. Every item and rater stays, even without a rating."""
        return replace(self, by_rating=self.by_rating.take(rows))

    def with_raters(self, by_rater: RaterColumns, code: np.ndarray) -> "Ratings":
        """With other raters, among whom each present rater r has the `code[r]`."""
        rows = replace(self.by_rating, rater=code[self.rater])
        shape = len(self.items), len(by_rater), len(self.classes)
        return replace(self, by_rater=by_rater, by_rating=rows.sorted(shape))

    def votes(self, weights: Floats | None = None, *, soft: bool = False) -> Floats:
        """Item x class: the sum of the raters' `weights`. A `soft` vote is by probability."""
        items, _, classes = self.shape
        weight = np.ones(len(self)) if weights is None else weights[self.rater]
        if soft and (probabilities := self.by_rating.probabilities) is not None:
            return np.column_stack(
                [np.bincount(self.item, weight * p, items) for p in probabilities.T]
            )
        cell = self.item.astype(np.int64) * classes + self.answer
        return np.bincount(cell, weight, items * classes).reshape(items, classes).astype(np.float64)

    def block(self) -> Block:
        order, guess = stable_order(self.rater, len(self.raters)), self.guess
        return Block(
            first=self.first,
            start=self.start,
            rater=self.rater,
            answer=self.answer,
            gold=self.gold,
            rater_start=offsets(self.rater, len(self.raters)),
            rated_item=self.item[order],
            rated_answer=self.answer[order],
            guess=np.empty((0, 0)) if guess is None else guess.dense(len(self.classes)),
        )


def partition_edges(start: Integers, count: int | None = None) -> list[int]:
    """Where to cut items, whose ratings begin at `start`, into partitions of about equal size."""
    cuts = np.searchsorted(start, even_cuts(int(start[-1]), count))
    return list(np.unique([0, *cuts, len(start) - 1]).tolist())


def even_cuts(ratings: int, count: int | None = None) -> Floats:
    """After how many `ratings` each partition but the first would begin, were they all equal."""
    return np.linspace(0, ratings, (count or max(-(-ratings // BLOCK_SIZE), 1)) + 1)[1:-1]


def count_votes(block: Block, classes: int) -> Floats:
    """How many raters gave each of the block's items each class."""
    items = len(block.gold)
    cell = np.repeat(np.arange(items) * classes, np.diff(block.start)) + block.answer
    return np.bincount(cell, minlength=items * classes).reshape(items, classes).astype(np.float64)


def with_gold(probabilities: Floats, gold: Codes) -> Floats:
    """Item x class `probabilities`, with certainty for each gold label."""
    known = gold[:, None] == np.arange(probabilities.shape[1])
    return np.where(gold[:, None] == UNKNOWN, probabilities, known)


def vote_shares(block: Block, classes: int) -> Floats:
    """Each item's share of votes for each class; a gold label gets all of them."""
    votes = count_votes(block, classes)
    votes[block.start[1:] == block.start[:-1]] = 1.0
    return with_gold(votes / votes.sum(axis=1, keepdims=True), block.gold)


def initial_probabilities(block: Block, classes: int) -> Floats:
    """Where a fit starts: at an earlier fit's probabilities, or else at the vote."""
    return with_gold(block.guess, block.gold) if len(block.guess) else vote_shares(block, classes)
