"""The compiled forms of NUTS for users' targets make the draws of the plain kernel."""

import sys

import numpy as np
import pytest
from mcmc.examples import quietly
from scipy.stats import kstest

import dicast
from dicast.mcmc import Target, _user_samplers, _warmup, sample
from dicast.mcmc._kernels.base import DIVERGENT, NOT_FINITE
from dicast.mcmc._sampler import METHODS, AdaptiveSampler, Trace
from dicast.mcmc._user_density import jax_float64
from dicast.mcmc._user_samplers import CallbackSampler, JaxSampler, sampler_class

FACTOR = np.array([[1.0, 0.0], [0.4, 0.9]])
# The step size, whether it adapts, and the draws. Between them they take every branch. Each run is
# short, since a chain amplifies differences in rounding.
RUNS = [(0.3, True, 6)] * 3 + [(0.9, False, 2), (2.5, False, 2)] * 35 + [(1e-4, False, 1)]
SHORT = {"chains": 2, "draws": 150, "warmup": 100}


def funnel(xp):
    """It is NaN where x[0] is above 2."""
    return Target(
        lambda x: xp.log(2 - x[0]) - (x[0] ** 2 + x[0] + x[1] ** 2 * xp.exp(-2 * x[0])) / 2, 2
    )


@pytest.fixture(scope="module")
def jax_funnel():
    return funnel(pytest.importorskip("jax.numpy"))


class SplitMix:
    """In place of a NumPy generator, the random numbers that the JAX kernel uses."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def standard_normal(self, size):
        noise = self.rng.standard_normal(size + 1)
        self.state = int(noise.view(np.uint64)[-1])
        return noise[:-1]

    def random(self):
        bits = self.state = (self.state + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return ((bits ^ bits >> 31) >> 11) / 2**53


def run(kind, target, make_rng):
    """All of `RUNS`, as one trace, and the step size at which each ends."""
    traces, step_sizes = [], []
    for seed, (step_size, adapts, draws) in enumerate(RUNS):
        sampler, trace = kind(METHODS["nuts"], FACTOR), Trace.empty(draws, 2)
        if not adapts:
            sampler.stop_adaptation()
        sampler.step_size = step_size
        sampler.fill(trace, target._density(), np.array([[0.1, 0.2]]), 2, make_rng(seed))
        sampler.stop_adaptation()
        traces.append(trace)
        step_sizes.append(sampler.step_size)
    return Trace(*map(np.concatenate, zip(*traces, strict=True))), step_sizes


def agree(first, second):
    pairs = zip((*first[0], first[1]), (*second[0], second[1]), strict=True)
    return all(np.allclose(one, other, rtol=1e-5, atol=1e-5) for one, other in pairs)


def test_callbacks_make_the_draws_of_the_plain_kernel():
    target = funnel(np)
    assert sampler_class(METHODS["nuts"], target._density()) is CallbackSampler
    plain = run(AdaptiveSampler, target, np.random.default_rng)
    assert agree(run(CallbackSampler, target, np.random.default_rng), plain)


def test_jax_makes_the_draws_of_the_plain_kernel(jax_funnel):
    assert sampler_class(METHODS["nuts"], jax_funnel._density()) is JaxSampler
    plain = run(AdaptiveSampler, jax_funnel, SplitMix)
    assert plain[0].failed(DIVERGENT).any()
    assert plain[0].failed(NOT_FINITE).any()
    assert plain[0].n_steps.max() == 2 * 1023
    assert agree(run(JaxSampler, jax_funnel, np.random.default_rng), plain)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["_take_leapfrog", "_join_subtree"])
def test_a_broken_jax_kernel_is_caught(name, monkeypatch):
    jnp = pytest.importorskip("jax.numpy")
    from dicast.mcmc._kernels import jax_nuts

    right = getattr(jax_nuts, name)
    breaks = {
        "_take_leapfrog": lambda *given: (*right(*given)[:2], jnp.array(True)),
        "_join_subtree": lambda now: right(now._replace(tree=now.tree._replace(log_weight=0.0))),
    }
    monkeypatch.setattr(jax_nuts, name, breaks[name])
    target = funnel(jnp)
    broken = run(JaxSampler, target, np.random.default_rng)
    assert target._density().programs["nuts"] is not None
    assert not agree(broken, run(AdaptiveSampler, target, SplitMix))


def test_the_uniform_numbers_of_jax_are_uniform_and_apart_from_their_seeds():
    pytest.importorskip("jax")
    from dicast.mcmc._kernels.jax_nuts import uniform

    seeds = np.random.default_rng(0).standard_normal(20_000)
    with jax_float64():
        numbers = np.array([uniform(seeds, index) for index in range(3)])
    assert kstest(numbers.ravel(), "uniform").pvalue > 1e-3
    assert np.abs(np.corrcoef([seeds, *numbers]) - np.eye(4)).max() < 4 / np.sqrt(len(seeds))


def test_the_draws_of_jax_depend_on_neither_batches_nor_threads(jax_funnel, monkeypatch):
    expected = quietly(sample, jax_funnel, **SHORT).draws
    monkeypatch.setattr(_warmup, "_BATCH_SECONDS", 0)
    assert np.array_equal(quietly(sample, jax_funnel, threads=2, **SHORT).draws, expected)


def test_a_jax_that_cannot_compile_the_sampler_is_called_back(monkeypatch):
    jax = pytest.importorskip("jax")
    from dicast.mcmc._kernels import jax_nuts

    def refused(*arguments):
        raise jax.errors.JaxRuntimeError("UNIMPLEMENTED")

    target = funnel(jax.numpy)
    expected = run(CallbackSampler, target, np.random.default_rng)
    monkeypatch.setattr(jax_nuts, "transitions", refused)
    assert agree(run(JaxSampler, target, np.random.default_rng), expected)
    target._density().programs.clear()
    monkeypatch.setattr(_user_samplers, "_JAX_VERSION", (sys.maxsize,))
    assert agree(run(JaxSampler, target, np.random.default_rng), expected)


@pytest.mark.parametrize("error", [RuntimeError("mine"), dicast.InputError("mine")])
def test_an_error_in_a_callback_reaches_the_user_and_ends_the_calls(error):
    calls = []

    def gradient(x):
        calls.append(x)
        if len(calls) >= 300:
            raise error
        return -x

    with pytest.raises(type(error), match="mine"):
        quietly(sample, Target(lambda x: -x @ x / 2, 2, gradient=gradient), chains=1)
    assert len(calls) == 300
