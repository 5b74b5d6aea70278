"""The Markov transitions of a sweep: of the latent values, and of the hyperparameters.

References:
    Filippone, Zhong and Girolami (2013). A comparative evaluation of stochastic-based inference
    methods for Gaussian process models. Machine Learning 93.
    Murray, Adams and MacKay (2010). Elliptical slice sampling. AISTATS.
    Murray and Adams (2010). Slice sampling covariance hyperparameters of latent Gaussian models.
    NeurIPS. The "surrogate" update is a relative of their surrogate data method.
    Filippone and Girolami (2014). Pseudo-marginal Bayesian inference for Gaussian processes. IEEE
    Transactions on Pattern Analysis and Machine Intelligence 36(11).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._utils.arrays import Floats
from dicast.gp._model import Normal
from dicast.gp._sampler.approximation import DIFFERENCE_STEP, KernelCache, State
from dicast.gp._sampler.hamiltonian import (
    MAX_STEPS,
    ResidualDensity,
    SplitHmc,
    log_joint_and_gradient,
)
from dicast.mcmc._density import Density, value
from dicast.mcmc._kernels.base import Info, Tuning, density_failure, metropolis_test
from dicast.mcmc._kernels.euclidean import RandomWalkState
from dicast.mcmc._sampler import METHODS, AdaptiveSampler, Method

LATENT_UPDATES = ("hmc", "mmala", "simplified-mmala", "rmhmc", "elliptical-slice")
MAX_HYPER = 30.0  # past this size a hyperparameter has no prior mass, and exp may overflow
_SLICES, _IMPORTANCE_DRAWS = 10, 16
_DEGREES_OF_FREEDOM = 6.0


class LatentUpdate:
    """One chain's update of the latent values given the hyperparameters, with its step size."""

    def __init__(self, name: str, size: int) -> None:
        self._name = name
        method = Method(SplitHmc(), 0.8) if name in ("hmc", "elliptical-slice") else METHODS[name]
        self.sampler = AdaptiveSampler(method, np.ones((1, size)))
        if name == "rmhmc":
            self.sampler.kernel = self.sampler.kernel._replace(max_steps=MAX_STEPS)

    def __call__(self, state: State, rng: Generator) -> State:
        if self._name == "elliptical-slice":
            for _ in range(_SLICES):
                state = elliptical_slice(state, rng)
            return state
        if self._name == "hmc":
            residual = ResidualDensity(state)
            moved = self.sampler.move(residual, state.residual().ravel(), rng)
            # The terms that only the hyperparameters change make it the energy of the whole model.
            log_prior = state.cache.model.log_prior(state.hypers)
            energy = residual.energy - state.cache.approximation.log_jacobian - log_prior
            state = State.at_residual(state.cache, state.params, moved.positions[0])
            return state._replace(energy=energy)
        # The rows of v past the rank have no effect, so they are drawn from their prior.
        density, whitened = ManifoldDensity(state), rng.standard_normal(state.whitened.shape)
        moved = self.sampler.move(density, state.whitened[: density.rank].ravel(), rng)
        whitened[: density.rank] = moved.positions.reshape(density.rank, -1)
        return State.of(state.cache, state.params, whitened)


