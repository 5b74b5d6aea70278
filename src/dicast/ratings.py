"""Ratings as integer codes, indexed by item and by rater."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dicast.numerics.arrays import Codes, Flags, Floats, Integers, Singles, offsets

Name = str | int | float | bool
"""An id or a label as the user spelled it: text from a file, or a value from a frame."""

UNKNOWN = -1
"""The gold label of an item that has none."""

BLOCK_SIZE = 2**17
"""Ratings in a block. Random streams are keyed by block, so this is part of what a seed means."""


class Block(NamedTuple):
    """The ratings of a run of consecutive items, which it numbers from zero."""

    first: int
    start: Integers  # item n's ratings are start[n]:start[n + 1] of `rater` and `answer`
    rater: Codes
    answer: Codes
    gold: Codes
    rater_start: Integers  # the same ratings again, grouped by rater
    rated_item: Codes
    rated_answer: Codes
    guess: Floats  # item x class: where a fit is to start, or no rows for the vote


@dataclass(frozen=True, eq=False)
class Ratings:
    """Who gave which answer to which item. Nothing changes it once it is made.

    Readers hand out codes in sorted order of the names, and `of` sorts the ratings by code, so no
    model can see the order of the input's rows. Only `appearance` recalls it, for the output.
    """

    items: Sequence[Name]
    raters: Sequence[Name]
    classes: Sequence[Name]
    item: Codes
    rater: Codes
    answer: Codes
    gold: Codes
    appearance: Integers
    selected: Flags | None = None  # item: gold that is no random sample
    family: Codes | None = None  # rater; one in no family has a code to themselves
    soft: Singles | None = None  # rating x class: probabilities, whose likeliest is the `answer`
    ordered: bool = False  # the classes are grades
    guess: Floats | None = None  # item x class: where a fit is to start
    texts: Sequence[str] | None = None  # item: for the report alone

    @classmethod
    def of(
        cls,
        codes: tuple[np.ndarray, np.ndarray, np.ndarray],
        names: tuple[Sequence[Name], Sequence[Name], Sequence[Name]],
        gold: Codes | None = None,
        appearance: Integers | None = None,
        soft: Singles | None = None,
    ) -> "Ratings":
        """Ratings from item, rater and answer codes in any order, and the names they stand for."""
        items = len(names[0])
        order = np.lexsort(codes[::-1])
        item, rater, answer = (column[order].astype(np.int32) for column in codes)
        gold = np.full(items, UNKNOWN, np.int32) if gold is None else gold
        appearance = np.arange(items) if appearance is None else appearance
        soft = None if soft is None else soft[order]
        return cls(*names, item, rater, answer, gold, appearance, soft=soft)

    def keeping(
        self, rows: np.ndarray, rater: np.ndarray, raters: Sequence[Name], family: Codes | None
    ) -> "Ratings":
        """Some `rows`, with new codes for their raters. Every item stays, rated or not."""
        order = np.lexsort((self.answer[rows], rater, self.item[rows]))
        rows, rater = rows[order], rater[order].astype(np.int32)
        soft = None if self.soft is None else self.soft[rows]
        columns = {"item": self.item[rows], "rater": rater, "answer": self.answer[rows]}
        return replace(self, raters=raters, family=family, soft=soft, **columns)

    def of_items(self, items: Integers) -> "Ratings":
        """The ratings of some `items`, in ascending order, as a set of their own."""
        rows = np.flatnonzero(np.isin(self.item, items))
        codes = np.searchsorted(items, self.item[rows]), self.rater[rows], self.answer[rows]
        names = [self.items[item] for item in items], self.raters, self.classes
        soft = None if self.soft is None else self.soft[rows]
        part = Ratings.of(codes, names, self.gold[items], soft=soft)
        return replace(part, family=self.family, ordered=self.ordered)

    def __len__(self) -> int:
        return len(self.item)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of items, raters and classes."""
        return len(self.items), len(self.raters), len(self.classes)

    @cached_property
    def start(self) -> Integers:
        """Item n's ratings are those from `start[n]` up to `start[n + 1]`."""
        return offsets(self.item, len(self.items))

    @cached_property
    def per_rater(self) -> Integers:
        """How many ratings each rater gave."""
        return np.bincount(self.rater, minlength=len(self.raters))

    @cached_property
    def per_class(self) -> Integers:
        """How many times each class was the answer."""
        return np.bincount(self.answer, minlength=len(self.classes))

    @cached_property
    def random_gold(self) -> Integers:
        """The items whose gold labels are a random sample."""
        known = self.gold != UNKNOWN
        return np.flatnonzero(known if self.selected is None else known & ~self.selected)

    def votes(self, weights: Floats | None = None, *, soft: bool = False) -> Floats:
        """Item x class: the sum of the raters' `weights`, by answer or by `soft` probabilities."""
        items, _, classes = self.shape
        weight = np.ones(len(self)) if weights is None else weights[self.rater]
        if soft and self.soft is not None:
            return np.column_stack([np.bincount(self.item, weight * p, items) for p in self.soft.T])
        cell = self.item.astype(np.int64) * classes + self.answer
        return np.bincount(cell, weight, items * classes).reshape(items, classes).astype(np.float64)

    @cached_property
    def blocks(self) -> list[Block]:
        """The items in blocks of about `BLOCK_SIZE` ratings."""
        return self.split(-(-len(self) // BLOCK_SIZE))

    def split(self, count: int) -> list[Block]:
        """The items in at most `count` blocks with about equal numbers of ratings."""
        cuts = np.searchsorted(self.start, np.linspace(0, len(self), count + 1)[1:-1])
        edges = np.unique([0, *cuts, len(self.items)]).tolist()
        return [self._block(first, last) for first, last in pairwise(edges)]

    def _block(self, first: int, last: int) -> Block:
        rows = slice(self.start[first], self.start[last])
        by_rater = np.argsort(self.rater[rows], kind="stable")
        return Block(
            first=first,
            start=self.start[first : last + 1] - self.start[first],
            rater=self.rater[rows],
            answer=self.answer[rows],
            gold=self.gold[first:last],
            rater_start=offsets(self.rater[rows], len(self.raters)),
            rated_item=self.item[rows][by_rater] - np.int32(first),
            rated_answer=self.answer[rows][by_rater],
            guess=np.empty((0, 0)) if self.guess is None else self.guess[first:last],
        )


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


def first_guess(block: Block, classes: int) -> Floats:
    """Where a fit starts: at an earlier fit's probabilities, or else at the vote."""
    return with_gold(block.guess, block.gold) if len(block.guess) else vote_shares(block, classes)
