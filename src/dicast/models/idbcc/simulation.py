"""Generates ratings from idBCC.

The paper's priors give raters at chance level and, mostly, no feature at all, so the raters'
accuracy, the number of features and their strength are settings instead.
"""

import math

import numpy as np
from numpy.random import Generator

from dicast.models.base import Scenario, Simulated
from dicast.models.idbcc.effects import draw_effects
from dicast.models.idbcc.likelihood import confusions_of
from dicast.numerics.arrays import Codes, Flags, Floats
from dicast.numerics.variates import draw_rows

_ABILITY_SPREAD, _LEAN_SPREAD, _DEVIATION_SPREAD = 0.7, 0.3, 0.3
_SHARES = (0.1, 0.3)


def simulate(scenario: Scenario, rng: Generator) -> Simulated:
    """Features alternate in sign, from negative, and each is had by 10% to 30% of the items."""
    items, raters, classes = scenario.items, scenario.raters, scenario.classes
    skill = math.log(scenario.accuracy * (classes - 1) / (1 - scenario.accuracy))
    baseline = (
        rng.normal(skill, _ABILITY_SPREAD, (raters, 1, 1)) * np.eye(classes)
        + rng.normal(0.0, _LEAN_SPREAD, (raters, 1, classes))
        + rng.normal(0.0, _DEVIATION_SPREAD, (raters, classes, classes))
    )
    positive = np.arange(scenario.latent_features) % 2 == 1
    effects = draw_effects(rng, positive, raters, classes, scenario.strength**2)
    membership = rng.random((items, len(positive))) < rng.uniform(*_SHARES, len(positive))
    truth = rng.integers(classes, size=items, dtype=np.int32)
    item, rater = scenario.assign(rng)
    answer = draw_answers(rng, baseline, effects, membership[item], rater, truth[item])
    return Simulated(scenario.ratings(item, rater, answer), truth, positive, membership)


def draw_answers(
    rng: Generator, baseline: Floats, effects: Floats, has: Flags, rater: Codes, truth: Codes
) -> Codes:
    """Equation 6, for ratings whose items have the features `has` and the classes `truth`."""
    logits = baseline[rater, truth]
    for feature, matrices in enumerate(effects):
        logits += has[:, feature, None] * matrices[rater, truth]
    return draw_rows(rng, confusions_of(logits))
