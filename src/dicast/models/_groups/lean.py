"""Finds raters who favour one group of items more than the other raters do.

Each rater's answers are regressed on the mean of the others' answers to the same items, in all the
other groups. What that leaves unexplained in a group, less the same for the median rater, is the
rater's lean there. A judge who is lenient everywhere therefore has none.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from dicast._data.groups import RaterGroups
from dicast._data.posterior import NORMAL_MARGIN
from dicast._utils.arrays import Codes, Floats, Integers

_MOST_PAIRS, _MOST_COUNTED = 20_000, 2**22
_FEWEST_RATINGS, _FALSE_ALARMS = 10, 0.05
_POWERS = 3  # of the others' mean, so that the regression is a parabola


class Pairs(NamedTuple):
    """The pairs of a rater and a group that are described: those with the most ratings."""

    code: Integers  # rater * groups + group, in ascending order
    ratings: Integers
    groups: int

    @staticmethod
    def busiest(per_rater: Integers, groups: int) -> Integers:
        """The raters who are looked at, in ascending order."""
        return np.sort(np.argsort(-per_rater, kind="stable")[: max(_MOST_COUNTED // groups, 1)])

    @staticmethod
    def tally(raters: Integers, groups: int, rater: Codes, group: Codes) -> Codes:
        """Those `raters` x group: how many of some ratings each has. It adds up over partitions."""
        place = np.searchsorted(raters, rater).clip(max=len(raters) - 1)
        cells = (place * groups + group)[raters[place] == rater]
        counts = np.bincount(cells, minlength=len(raters) * groups)
        return counts.astype(np.int32).reshape(-1, groups)

    @classmethod
    def of(cls, raters: Integers, counts: Codes) -> "Pairs":
        """Where there are too many, only those with enough ratings to judge are kept."""
        flat, groups = counts.ravel(), counts.shape[1]
        kept = np.flatnonzero(flat)
        if len(kept) > _MOST_PAIRS:
            kept = kept[flat[kept] >= _FEWEST_RATINGS]
            kept = np.sort(kept[np.argsort(-flat[kept], kind="stable")[:_MOST_PAIRS]])
        return cls(raters[kept // groups] * groups + kept % groups, flat[kept].astype(int), groups)

    def find(self, rater: Codes, group: Codes) -> tuple[Integers, Codes]:
        """The rows of some ratings that belong to a pair, and their pairs."""
        code = rater.astype(np.int64) * self.groups + group
        place = np.searchsorted(self.code, code)
        rows = np.flatnonzero(np.append(self.code, -1)[place] == code)
        return rows, place[rows].astype(np.int32)

    def moments(
        self, found: tuple[Integers, Codes], cell: tuple[Codes, Codes], y: Floats
    ) -> Floats:
        """Pair x 9: what the regression needs of one measure `y` of ratings that are sorted.

        `found` is the result of `find`, and `cell` has each rating's item and rater.
        """
        (rows, pair), (item, rater) = found, cell
        own = np.cumsum((np.diff(item, prepend=-1) != 0) | (np.diff(rater, prepend=-1) != 0))
        count = np.bincount(item)[item[rows]] - np.bincount(own)[own[rows]]
        total = np.bincount(item, y)[item[rows]] - np.bincount(own, y)[own[rows]]
        used = count > 0
        x, y, pair = total[used] / count[used], y[rows[used]], pair[used]
        powers = [x**power for power in range(2 * _POWERS - 1)]
        terms = [*powers, *(y * each for each in powers[:_POWERS]), y * y]
        return np.column_stack([np.bincount(pair, term, len(self.code)) for term in terms])

    def describe(self, accuracy: Floats, moments: Floats, least: float, unit: float) -> RaterGroups:
        """`moments` is measure x pair x 9. A lean under `least` is not flagged.

        The measures were divided by `unit`, by which the result is multiplied again.
        """
        rater, group = np.divmod(self.code, self.groups)
        lean, sd = np.array([_leans(rater, group, each) for each in moments]).swapaxes(0, 1)
        lean, sd = lean.reshape(len(moments), -1), sd.reshape(len(moments), -1)
        # Shares sum to one, so some class always gains. A score is flagged either way.
        size = np.abs(lean) if len(moments) == 1 else lean
        measure, at = np.nan_to_num(size / sd).argmax(axis=0), np.arange(len(rater))
        lean, sd, size = lean[measure, at], sd[measure, at], size[measure, at]
        tests = max(int(np.isfinite(lean).sum()), 1) * max(len(moments), 2)
        limit = NormalDist().inv_cdf(1 - _FALSE_ALARMS / tests)
        favours = (size > np.maximum(limit * sd, least)) & (self.ratings >= _FEWEST_RATINGS)
        ends = np.column_stack([lean, lean - NORMAL_MARGIN * sd, lean + NORMAL_MARGIN * sd])
        return RaterGroups(rater, group, self.ratings, accuracy, measure, unit * ends, favours)


def _leans(rater: Integers, group: Integers, moments: Floats) -> tuple[Floats, Floats]:
    """Each pair's lean and its standard error. They are NaN where there is nothing to compare."""
    totals = np.zeros((rater.max(initial=0) + 1, moments.shape[1]))
    np.add.at(totals, rater, moments)
    rest, index = totals[rater] - moments, np.add.outer(*[np.arange(_POWERS)] * 2)
    xy, yy = slice(2 * _POWERS - 1, -1), -1
    inverse = np.linalg.inv(rest[:, index] + 1e-3 * np.eye(_POWERS))
    slopes = np.einsum("pab,pb->pa", inverse, rest[:, xy])

    def squares(sums: Floats) -> Floats:
        fitted = np.einsum("pa,pab,pb->p", slopes, sums[:, index], slopes)
        return np.asarray(sums[:, yy] - 2 * (slopes * sums[:, xy]).sum(axis=1) + fitted).clip(0)

    known = (moments[:, 0] > 0) & (rest[:, 0] >= _FEWEST_RATINGS)
    count, others = np.where(known, moments[:, 0], np.nan), np.maximum(rest[:, 0], 1)
    mean = moments[:, :_POWERS] / count[:, None]
    raw = moments[:, xy][:, 0] / count - (slopes * mean).sum(axis=1)
    usual = (squares(rest) + 0.25) / others
    own = np.maximum((squares(moments) - count * raw**2 + 0.25) / count, usual)
    variance = own / count + usual * np.einsum("pa,pab,pb->p", mean, inverse, mean)
    table = pl.DataFrame({"group": group, "raw": raw, "variance": variance}).fill_nan(None)
    raters = pl.col("raw").count().over("group")
    middle, noise = (
        table.select(
            pl.when(raters > 1).then(pl.col("raw").median().over("group")),
            pl.col("variance").median().over("group") / raters,
        )
        .to_numpy()
        .T
    )
    return raw - middle, np.sqrt(variance + noise)
