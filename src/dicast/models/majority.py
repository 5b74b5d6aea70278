"""The majority vote, and a warning for other models whose labels are far from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from dicast._data.columns import UNKNOWN
from dicast._data.posterior import FEW, MANY_CLASSES, LabelProbabilities, Posterior
from dicast._data.ratings import Block, PartitionedRatings, Ratings, count_votes, with_gold
from dicast._engine.run import Run
from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.numerics.special import normalised
from dicast._utils.partitions import map_partitions, reduce_partitions, using_threads
from dicast.models._base import rater_statistics
from dicast.models._base.model import (
    Asked,
    PartitionedModel,
    Prediction,
    Query,
    average_predictions,
    with_even_mistakes,
)


@dataclass(frozen=True)
class Majority(PartitionedModel):
    """The majority vote, in which every rating counts the same. It has no settings.

    An item's probabilities are its shares of the votes, with a pseudo-count of half a rating spread
    over the classes. A rater's accuracy is their agreement with the winners. Their own votes help
    to choose those winners, so it is biased upwards.

    Example:
        >>> import dicast
        >>> ratings = dicast.simulate(items=60, raters=5, classes=2, per_item=4).ratings
        >>> dicast.fit(ratings, model=dicast.models.Majority()).labels.height
        60
    """

    name: ClassVar[str] = "majority"
    keeps_confusions: ClassVar[bool] = False

    def fit(self, ratings: PartitionedRatings, run: Run) -> Posterior:
        with using_threads(run.workers):
            labels = ratings.join_labels(
                map_partitions(partial(_ranked, ratings.per_class), ratings.partitions)
            )
            accuracy = rater_statistics.accuracy_from(
                ratings, *reduce_partitions(map_partitions(_agreement, ratings.partitions))
            )
        return Posterior(labels, accuracy)

    def predict(self, posterior: Posterior, query: Query, run: Run) -> Prediction:
        """An answer is forecast from the rater's accuracy, with mistakes spread evenly."""
        accuracy = query.for_raters(posterior.accuracy.mean)

        def predictions(block: Block, asked: Asked, rng: Generator) -> Iterator[Prediction]:
            labels = _shares(count_votes(block, len(query.ratings.classes)), block.gold)
            yield with_even_mistakes(labels, asked, accuracy[asked.rater, None])

        return average_predictions(predictions, 1, query, run)


def _shares(votes: Floats, gold: Codes) -> Floats:
    return with_gold(normalised(votes + 0.5 / votes.shape[1]), gold)


def _ranked(popularity: Integers, partition: Ratings) -> LabelProbabilities:
    """Each item's likeliest classes, with ties broken by the classes' `popularity`."""
    items, _, classes = partition.shape
    if classes <= MANY_CLASSES:
        return LabelProbabilities.of(_shares(partition.votes(), partition.gold), popularity)
    # With many classes, only an item's answers and the most popular classes can rank first.
    preferred = np.argsort(-popularity, kind="stable")
    rank, known = np.argsort(preferred), partition.gold != UNKNOWN
    vote_keys = (partition.item * np.int64(classes) + rank[partition.answer])[
        ~known[partition.item]
    ]
    gold_keys = np.flatnonzero(known) * classes + rank[partition.gold[known]]
    popular_keys = (np.arange(items)[:, None] * classes + np.arange(FEW)).ravel()
    keys, votes = np.unique(
        np.concatenate([vote_keys, gold_keys, popular_keys]), return_counts=True
    )
    item, candidate = np.divmod(keys, classes)
    votes -= candidate < FEW
    order = np.argsort(item * (votes.max() + 1) - votes, kind="stable")
    best = order[np.searchsorted(item, np.arange(items))[:, None] + np.arange(FEW)]
    shares = (votes[best] + 0.5 / classes) / (partition.per_item[:, None] + 0.5)
    shares[known] = votes[best[known]]
    return LabelProbabilities(preferred[candidate[best]].astype(np.int32), shares)


def _agreement(partition: Ratings) -> tuple[Floats, Floats]:
    """Each rater's agreement with the winners, who share an item that they tie on."""
    items, _, classes = partition.shape
    item, answer, votes = rater_statistics.vote_counts(partition)
    most = np.zeros(items, np.int64)
    np.maximum.at(most, item, votes)
    won = votes == most[item]
    share = won / np.bincount(item[won], minlength=items)[item]
    share = np.where(partition.gold[item] == UNKNOWN, share, answer == partition.gold[item])
    own = np.searchsorted(
        item * classes + answer, partition.item * np.int64(classes) + partition.answer
    )
    return rater_statistics.by_rater(partition, share[own])


_MANY_OVERTURNED = 0.2  # of the items


def _count_overturned(partition: Ratings, labels: Codes) -> int:
    votes = partition.votes()
    chosen = np.take_along_axis(votes, labels[:, None], axis=1)[:, 0]
    return int(np.count_nonzero((chosen < votes.max(axis=1)) & (partition.gold == UNKNOWN)))


def warn_if_far_from_majority(
    ratings: PartitionedRatings, posterior: Posterior, advice: str
) -> Posterior:
    """Warn if a fit of two classes overturns many votes, a sign of label switching."""
    labels = ratings.split_items(posterior.labels.classes[:, 0])
    counts = map_partitions(_count_overturned, ratings.partitions, labels)
    overturned = reduce_partitions(counts) / len(ratings.items)
    if len(ratings.classes) != 2 or overturned < _MANY_OVERTURNED:
        return posterior
    warning = f"The labels of {overturned:.0%} of the items go against the vote. {advice}"
    return replace(posterior, warnings=[warning])
