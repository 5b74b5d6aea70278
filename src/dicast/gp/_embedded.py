"""The classifier as a part of a larger sampler, which changes the labels between its steps.

The rater models use it as a prior on the labels of items with features. `step` samples it, and
`LaplaceRegression` predicts from the averaged `Moments` of its draws.
"""

import copy
import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._utils.arrays import Floats
from dicast.gp._kernels import Pairs
from dicast.gp._likelihoods import Categorical
from dicast.gp._model import LatentModel
from dicast.gp._points import ExactFactor, PointsGP
from dicast.gp._sampler import sampling
from dicast.gp._sampler.approximation import KernelCache, Sites, State
from dicast.gp._sampler.sampling import WINDOWS, Adaptation, Chain, SamplerOptions, WarmupWindow
from dicast.mcmc._sampler import AdaptiveSampler

_OPTIONS = SamplerOptions(chains=1, warmup=0, draws=0)  # only its choice of updates matters
_ROWS_AT_ONCE = 10_000


class EmbeddedState(NamedTuple):
    """Plain data, so that a chain can go on from a copy of it."""

    kernel_params: Floats
    whitened: Floats
    adaptation: Adaptation  # its gradient lacks the term that depends on the labels
    window: WarmupWindow
    window_number: int
    samplers: list[AdaptiveSampler] | None


def step(
    process: PointsGP,
    likelihood: Categorical,
    before: tuple[EmbeddedState | None, KernelCache | None],
    warmed: float,
    rng: Generator,
) -> tuple[EmbeddedState, State]:
    """One sweep given the labels in `likelihood`. `warmed` is the share of warm-up that is over.

    `before` is what the last step gave, if any. Its cache only saves time, and may be left out.
    """
    model, (old, cache) = LatentModel(process, likelihood), before
    old = old or _initial_state(model, likelihood, rng)
    number = int(np.searchsorted(WINDOWS, warmed, side="right"))
    adaptation, window = old.adaptation, copy.deepcopy(old.window)
    if number > old.window_number and window.hypers and WINDOWS[old.window_number] < 1:
        adaptation, cache = sampling.adapt(adaptation, [window], grows=True), None
    # An approximation that follows the labels lets the hyperparameters move further.
    sites = _add_to_gradient(adaptation.sites, likelihood.label_term)
    cache = cache.with_data(model, sites) if cache else KernelCache(model, sites, old.kernel_params)
    chain = Chain(
        _OPTIONS, State.of(cache, sites.params, old.whitened), copy.deepcopy(old.samplers)
    )
    if number > old.window_number:
        window = WarmupWindow(adaptation)
        for sampler in chain.samplers:
            sampler.restart_adaptation() if warmed < 1 else sampler.stop_adaptation()
    state = chain.sweep(adaptation._replace(sites=sites), rng)
    if warmed < 1:
        window.add(state)
        window.site_sums = _add_to_gradient(window.site_sums, -likelihood.label_term)
    point = state.cache.kernel_params, state.whitened
    return EmbeddedState(*point, adaptation, window, number, chain.samplers), state


def _initial_state(model: LatentModel, likelihood: Categorical, rng: Generator) -> EmbeddedState:
    adaptation = sampling.initial_adaptation(model)
    state = sampling.initial_state(model, adaptation, rng)
    sites = _add_to_gradient(adaptation.sites, -likelihood.label_term)
    adaptation = adaptation._replace(sites=sites)
    point = state.cache.kernel_params, state.whitened
    return EmbeddedState(*point, adaptation, WarmupWindow(adaptation), 0, None)


def _add_to_gradient(sites: Sites, term: Floats) -> Sites:
    return sites._replace(gradient=sites.gradient + term)


class Moments(NamedTuple):
    """The statistics of one draw that predictions need, or their mean over many draws."""

    kernel_params: Floats
    values: Floats  # rows x outputs
    gradient: Floats  # rows x outputs
    weights: Floats  # rows: the curvature

    @classmethod
    def at(cls, state: State) -> "Moments":
        gradient = state.likelihood.value_and_gradient(state.values, state.params)[1]
        weights = state.likelihood.curvature(state.values, state.params)
        return cls(state.cache.kernel_params, state.values, gradient, weights)


class LaplaceRegression:
    """Class probabilities from `Moments`, at new rows and at rows that are left out.

    Each row gets a normal pseudo-observation whose precision is its mean curvature. Regression on
    those gives the posterior mean of the values, whatever the curvature, and their variance as in
    Laplace's approximation. Unlike the draws, it has a closed form for leaving one row out.
    """

    def __init__(self, process: PointsGP, moments: Moments) -> None:
        self._process, self._params, self._weights = process, moments.kernel_params, moments.weights
        self._factor = process.cov_factor(moments.kernel_params)
        self._precision = self._factor.precision_factor(moments.weights).leading
        self._natural_mean = moments.weights[:, None] * moments.values + moments.gradient
        self._centre = self._precision.solve(self._factor.matrix.T @ self._natural_mean)

    def left_out(self) -> Floats:
        """Rows x classes, for each of the process's rows given only the others."""
        mean, variance = self._mean_and_variance(self._factor.matrix.T)
        rest = np.maximum(1 - variance * self._weights, 1e-9)
        mean = (mean - variance[:, None] * self._natural_mean) / rest[:, None]
        return _expected_softmax(mean, variance / rest)

    def at(self, rows: Floats) -> Floats:
        """Rows x classes, at new rows."""
        found = []
        for block in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
            pairs = Pairs(block, self._process.points)
            loadings, unexplained = self._process.loadings(self._params, pairs)
            mean, variance = self._mean_and_variance(loadings)
            # In the approximate form the training rows had no such variance either.
            if isinstance(self._factor, ExactFactor):
                variance += np.maximum(unexplained, 0)
            found.append(_expected_softmax(mean, variance))
        return np.concatenate(found)

    def _mean_and_variance(self, loadings: Floats) -> tuple[Floats, Floats]:
        white = self._precision.solve(loadings)
        return white.T @ self._centre, np.einsum("an,an->n", white, white)


def moderation(variance: Floats) -> Floats:
    """The factor by which uncertain logits shrink: MacKay (1992), Neural Computation 4(5)."""
    return np.asarray(1 / np.sqrt(1 + math.pi / 8 * variance))


def _expected_softmax(mean: Floats, variance: Floats) -> Floats:
    moderated = mean * moderation(variance)[:, None]
    return Categorical(np.empty(0, np.int64), mean.shape[1] + 1).probabilities(moderated, mean[:0])
