"""Confusion matrices that are pooled toward the population's."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from dicast.engine.chain import State
from dicast.models.parts import pooling
from dicast.models.parts.confusion import ConfusionModel, ConfusionRecorder, Items, Raters
from dicast.models.parts.sampling import Recorder
from dicast.models.parts.scenario import Scenario, Simulated
from dicast.numerics.arrays import Floats, diagonal
from dicast.numerics.special import log_softmax, softmax
from dicast.numerics.variates import VariancePrior
from dicast.posterior import Variable

POPULATION_PRIOR = VariancePrior(2.0, 0.5)


class Terms(NamedTuple):
    baseline: pooling.Baseline
    population_variance: float


class PooledRecorder(ConfusionRecorder):
    def summarise(self, state: State[Raters[Terms], Items]) -> dict[str, Variable]:
        return {"ability": Variable(("rater",), state.raters.prior.baseline.ability)}


@dataclass(frozen=True, kw_only=True)
class Pooled(ConfusionModel[Terms]):
    """Raters who share what is known of them, so that one with few ratings looks like the rest.

    A rater's logits are the population's, plus their ability on the right answer, their lean to
    each answer, and a small deviation of each entry. Each of the four terms has a learned variance.

    Args:
        class_shares: "learned" under a flat Dirichlet prior, or "equal".
        warmup: The share of each chain's sweeps that is discarded.
    """

    name: ClassVar[str] = "pooled"
    recorder: ClassVar[type[Recorder]] = PooledRecorder

    def simulate(self, scenario: Scenario, rng: Generator) -> Simulated:
        return scenario.by_confusion(rng, softmax(pooling.plausible_logits(rng, scenario)))

    def _start(self, raters: int, classes: int) -> Terms:
        variance = POPULATION_PRIOR.scale / POPULATION_PRIOR.shape
        return Terms(pooling.start_baseline(raters, classes, pooled=True), variance)

    def _update(self, rng: Generator, prior: Terms, answers: Floats) -> tuple[Terms, Floats]:
        # One gamma variable for each row's normaliser makes the counts of mistakes Poisson.
        gamma = rng.standard_gamma(answers.sum(axis=2, keepdims=True))
        mistakes = pooling.Mistakes(answers.copy(), gamma * softmax(prior.baseline.logits()))
        for part in mistakes:
            diagonal(part)[:] = 0.0
        baseline = pooling.update_pooled(rng, prior.baseline, mistakes, prior.population_variance)
        population = baseline.population
        variance = POPULATION_PRIOR.draw(rng, population.size, float(np.square(population).sum()))
        return Terms(baseline, variance), log_softmax(baseline.logits())
