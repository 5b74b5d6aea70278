"""The kernels that follow a metric G, which changes with the position: manifold MALA and RMHMC.

References:
    Girolami and Calderhead (2011). Riemann manifold Langevin and Hamiltonian Monte Carlo methods.
    Journal of the Royal Statistical Society B 73(2).
    Xifara, Sherlock, Livingstone, Byrne and Girolami (2014). Langevin diffusions and the
    Metropolis-adjusted Langevin algorithm. Statistics and Probability Letters 91.
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from dicast._utils.arrays import Floats
from dicast._utils.compile import portable
from dicast._utils.numerics.linear import (
    cholesky,
    dot,
    inverse,
    normals,
    plus,
    solve,
    times,
    transpose_times,
)
from dicast.mcmc._density import Density, metric, metric_derivatives, metric_traces
from dicast.mcmc._kernels.base import (
    BAD_METRIC,
    NO_FAILURE,
    NOT_FINITE,
    Info,
    Kernel,
    Tuning,
    init,
    jitter,
    metropolis_test,
    trajectory_failure,
    trajectory_test,
)
from dicast.mcmc._kernels.integrators import (
    RiemannianState,
    euclidean_state,
    generalized_leapfrog,
    riemannian_energy,
    riemannian_state,
)


class MmalaState(NamedTuple):
    position: Floats
    log_density: float
    lower: Floats  # the Cholesky factor of G
    half_log_det: float
    drift: Floats


class SimplifiedMmala(NamedTuple):
    """A Langevin proposal whose covariance is the inverse of G, as if G were constant nearby."""

    def init(self, density: Density, position: Floats) -> MmalaState:
        return _simplified_state(density, position)

    def transition(
        self, density: Density, state: MmalaState, tuning: Tuning, rng: Generator
    ) -> tuple[MmalaState, Info]:
        return _langevin_transition(self, density, state, tuning.step_size, rng)


class Mmala(NamedTuple):
    """Manifold MALA, which adds the drift due to the change in G: half its inverse's divergence.

    That is the drift of Xifara et al. It equals Girolami and Calderhead's where G is a Hessian, as
    in logistic regression. The Metropolis test makes this form and the simplified one both exact.
    """

    def init(self, density: Density, position: Floats) -> MmalaState:
        state = _simplified_state(density, position)
        if not math.isfinite(state.log_density + state.half_log_det):
            return state
        derivatives = metric_derivatives(density, position)
        _, contraction = metric_traces(density, derivatives, inverse(state.lower))
        drift = plus(state.drift, -1.0, solve(state.lower, contraction))
        return MmalaState(position, state.log_density, state.lower, state.half_log_det, drift)

    def transition(
        self, density: Density, state: MmalaState, tuning: Tuning, rng: Generator
    ) -> tuple[MmalaState, Info]:
        return _langevin_transition(self, density, state, tuning.step_size, rng)


@portable
def _simplified_state(density: Density, position: Floats) -> MmalaState:
    _, log_density, gradient = euclidean_state(density, position)
    lower, half_log_det = cholesky(metric(density, position))
    return MmalaState(position, log_density, lower, half_log_det, solve(lower, gradient))


@portable
def _langevin_transition(
    kernel: Kernel, density: Density, state: MmalaState, step_size: float, rng: Generator
) -> tuple[MmalaState, Info]:
    noise = solve(state.lower, times(state.lower, normals(rng, len(state.position))))
    proposal = init(kernel, density, plus(_proposal_mean(state, step_size), step_size, noise))
    failure = NO_FAILURE
    if not math.isfinite(proposal.log_density):
        failure = NOT_FINITE
    elif not math.isfinite(proposal.half_log_det + dot(proposal.drift, proposal.drift)):
        failure = BAD_METRIC
    hastings = _log_proposal(proposal, state, step_size) - _log_proposal(state, proposal, step_size)
    log_ratio = proposal.log_density - state.log_density + hastings
    accepted, info = metropolis_test(log_ratio, 1, failure, rng)
    return proposal if accepted else state, info


@portable
def _proposal_mean(origin: MmalaState, step_size: float) -> Floats:
    return plus(origin.position, step_size * step_size / 2, origin.drift)


@portable
def _log_proposal(origin: MmalaState, end: MmalaState, step_size: float) -> float:
    residual = plus(end.position, -1.0, _proposal_mean(origin, step_size))
    whitened = transpose_times(origin.lower, residual)
    return origin.half_log_det - dot(whitened, whitened) / (2 * step_size * step_size)


class Rmhmc(NamedTuple):
    """Riemann manifold Hamiltonian Monte Carlo: HMC whose mass matrix is G at each position."""

    max_steps: int = 100

    def init(self, density: Density, position: Floats) -> RiemannianState:
        return riemannian_state(density, position)

    def transition(
        self, density: Density, state: RiemannianState, tuning: Tuning, rng: Generator
    ) -> tuple[RiemannianState, Info]:
        step_size, n_steps = jitter(tuning, self.max_steps, rng)
        end, momentum = state, times(state.lower, normals(rng, len(state.position)))
        initial_energy, energy_error = riemannian_energy(state, momentum), 0.0
        taken, failure = 0, NO_FAILURE
        while taken < n_steps and failure == NO_FAILURE:
            end, momentum, failure = generalized_leapfrog(density, end, momentum, step_size)
            taken += 1
            if failure == NO_FAILURE:
                energy_error = riemannian_energy(end, momentum) - initial_energy
                failure = trajectory_failure(end.log_density, energy_error)
        accepted, info = trajectory_test(initial_energy, energy_error, taken, failure, rng)
        return end if accepted else state, info
