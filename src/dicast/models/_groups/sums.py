"""Sums draws of the items' true values by group, with a bootstrap of the questions.

A group's own items give its mean on those items. To speak of the system behind them, each draw also
gives every question a random exponential weight: Rubin's Bayesian bootstrap. Groups that answered
the same question share its weight, which is what pairs their differences.

References:
    Rubin (1981). The Bayesian bootstrap. Annals of Statistics 9(1).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.groups import GroupEstimates
from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.compile import compiled, inner


class GroupSums(NamedTuple):
    """Each is group x measure x draw, and adds up over partitions."""

    plain: Floats
    weighted: Floats
    weights: Floats  # with one measure

    @classmethod
    def zeros(cls, groups: int, measures: int, draws: int) -> "GroupSums":
        plain = np.zeros((groups, measures, draws))
        return cls(plain, plain.copy(), np.zeros((groups, 1, draws)))

    def add_classes(self, labels: np.ndarray, group: Codes, question: Codes, seed: int) -> None:
        """`labels` is item x draw."""
        _add_classes(self, labels, group, question, np.uint64(seed))

    def add_values(self, values: Floats, group: Codes, question: Codes, seed: int) -> None:
        """`values` is item x measure x draw, or has one draw that stands for all."""
        shape = *values.shape[:2], self.plain.shape[2]
        _add_values(self, np.broadcast_to(values, shape), group, question, np.uint64(seed))

    def shares(self, sizes: Integers, rng: Generator) -> GroupEstimates:
        """One more item, spread over the classes, keeps a share of zero from being certain."""
        prior = rng.standard_gamma(1 / self.plain.shape[1], self.plain.shape)
        total = self.weights + prior.sum(axis=1, keepdims=True)
        if self.plain.shape[1] == 1:  # the only class that was seen is not the only one there is
            total += rng.standard_gamma(0.5, total.shape)
        return self._estimates(sizes, (self.weighted + prior) / total)

    def means(self, sizes: Integers, spread: float, rng: Generator) -> GroupEstimates:
        """One more item, with the `spread` of all items, keeps a small group from being certain."""
        weight = rng.standard_exponential(self.plain.shape)
        value = self.plain / sizes[:, None, None] + spread * rng.standard_normal(weight.shape)
        return self._estimates(sizes, (self.weighted + weight * value) / (self.weights + weight))

    def _estimates(self, sizes: Integers, draws: Floats) -> GroupEstimates:
        own = self.plain / sizes[:, None, None]
        return GroupEstimates(own.mean(axis=2), own.std(axis=2), draws.astype(np.float32))


@inner
def _weight(seed: np.uint64, question: int, draw: int) -> float:
    """An exponential variate that depends on nothing else, by the hash of SplitMix64."""
    key = (np.uint64(question) << np.uint64(20)) + np.uint64(draw)
    bits = seed + key * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return -math.log((np.int64(bits >> np.uint64(33)) + 0.5) / 2.0**31)


@compiled
def _add_classes(
    sums: GroupSums, labels: np.ndarray, group: Codes, question: Codes, seed: np.uint64
) -> None:
    for item in range(len(labels)):
        own = group[item]
        for draw in range(labels.shape[1]):
            weight = _weight(seed, question[item], draw)
            sums.plain[own, labels[item, draw], draw] += 1.0
            sums.weighted[own, labels[item, draw], draw] += weight
            sums.weights[own, 0, draw] += weight


@compiled
def _add_values(
    sums: GroupSums, values: Floats, group: Codes, question: Codes, seed: np.uint64
) -> None:
    for item in range(len(values)):
        own = group[item]
        for draw in range(values.shape[2]):
            weight = _weight(seed, question[item], draw)
            sums.weights[own, 0, draw] += weight
            for measure in range(values.shape[1]):
                sums.plain[own, measure, draw] += values[item, measure, draw]
                sums.weighted[own, measure, draw] += weight * values[item, measure, draw]
