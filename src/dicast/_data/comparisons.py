"""Comparisons, which are verdicts on two contestants, and what a fit estimates from them.

An item is a question on which contestants were compared, and a pair is two contestants on one item.
A pair's first contestant has the lower code, and an outcome is 1 if that one won, -1 if the second
won, and 0 for a tie.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from dicast._data.answers import Answers
from dicast._data.columns import Column, Columns, Name
from dicast._data.posterior import Convergence
from dicast._utils.arrays import Codes, Floats, Integers, Singles

NO_GOLD = 2
"""In place of an outcome."""


@dataclass(frozen=True, eq=False)
class VerdictColumns(Columns):
    """A row for each verdict, sorted by pair and then by rater."""

    axis: ClassVar[str] = "rating"

    pair: Annotated[Codes, Column("rating_pair")]
    rater: Annotated[Codes, Column("rating_rater")]
    outcome: Annotated[Codes, Column("rating_outcome")]
    side: Annotated[Codes, Column("rating_side")]
    """1 if the first contestant was on the left, -1 if on the right, and 0 if that is not known."""


class Pairs(NamedTuple):
    """Each array has a row for each pair. They are sorted by their contestants."""

    first: Codes
    second: Codes
    item: Codes
    position: Integers  # of the pair's first verdict in the input
    shown: Codes  # the `side` of that verdict, but never 0
    controls: Floats  # pair x column: the first contestant's value less the second's
    gold: Codes  # an outcome, or NO_GOLD


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparisons(Answers):
    by_verdict: VerdictColumns
    pairs: Pairs
    contestants: Sequence[Name]
    controls: Sequence[str] = ()  # the names of the columns of `pairs.controls`

    def __len__(self) -> int:
        return len(self.by_verdict)

    @cached_property
    def per_rater(self) -> Integers:
        return np.bincount(self.by_verdict.rater, minlength=len(self.raters))

    @cached_property
    def random_gold(self) -> Integers:
        """The pairs that have gold."""
        return np.flatnonzero(self.pairs.gold != NO_GOLD)

    def per_contestant(self, pairs: np.ndarray | slice) -> Integers:
        """How many of these pairs, which may repeat, each contestant is in."""
        both = np.append(self.pairs.first[pairs], self.pairs.second[pairs])
        return np.bincount(both, minlength=len(self.contestants))

    @cached_property
    def flips(self) -> tuple[Floats, Floats]:
        """For each rater, the pairs that they saw in both orders, and on how many they differed."""
        rows = self.by_verdict
        cell = np.cumsum((np.diff(rows.pair, prepend=-1) | np.diff(rows.rater, prepend=-1)) != 0)
        again = np.bincount(cell)[cell] > 1
        rows = rows.take(again)
        _, first, cell = np.unique(cell[again], return_index=True, return_inverse=True)
        counts = np.zeros((len(first), 3, 3))
        np.add.at(counts, (cell, rows.side, rows.outcome), 1)
        left, right = counts[:, 1], counts[:, -1]
        ways = left.sum(axis=1) * right.sum(axis=1)
        changed = (ways - (left * right).sum(axis=1)) / ways.clip(1)
        both, total = (
            np.bincount(rows.rater[first], x, len(self.raters)) for x in (ways > 0, changed)
        )
        return both.astype(np.float64), total.astype(np.float64)

    @cached_property
    def component(self) -> Codes:
        """For each contestant, the set that chains of comparisons connect. The largest is 0."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        first, second, size = self.pairs.first, self.pairs.second, len(self.contestants)
        graph = coo_array((np.ones(len(first), bool), (first, second)), (size, size))
        _, found = connected_components(graph.tocsr(), directed=False)
        order = np.argsort(-np.bincount(found), kind="stable")
        return np.argsort(order).astype(np.int32)[found]


class RankEstimates(NamedTuple):
    """An axis "ends" has the estimate and the ends of its interval. NaN stands for unknown."""

    scores: Singles  # contestant x draw, with a mean of zero in each component
    verdicts: Singles  # pair x (the first wins, the second wins, a tie)
    controls: Floats  # ends x column: the log odds for one unit of it
    reliability: Floats  # ends x rater, as are the rest
    position_bias: Floats
    own_preference: Floats


class RankPosterior(NamedTuple):
    estimates: RankEstimates
    convergence: Convergence
    traces: Mapping[str, Floats]  # each chains x draws
    warnings: Sequence[str] = ()
