"""Ratings that exist only as parts, which may be on a cluster's workers."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dicast.numerics.arrays import Codes, Integers, Singles
from dicast.pieces import each, total
from dicast.ratings import Ratings


class Rows(NamedTuple):
    """One part's ratings, in the order of `Ratings`. Its items are numbered from zero."""

    item: Codes
    rater: Codes
    answer: Codes
    soft: Singles | None = None

    @classmethod
    def of(cls, part: Ratings) -> "Rows":
        return cls(part.item, part.rater, part.answer, part.soft)


NO_ROWS = Rows(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int32))


@dataclass(frozen=True, eq=False, kw_only=True)
class Parted(Ratings):
    """Its own `item`, `rater` and `answer` are empty. Work goes through `parts` and `blocks`."""

    rows: Sequence[Rows]
    cuts: list[int]  # the `edges`
    counts: tuple[Integers, Integers]  # of ratings, by rater and by class

    @classmethod
    def like(cls, whole: Ratings, rows: Sequence[Rows], cuts: list[int]) -> "Parted":
        """All that `whole` knows of items, raters and classes, with other ratings."""
        counts = total(each(_count, rows, [whole.shape] * len(rows)))
        return cls(**_known(whole) | NO_ROWS._asdict(), rows=rows, cuts=cuts, counts=counts)

    def __len__(self) -> int:
        return int(self.per_class.sum())

    @cached_property
    def start(self) -> Integers:
        sizes = np.concatenate(list(each(_per_item, self.parts)))
        return np.append(0, sizes.cumsum())

    @cached_property
    def per_rater(self) -> Integers:
        return self.counts[0]

    @cached_property
    def per_class(self) -> Integers:
        return self.counts[1]

    @cached_property
    def edges(self) -> list[int]:
        return self.cuts

    @cached_property
    def parts(self) -> Sequence[Ratings]:
        shells = [self._part(first, last, slice(0)) for first, last in pairwise(self.edges)]
        return each(_filled, shells, self.rows)

    def of_items(self, items: Integers) -> Ratings:
        wanted = np.split(items, np.searchsorted(items, self.edges[1:-1]))
        found = list(each(_rows_of, self.parts, wanted))
        columns = (
            None if part[0] is None else np.concatenate(part) for part in zip(*found, strict=True)
        )
        whole: dict[str, Any] = _known(self) | dict(zip(Rows._fields, columns, strict=True))
        return Ratings(**whole).of_items(items)


def _known(ratings: Ratings) -> dict[str, Any]:
    return {field.name: getattr(ratings, field.name) for field in fields(Ratings)}


def _count(rows: Rows, shape: tuple[int, int, int]) -> tuple[Integers, Integers]:
    return np.bincount(rows.rater, minlength=shape[1]), np.bincount(rows.answer, minlength=shape[2])


def _per_item(part: Ratings) -> Integers:
    return np.diff(part.start)


def _filled(shell: Ratings, rows: Rows) -> Ratings:
    return replace(shell, **rows._asdict())


def _rows_of(part: Ratings, items: Integers) -> Rows:
    """With the items' codes in the whole."""
    at = np.flatnonzero(np.isin(part.item, items - part.first))
    soft = None if part.soft is None else part.soft[at]
    return Rows(part.item[at] + np.int32(part.first), part.rater[at], part.answer[at], soft)
