import numpy as np
import pytest
from mcmc.examples import quietly, z_scores

import dicast
from dicast.mcmc import Target, sample
from dicast.mcmc._density import values_at
from dicast.mcmc._initialization import finite_differences

jnp = pytest.importorskip("jax.numpy")


def test_a_log_density_alone_is_enough_for_rmhmc_in_any_units():
    target = Target(lambda x: 4 * jnp.log(x[0]) - x[0] - (x[1] / 1e5) ** 2 / 2, 2, lower=[0, None])
    samples = quietly(sample, target, "rmhmc", chains=1, draws=200, warmup=60)
    assert samples.ess.min() > 50
    assert np.abs(z_scores(samples.draws, [5, 0], [np.sqrt(5), 1e5])).max() < 4


def test_softabs_has_the_right_derivatives_at_negative_and_equal_eigenvalues():
    def funnel(x):
        return -(x[0] ** 2) / 18 - 1.5 * x[0] - jnp.sum(x[1:] ** 2) * jnp.exp(-x[0]) / 2

    density = Target(funnel, 4)._density().rescaled(np.array([3.0, 2.0, 2.0, 2.0]))
    at = np.array([-0.5, 1.0, 0.3, -0.7])
    assert np.linalg.eigvalsh(density.metric(at)).min() > 0
    expected = finite_differences(density.metric, at, np.full(4, 1e-5))
    np.testing.assert_allclose(density.metric_derivatives(at), expected, atol=1e-6)


def test_many_positions_are_evaluated_in_blocks():
    positions = np.random.default_rng(0).standard_normal((500, 3))
    density = Target(lambda x: jnp.sum(x**3), 3)._density()
    np.testing.assert_allclose(values_at(density, positions), (positions**3).sum(axis=1))


def test_doubles_are_used_without_changing_the_global_setting():
    target = Target(lambda x: jnp.sum(1e8 + x), 1)
    assert target._density().value(np.array([0.25])) == 1e8 + 0.25
    assert target.log_density([0.25]) == 1e8 + 0.25
    assert Target(lambda x: jnp.sum(1e8 + x), 1, autodiff=False)._density().value(np.ones(1)) > 1e8
    assert jnp.ones(1).dtype == np.float32


def test_a_density_that_jax_cannot_follow_gets_advice():
    with pytest.raises(dicast.InputError, match=r"jax\.numpy.*`metric`"):
        sample(Target(lambda x: -np.cosh(x[0]), 1), "rmhmc", progress=False)
