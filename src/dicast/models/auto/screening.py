"""Decides, before any fit, whose ratings count and how much.

Copies are merged. A rater's repeats share one vote on an item, and so does a declared family. A
rater who has only one answer is a *rule*, whose evidence is in when it fires. It counts as far as
its firing is informative, so a labelling rule counts and a spammer does not.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.columns import RaterColumns
from dicast._data.ratings import PartitionedRatings, Ratings
from dicast._data.sharded import rewrite_partitions
from dicast._utils.arrays import Codes, Flags, Floats, Integers
from dicast._utils.numerics.special import softmax
from dicast._utils.partitions import map_partitions, reduce_partitions
from dicast.models.auto.pairs import Overlaps, Pairs

IGNORED = -1
_COPY_OVERLAP = 0.9  # of the ratings of the one who has fewer
_COPY_DIFFERENCES = 0.05  # as a share of those that the two have with other raters
_COPY_EVIDENCE = 10.0  # differences that would have been expected
_LIFTS = np.array([0.0, 0.1, 0.2, 0.4, 0.8])
_FEWEST_RATINGS = 10  # for a rule to be ignored outright and named


class RaterMap(NamedTuple):
    """Maps the raters to the deduplicated raters, each of whom stands for their copies too."""

    merged_code: Codes  # of each rater, or IGNORED
    representative: Codes  # for each deduplicated rater, the original whom they are named after

    @classmethod
    def keeping(cls, raters: np.ndarray, count: int) -> "RaterMap":
        """Some `raters` of so many, in that order. The others are ignored."""
        code = np.full(count, IGNORED, np.int32)
        code[raters] = np.arange(len(raters))
        return cls(code, raters.astype(np.int32))

    def for_raters(self, known: Codes) -> "RaterMap":
        """For other ratings, whose raters have the codes `known`. A new rater is added last."""
        new, merged_code = np.flatnonzero(known < 0), self.merged_code[known]
        merged_code[new] = len(self.representative) + np.arange(len(new))
        representative = np.zeros(len(self.representative) + len(new), np.int32)
        # The second pass prefers the original to its copies.
        for rater in (
            np.flatnonzero(merged_code != IGNORED),
            np.flatnonzero(np.isin(known, self.representative)),
        ):
            representative[merged_code[rater]] = rater
        return RaterMap(merged_code, representative)

    def merge(self, ratings: Ratings) -> Ratings:
        """The deduplicated ratings. Where copies rated the same item, one of them is kept."""
        merged_code = self.merged_code[ratings.rater]
        rows = np.flatnonzero(merged_code != IGNORED)
        if np.bincount(self.merged_code[self.merged_code != IGNORED]).max(initial=0) > 1:
            rank = np.where(self.representative[merged_code] == ratings.rater, -1, ratings.rater)
            cell = (
                ratings.item[rows].astype(np.int64) * len(self.representative) + merged_code[rows]
            )
            order = np.lexsort((rank[rows], cell))
            rows, cell = rows[order], cell[order]
            rows = rows[rank[rows] == rank[rows][np.searchsorted(cell, cell)]]
        return ratings.take_ratings(np.sort(rows)).with_raters(
            self._columns(ratings), self.merged_code
        )

    def merge_partitions(self, ratings: PartitionedRatings) -> PartitionedRatings:
        return rewrite_partitions(ratings, self.merge, by_rater=self._columns(ratings))

    def _columns(self, ratings: PartitionedRatings) -> RaterColumns:
        unnamed: Any = np.arange(len(ratings.raters))  # many names would be slow to take
        kept = replace(ratings.by_rater, name=unnamed).take(self.representative)
        return replace(kept, name=range(len(self.representative)))


class Screening(NamedTuple):
    """Who counts. The arrays have a row for each deduplicated rater."""

    rater_map: RaterMap
    weight: Floats  # 1 unless they are a rule
    group: Codes  # raters with the same code share one vote on an item
    rule: Flags

    def weigh(self, partition: Ratings) -> Ratings:
        """The deduplicated ratings, with their weights."""
        merged = self.rater_map.merge(partition)
        weight = _shares_of_a_vote(self.group, merged) * self.weight[merged.rater]
        return replace(merged, by_rating=replace(merged.by_rating, weight=weight))

    def weigh_partitions(self, ratings: PartitionedRatings) -> PartitionedRatings:
        raters = RaterColumns(range(len(self.group)), self.group)
        return rewrite_partitions(ratings, self.weigh, by_rater=raters)

    def for_raters(self, known: Codes) -> "Screening":
        """As `RaterMap.for_raters`. An unseen rater counts in full, and is in no family."""
        rater_map = self.rater_map.for_raters(known)
        new = np.arange(len(rater_map.representative) - len(self.group), dtype=np.int32)
        group = np.append(self.group, self.group.max() + 1 + new)
        weight, rule = np.append(self.weight, np.ones(len(new))), np.append(self.rule, new < 0)
        return Screening(rater_map, weight, group, rule)


def _shares_of_a_vote(group: Codes, partition: Ratings) -> Floats:
    cell = partition.item * (group.max() + np.int64(1)) + group[partition.rater]
    if (np.diff(cell) > 0).all():
        return np.ones(len(cell))
    _, index, size = np.unique(cell, return_inverse=True, return_counts=True)
    return np.asarray(1 / size[index])


def screen(ratings: PartitionedRatings, rng: Generator) -> Screening:
    """Raters are numbered by their ratings, not their names, so adding a copy changes nothing."""
    rated, count = ratings.per_rater, len(ratings.raters)
    sums = reduce_partitions(map_partitions(_answer_statistics, ratings.partitions))
    answers, squares, hedged, content = sums
    answer = answers // np.maximum(rated, 1)
    rule = (squares == answer**2 * rated) & (hedged == 0)
    order = np.lexsort((content, -rated))
    varied, rules, original = order[~rule[order]], order[rule[order]], np.arange(count)
    if len(varied):
        original[varied] = varied[
            _originals(RaterMap.keeping(varied, count).merge_partitions(ratings), rng)
        ]

    def keeping(kept: Integers, weight: Floats) -> Screening:
        rater_map, family = RaterMap.keeping(kept, count), ratings.by_rater.family
        first = np.arange(len(kept))
        if family is not None:
            _, at, index = np.unique(family[kept], return_index=True, return_inverse=True)
            first = at[index]
        merged = rater_map._replace(merged_code=rater_map.merged_code[original])
        return Screening(merged, weight[kept], first.astype(np.int32), rule[kept])

    weight, varied = np.ones(count), varied[original[varied] == varied]
    if len(rules):
        everyone = keeping(np.append(varied, rules), weight)
        found, useless = _rule_weights(ratings, everyone, answer[everyone.rater_map.representative])
        weight[rules] = found[len(varied) :]
        useless = useless[len(varied) :] & (rated[rules] >= _FEWEST_RATINGS)
        rules = rules[~useless] if len(varied) or not useless.all() else rules
    return keeping(np.append(varied, rules), weight.clip(1e-6))


def _answer_statistics(partition: Ratings) -> Integers:
    """By rater, sums of the answers, their squares, ratings that hedge, and a fingerprint."""
    answer, soft = partition.answer.astype(np.int64), partition.by_rating.probabilities
    hedged = 0 * answer if soft is None else np.count_nonzero(soft, axis=1) > 1
    content = ((partition.item + np.int64(partition.first)) * 2654435761 + answer * 40503) % 1000003
    columns = answer, answer**2, hedged, content
    return np.array([np.bincount(partition.rater, x, len(partition.raters)) for x in columns], int)


def _rule_weights(
    ratings: PartitionedRatings, everyone: Screening, answer: Integers
) -> tuple[Floats, Flags]:
    """Each rule's weight, and whether it is likelier than not to be useless.

    A rule's lift is how much more the other raters vote for its class where it fires than where it
    is silent, as a share of the most that they could. The more often it fires, the likelier a lift
    of zero is beforehand. Its weight is its expected lift, over that of a useful rule.
    """
    sums = reduce_partitions(map_partitions(partial(_lift_sums, everyone), ratings.partitions))
    (fired, judged, agreed), by_class, items = sums
    mean, square = by_class[:, answer] / max(items, 1)
    variance, lift = square - mean**2 + 1e-9, _LIFTS[:, None] * (1 - mean)
    information = judged * (1 - judged / max(items, 1)).clip(0) / variance
    evidence = lift * (agreed - judged * mean) / variance - lift**2 * information / 2
    often = (fired / ratings.rated_items).clip(1e-12, 1 - 1e-12)
    prior = np.vstack([often, *[(1 - often) / (len(_LIFTS) - 1)] * (len(_LIFTS) - 1)])
    chances = softmax((np.log(prior) + evidence).T)
    weight = np.minimum(chances @ _LIFTS / _LIFTS[1:].mean(), 1.0)
    return weight, np.where(judged >= _FEWEST_RATINGS, weight < 0.4, weight < 0.05)


def _lift_sums(everyone: Screening, partition: Ratings) -> tuple[Floats, Floats, int]:
    """Sums by rater, and by class, of the shares of the votes of the raters who are no rules."""
    weighted = everyone.weigh(partition)
    (items, raters, classes), weight = weighted.shape, weighted.by_rating.weight
    assert weight is not None
    others = weight * ~everyone.rule[weighted.rater]
    cells, cell = np.unique(
        weighted.item * np.int64(classes) + weighted.answer, return_inverse=True
    )
    total = np.bincount(weighted.item, others, items)
    share = np.bincount(cell, others, len(cells)) / np.maximum(total[cells // classes], 1e-12)
    columns = weight, weight * (total[weighted.item] > 0), weight * share[cell]
    by_rater = np.array([np.bincount(weighted.rater, x, raters) for x in columns], float)
    by_class = np.array(
        [np.bincount(cells % classes, x, classes) for x in (share, share**2)], float
    )
    return by_rater, by_class, int(np.count_nonzero(total))


def _differences(pairs: Pairs) -> Floats:
    return pairs.sum_by_pair(~pairs.agree())


def _originals(ratings: PartitionedRatings, rng: Generator) -> Codes:
    """For each rater, the first one whom they copy, or else themselves."""
    pairs, original = Overlaps.of(ratings, rng), np.arange(len(ratings.raters), dtype=np.int32)
    differences = pairs.sum_by_pair(map_partitions(_differences, pairs.pairs))
    # Others are those with whom a rater does differ, so that many copies cannot hide each other.
    apart = differences > 0
    rate = pairs.by_rater(differences) / np.maximum(pairs.by_rater(pairs.shared * apart), 1)
    expected = pairs.shared * rate[pairs.raters].min(axis=0)
    copies = (
        (pairs.shared >= _COPY_OVERLAP * pairs.rated[pairs.raters].min(axis=0))
        & (expected >= _COPY_EVIDENCE)
        & (differences <= _COPY_DIFFERENCES * expected)
    )
    for first, second in pairs.raters.T[copies]:
        if original[first] == first and original[second] == second:
            original[second] = first
    return original
