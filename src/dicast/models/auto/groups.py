"""The default model's terms for groups of items.

A group shifts the logits of its items' true classes. Part of the shift is known from the ratings:
where a group's consensus leans to a class, a doubtful item of that group is likelier to have it.
The rest is the raters' bias on that group, which only gold can show. Those biases are normal with a
common, unknown size, but one group may be far out, as a system is that fools the judges.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.groups import Grouping
from dicast._data.ratings import PartitionedRatings
from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.numerics.special import log_softmax, softmax
from dicast._utils.partitions import sum_partitions
from dicast.models.auto.answers import Answers
from dicast.models.auto.laplace import Sample
from dicast.models.auto.regression import DRAWS, Classifier, Prior

# The sizes of the bias on a log odds, with their chances. Each class has that over the root of two.
_SIZES, _CHANCES = np.array([0.15, 0.4, 1.0, 2.5]) / math.sqrt(2), np.array([0.3, 0.4, 0.25, 0.05])
_OUTLIER_SIZE, _OUTLIER_CHANCE, _MOST_OUTLIERS = 5 / math.sqrt(2), 0.05, 6
_CONTEXT_SD = 0.7  # of the factor, around one, of what the ratings say about a group
_MOST_COEFFICIENTS = 200  # that are fitted together with the regression's
_NEWTON_STEPS, _ENTRIES_AT_ONCE = 12, 2**22


class Given(NamedTuple):
    """Some gold items, with what the rest of the regression makes of them."""

    items: Integers
    truth: Codes
    logits: Floats  # item x class x draw


class GroupTerms(NamedTuple):
    """The coefficients that groups add to the regression: the context's, then the terms'."""

    grouping: Grouping
    context: Floats  # group x class: the log of its shares of the consensus, over those of all
    fitted: Integers  # the terms with the most gold

    @classmethod
    def of(
        cls,
        grouping: Grouping,
        ratings: PartitionedRatings,
        blocks: Sequence[Answers],
        classifier: Classifier,
    ) -> "GroupTerms":
        add = partial(_consensus_sums, classifier, len(grouping.level))
        sums, squares = sum_partitions(add, blocks, ratings.split_items(grouping.group))
        gold = np.bincount(grouping.terms()[grouping.group[ratings.random_gold]].ravel())
        most = _MOST_COEFFICIENTS // sums.shape[1]
        # Where not all fit, those with one gold item go first: it says little of a bias's size.
        worth = np.count_nonzero(gold > (np.count_nonzero(gold) > most))
        fitted = np.argsort(-gold, kind="stable")[: min(worth, most)]
        return cls(grouping, _context(sums, squares, grouping.sizes), fitted)

    @property
    def size(self) -> int:
        return 1 + len(self.fitted) * int(self.context.shape[1])

    def extend(self, sample: Sample, items: Integers) -> Sample:
        group, classes = self.grouping.group[items], self.context.shape[1]
        has = (self.grouping.terms()[group][:, :, None] == self.fitted).any(axis=1)
        own = np.einsum("nf,kc->nkfc", has, np.eye(classes)).reshape(
            len(items), classes, self.size - 1
        )
        design = np.concatenate([sample.design, self.context[group][:, :, None], own], axis=2)
        return Sample(sample.offset + self.context[group], design, sample.truth)

    def prior(self, base: Prior, usual: int, gold: Sample, items: Integers) -> tuple[Prior, Floats]:
        """The mixture with these coefficients last, and each component's size of bias.

        The first `usual` components of `base` are crossed with every size. The groups that the
        `gold` finds most surprising get a component in which they are far out.
        """
        parts = [
            (at, base.weights[at] * chance, size, -1)
            for at in range(usual)
            for chance, size in zip(_CHANCES, _SIZES, strict=True)
        ]
        parts += [(at, base.weights[at], _SIZES[1], -1) for at in range(usual, len(base.weights))]
        each = _OUTLIER_CHANCE / len(self.context) / 2
        for term in self._surprising(gold, items):
            parts += [
                (at, base.weights[at] * each, size, term)
                for at in range(usual)
                for size in _SIZES[:2]
            ]
        component, weights, sizes, outlier = map(np.array, zip(*parts, strict=True))
        own = np.where(outlier[:, None] == self.fitted, _OUTLIER_SIZE, sizes[:, None])
        own = np.repeat(own, self.context.shape[1], axis=1)
        sds = np.hstack([base.sds[component], np.full((len(own), 1), _CONTEXT_SD), own])
        means = np.hstack([base.means[component], np.zeros((len(own), self.size))])
        return Prior(weights / weights.sum(), means, sds), sizes

    def _surprising(self, gold: Sample, items: Integers) -> list[int]:
        """The fitted terms whose gold is furthest from the consensus, beyond that of all gold."""
        chance = softmax(gold.offset)
        residual = np.eye(chance.shape[1])[gold.truth] - chance
        has = (self.grouping.terms()[self.grouping.group[items]][:, :, None] == self.fitted).any(1)
        excess = has.T @ (residual - residual.sum(axis=0) / max(len(items), 1))
        score = np.square(excess).sum(axis=1) / (has.sum(axis=0) + 1)
        return list(self.fitted[np.argsort(-score, kind="stable")[:_MOST_OUTLIERS]].tolist())

    def shifts(self, draws: Floats, sizes: Floats, rng: Generator) -> Floats:
        """Group x class x draw, from these coefficients' `draws` and each draw's size of bias."""
        terms, classes = self.grouping.terms(), self.context.shape[1]
        noise = rng.standard_normal((terms.max() + 1, classes, len(draws) // 2))
        effects = sizes * np.concatenate([noise, -noise], axis=2)
        effects[self.fitted] = draws[:, 1:].T.reshape(len(self.fitted), classes, len(draws))
        total = self.context[:, :, None] * (1 + draws[:, 0])
        for factor in terms.T:
            total += effects[factor]
        return np.asarray(total)

    def further_gold(self, gold: Integers, used: Integers) -> list[Integers]:
        """The `gold` of the groups whose bias has not met all of it, in batches of whole groups.

        The regression has room for only so many terms and items: those `used`.
        """
        group, groups = self.grouping.group, len(self.context)
        met = np.bincount(group[used], minlength=groups) * np.isin(np.arange(groups), self.fitted)
        items = gold[(met < np.bincount(group[gold], minlength=groups))[group[gold]]]
        items = items[np.argsort(group[items], kind="stable")]
        starts = np.flatnonzero(np.diff(group[items], prepend=-1))
        batch = starts // max(_ENTRIES_AT_ONCE // (self.context.shape[1] ** 2 * DRAWS), 1)
        parts = np.split(items, starts[np.flatnonzero(np.diff(batch)) + 1])
        return [np.sort(part) for part in parts if len(part)]

    def redraw(
        self, shifts: Floats, gold: Given, draws: Floats, sizes: Floats, rng: Generator
    ) -> None:
        """Draw the own terms of some groups again, given their `gold` and all other terms."""
        groups, place = np.unique(self.grouping.group[gold.items], return_inverse=True)
        effects = draws[:, 1:].T.reshape(len(self.fitted), shifts.shape[1], len(draws))
        shared = (self.grouping.terms()[groups, :-1, None] == self.fitted).any(axis=1)
        common = self.context[groups, :, None] * (1 + draws[:, 0]) + np.tensordot(
            shared, effects, 1
        )
        order = np.argsort(place, kind="stable")
        logits = (gold.logits + common[place])[order]
        shifts[groups] = common + _given_gold(logits, gold.truth[order], place[order], sizes, rng)


def _consensus_sums(
    classifier: Classifier, groups: int, answers: Answers, group: Codes
) -> tuple[Floats, Floats]:
    consensus = softmax(classifier.predictors(answers).offset)
    sums = [np.bincount(group, column, groups) for column in consensus.T]
    return np.column_stack(sums), np.square(consensus).sum(axis=0)


def _context(sums: Floats, squares: Floats, sizes: Integers) -> Floats:
    """Each group's shares are shrunk as a one-way analysis of variance says they should be."""
    groups, items = len(sizes), sizes.sum()
    overall, means = sums.sum(axis=0) / items, sums / sizes[:, None]
    if not 1 < groups < items:
        return np.zeros_like(sums)
    within = (squares - (sums * means).sum(axis=0)).sum() / (items - groups)
    between = (sizes @ np.square(means - overall)).sum() / (groups - 1)
    variance = max(between - within, 0) * (groups - 1) / (items - sizes @ sizes / items)
    # An item's own consensus is in its group's mean. Ten more items keep that from mattering.
    prior = within / max(variance, 1e-12) + 10
    return np.asarray(np.log((sums + prior * overall) / (sizes[:, None] + prior) / overall))


