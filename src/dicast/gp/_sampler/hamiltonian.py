"""Hamiltonian Monte Carlo for the residual u, whose posterior is close to the standard normal.

Under the standard normal the motion is a rotation, which is computed exactly. Only the rest of the
force is integrated numerically, so directions that the data do not inform put no limit on the step.

References:
    Shahbaba, Lan, Johnson and Neal (2014). Split Hamiltonian Monte Carlo. Statistics and Computing
    24(3).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._utils.arrays import Floats
from dicast.gp._sampler.approximation import State
from dicast.mcmc._kernels.base import NO_FAILURE, Info, Tuning, metropolis_test, trajectory_failure

MAX_STEPS = 100


def log_joint_and_gradient(state: State, whitened: Floats) -> tuple[float, Floats]:
    factor, likelihood = state.cache.cov_factor, state.likelihood
    log_likelihood, gradient = likelihood.value_and_gradient(factor.times(whitened), state.params)
    log_joint = log_likelihood - float(np.vdot(whitened, whitened)) / 2
    return log_joint, factor.times_transposed(gradient)[: len(whitened)] - whitened


class ResidualDensity:
    """The density of u. HMC on it is HMC on v with the approximate precision as its mass matrix.

    At an inverse temperature `beta` below one, it is tempered towards the standard normal.
    """

    energy = math.nan
    """The Hamiltonian after the last transition, which `SplitHmc` leaves here."""

    def __init__(self, state: State, beta: float = 1.0) -> None:
        self._state, self._beta = state, beta
        self._centre = state.cache.approximation.centre(state.params)

    def value_and_gradient(self, position: Floats) -> tuple[float, Floats]:
        precision, beta = self._state.cache.approximation.precision, self._beta
        whitened = precision.solve_transposed(self._centre + position.reshape(self._centre.shape))
        log_joint, gradient = log_joint_and_gradient(self._state, whitened)
        gradient = precision.solve(gradient).ravel()
        if beta == 1:
            return log_joint, gradient
        energy = float(position @ position) / 2
        return beta * log_joint - (1 - beta) * energy, beta * gradient - (1 - beta) * position


class Point(NamedTuple):
    position: Floats
    log_density: float
    force: Floats  # the gradient, less that of the standard normal


class SplitHmc(NamedTuple):
    """A kernel in the sense of `dicast.mcmc`. Its trajectories have random lengths."""

    def init(self, density: ResidualDensity, position: Floats) -> Point:
        log_density, gradient = density.value_and_gradient(position)
        return Point(position, log_density, gradient + position)

    def transition(
        self, density: ResidualDensity, old: Point, tuning: Tuning, rng: Generator
    ) -> tuple[Point, Info]:
        step = min(tuning.step_size, math.pi / 2) * rng.uniform(0.8, 1.2)
        count = round(min(rng.uniform(0.5, 1.5) * tuning.integration_time / step, MAX_STEPS)) or 1
        cosine, sine = math.cos(step), math.sin(step)
        new, momentum = old, rng.standard_normal(len(old.position))
        before = after = float(momentum @ momentum) / 2 - old.log_density
        taken, failure = 0, NO_FAILURE
        while taken < count and failure == NO_FAILURE:
            position, momentum = new.position, momentum + step / 2 * new.force
            new = self.init(density, cosine * position + sine * momentum)
            momentum = cosine * momentum - sine * position + step / 2 * new.force
            after = float(momentum @ momentum) / 2 - new.log_density
            taken, failure = taken + 1, trajectory_failure(new.log_density, after - before)
        accepted, info = metropolis_test(before - after, taken, failure, rng)
        density.energy = after if accepted else before
        return new if accepted else old, info
