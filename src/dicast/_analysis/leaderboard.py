"""What follows from the draws of the groups' means: ranks, differences, and where gold helps."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.random import Generator

from dicast._data.columns import Name
from dicast._data.groups import GroupEstimates, Grouping
from dicast._data.posterior import INTERVAL, Estimate
from dicast._data.report import Board, BoardRow
from dicast._io.matching import label_key
from dicast._utils.arrays import Flags, Floats, Integers

MOST_DIFFERENCES = 20_000
"""Past this many, each group is compared only with the leader and with the next in rank."""
_SHOWN, _MOST_BOARDS, _CONTENDERS = 30, 6, 0.05
_GOOD = "1 true yes y pass passed c correct success win good positive accept accepted"
_GOOD += " consistent faithful safe relevant"


def good_class(classes: Sequence[Name]) -> int | None:
    """The class of which more is plainly better, if just one is. Among grades none is."""
    keys = [label_key(str(name)) for name in classes]
    found = [at for at, key in enumerate(keys) if key in _GOOD.split()]
    # A lone letter or a one means success only beside its usual opposites.
    usual = {"1": {"0", "1", "-1"}, "c": {"c", "i", "p", "n"}, "y": {"y", "n"}}
    if len(found) != 1 or not set(keys) <= usual.get(keys[found[0]], set(keys)):
        return None
    return None if keys[found[0]] == "1" and len(keys) > 2 else found[0]


def ranks_of(draws: np.ndarray) -> Integers:
    """Each row's rank in each draw, along the first axis. The largest has rank one."""
    order, ranks = np.argsort(-draws, axis=0, kind="stable"), np.empty(draws.shape, np.int64)
    place = np.arange(1, len(draws) + 1).reshape(-1, *[1] * (draws.ndim - 1))
    np.put_along_axis(ranks, order, place, axis=0)
    return ranks


def rank_interval(ranks: np.ndarray) -> tuple[Integers, Integers]:
    """From draws along the last axis."""
    low, high = INTERVAL
    return (
        np.quantile(ranks, low, axis=-1, method="lower").astype(np.int64),
        np.quantile(ranks, high, axis=-1, method="higher").astype(np.int64),
    )


def compared_places(count: int, measures: int) -> tuple[Integers, Integers]:
    """The higher and the lower place of the pairs that are compared, among `count` places."""
    if count * (count - 1) // 2 * measures <= MOST_DIFFERENCES:
        above, below = np.triu_indices(count, 1)
        return above, below
    rest = np.arange(1, count)
    return np.append(0 * rest, rest[:-1]), np.append(rest, rest[1:])


def around(mean: Floats, draws: np.ndarray) -> Estimate:
    """`mean` with the interval of its draws, which are along the last axis."""
    low, high = np.quantile(draws, INTERVAL, axis=-1).astype(np.float64)
    return Estimate(mean, np.minimum(low, mean), np.maximum(high, mean))


class Leaderboard:
    """Arrays are group x measure, where a measure is a class's share or the score."""

    def __init__(self, grouping: Grouping, estimates: GroupEstimates, gold: Integers) -> None:
        self.grouping, self.estimates = grouping, estimates
        self.gold = np.bincount(grouping.group[gold], minlength=len(grouping.level))
        self.estimate = around(estimates.mean, estimates.draws)

    @cached_property
    def _ranks(self) -> Integers:
        return ranks_of(self.estimates.draws)

    @cached_property
    def rank_interval(self) -> tuple[Integers, Integers]:
        return rank_interval(self._ranks)

    @cached_property
    def p_best(self) -> Floats:
        return np.asarray((self._ranks == 1).mean(axis=-1))

    @cached_property
    def order(self) -> Integers:
        """Place x measure: the groups from the highest estimate down."""
        return np.argsort(-self.estimates.mean, axis=0, kind="stable")

    def differences(self) -> tuple[Integers, Integers, Integers, Estimate, Floats]:
        """The higher group, the lower, the measure, their gap, and the chance that it is real."""
        groups, measures = self.order.shape
        above, below = compared_places(groups, measures)
        first, second = self.order[above].T.ravel(), self.order[below].T.ravel()
        measure, (mean, _, draws) = np.repeat(np.arange(measures), len(above)), self.estimates
        gaps = draws[first, measure] - draws[second, measure]
        gap = mean[first, measure] - mean[second, measure]
        return first, second, measure, around(gap, gaps), (gaps > 0).mean(axis=1)

    def pooled(self, chosen: Flags, measure: int) -> tuple[Floats, Floats]:
        """The mean over all items of the `chosen` groups, and its draws."""
        weights = self.grouping.sizes[chosen] / self.grouping.sizes[chosen].sum()
        mean, _, draws = self.estimates
        return np.asarray(weights @ mean[chosen, measure]), weights @ draws[chosen, measure]

    def boards(self, measures: Sequence[Name | None], lead: int | None) -> list[Board]:
        """For the report: the `lead` measure first, and of two classes only that."""
        shown = sorted(range(len(measures)), key=lambda at: at != lead)
        alone = len(measures) == 2 and lead is not None
        return [self._board(at, measures[at]) for at in shown[: 1 if alone else _MOST_BOARDS]]

    def _board(self, at: int, measure: Name | None) -> Board:
        order, (_, _, draws), sizes = self.order[:, at], self.estimates, self.grouping.sizes
        parts = (*self.estimate, *self.rank_interval, self.p_best)
        rows = [
            BoardRow._make(
                [self.grouping.name(group), sizes[group], self.gold[group]]
                + [part[group, at] for part in parts]
            )
            for group in order[:_SHOWN]
        ]
        lead = None
        if len(order) > 1:
            gap = self.estimates.mean[order[0], at] - self.estimates.mean[order[1], at]
            ends = around(np.asarray(gap), draws[order[0], at] - draws[order[1], at])
            lead = float(ends[0]), float(ends[1]), float(ends[2])
        return Board(measure, rows, len(order), lead)

    def gold_for_leaders(
        self, measure: int | None, open_items: Flags, count: int, rng: Generator
    ) -> Integers:
        """Items whose gold would best tell the leading groups apart, in an order that mixes them.

        Each goes to the contender whose variance it would cut most, weighted by the doubt about
        whether that group is the best. Within a group they are random, so they can be `gold`.
        """
        columns = slice(None) if measure is None else slice(measure, measure + 1)
        best = self.p_best[:, columns]
        doubt = (best * (1 - best) * (best >= _CONTENDERS)).max(axis=1)
        leaders = self.order[:2, columns].ravel()
        doubt[leaders] = np.maximum(doubt[leaders], _CONTENDERS)
        variance = np.square(self.estimates.unchecked[:, columns]).max(axis=1) + 1e-12
        # So many gold items would halve a group's variance: about as many as it has, and ten more.
        worth = self.gold + 10.0
        items = rng.permutation(np.flatnonzero(open_items & (doubt[self.grouping.group] > 0)))
        group = self.grouping.group[items]
        by_group = np.argsort(group, kind="stable")
        before = np.empty(len(items))
        before[by_group] = np.arange(len(items)) - np.searchsorted(group[by_group], group[by_group])
        gain = (doubt * variance * worth)[group] / (worth[group] + before) ** 2
        return items[np.argsort(-gain, kind="stable")[:count]]