def _given_gold(
    logits: Floats, truth: Codes, group: Integers, sizes: Floats, rng: Generator
) -> Floats:
    """Group x class x draw: biases given the gold of each group alone, and all other coefficients.

    `logits` is item x class x draw, and the items are sorted by `group`, which counts from zero.
    A bias has its draw's size, or with a small chance is far out. Each case is weighed and drawn
    by Laplace's approximation.
    """
    logits, starts = logits.transpose(0, 2, 1), np.flatnonzero(np.diff(group, prepend=-1))
    eye = np.eye(logits.shape[2])
    observed, found = np.add.reduceat(eye[truth], starts)[:, None], []
    for size in (sizes, np.full_like(sizes, _OUTLIER_SIZE)):
        bias, variance = np.zeros((len(starts), *logits.shape[1:])), size[:, None] ** 2
        for _ in range(_NEWTON_STEPS):
            logs = log_softmax(logits + bias[group])
            chance = np.exp(logs)
            expected = np.add.reduceat(chance, starts)
            outer = np.add.reduceat(chance[..., None] * chance[..., None, :], starts)
            precision = (expected + 1 / variance)[..., None] * eye - outer
            step = np.linalg.solve(precision, (observed - expected - bias / variance)[..., None])
            bias += step[..., 0] / np.maximum(np.abs(step).max(axis=2), 1)
            if np.abs(step).max() < 1e-2:
                break
        root = np.linalg.cholesky(precision)
        evidence = np.add.reduceat(logs[np.arange(len(truth)), :, truth], starts)
        evidence -= (np.square(bias) / variance / 2).sum(axis=2) + len(eye) * np.log(size)
        evidence -= np.log(np.einsum("gdkk->gdk", root)).sum(axis=2)
        noise = np.linalg.solve(root.swapaxes(2, 3), rng.standard_normal((*bias.shape, 1)))
        found.append((evidence, bias + noise[..., 0]))
    (usual, near), (unusual, far) = found
    odds = unusual - usual + math.log(_OUTLIER_CHANCE / len(starts))
    return np.where((rng.logistic(size=odds.shape) < odds)[..., None], far, near).transpose(0, 2, 1)
