"""A latent Gaussian model, and what the sampler needs of its two parts.

    hypers ~ Normal                      the kernel's parameters, then the likelihood's
    f = A v, with v standard normal      A A' is the covariance that the kernel gives
    data ~ likelihood(f)

The code calls f the `values`, v the `whitened` values, and A the covariance factor. Both f and v
have a column for each output of the likelihood. The hyperparameters are unconstrained: most
are logs.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import blas, block_diag

from dicast._utils.arrays import Floats


class Normal(NamedTuple):
    """A multivariate normal distribution of unconstrained hyperparameters."""

    mean: Floats
    lower: Floats  # the Cholesky factor of the covariance

    @classmethod
    def of(cls, mean: ArrayLike, sd: ArrayLike, shared_sd: float = 0.0) -> "Normal":
        """Independent components, plus a term common to all whose deviation is `shared_sd`."""
        centre = np.atleast_1d(np.asarray(mean, float))
        covariance = np.eye(len(centre)) * np.square(sd) + shared_sd**2
        return cls(centre, np.linalg.cholesky(covariance).astype(np.float64))

    @classmethod
    def product(cls, *parts: "Normal") -> "Normal":
        mean = np.concatenate([part.mean for part in parts])
        return cls(mean, np.asarray(block_diag(*(part.lower for part in parts)), float))

    def whiten(self, values: Floats) -> Floats:
        if not len(values):
            return values
        return np.asarray(blas.dtrsv(self.lower, values - self.mean, lower=1))

    def unwhiten(self, white: Floats) -> Floats:
        return self.mean + self.lower @ white

    def log_density(self, values: Floats) -> float:
        white = self.whiten(values)
        constant = np.log(self.lower.diagonal()).sum() + len(white) * math.log(2 * math.pi) / 2
        return float(-white @ white / 2 - constant)


class PrecisionFactor(Protocol):
    """C, where C C' = I + A' diag(weights) A is the precision of v under a Gaussian likelihood."""

    @property
    def weights(self) -> Floats:
        """The weights that were used. If they are not those requested, that costs only speed."""

    @property
    def log_determinant(self) -> float: ...

    def solve(self, values: Floats) -> Floats: ...

    def solve_transposed(self, values: Floats) -> Floats: ...

    def times_transposed(self, values: Floats) -> Floats: ...


class CovarianceFactor(Protocol):
    """A, as a linear operator."""

    def times(self, whitened: Floats) -> Floats: ...

    def times_transposed(self, values: Floats) -> Floats: ...

    def precision_factor(self, weights: Floats) -> PrecisionFactor: ...


class GaussianProcess(Protocol):
    """The prior of the latent values at a fixed set of inputs."""

    shape: tuple[int, int]  # of A
    prior: Normal  # of the kernel parameters
    names: list[str]  # of the kernel parameters

    def cov_factor(self, kernel_params: Floats) -> CovarianceFactor: ...

    def reported(self, draws: Floats) -> Floats:
        """From draws x kernel parameters, the values of `names` as the user reads them."""


class Likelihood(ABC):
    """Data whose rows are independent given the latent `values`, which are rows x `outputs`.

    `params` are the likelihood's parameters, such as thresholds, on an unconstrained scale.
    """

    outputs: int = 1
    prior: Normal = Normal.of([], 1.0)

    @abstractmethod
    def value_and_gradient(self, values: Floats, params: Floats) -> tuple[float, Floats]:
        """The log likelihood with all its constants, and its gradient in the values."""

    @abstractmethod
    def curvature(self, values: Floats, params: Floats) -> Floats:
        """Each row's Fisher information about its value, or a smooth approximation to that."""

    def pointwise(self, values: Floats, params: Floats) -> Floats:
        """Each row's term of the log likelihood. Only an export of the draws needs them."""
        raise NotImplementedError

    def named(self, draws: Floats) -> dict[str, Floats]:
        """From draws x parameters, each by name, on the scale on which it is reported."""
        return {}


@dataclass(frozen=True)
class LatentModel:
    process: GaussianProcess
    likelihood: Likelihood

    @cached_property
    def prior(self) -> Normal:
        return Normal.product(self.process.prior, self.likelihood.prior)

    @property
    def whitened_shape(self) -> tuple[int, int]:
        return self.process.shape[1], self.likelihood.outputs

    def log_prior(self, hypers: Floats) -> float:
        return self.prior.log_density(hypers)

    def split(self, hypers: Floats) -> tuple[Floats, Floats]:
        """The kernel's parameters and the likelihood's."""
        count = len(self.process.names)
        return hypers[..., :count], hypers[..., count:]

    def named(self, draws: Floats) -> dict[str, Floats]:
        kernel_params, params = self.split(draws)
        kernel = dict(zip(self.process.names, self.process.reported(kernel_params).T, strict=True))
        return kernel | self.likelihood.named(params)

    def log_joint(self, whitened: Floats, values: Floats, params: Floats) -> float:
        """The log density of the data and v, without the standard normal's constant."""
        log_likelihood = self.likelihood.value_and_gradient(values, params)[0]
        return log_likelihood - float(np.vdot(whitened, whitened)) / 2