class ManifoldDensity:
    """The density of v, with the metric I + A' W A, where W is the local curvature."""

    def __init__(self, state: State) -> None:
        factor: Any = state.cache.cov_factor  # that of a `PointsGP`
        self._state, self._matrix, self._outputs = state, factor.matrix, state.whitened.shape[1]
        self.rank: int = self._matrix.shape[1]

    def value_and_gradient(self, position: Floats) -> tuple[float, Floats]:
        whitened = position.reshape(-1, self._outputs)
        log_joint, gradient = log_joint_and_gradient(self._state, whitened)
        return log_joint, gradient.ravel()

    def metric(self, position: Floats) -> Floats:
        scaled = self._matrix * np.sqrt(self._curvature(self._values(position)))[:, None]
        metric: Floats = scaled.T @ scaled + np.eye(scaled.shape[1])
        if self._outputs == 1:
            return metric
        return np.kron(metric, np.eye(self._outputs)).astype(float)

    def metric_derivatives(self, position: Floats) -> Floats:
        """Rows x outputs: the derivative of the curvature in the value."""
        values, shifts = self._values(position), DIFFERENCE_STEP * np.eye(self._outputs)
        changes = [self._curvature(values + by) - self._curvature(values - by) for by in shifts]
        return np.column_stack(changes) / (2 * DIFFERENCE_STEP)

    def metric_traces(self, slopes: Floats, inverse: Floats) -> tuple[Floats, Floats]:
        block = np.ascontiguousarray(inverse[:: self._outputs, :: self._outputs])
        leverage = np.einsum("na,na->n", self._matrix @ block, self._matrix)
        trace = (self._matrix.T @ (slopes * leverage[:, None])).ravel()
        return self._outputs * trace, trace

    def metric_quadratic_forms(self, slopes: Floats, vector: Floats) -> Floats:
        squares = np.square(self._values(vector)).sum(axis=1, keepdims=True)
        return np.asarray(self._matrix.T @ (slopes * squares)).ravel()

    def _values(self, position: Floats) -> Floats:
        return np.asarray(self._matrix @ position.reshape(-1, self._outputs))

    def _curvature(self, values: Floats) -> Floats:
        return self._state.likelihood.curvature(values, self._state.params)


def elliptical_slice(state: State, rng: Generator) -> State:
    """Slice sampling along the ellipse through the current values and a draw from the prior."""
    other = State.of(state.cache, state.params, rng.standard_normal(state.whitened.shape))
    level = state.log_likelihood() - rng.exponential()
    angle = rng.uniform(0, 2 * math.pi)
    low, high = angle - 2 * math.pi, angle
    while high - low > 1e-12:
        values = math.cos(angle) * state.values + math.sin(angle) * other.values
        if state.likelihood.value_and_gradient(values, state.params)[0] > level:
            whitened = math.cos(angle) * state.whitened + math.sin(angle) * other.whitened
            return state._replace(whitened=whitened, values=values)
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = rng.uniform(low, high)
    return state


Move = Callable[[KernelCache, Floats], tuple[State, float]]
"""From new hyperparameters to their state and its log density, with Jacobian but without prior."""
Parameterization = Callable[[State, Generator], Move]
"""Decides what stays fixed while the hyperparameters move, and so how far they can move."""


def non_centred(state: State, rng: Generator) -> Move:
    """Fix the whitened values. This is good when the data say little."""

    def move(cache: KernelCache, params: Floats) -> tuple[State, float]:
        moved = State.of(cache, params, state.whitened)
        return moved, moved.log_joint()

    return move


def centred(state: State, rng: Generator) -> Move:
    """Fix the values at the inducing points. This is good only when the data determine them."""
    before: Any = state.cache.cov_factor  # that of a `PointsGP`
    values = before.inducing.times(state.whitened)

    def move(cache: KernelCache, params: Floats) -> tuple[State, float]:
        factor: Any = cache.cov_factor
        moved = State.of(cache, params, factor.inducing.solve(values))
        return moved, moved.log_joint() - values.shape[1] * factor.inducing.log_determinant

    return move


def surrogate(state: State, rng: Generator) -> Move:
    """Fix the residual u, so that the values follow their approximate posterior."""
    residual = state.residual()

    def move(cache: KernelCache, params: Floats) -> tuple[State, float]:
        moved = State.at_residual(cache, params, residual)
        return moved, moved.log_joint() + cache.approximation.log_jacobian

    return move


def pseudo_marginal(state: State, rng: Generator) -> Move:
    """Fix nothing: integrate the values out by importance sampling from Laplace's approximation.

    The current values count among the current draws, and one draw is kept by its weight. That
    leaves the joint posterior invariant, so other updates may come between.
    """

    def move(cache: KernelCache, params: Floats) -> tuple[State, float]:
        laplace = cache.laplace
        residuals = rng.standard_normal((_IMPORTANCE_DRAWS, *state.whitened.shape))
        if cache is state.cache:
            residuals[0] = laplace.residual(state.whitened, params)
        draws = [State.of(cache, params, laplace.whitened(each, params)) for each in residuals]
        weights = [draw.log_joint() for draw in draws] + np.square(residuals).sum(axis=(1, 2)) / 2
        chosen = np.argmax(weights + rng.gumbel(size=len(draws)))
        return draws[chosen], float(np.logaddexp.reduce(weights)) + laplace.log_jacobian

    return move


