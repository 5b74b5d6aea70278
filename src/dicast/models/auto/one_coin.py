"""The pooled model cut down to one number a rater, for when matrices are too large to learn.

A rater is right with the probability `sigmoid(ability)`, and otherwise gives any other class.
Abilities are normal, with a mean and a variance that are learned.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast.engine.chain import Additive, Sweep
from dicast.models.parts.confusion import Items, held
from dicast.models.parts.independent import settle
from dicast.models.parts.label_prior import LabelPrior
from dicast.models.parts.pooling import ABILITY, SKILL_VARIANCE, VARIANCE_PRIORS
from dicast.numerics.arrays import Floats, Integers
from dicast.numerics.compile import compiled
from dicast.numerics.special import sigmoid
from dicast.numerics.variates import draw_index
from dicast.ratings import Block

_EXPECTED_ABILITY = 1.0


class Raters(NamedTuple):
    ability: Floats
    mean: float
    variance: float
    label_prior: Floats
    log_likelihood: float

    @property
    def accuracy(self) -> Floats:
        return sigmoid(self.ability)


class Counts(NamedTuple):
    right: Floats
    labels: Floats
    evidence: float  # the log likelihood, less what it would be were every rating wrong


@dataclass(frozen=True)
class Sampler(Additive):
    classes: int
    rated: Integers
    weights: Floats  # the power to which each rater's likelihood is raised
    label_prior: LabelPrior

    def start_raters(self, rng: Generator) -> Raters:
        ability = np.full(len(self.rated), 2 * _EXPECTED_ABILITY)
        return Raters(ability, 2 * _EXPECTED_ABILITY, 1.0, self.label_prior.start(), math.nan)

    def start_items(self, block: Block, rng: Generator) -> Items:
        return Items.first(rng, block, self.classes)

    def update_items(
        self, raters: Raters, block: Block, items: Items, sweep: Sweep, rng: Generator
    ) -> tuple[Items, Counts]:
        block, chances = held(block, items, sweep), np.empty_like(items.label_probabilities)
        chances[:] = self.label_prior.log_probabilities(raters.label_prior, block)
        items, right = Items(np.empty_like(items.labels), chances), np.zeros(len(self.rated))
        gain = self.weights * (raters.ability + math.log(max(self.classes - 1, 1)))
        evidence = _update_items(rng, block, gain, items, right)
        return items, Counts(right, self.label_prior.count(block, items.labels), evidence)

    def update_raters(self, raters: Raters, counts: Counts, sweep: Sweep, rng: Generator) -> Raters:
        old, mean, variance, *_ = raters
        right, rated = self.weights * counts.right, self.weights * self.rated

        def fit(ability: Floats) -> Floats:
            return np.asarray(right * ability - rated * np.logaddexp(0, ability))

        information = right * (rated - right) / rated
        new = old + 2.4 * rng.standard_normal(len(old)) / np.sqrt(information + 1 / variance)
        log_ratio = fit(new) - fit(old) + ((old - mean) ** 2 - (new - mean) ** 2) / (2 * variance)
        ability = np.where(-rng.standard_exponential(len(old)) < log_ratio, new, old)
        # Raters with few ratings would hold the mean in place, so it also moves with them all.
        shift = 2 * rng.standard_normal() / math.sqrt(information.sum() + 1 / SKILL_VARIANCE)
        log_ratio = (fit(ability + shift) - fit(ability)).sum()
        log_ratio -= shift * (mean - _EXPECTED_ABILITY + shift / 2) / SKILL_VARIANCE
        ability += shift * (-rng.standard_exponential() < log_ratio)
        precision = len(old) / variance + 1 / SKILL_VARIANCE
        centre = (ability.sum() / variance + _EXPECTED_ABILITY / SKILL_VARIANCE) / precision
        mean = rng.normal(centre, precision**-0.5)
        return Raters(
            ability,
            mean,
            VARIANCE_PRIORS[ABILITY].draw(rng, len(old), float(np.square(ability - mean).sum())),
            self.label_prior.update(raters.label_prior, counts.labels, sweep, rng),
            counts.evidence - float((rated * np.logaddexp(0, old)).sum()),
        )


@compiled
def _update_items(rng: Generator, block: Block, gain: Floats, items: Items, right: Floats) -> float:
    """The labels' probabilities start as the log prior. `gain` is what a rating adds to its own."""
    evidence = 0.0
    for item in range(items.labels.size):
        chances = items.label_probabilities[item]
        for row in range(block.start[item], block.start[item + 1]):
            chances[block.answer[row]] += gain[block.rater[row]]
        evidence += settle(chances, block.gold[item], 1)
        label = items.labels[item] = draw_index(rng, chances, 1.0)
        for row in range(block.start[item], block.start[item + 1]):
            right[block.rater[row]] += block.answer[row] == label
    return evidence
