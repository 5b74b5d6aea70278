"""Confusion matrices that are pooled toward the population's."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.posterior import Variable
from dicast._data.ratings import PartitionedRatings
from dicast._engine.chain import State
from dicast._utils.arrays import Floats, diagonal
from dicast._utils.errors import require_between
from dicast._utils.numerics.special import log_softmax, softmax
from dicast._utils.numerics.variates import VariancePrior, accept
from dicast.models._base import pooling
from dicast.models._base.confusion import ConfusionModel, ConfusionRecorder, Items, Raters
from dicast.models._base.grades import excess_distance
from dicast.models._base.model import OptionalInput
from dicast.models._base.sampling import Recorder
from dicast.models._base.scenario import Scenario, Simulated

POPULATION_PRIOR = VariancePrior(2.0, 0.5)
SLOPE_CENTRE, SLOPE_SPREAD, RATER_SLOPE_SPREAD = 1.0, 1.0, 0.5


class Terms(NamedTuple):
    baseline: pooling.Baseline
    population_variance: float
    slopes: Floats  # of each rater and then of the population; empty unless the classes are grades

    def logits(self) -> Floats:
        logits = self.baseline.logits()
        if len(self.slopes):
            logits -= self.slopes[:-1, None, None] * excess_distance(logits.shape[1])
        return logits


class PooledRecorder(ConfusionRecorder):
    def summarise(self, state: State[Raters[Terms], Items]) -> dict[str, Variable]:
        return {"ability": Variable(("rater",), state.raters.prior.baseline.ability)}


@dataclass(frozen=True, kw_only=True)
class Pooled(ConfusionModel[Terms]):
    """Confusion matrices under a hierarchical prior, which shrinks each rater towards the rest.

        answer ~ softmax((skill + ability[rater]) * (answer == true) + population[true, answer]
            + lean[rater, answer] + deviation[rater, true, answer])

    Each term but the skill is normal with a learned variance. Among ordered grades, a mistake's
    logit also falls with its distance from the truth, by a slope for each rater.

    Args:
        population_variance: A fixed variance for the population's term, in place of learning it.
        class_shares: "learned" under a flat Dirichlet prior, or "equal".
        warmup: The share of each chain's sweeps that is discarded.

    References:
        The parameterization is dicast's own. For hierarchical Dawid-Skene models, see Paun,
        Carpenter, Chamberlain, Hovy, Kruschwitz and Poesio (2018). Comparing Bayesian models of
        annotation. Transactions of the Association for Computational Linguistics 6.

    Example:
        >>> import dicast
        >>> ratings = dicast.simulate(items=60, raters=5, classes=2, per_item=4).ratings
        >>> dicast.fit(ratings, model=dicast.models.Pooled(), sweeps=50).raters["ability"].shape
        (5,)
    """

    name: ClassVar[str] = "pooled"
    recorder: ClassVar[type[Recorder]] = PooledRecorder
    takes: ClassVar[frozenset[OptionalInput]] = frozenset({"order", "features"})

    population_variance: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.population_variance is not None:
            require_between("population_variance", self.population_variance, 1e-6, 100)

    def simulate(self, scenario: Scenario, rng: Generator) -> Simulated:
        return scenario.by_confusion(rng, softmax(pooling.plausible_logits(rng, scenario)))

    def _start(self, ratings: PartitionedRatings) -> Terms:
        _, raters, classes = ratings.shape
        return Terms(
            pooling.start_baseline(raters, classes, pooled=True),
            self.population_variance or POPULATION_PRIOR.scale / POPULATION_PRIOR.shape,
            np.full(raters + 1 if ratings.ordered else 0, SLOPE_CENTRE),
        )

    def _update(self, rng: Generator, prior: Terms, answers: Floats) -> tuple[Terms, Floats]:
        baseline, variance, slopes = prior
        # One gamma variable for each row's normaliser makes the counts of mistakes Poisson.
        gamma = rng.standard_gamma(answers.sum(axis=2, keepdims=True))
        mistakes = pooling.Mistakes(answers.copy(), gamma * softmax(prior.logits()))
        for part in mistakes:
            diagonal(part)[:] = 0.0
        if len(slopes):
            slopes = _update_slopes(rng, slopes, mistakes)
        baseline = pooling.update_pooled(rng, baseline, mistakes, variance)
        if self.population_variance is None:
            squares = np.square(baseline.population)
            variance = POPULATION_PRIOR.draw(rng, squares.size, float(squares.sum()))
        terms = Terms(baseline, variance, slopes)
        return terms, log_softmax(terms.logits())


def _update_slopes(rng: Generator, slopes: Floats, mistakes: pooling.Mistakes) -> Floats:
    """Draw each rater's slope, then the population's, and keep the Poisson rates in step."""
    own, common, excess = slopes[:-1], slopes[-1], excess_distance(mistakes.observed.shape[1])
    distance, information = (
        (mistakes.observed * excess**power).sum(axis=(1, 2)) for power in (1, 2)
    )

    def gain(change: Floats) -> Floats:
        growth = np.expm1(-change[:, None, None] * excess)
        return np.asarray(-change * distance - (mistakes.expected * growth).sum(axis=(1, 2)))

    precision = RATER_SLOPE_SPREAD**-2
    change = 2.4 * rng.standard_normal(len(own)) / np.sqrt(information + precision)
    log_ratio = gain(change) - precision * change * (own - common + change / 2)
    change *= -rng.standard_exponential(len(own)) < log_ratio
    shift = 2.4 * rng.standard_normal() / math.sqrt(information.sum() + SLOPE_SPREAD**-2)
    log_prior = -shift * (common - SLOPE_CENTRE + shift / 2) / SLOPE_SPREAD**2
    change += shift * accept(rng, (gain(change + shift) - gain(change)).sum() + log_prior)
    mistakes.expected[:] *= np.exp(-change[:, None, None] * excess)
    own, total = own + change, len(own) * precision + SLOPE_SPREAD**-2
    centre = (own.sum() * precision + SLOPE_CENTRE / SLOPE_SPREAD**2) / total
    return np.append(own, rng.normal(centre, total**-0.5))
