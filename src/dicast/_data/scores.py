"""Scores, which are answers that are numbers, and what a fit estimates from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from dicast._data.answers import Answers
from dicast._data.columns import Column, Columns
from dicast._data.groups import GroupEstimates, RaterGroups
from dicast._utils.arrays import Codes, Floats, Integers


@dataclass(frozen=True, eq=False)
class ScoreColumns(Columns):
    """A row for each score, sorted by item, rater and value."""

    axis: ClassVar[str] = "rating"

    item: Annotated[Codes, Column("rating_item")]
    rater: Annotated[Codes, Column("rating_rater")]
    value: Annotated[Floats, Column("rating_value")]


@dataclass(frozen=True, eq=False, kw_only=True)
class Scores(Answers):
    """Who gave which number to which item. Every item has at least one."""

    by_score: ScoreColumns

    def __len__(self) -> int:
        return len(self.by_score)

    @property
    def gold(self) -> Floats:
        """Each item's true score, or NaN."""
        known = self.by_item.gold_score
        return np.full(len(self.items), np.nan) if known is None else known

    @property
    def random_gold(self) -> Integers:
        return np.flatnonzero(~np.isnan(self.gold))

    @property
    def per_rater(self) -> Integers:
        return np.bincount(self.by_score.rater, minlength=len(self.raters))


class ScoreEstimates(NamedTuple):
    """The first axis of each, but for `outliers`, has the estimate and the ends of its interval."""

    score: Floats  # of each item
    mean: Floats  # over items like these
    offset: Floats  # of each rater, as are the rest
    slope: Floats
    noise: Floats
    correlation: Floats
    outliers: Integers  # how many of the rater's scores were set aside


class ScorePosterior(NamedTuple):
    estimates: ScoreEstimates
    groups: GroupEstimates | None
    rater_groups: RaterGroups | None
    warnings: Sequence[str] = ()
