"""Counts a rater's repeated ratings of an item, and decides which of them are kept."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from dicast._data.columns import Name, RaterColumns, RatingColumns
from dicast._io.options import Repeats
from dicast._io.tables import Warn
from dicast._utils.arrays import Integers
from dicast._utils.errors import counted, quoted

_SAME = "the same answer, which counts once"
_DIFFERING = "another answer, and all of those answers count"


class Cases(NamedTuple):
    """How many item-rater pairs were repeated in one way, and the first such pair."""

    number: int
    item: int
    rater: int


class Repeated(NamedTuple):
    """What was repeated among some ratings."""

    cases: dict[str, Cases]  # to warn of, by way
    pairs: Integers | None  # 2 x rater: pairs of consecutive ratings, and those that are the same

    @classmethod
    def total(cls, parts: Sequence["Repeated"]) -> "Repeated":
        """Over `parts` that have no item in common."""
        cases = {}
        for way in (_SAME, _DIFFERING):
            if some := [part.cases[way] for part in parts if way in part.cases]:
                cases[way] = some[0]._replace(number=sum(each.number for each in some))
        pairs = [part.pairs for part in parts if part.pairs is not None]
        return cls(cases, np.sum(pairs, axis=0) if pairs else None)

    def after(self, items: int) -> "Repeated":
        """Among ratings whose codes begin after so many other `items`."""
        cases = {way: each._replace(item=each.item + items) for way, each in self.cases.items()}
        return self._replace(cases=cases)

    def attach(self, by_rater: RaterColumns) -> RaterColumns:
        if self.pairs is None:
            return by_rater
        return replace(by_rater, repeated=self.pairs[0], repeated_same=self.pairs[1])

    def warn(self, items: Sequence[Name], raters: Sequence[Name], warn: Warn) -> None:
        for way, (number, item, rater) in self.cases.items():
            warn(
                f"In {counted(number, 'case')} a rater rated an item again with {way}: "
                f"for one, {quoted([str(raters[rater])])} on {quoted([str(items[item])])}. "
                "The repeats option (dedupe, keep, first or last) decides this."
            )


def resolve_repeats(
    given: RatingColumns, shape: tuple[int, int, int], repeats: Repeats | None
) -> tuple[RatingColumns, Repeated]:
    """The sorted rows that count, and what was repeated. The `given` are in the input's order."""
    rows = given
    if repeats in ("first", "last"):
        pair = pl.Series(rows.item * np.int64(shape[1]) + rows.rater)
        chosen = pair.is_first_distinct() if repeats == "first" else pair.is_last_distinct()
        rows = rows.take(chosen.to_numpy())
    rows = rows.sorted(shape)
    item, rater, answer = rows.item, rows.rater, rows.answer
    again = (item[1:] == item[:-1]) & (rater[1:] == rater[:-1])
    pairs = _count_pairs(given, shape[1]) if again.any() or len(rows) < len(given) else None
    if repeats == "keep" or not again.any():
        return rows, Repeated({}, pairs)
    same = again & (answer[1:] == answer[:-1])
    cases = {}
    for way, at in ((_SAME, np.flatnonzero(same)), (_DIFFERING, np.flatnonzero(again & ~same))):
        if repeats is None and len(at):
            others = np.count_nonzero(np.diff(item[at]) | np.diff(rater[at]))
            cases[way] = Cases(1 + int(others), int(item[at[0]]), int(rater[at[0]]))
    return rows.take(np.append(True, ~same)), Repeated(cases, pairs)


def _count_pairs(rows: RatingColumns, raters: int) -> Integers:
    """Ratings follow one another by their times, and otherwise by the order of the `rows`."""
    cell = rows.item * np.int64(raters) + rows.rater
    order = np.flatnonzero(pl.Series(cell).is_duplicated().to_numpy())
    order = order[np.lexsort([key[order] for key in (rows.time, cell) if key is not None])]
    again = np.diff(cell[order]) == 0
    same = again & (np.diff(rows.answer[order]) == 0)
    return np.array([np.bincount(rows.rater[order[1:][at]], None, raters) for at in (again, same)])
