"""A Gaussian approximation to the posterior of the latent values, and a chain's state under it.

The approximation says that the whitened values are v = C'^-1 (centre + u), where C is the precision
factor and the residual u is standard normal, whatever the hyperparameters are. The sampler uses
this only as a change of variables, so it stays exact however poor the approximation is. The better
it is, the closer u is to independent noise, and the faster the chain mixes.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dicast._utils.arrays import Floats
from dicast.gp._model import CovarianceFactor, LatentModel, Likelihood, PrecisionFactor

DIFFERENCE_STEP = 1e-5  # for finite differences
_NEWTON_STEPS = 2


class Sites(NamedTuple):
    """A second-order expansion of each row's log likelihood. An average of several is one too."""

    values: Floats  # rows x outputs: the point of expansion
    params: Floats  # the likelihood's parameters there
    gradient: Floats  # rows x outputs
    weights: Floats  # rows: the curvature
    coupling: Floats  # rows x outputs x params: the derivative of the gradient
    growth: Floats  # an exponent, and the log amplitude that it counts from: see `at_amplitude`

    @classmethod
    def at(cls, likelihood: Likelihood, values: Floats, params: Floats) -> "Sites":
        gradient = likelihood.value_and_gradient(values, params)[1]
        coupling = np.empty((*values.shape, len(params)))
        for index, shift in enumerate(DIFFERENCE_STEP * np.eye(len(params))):
            shifted = likelihood.value_and_gradient(values, params + shift)[1]
            coupling[..., index] = (shifted - gradient) / DIFFERENCE_STEP
        weights = likelihood.curvature(values, params) + 1e-12
        return cls(values, params, gradient, weights, coupling, np.zeros(2))

    def at_amplitude(self, kernel_params: Floats) -> "Sites":
        """The sites, rescaled for the kernel's first parameter, which is usually its log amplitude.

        Where classes are separable, the likelihood bounds each value on one side only. The values
        then grow almost in proportion to the amplitude, and their mean curvature overstates how
        tightly they are constrained.
        """
        exponent, origin = self.growth
        if not exponent:
            return self
        scale = np.exp(exponent * (kernel_params[0] - origin))
        precision_scale = (1 - 0.75 * exponent) / scale**2
        return self._replace(
            values=self.values * scale,
            gradient=self.gradient / scale,
            weights=self.weights * precision_scale,
            coupling=self.coupling * precision_scale,
        )


class Approximation:
    """The Gaussian posterior of v that results if `sites` replace the likelihood."""

    def __init__(
        self, cov_factor: CovarianceFactor, sites: Sites, precision: PrecisionFactor | None = None
    ) -> None:
        self.cov_factor, self.sites = cov_factor, sites
        self.precision = precision or cov_factor.precision_factor(sites.weights)
        self.log_jacobian = -sites.values.shape[1] * self.precision.log_determinant  # from u to v
        natural_mean = self.precision.weights[:, None] * sites.values + sites.gradient
        self._centre = self.precision.solve(cov_factor.times_transposed(natural_mean))

    @cached_property
    def _centre_slopes(self) -> Floats:
        """The derivative of the centre in the likelihood's parameters."""
        ratio = (self.precision.weights / self.sites.weights)[:, None]
        coupling = ratio * self.sites.coupling.reshape(len(ratio), -1)
        return self.precision.solve(self.cov_factor.times_transposed(coupling))

    @cached_property
    def _slopes(self) -> tuple[Floats, Floats]:
        whitened = self.precision.solve_transposed(self._centre_slopes)
        return np.ascontiguousarray(whitened), np.ascontiguousarray(self.cov_factor.times(whitened))

    def response(self, shift: Floats) -> tuple[Floats, Floats]:
        """How v and f change with a `shift` of the likelihood's parameters, while u stays fixed."""
        return _contract(self._slopes[0], shift), _contract(self._slopes[1], shift)

    def centre(self, params: Floats) -> Floats:
        if not len(params):
            return self._centre
        return self._centre + _contract(self._centre_slopes, params - self.sites.params)

    def whitened(self, residual: Floats, params: Floats) -> Floats:
        return self.precision.solve_transposed(self.centre(params) + residual)

    def residual(self, whitened: Floats, params: Floats) -> Floats:
        return self.precision.times_transposed(whitened) - self.centre(params)


def _contract(slopes: Floats, shift: Floats) -> Floats:
    return np.asarray(np.dot(slopes.reshape(-1, len(shift)), shift)).reshape(len(slopes), -1)


def laplace_approximation(model: LatentModel, current: Approximation, steps: int) -> Approximation:
    """Approach the mode by `steps` of Newton's method, each halved until it does no harm."""
    factor, params = current.cov_factor, current.sites.params

    def log_joint(whitened: Floats) -> float:
        return model.log_joint(whitened, factor.times(whitened), params)

    whitened = np.zeros(model.whitened_shape)
    for _ in range(steps):
        move, before = current.whitened(np.zeros(1), params) - whitened, log_joint(whitened)
        trials = (whitened + move / 2**power for power in range(30))
        whitened = next((trial for trial in trials if log_joint(trial) >= before), whitened)
        current = Approximation(factor, Sites.at(model.likelihood, factor.times(whitened), params))
    return current


@dataclass(frozen=True)
class KernelCache:
    """A setting of the kernel's parameters, and the costly factorisations that depend on it."""

    model: LatentModel
    sites: Sites
    kernel_params: Floats

    @cached_property
    def cov_factor(self) -> CovarianceFactor:
        return self.model.process.cov_factor(self.kernel_params)

    @cached_property
    def approximation(self) -> Approximation:
        return Approximation(self.cov_factor, self.sites.at_amplitude(self.kernel_params))

    @cached_property
    def laplace(self) -> Approximation:
        return laplace_approximation(self.model, self.approximation, _NEWTON_STEPS)

    def with_data(self, model: LatentModel, sites: Sites) -> "KernelCache":
        """For other data with the same process and curvature, so that the factors are reused."""
        cache, precision = (
            KernelCache(model, sites, self.kernel_params),
            self.approximation.precision,
        )
        sites = sites.at_amplitude(self.kernel_params)
        approximation = Approximation(self.cov_factor, sites, precision)
        vars(cache).update(cov_factor=self.cov_factor, approximation=approximation)
        return cache


class State(NamedTuple):
    """The current point of one chain."""

    cache: KernelCache
    params: Floats  # the likelihood's
    whitened: Floats
    values: Floats
    energy: float = math.nan  # the Hamiltonian, if the last sweep had one

    @classmethod
    def of(cls, cache: KernelCache, params: Floats, whitened: Floats) -> "State":
        return cls(cache, params, whitened, cache.cov_factor.times(whitened))

    @classmethod
    def at_residual(cls, cache: KernelCache, params: Floats, residual: Floats) -> "State":
        residual = residual.reshape(cache.model.whitened_shape)
        return cls.of(cache, params, cache.approximation.whitened(residual, params))

    @property
    def hypers(self) -> Floats:
        return np.concatenate([self.cache.kernel_params, self.params])

    @property
    def likelihood(self) -> Likelihood:
        return self.cache.model.likelihood

    def residual(self) -> Floats:
        return self.cache.approximation.residual(self.whitened, self.params)

    def log_likelihood(self) -> float:
        return self.likelihood.value_and_gradient(self.values, self.params)[0]

    def log_joint(self) -> float:
        return self.cache.model.log_joint(self.whitened, self.values, self.params)
