"""Combines what an item's ratings say with what its features say.

A Gaussian process learns to predict the class that an item's raters perceive. The true class has
the probabilities softmax(sharpness * log prediction + bias), and all raters perceive it through one
shared confusion matrix. docs/features-method.md explains it.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dicast._data.columns import UNKNOWN
from dicast._data.posterior import Variable
from dicast._utils.arrays import Codes, Flags, Floats
from dicast._utils.numerics.special import log_softmax, normalised, softmax

_SHARPNESS_SD, _BIAS_SD = 0.5, 1.0
_PSEUDO_COUNT = 5.0  # items of each class that are confused as expected
_FULL_SKILL = 2 / 3  # below this, features count less in proportion
_TINY = 1e-12
_STORED = {  # the names and axes in fit.nc of the fields of `SharedConfusion`
    "similar_sharpness": ("one",),
    "similar_bias": ("class",),
    "similar_slips": ("true_class", "seen_class"),
    "similar_expected": ("true_class", "seen_class"),
    "similar_plain": ("class",),
    "similar_power": ("one",),
}
_REDUNDANCY = 0.15  # the chance that the features only repeat the raters


class SharedConfusion(NamedTuple):
    """How far the features are believed, and which mistakes all of an item's raters share."""

    sharpness: Floats  # one value
    bias: Floats  # class
    confusion: Floats  # true class x seen class
    expected: Floats  # the same, before features were looked at
    plain: Floats  # class: the shares, which features replace
    power: Floats  # one value, from zero to one

    @classmethod
    def stored(cls, parameters: Mapping[str, Variable]) -> "SharedConfusion":
        return cls._make(parameters[name].values for name in _STORED)

    def parameters(self) -> dict[str, Variable]:
        return dict(zip(_STORED, map(Variable, _STORED.values(), self), strict=True))

    def truth(self, prior: Floats) -> Floats:
        """Item x class, from features alone."""
        return softmax(self.sharpness * np.log(prior + _TINY) + self.bias)

    def factors(self, prior: Floats, seen: Floats) -> Floats:
        """The Bayes factor of the features for each class. `seen` is the ratings' likelihood."""
        shared = (seen @ self.confusion.T) / (seen @ self.expected.T)
        return np.asarray((self.truth(prior) / self.plain * shared) ** self.power)

    def item_factors(self, prior: Floats, evidence: Floats, rated: Flags) -> Floats:
        """Item x class: the `factors`, or for an unrated item all that is known of it.

        An item without features has a row of NaN, in the `prior` and here.
        """
        return np.where(rated[:, None], self.factors(prior, softmax(evidence)), self.truth(prior))


def fit_shared_confusion(
    prior: Floats, seen: Floats, gold: Codes, shares: Floats, rate: float
) -> SharedConfusion:
    """From items whose `prior` owes nothing to their own ratings.

    `rate` is the share of the items on which the raters are expected to perceive a random class.
    """
    items, classes = prior.shape
    expected = (1 - rate) * np.eye(classes) + rate / classes
    start = SharedConfusion(np.ones(1), np.zeros(classes), expected, expected, shares, np.ones(1))
    first = _posterior_mode(start, prior, seen, gold, 100.0 * items)
    guessing = shares.max()
    skill = max((first.truth(prior).max(axis=1).mean() - guessing) / (1 - guessing), 0.0)
    # Weak features are blamed for any disagreement with the raters, however often it recurs.
    pseudo_count = _PSEUDO_COUNT + items / classes * ((1 - skill) / (skill + 0.01)) ** 2
    found = _posterior_mode(first, prior, seen, gold, pseudo_count)
    return found._replace(power=np.array([min(skill / _FULL_SKILL, 1.0)]))


def _posterior_mode(
    start: SharedConfusion, prior: Floats, seen: Floats, gold: Codes, pseudo_count: float
) -> SharedConfusion:
    """The prior of each row of the matrix is worth `pseudo_count` items."""
    from scipy.optimize import minimize

    classes, logs, known = len(start.bias), np.log(prior + _TINY), gold != UNKNOWN
    certain, weights = np.eye(classes)[gold[known]], pseudo_count * start.expected
    scale = (pseudo_count + len(prior) / classes) ** -0.5 * len(
        prior
    ) ** 0.5  # of the matrix's logits

    def unpacked(point: Floats) -> tuple[Floats, Floats, Floats]:
        sharpness, bias, logits = np.split(point, [1, 1 + classes])
        return sharpness, bias, log_softmax(scale * logits.reshape(classes, classes))

    def loss(point: Floats) -> tuple[float, Floats]:
        sharpness, bias, log_confusion = unpacked(point)
        truth, confusion = softmax(sharpness * logs + bias), np.exp(log_confusion)
        likelihood = seen @ confusion.T
        likelihood[known] = certain
        share = truth / ((truth * likelihood).sum(axis=1, keepdims=True) + _TINY)
        residual = share * likelihood - truth
        counts = confusion * (share[~known].T @ seen[~known]) + weights
        standardised = np.append((sharpness - 1) / _SHARPNESS_SD, bias / _BIAS_SD)
        log_density = np.log((truth * likelihood).sum(axis=1) + _TINY).sum()
        log_density += (
            np.vdot(weights, log_confusion - np.log(start.expected))
            - standardised @ standardised / 2
        )
        gradient = (
            np.vdot(residual, logs) - standardised[:1] / _SHARPNESS_SD,
            residual.sum(axis=0) - standardised[1:] / _BIAS_SD,
            scale * (counts - confusion * counts.sum(axis=1, keepdims=True)).ravel(),
        )
        return -float(log_density), -np.concatenate(gradient)

    point = np.concatenate([start.sharpness, start.bias, np.log(start.confusion).ravel() / scale])
    best = minimize(loss, point, jac=True, method="L-BFGS-B", options={"maxiter": 300}).x
    sharpness, bias, log_confusion = unpacked(best)
    return start._replace(sharpness=sharpness, bias=bias, confusion=np.exp(log_confusion))


def with_features(
    alone: Floats, factors: Floats, rated: Flags, redundancy: float = _REDUNDANCY
) -> Floats:
    """Item x class: the probabilities from the ratings `alone`, joined with the `item_factors`."""
    joined = (1 - redundancy) * normalised(alone * factors + 1e-300) + redundancy * alone
    return np.where(np.isnan(factors), alone, np.where(rated[:, None], joined, factors))