def likelihood_only(state: State, rng: Generator) -> Move:
    """Like `surrogate`, for moves of the likelihood's parameters, which need no new factor."""

    def move(cache: KernelCache, params: Floats) -> tuple[State, float]:
        whitened, values = cache.approximation.response(params - state.params)
        moved = State(cache, params, state.whitened + whitened, state.values + values)
        return moved, moved.log_joint()

    return move


HYPER_UPDATES: dict[str, Parameterization] = {
    "surrogate": surrogate,
    "non-centred": non_centred,
    "centred": centred,
    "pseudo-marginal": pseudo_marginal,
}


class HyperUpdate:
    """One chain's Metropolis update of a `block` of hyperparameters, whitened by a `proposal`.

    It makes `repeats` autoregressive moves, and then a random walk in case the proposal is poor.
    The whitening is triangular and the kernel's parameters come first, so a move of those carries
    the likelihood's along, and the likelihood's can also move alone.
    """

    def __init__(self, parameterization: Parameterization, block: slice, repeats: int) -> None:
        self._parameterization, self._block, self._repeats = parameterization, block, (repeats, 1)
        methods = Method(Autoregressive(), 0.25, uses_gradient=False), METHODS["random-walk"]
        size = block.stop - block.start
        self.samplers = [AdaptiveSampler(each, np.ones((1, size))) for each in methods if size]

    def __call__(self, state: State, proposal: Normal, rng: Generator) -> State:
        for sampler, repeats in zip(self.samplers, self._repeats, strict=False):
            density = BlockDensity(state, self._parameterization(state, rng), proposal, self._block)
            moved = sampler.move(density, density.start, rng, repeats)
            state = density.states[moved.positions[0].tobytes()]
        return state


class BlockDensity:
    """The density of a block of whitened hyperparameters. It remembers each position's state."""

    def __init__(self, state: State, move: Move, proposal: Normal, block: slice) -> None:
        self._cache, self._hypers, self._move = state.cache, state.hypers, move
        self._directions = proposal.lower[:, block]
        self.start = proposal.whiten(self._hypers)[block]
        self.states: dict[bytes, State] = {}

    def value(self, position: Floats) -> float:
        cache, hypers = self._cache, self._hypers + self._directions @ (position - self.start)
        if not np.abs(hypers).max() < MAX_HYPER:
            return -math.inf
        kernel_params, params = cache.model.split(hypers)
        if not np.array_equal(kernel_params, cache.kernel_params):
            cache = KernelCache(cache.model, cache.sites, kernel_params)
        self.states[position.tobytes()], log_density = self._move(cache, params)
        return log_density + cache.model.log_prior(hypers)


class Autoregressive(NamedTuple):
    """A Crank-Nicolson proposal that leaves a standard Student density invariant.

    At a step size of one it is an independent draw. At any step size, directions in which that
    density is right cause no rejections, which lets many length scales move at once.
    """

    def init(self, density: Density, position: Floats) -> RandomWalkState:
        return RandomWalkState(position, value(density, position))

    def transition(
        self, density: Density, old: RandomWalkState, tuning: Tuning, rng: Generator
    ) -> tuple[RandomWalkState, Info]:
        step, shape = min(tuning.step_size, 1.0), (_DEGREES_OF_FREEDOM + len(old.position)) / 2
        before = _DEGREES_OF_FREEDOM + old.position @ old.position
        noise = rng.standard_normal(len(old.position)) / math.sqrt(rng.gamma(shape, 2 / before))
        new = self.init(density, math.sqrt(1 - step**2) * old.position + step * noise)
        after = _DEGREES_OF_FREEDOM + new.position @ new.position
        log_ratio = new.log_density - old.log_density + shape * math.log(after / before)
        accepted, info = metropolis_test(log_ratio, 1, density_failure(new.log_density), rng)
        return new if accepted else old, info
