"""What follows from the draws of the contestants' scores, and what the raters' verdicts show."""

from functools import cached_property

import numpy as np

from dicast._analysis.leaderboard import around, compared_places, rank_interval, ranks_of
from dicast._data.comparisons import Comparisons, RankEstimates
from dicast._data.posterior import Estimate
from dicast._data.report import Board, BoardRow
from dicast._utils.arrays import Floats, Integers, Singles

_SHOWN, _NEIGHBOURS, _AT_ONCE = 50, 5, 2**20
_FEWEST_VERDICTS = 10
_BIASED, _GUESSING, _BEHIND = 0.15, 0.55, 0.1  # log odds, a reliability, and a gap between two


class Ranking:
    """Contestants are ranked only within their component."""

    def __init__(self, data: Comparisons, draws: Singles) -> None:
        self.data, self.draws, self.component = data, draws, data.component
        self.score = around(draws.mean(axis=1, dtype=np.float64), draws)
        self.order = np.lexsort((-self.score.mean, self.component))
        sizes = np.bincount(self.component)
        self._ahead = (np.cumsum(sizes) - sizes)[self.component]
        self.rank = np.argsort(self.order) + 1 - self._ahead

    @cached_property
    def rank_summary(self) -> tuple[Integers, Integers, Floats]:
        """The ends of each rank's interval, and the chance of being first."""
        apart = (2 * float(np.abs(self.draws).max()) + 1) * self.component[:, None]
        ranks, step = np.empty(self.draws.shape, np.int32), _AT_ONCE // len(self.draws) + 1
        for first in range(0, self.draws.shape[1], step):
            part = slice(first, first + step)
            ranks[:, part] = ranks_of(self.draws[:, part] - apart) - self._ahead[:, None]
        low, high = rank_interval(ranks)
        return np.minimum(low, self.rank), np.maximum(high, self.rank), (ranks == 1).mean(axis=1)

    def _connected(self, above: Integers, below: Integers) -> tuple[Integers, Integers]:
        first, second = self.order[above], self.order[below]
        same = self.component[first] == self.component[second]
        return first[same], second[same]

    def gap(self, first: Integers, second: Integers) -> tuple[Estimate, Floats]:
        """The differences of scores, and the chances that they are above zero."""
        parts, mean = [np.empty((4, 0))], self.score.mean
        for at in range(0, len(first), step := _AT_ONCE // self.draws.shape[1]):
            one, other = first[at : at + step], second[at : at + step]
            gaps = self.draws[one] - self.draws[other]
            parts.append(
                np.array([*around(mean[one] - mean[other], gaps), (gaps > 0).mean(axis=1)])
            )
        *ends, chance = np.hstack(parts)
        return Estimate(*ends), chance

    def meetings(self) -> tuple[Integers, Integers]:
        """The pairs of contestants that win_chances.csv lists, the higher one first."""
        return self._connected(*compared_places(len(self.order), 1))

    def board(self) -> Board:
        """Of the largest component."""
        data, order = self.data, self.order[: np.count_nonzero(self.component == 0)]
        counts = data.per_contestant(data.by_verdict.pair), data.per_contestant(data.random_gold)
        parts = (*counts, *self.score, *self.rank_summary)
        rows = [
            BoardRow._make([str(data.contestants[at]), *(part[at] for part in parts)])
            for at in order[:_SHOWN]
        ]
        lead, low, high = (float(end[0]) for end in self.gap(order[:1], order[1:2])[0])
        return Board(None, rows, len(order), (lead, low, high))

    def next_pairs(self, count: int) -> tuple[Integers, Integers, Floats]:
        """The pairs that are most worth comparing, and their gains.

        A gain is the doubt about the pair's order, times the share of the variance of their gap
        that one more comparison would remove. First come pairs that would connect the components.
        """
        size = len(self.order)
        above = np.repeat(np.arange(size), _NEIGHBOURS)
        below = above + np.tile(np.arange(1, _NEIGHBOURS + 1), size)
        first, second = self._connected(above[below < size], below[below < size])
        (gap, low, high), chance = self.gap(first, second)
        learned = np.square((high - low) / 3.29) / (2 + 2 * np.cosh(gap.clip(-30, 30)))
        gain = (4 * chance * (1 - chance) + 0.01) * learned / (1 + learned)
        leaders = self.order[self.rank[self.order] == 1]
        first, second = np.append(leaders[:-1], first), np.append(leaders[1:], second)
        gain = np.append(np.ones(len(leaders) - 1), gain)
        best = np.argsort(-gain, kind="stable")[:count]
        return first[best], second[best], gain[best]


def flip_rates(data: Comparisons) -> tuple[Integers, Floats]:
    """For each rater, the pairs that they saw in both orders, and the rate of changed verdicts."""
    both, total = data.flips
    rate, (_, low, high) = total / both.clip(1), Estimate.of_beta(total + 0.5, both - total + 0.5)
    ends = rate, np.minimum(low, rate), np.maximum(high, rate)
    return both.astype(np.int64), np.where(both > 0, ends, np.nan)


def rater_flags(data: Comparisons, found: RankEstimates) -> list[str | None]:
    """What is clearly wrong with each rater, if anything."""
    count, (reliability, _, most) = data.per_rater, found.reliability
    typical = np.quantile(reliability, 0.5, weights=count, method="inverted_cdf")
    compared = len(count) > 1 or len(data.random_gold) > 0
    reasons = {
        "has a position bias to the left": found.position_bias[1] > _BIASED,
        "has a position bias to the right": found.position_bias[2] < -_BIASED,
        "prefers their own answers": found.own_preference[1] > _BIASED,
        "is worse than guessing": compared & (most < 0.5),
        "is little better than guessing": compared
        & (most >= 0.5)
        & (most < min(_GUESSING, typical)),
        "is well behind the others": (most >= _GUESSING) & (most < typical - _BEHIND),
    }
    flags: list[list[str]] = [[] for _ in count]
    for reason, holds in reasons.items():
        for rater in np.flatnonzero(holds & (count >= _FEWEST_VERDICTS)):
            flags[rater].append(reason)
    return [" and ".join(each) or None for each in flags]
