"""The density with the items summed out, against the model's definition and its own slope."""

import itertools

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp
from scipy.stats import invgamma, norm

from dicast._data.ratings import Ratings
from dicast._utils.numerics.variates import VariancePrior
from dicast.models._base.pooling import VARIANCE_PRIORS, expected_skill
from dicast.models.idbcc import buffet
from dicast.models.idbcc.coordinates import Space
from dicast.models.idbcc.density import Density
from dicast.models.idbcc.jumps import add_weight_prior
from dicast.models.idbcc.marginal import SortedBlock
from dicast.models.idbcc.state import NONE

ITEMS, RATERS, CLASSES = 6, 4, 3
PRIOR, SHARES = VariancePrior(5.0, 3.0), np.log([[0.5, 0.3, 0.2]])
POSITIVE, PRESENCE = np.array([False, True, True]), np.array([0.7, 1.0, 0.3])
_rng = np.random.default_rng(0)
# One item has more ratings than are multiplied at once, one has none, and one is gold.
ITEM = np.append(_rng.integers(1, 5, 15), np.zeros(40, int))
RATINGS = Ratings.of(
    (ITEM, _rng.integers(RATERS, size=55), _rng.integers(CLASSES, size=55)),
    (range(ITEMS), range(RATERS), range(CLASSES)),
    np.array([-1, -1, 2, -1, -1, -1], np.int32),
)
FEATURES = buffet.new_features(_rng, 2 * np.arange(3) + POSITIVE, (RATERS, CLASSES), 1.0)
CENTRING = _rng.random((CLASSES, CLASSES, RATERS))


def random_point(twin, seed):
    space = Space(POSITIVE, CENTRING, twin)
    vector, point = space.zeros()
    vector[:] = np.random.default_rng(seed).normal(0, 0.6, len(vector))
    point.effects[~space.free] = 0
    blocks = [SortedBlock.of(RATINGS.block(), SHARES)]
    return space, vector, point, Density(space, point, PRIOR, blocks)


def by_definition(parameters, twin):
    """The log likelihood, and the log prior of the baseline's standardized terms and variances."""
    baseline, features, _ = parameters
    own, terms = len(POSITIVE) - (twin != NONE), []
    for pattern in itertools.product((0, 1), repeat=own):
        prior = np.log(np.where(pattern, features.weight[:own], 1 - features.weight[:own])).sum()
        has = np.array([*pattern, 1 - pattern[twin]][: len(POSITIVE)]) * PRESENCE
        logs = log_softmax(baseline.logits() + np.tensordot(has, features.effects, 1), axis=2)
        by_item = np.zeros((ITEMS, CLASSES))
        np.add.at(by_item, RATINGS.item, logs[RATINGS.rater, :, RATINGS.answer])
        gold = np.where(RATINGS.gold[:, None] == np.arange(CLASSES), 0, -np.inf)
        terms.append(prior + by_item + np.where(RATINGS.gold[:, None] < 0, SHARES, gold))
    total = logsumexp(terms, axis=(0, 2)).sum()
    total += norm.logpdf(baseline.skill[0], expected_skill(CLASSES), 2**0.5)
    total += norm.logpdf(baseline.deviation / baseline.variances[2] ** 0.5).sum()
    for variance, prior in zip(parameters.variances(), (*VARIANCE_PRIORS, PRIOR), strict=True):
        total += invgamma.logpdf(variance, prior.shape, scale=prior.scale) + np.log(variance)
    return total


@pytest.mark.parametrize("twin", [NONE, 0])
def test_it_differs_from_the_definition_by_a_constant(twin):
    gaps = []
    for seed in range(3):
        space, vector, point, density = random_point(twin, seed)
        parameters = space.from_point(point, FEATURES, PRESENCE)
        np.testing.assert_allclose(space.to_point(parameters, PRESENCE)[0], vector, atol=1e-9)
        ours = density.evaluate(PRESENCE) + norm.logpdf(point.deviation).sum()
        gaps.append(ours - by_definition(parameters, twin))
    assert np.ptp(gaps) < 1e-3


@pytest.mark.parametrize("twin", [NONE, 0])
def test_the_gradient_is_its_slope(twin):
    _, vector, point, density = random_point(twin, 0)

    def value():
        found, gradient = density.evaluate(PRESENCE), density.gradient.logit_weight
        return found + add_weight_prior(point.logit_weight, PRESENCE, twin, gradient)

    slopes = np.empty_like(vector)
    for at, middle in enumerate(vector.copy()):
        vector[at] = middle + 1e-5
        above = value()
        vector[at] = middle - 1e-5
        slopes[at], vector[at] = (above - value()) / 2e-5, middle
    value()
    np.testing.assert_allclose(density.vector, slopes, rtol=2e-3, atol=2e-3)
