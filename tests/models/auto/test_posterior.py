"""The default model's draws, against posteriors that are computed exactly."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from dicast._data.ratings import Ratings
from dicast._engine.run import Run
from dicast.models.auto import laplace
from dicast.models.auto.answers import Answers
from dicast.models.auto.raters import fit_raters
from dicast.models.auto.regression import Constants, Prior, coefficient_counts

PRIOR = Prior(
    np.array([0.5, 0.5]), np.array([[0.0, 0.0], [-0.8, 0.0]]), np.array([[0.5, 2], [0.5, 0.5]])
)


def gold():
    """Thirty items of three classes, with two coefficients."""
    rng = np.random.default_rng(0)
    design, offset = rng.normal(size=(30, 3, 2)), rng.normal(size=(30, 3))
    truth = (offset + design @ [0.3, 1.5] + rng.gumbel(size=(30, 3))).argmax(axis=1)
    return laplace.Sample(offset, design, truth)


def by_quadrature(sample):
    """The components' weights, and the posterior's mean and standard deviation."""
    grid = np.array(list(product(np.linspace(-4, 6, 201), repeat=2)))
    likelihood = log_softmax(sample.logits(grid), axis=2)[:, range(30), sample.truth].sum(axis=1)
    priors = -np.square((grid[:, None] - PRIOR.means) / PRIOR.sds) / 2 - np.log(PRIOR.sds)
    joint = softmax(likelihood[:, None] + priors.sum(axis=2) + np.log(PRIOR.weights))
    mean = joint.sum(axis=1) @ grid
    return joint.sum(axis=0), mean, np.sqrt(joint.sum(axis=1) @ np.square(grid - mean))


def errors():
    """Of the draws: in the weights, and in the means and spreads as shares of the spread."""
    weights, mean, sd = by_quadrature(sample := gold())
    posterior = laplace.Mixture.given(sample, PRIOR)
    draws, _ = posterior.draw(20_000, np.random.default_rng(0))
    gaps = posterior.weights - weights, (draws.mean(axis=0) - mean) / sd, draws.std(axis=0) / sd - 1
    return [np.abs(gap).max() for gap in gaps]


def test_the_coefficients_are_drawn_from_their_posterior():
    np.testing.assert_array_less(errors(), [0.01, 0.05, 0.1])


@pytest.mark.parametrize(
    ("broken", "caught"),
    [
        (lambda normal: normal._replace(log_evidence=0.0), 0),
        (lambda normal: normal._replace(mean=normal.mode), 1),
        (lambda normal: normal._replace(root=normal.root @ normal.root.T), 2),
    ],
)
def test_a_broken_approximation_is_caught(broken, caught, monkeypatch):
    right = laplace.laplace
    monkeypatch.setattr(laplace, "laplace", lambda *given: broken(right(*given)))
    assert errors()[caught] > 0.1


@pytest.mark.parametrize("classes", [2, 4, 20])
def test_the_compiled_regression_is_the_one_that_gold_updates_and_draws_from_it(classes):
    rng = np.random.default_rng(0)
    item, rater = np.divmod(np.arange(120), 4)
    answer = np.where(rng.random(120) < 0.6, item % classes, rng.integers(classes, size=120))
    raters = fit_raters(
        Ratings.of((item, rater, answer), (range(30), range(4), range(classes))), Run()
    )
    size = coefficient_counts(classes, 4).sum()
    theta = rng.normal(size=(size, 4000))
    classifier = raters.classifier(Constants(), raters.independent.likelihood, raters.say())
    classifier = classifier._replace(
        coefficients=theta, rater_row=np.arange(size - 4, size, dtype=np.int32)
    )
    answers = Answers.of(False, raters.weighted.take_items(np.arange(30)))
    predictors, truths = classifier.predictors(answers), np.empty((30, 4000), np.uint8)
    logits = (
        predictors.offset[..., None] + classifier.design(answers, predictors, np.arange(4)) @ theta
    )
    exact = softmax(logits, axis=1)
    found = classifier.probabilities(answers, None, rng, truths)
    np.testing.assert_allclose(found, exact.mean(axis=2), atol=1e-6)
    # Each truth follows its own draw of the coefficients, which is what widens the intervals.
    drawn = np.take_along_axis(exact, truths[:, None].astype(int), axis=1)
    assert drawn.mean() == pytest.approx(np.square(exact).sum(axis=1).mean(), abs=0.005)


def test_the_constants_in_use_are_the_learned_ones():
    learned = Path(__file__).parents[3] / "benchmarks" / "constants.json"
    assert Constants()._asdict() == json.loads(learned.read_text("utf-8"))["all"]
