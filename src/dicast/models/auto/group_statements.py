"""Reads what a fit says of groups from its draws of the items' true classes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from dicast._data.columns import RatingColumns
from dicast._data.groups import GroupEstimates, Grouping, RaterGroups
from dicast._data.posterior import INTERVAL, Posterior
from dicast._data.ratings import PartitionedRatings, Ratings
from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.numerics.special import normalised
from dicast._utils.partitions import sum_partitions
from dicast.models._base.overlap import are_unchecked
from dicast.models._groups.lean import Pairs
from dicast.models._groups.sums import GroupSums
from dicast.models.auto.regression import DRAWS
from dicast.models.auto.statements import count_answers

_LEAST_LEAN = 0.05  # in the share of a group's items
_VOTE_DRAWS, _VOTE_ENTRIES = 2000, 2**28  # at most, and in all


def with_groups(
    posterior: Posterior,
    ratings: PartitionedRatings,
    grouping: Grouping,
    truths: Sequence[np.ndarray],
    rng: Generator,
) -> Posterior:
    """`truths` has each partition's item x draw."""
    if not len(ratings.random_gold) and are_unchecked(ratings):
        return replace(posterior, groups=_vote_shares(ratings, grouping, rng))
    groups = _true_shares(ratings, grouping, truths, rng)
    return replace(posterior, groups=groups, rater_groups=_raters(ratings, grouping, truths, rng))


def _true_shares(
    ratings: PartitionedRatings, grouping: Grouping, truths: Sequence[np.ndarray], rng: Generator
) -> GroupEstimates:
    shape, seed = (len(grouping.level), len(ratings.classes), DRAWS), int(rng.integers(2**63))
    columns = map(ratings.split_items, (grouping.group, grouping.question))
    sums = sum_partitions(partial(_class_sums, shape, seed), truths, *columns)
    return sums.shares(grouping.sizes, rng)


def _class_sums(
    shape: tuple[int, int, int], seed: int, truths: np.ndarray, group: Codes, question: Codes
) -> GroupSums:
    sums = GroupSums.zeros(*shape)
    sums.add_classes(truths, group, question, seed)
    return sums


def _vote_shares(ratings: PartitionedRatings, grouping: Grouping, rng: Generator) -> GroupEstimates:
    """The shares of the answers themselves, for ratings that nothing checks."""
    (items, _, classes), groups = ratings.shape, len(grouping.level)
    draws = int(np.clip(_VOTE_ENTRIES // (classes * max(items, 64 * groups)), DRAWS, _VOTE_DRAWS))
    add = partial(_vote_sums, (groups, classes, draws), int(rng.integers(2**63)))
    columns = map(ratings.split_items, (grouping.group, grouping.question))
    sums = sum_partitions(add, ratings.partitions, *columns)
    return sums.shares(grouping.sizes, rng)


def _vote_sums(
    shape: tuple[int, int, int], seed: int, partition: Ratings, group: Codes, question: Codes
) -> GroupSums:
    sums, votes = GroupSums.zeros(*shape), normalised(partition.votes(soft=True) + 1e-300)
    sums.add_values(votes[:, :, None], group, question, seed)
    return sums


def _raters(
    ratings: PartitionedRatings, grouping: Grouping, truths: Sequence[np.ndarray], rng: Generator
) -> RaterGroups:
    groups, parts = len(grouping.level), ratings.split_items(grouping.group)
    raters = Pairs.busiest(ratings.per_rater, groups)
    count = partial(_count_pairs, raters, groups)
    pairs = Pairs.of(raters, sum_partitions(count, ratings.partitions, parts))
    right, moments = sum_partitions(partial(_pair_sums, pairs), ratings.partitions, parts, truths)
    draws = rng.beta(right + 0.5, pairs.ratings[:, None] - right + 0.5)
    accuracy = np.quantile(draws, (0.5, *INTERVAL), axis=1).T
    return pairs.describe(accuracy, moments, _LEAST_LEAN, 1.0)


def _count_pairs(raters: Integers, groups: int, partition: Ratings, group: Codes) -> Codes:
    return Pairs.tally(raters, groups, partition.rater, group[partition.item])


def _pair_sums(
    pairs: Pairs, partition: Ratings, group: Codes, truths: np.ndarray
) -> tuple[Codes, Floats]:
    rows, pair = found = pairs.find(partition.rater, group[partition.item])
    right = np.zeros((len(pairs.code), 1, 1, DRAWS), np.int32)
    given = RatingColumns(partition.item[rows], pair, partition.answer[rows])
    count_answers(right, given, truths, loop=True)
    if not len(rows):
        return right[:, 0, 0], np.zeros((len(partition.classes), len(pairs.code), 9))
    cell = partition.item, partition.rater
    chosen = ((partition.answer == label).astype(np.float64) for label in partition.classes)
    return right[:, 0, 0], np.array([pairs.moments(found, cell, each) for each in chosen])
