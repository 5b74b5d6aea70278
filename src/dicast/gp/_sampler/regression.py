"""The sweep of a regression, whose latent values can be integrated out exactly.

Given each row's weight, the noise is Gaussian. The hyperparameters then move under the marginal
likelihood, and the latent values are drawn from their normal posterior. Student-t noise adds two
steps: its scale and degrees of freedom given the values, and then the weights.

References:
    Neal (1997). Monte Carlo implementation of Gaussian process models for Bayesian regression and
    classification. arXiv:physics/9701026.
"""

from typing import cast

import numpy as np
from numpy.random import Generator

from dicast._utils.arrays import Floats
from dicast.gp._model import Normal
from dicast.gp._noise import GaussianNoise, StudentNoise
from dicast.gp._sampler.approximation import Approximation, KernelCache, Sites, State
from dicast.gp._sampler.updates import HyperUpdate, Move, non_centred


def noise_sites(noise: GaussianNoise, params: Floats, weights: Floats) -> Sites:
    """The sites that equal the likelihood, given the rows' `weights`."""
    targets, precisions = noise.targets, weights / noise.scale(params) ** 2
    coupling = np.zeros((*targets.shape, len(params)))
    return Sites(targets, params, 0 * targets, precisions, coupling, np.zeros(2))


def collapsed(state: State, rng: Generator) -> Move:
    """Draw the weights and hold them fixed. Every position gets new latent values."""
    noise = cast(GaussianNoise, state.likelihood)
    weights = noise.draw_weights(state.values, state.params, rng)
    residual = rng.standard_normal(state.whitened.shape)

    def move(cache: KernelCache, params: Floats) -> tuple[State, float]:
        sites = noise_sites(noise, params, weights)
        exact = Approximation(cache.cov_factor, sites)
        whitened = exact.precision.solve_transposed(exact.centre(params[:0]) + residual)
        moved = State.of(cache, params, whitened)
        squares = sites.weights @ np.square(noise.targets - moved.values)[:, 0]
        log_joint = -(squares + np.vdot(whitened, whitened)) / 2
        return moved, log_joint - len(weights) * np.log(noise.scale(params)) + exact.log_jacobian

    return move


class RegressionUpdates:
    """One chain's updates, with their step sizes."""

    def __init__(self, state: State) -> None:
        noise, kernel = cast(GaussianNoise, state.likelihood), len(state.cache.kernel_params)
        self._size = kernel + noise.scale_params
        self._collapsed = HyperUpdate(collapsed, slice(0, self._size), 2 + self._size // 4)
        rest = len(state.params) if isinstance(noise, StudentNoise) else 0
        self._given_values = HyperUpdate(non_centred, slice(kernel, kernel + rest), 2 * rest)
        self.samplers = [*self._collapsed.samplers, *self._given_values.samplers]

    def __call__(self, state: State, proposal: Normal, rng: Generator) -> State:
        if self._size:
            # The weights depend on the degrees of freedom, so those must not be carried along.
            lower = proposal.lower.copy()
            lower[self._size :, : self._size] = 0.0
            state = self._collapsed(state, proposal._replace(lower=lower), rng)
        else:
            state = collapsed(state, rng)(state.cache, state.params)[0]
        return self._given_values(state, proposal, rng)
