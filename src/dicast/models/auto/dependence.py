"""Measures how far raters depend on each other, which the generative model assumes away."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast.models.auto.core import Core
from dicast.models.auto.pairs import Pairs
from dicast.numerics.arrays import Codes, Floats
from dicast.numerics.variates import draw_rows
from dicast.ratings import Ratings

_WORK = 4_000_000  # pairs of ratings, over all draws of the labels
_FEWEST_DRAWS, _MOST_DRAWS = 3, 50
_BLIND_RATERS = (3, 5)  # on an item: with the first nothing shows, and with the second all does
_TYPICAL_OVERLAP = 100.0  # shared items that a pair's correlation needs to be half believed


class Dependence(NamedTuple):
    correlation: float  # between two raters' errors on an item, for a typical pair
    blindness: float  # from 0 to 1: how far the labels could absorb a correlation unseen
    uniqueness: Floats  # rater: one over the number of raters who say what they say


def measure(ratings: Ratings, weights: Floats, core: Core, rng: Generator) -> Dependence:
    # Selected gold reveals the raters' mistakes just where they made them together.
    pairs = Pairs.of(ratings, rng, without=ratings.selected)
    # The model fits the answers of three raters exactly, however they depend on each other.
    present = np.bincount(ratings.item, weights[ratings.rater])[ratings.item].mean()
    blindness = float(np.interp(present, _BLIND_RATERS, (1, 0)))
    kin = np.zeros(len(pairs.shared), bool)
    if ratings.family is not None:  # a family's dependence is paid for by its weights
        kin = (np.diff(ratings.family[pairs.raters], axis=0)[0] == 0) & (
            weights[pairs.raters[0]] < 1
        )
    if kin.all():
        return Dependence(0.0, blindness, np.ones(len(weights)))
    draws = int(np.clip(_WORK // len(pairs.group), _FEWEST_DRAWS, _MOST_DRAWS))
    moments = [
        _moments(pairs, ~kin, _errors(ratings, core, draw_rows(rng, core.labels)))
        for _ in range(draws)
    ]
    mean, square = np.mean(moments, axis=0)
    # The mean misses cliques whose correlations cancel, and the root mean square is noisy.
    correlation = max(float(mean) + math.sqrt(max(square, mean**2)), 0.0) / 2
    # Uniqueness counts exact agreement, by which a rater of near misses would look original.
    uniqueness = (
        np.ones(len(weights)) if ratings.ordered else _uniqueness(ratings, weights, pairs, kin)
    )
    return Dependence(min(correlation, 1.0), blindness, uniqueness)


def _errors(ratings: Ratings, core: Core, labels: Codes) -> Floats:
    """Each answer less what the model expects of it, scaled to a mean square of one."""
    truth = labels[ratings.item]
    if core.confusion is None:
        errors = ((ratings.answer == truth) - core.accuracy[ratings.rater])[:, None]
    else:
        errors = -core.confusion[ratings.rater, truth]
        errors[np.arange(len(truth)), ratings.answer] += 1
    # The model's own variance keeps raters who never err from being perfectly correlated.
    expected = (core.accuracy * (1 - core.accuracy))[ratings.rater].mean()
    variance = max(np.einsum("ra,ra->", errors, errors) / len(errors), expected, 1e-12)
    return np.asarray(errors / math.sqrt(variance))


def _moments(pairs: Pairs, used: np.ndarray, errors: Floats) -> tuple[float, float]:
    """The mean of the pairs' correlations, and the mean of their squares.

    The square multiplies only different items' products, so sampling noise does not inflate it.
    """
    sums, squares = (part[used] for part in pairs.products(errors))
    shared = pairs.shared[used]
    mean, twice = float(sums.sum() / shared.sum()), shared > 1
    if not twice.any():
        return mean, mean**2
    sums, squares, shared = sums[twice], squares[twice], shared[twice]
    return mean, ((sums**2 - squares) / (shared - 1)).sum() / shared.sum()


def _uniqueness(ratings: Ratings, weights: Floats, pairs: Pairs, kin: np.ndarray) -> Floats:
    """From the correlations of the answers themselves, which no wrong label can hide."""
    shares = ratings.per_class / len(ratings)
    own, chance = shares[ratings.answer], float(np.square(shares).sum())
    first, second = pairs.rows
    agree = ratings.answer[first] == ratings.answer[second]
    sums = pairs.total(agree - own[first] - own[second] + chance)
    variance = np.bincount(ratings.rater, 1 - 2 * own + chance) / ratings.per_rater
    sums /= np.sqrt(np.maximum(variance, 1e-12)[pairs.raters].prod(axis=0))
    typical = sums[~kin].sum() / pairs.shared[~kin].sum()
    correlation = (sums + _TYPICAL_OVERLAP * typical) / (pairs.shared + _TYPICAL_OVERLAP)
    echoes = pairs.by_rater(pairs.shared * np.where(kin, 1.0, correlation.clip(0, 1)), weights)
    seen = pairs.rated > 0
    uniqueness = 1 / (weights + echoes / np.maximum(pairs.rated, 1))
    return np.where(seen, uniqueness, np.average(uniqueness, weights=pairs.rated))
