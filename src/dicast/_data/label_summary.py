"""What the verdict and the report say of a fit's labels, in a size that the items do not change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dicast._data.posterior import LabelProbabilities
from dicast._data.report import SETTLED
from dicast._utils.arrays import Floats, Integers
from dicast._utils.partitions import pairwise_sum

SHOWN = 100
"""How many items each list has at most."""
BIN_EDGES = np.linspace(0, 1, 41)


class Shortlist(NamedTuple):
    """The items with the lowest `value`, in that order. Equal ones go by their `tie`."""

    item: Integers
    value: Floats
    tie: np.ndarray

    def first(self, count: int) -> "Shortlist":
        """Of items in any order."""
        limit = np.partition(self.value, count)[count] if len(self.item) > count else np.inf
        places = np.flatnonzero(self.value <= limit)
        places = places[np.lexsort((self.tie[places], self.value[places]))[:count]]
        return Shortlist._make(column[places] for column in self)

    @classmethod
    def merged(cls, count: int, lists: Sequence["Shortlist"]) -> "Shortlist":
        return cls._make(map(np.concatenate, zip(*lists, strict=True))).first(count)


class LabelSummary(NamedTuple):
    """Where an array has two rows, they are for the doubtful items and for the settled ones."""

    histogram: Integers  # 2 x bin of confidence
    wrong: Floats  # 2 x the first three cumulants of the number of wrong labels, if independent
    per_class: Integers  # the labels of the items that have ratings
    overturned: Integers  # one count: the labels, gold apart, with fewer votes than another class
    least_sure: Shortlist  # by confidence, and then in the order of the input
    surest_overturned: Shortlist

    @classmethod
    def of(
        cls,
        labels: LabelProbabilities,
        position: Integers,
        per_class: Integers,
        overturned: Integers,
        first: int = 0,
    ) -> "LabelSummary":
        """Of a run of items, the first of which has the code `first`."""
        confidence = np.ascontiguousarray(labels.probabilities[:, 0])
        halves = confidence[confidence < SETTLED], confidence[confidence >= SETTLED]
        every = Shortlist(first + np.arange(len(confidence)), confidence, position)
        against = Shortlist(first + overturned, -confidence[overturned], first + overturned)
        return cls(
            np.array([np.histogram(half.clip(max=1), BIN_EDGES)[0] for half in halves]),
            np.array([wrong_cumulants(half) for half in halves]),
            per_class,
            np.array([len(overturned)]),
            every.first(SHOWN),
            against.first(SHOWN),
        )

    @classmethod
    def total(cls, parts: Sequence["LabelSummary"]) -> "LabelSummary":
        histogram, wrong, per_class, overturned = pairwise_sum([part[:4] for part in parts])
        least_sure = Shortlist.merged(SHOWN, [part.least_sure for part in parts])
        against = Shortlist.merged(SHOWN, [part.surest_overturned for part in parts])
        return cls(histogram, wrong, per_class, overturned, least_sure, against)

    @property
    def doubtful(self) -> Integers:
        """The first few of the items that are not settled, the least certain first."""
        return self.least_sure.item[self.least_sure.value < SETTLED]


def wrong_cumulants(confidence: Floats) -> Floats:
    """Of the number of wrong labels, if each is right with its `confidence`, independently."""
    chance = (1 - confidence).clip(0, 1)
    variances = chance * (1 - chance)
    return np.array([chance.sum(), variances.sum(), (variances * (1 - 2 * chance)).sum()])
