"""Sums draws of the items' true values by group, with a bootstrap of the questions.

A group's own items give its mean on those items. To speak of the system behind them, each draw also
gives every question a random exponential weight: Rubin's Bayesian bootstrap. Groups that answered
the same question share its weight, which is what pairs their differences.

References:
    Rubin (1981). The Bayesian bootstrap. Annals of Statistics 9(1).
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.groups import GroupEstimates
from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.compile import compiled, inner

_BITS = 12
_QUANTILES = -np.log((np.arange(2**_BITS) + 0.5) / 2**_BITS)  # of the exponential distribution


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
        order = np.argsort(group, kind="stable")  # so that each group's sums are fetched once
        _add_classes(self, labels[order], group[order], question[order], np.uint64(seed))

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
def _draw_weights(seed: np.uint64, question: int, out: Floats) -> None:
    """Exponential variates that depend on nothing else. Each hash of SplitMix64 gives five."""
    for first in range(0, len(out), 5):
        key = (np.uint64(question) << np.uint64(20)) + np.uint64(first)
        bits = seed + key * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        bits ^= bits >> np.uint64(31)
        for draw in range(first, min(first + 5, len(out))):
            out[draw] = _QUANTILES[bits & np.uint64(len(_QUANTILES) - 1)]
            bits >>= np.uint64(_BITS)


@compiled
def _add_classes(
    sums: GroupSums, labels: np.ndarray, group: Codes, question: Codes, seed: np.uint64
) -> None:
    weight = np.empty(labels.shape[1])
    for item in range(len(labels)):
        _draw_weights(seed, question[item], weight)
        plain, weighted, drawn = sums.plain[group[item]], sums.weighted[group[item]], labels[item]
        for draw in range(len(weight)):
            plain[drawn[draw], draw] += 1.0
            weighted[drawn[draw], draw] += weight[draw]
        weights = sums.weights[group[item], 0]
        for draw in range(len(weight)):
            weights[draw] += weight[draw]


@compiled
def _add_values(
    sums: GroupSums, values: Floats, group: Codes, question: Codes, seed: np.uint64
) -> None:
    weight = np.empty(values.shape[2])
    for item in range(len(values)):
        _draw_weights(seed, question[item], weight)
        own = group[item]
        for draw in range(len(weight)):
            sums.weights[own, 0, draw] += weight[draw]
        for measure in range(values.shape[1]):
            for draw in range(len(weight)):
                sums.plain[own, measure, draw] += values[item, measure, draw]
                sums.weighted[own, measure, draw] += weight[draw] * values[item, measure, draw]
