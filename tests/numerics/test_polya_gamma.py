import numba
import numpy as np
import pytest
from scipy.stats import ks_2samp

from dicast._utils.numerics.polya_gamma import draw_polya_gamma


@numba.njit
def fill(rng, logit, draws):
    for at in range(len(draws)):
        draws[at] = draw_polya_gamma(rng, logit)


@pytest.mark.parametrize("logit", [0.001, 1.0, -3.0, 3.2, 8.0, 60.0])
def test_the_draws_follow_the_definition_as_a_sum_of_exponentials(logit):
    rng, draws = np.random.default_rng(0), np.empty(400_000)
    fill(rng, logit, draws)
    mean = np.tanh(logit / 2) / (2 * logit)
    assert abs(draws.mean() - mean) < 4 * draws.std() / len(draws) ** 0.5
    weights = 1 / (2 * np.pi**2 * (np.arange(200) + 0.5) ** 2 + logit**2 / 2)
    defined = rng.standard_exponential((30_000, 200)) @ weights + mean - weights.sum()
    assert ks_2samp(draws, defined).pvalue > 1e-3
    assert ks_2samp(1.03 * draws, defined).pvalue < 1e-3
