"""The kernels whose covariance or mass matrix is constant: random walk, MALA, HMC and NUTS."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._utils.arrays import Floats
from dicast._utils.compile import portable
from dicast._utils.numerics.linear import dot, normals, plus, put
from dicast.mcmc._density import Density, value
from dicast.mcmc._kernels.base import (
    NO_FAILURE,
    Info,
    Tuning,
    acceptance_probability,
    density_failure,
    factor_times,
    jitter,
    metropolis_test,
    trajectory_failure,
    trajectory_test,
)
from dicast.mcmc._kernels.integrators import (
    EuclideanState,
    adaptive_leapfrog,
    euclidean_energy,
    euclidean_state,
    leapfrog,
)

MAX_TREE_DEPTH = 10


class RandomWalkState(NamedTuple):
    position: Floats
    log_density: float


class RandomWalk(NamedTuple):
    """Random-walk Metropolis with a normal proposal.

    Metropolis, Rosenbluth, Rosenbluth, Teller and Teller (1953). Equation of state calculations by
    fast computing machines. Journal of Chemical Physics 21(6).
    """

    def init(self, density: Density, position: Floats) -> RandomWalkState:
        return RandomWalkState(position, value(density, position))

    def transition(
        self, density: Density, state: RandomWalkState, tuning: Tuning, rng: Generator
    ) -> tuple[RandomWalkState, Info]:
        noise = factor_times(tuning.factor, normals(rng, len(state.position)))
        position = plus(state.position, tuning.step_size, noise)
        proposal = RandomWalkState(position, value(density, position))
        log_ratio = proposal.log_density - state.log_density
        accepted, info = metropolis_test(log_ratio, 1, density_failure(proposal.log_density), rng)
        return proposal if accepted else state, info


class Mala(NamedTuple):
    """The Metropolis-adjusted Langevin algorithm, written as HMC with one leapfrog step.

    Roberts and Tweedie (1996). Exponential convergence of Langevin distributions and their discrete
    approximations. Bernoulli 2(4).
    """

    def init(self, density: Density, position: Floats) -> EuclideanState:
        return euclidean_state(density, position)

    def transition(
        self, density: Density, state: EuclideanState, tuning: Tuning, rng: Generator
    ) -> tuple[EuclideanState, Info]:
        noise = normals(rng, len(state.position))
        proposal, momentum = leapfrog(density, state, noise, tuning.step_size, tuning.factor)
        log_ratio = euclidean_energy(state, noise) - euclidean_energy(proposal, momentum)
        accepted, info = metropolis_test(log_ratio, 1, density_failure(proposal.log_density), rng)
        return proposal if accepted else state, info


class Hmc(NamedTuple):
    """Hamiltonian Monte Carlo, with trajectories of random length.

    Duane, Kennedy, Pendleton and Roweth (1987). Hybrid Monte Carlo. Physics Letters B 195(2).
    """

    max_steps: int = 1023

    def init(self, density: Density, position: Floats) -> EuclideanState:
        return euclidean_state(density, position)

    def transition(
        self, density: Density, state: EuclideanState, tuning: Tuning, rng: Generator
    ) -> tuple[EuclideanState, Info]:
        step_size, n_steps = jitter(tuning, self.max_steps, rng)
        proposal, momentum = state, normals(rng, len(state.position))
        initial_energy, energy_error = euclidean_energy(state, momentum), 0.0
        taken, failure = 0, NO_FAILURE
        while taken < n_steps and failure == NO_FAILURE:
            proposal, momentum = leapfrog(density, proposal, momentum, step_size, tuning.factor)
            energy_error = euclidean_energy(proposal, momentum) - initial_energy
            failure = trajectory_failure(proposal.log_density, energy_error)
            taken += 1
        accepted, info = trajectory_test(initial_energy, energy_error, taken, failure, rng)
        return proposal if accepted else state, info


class Nuts(NamedTuple):
    """The No-U-Turn sampler, with multinomial sampling from the whole trajectory as in Stan.

    The trajectory doubles until it, or one of its subtrees, turns back on itself. Its steps are
    those of `adaptive_leapfrog`, so that a step size which suits the bulk of the density does not
    diverge where the density is narrower.

    Hoffman and Gelman (2014). The No-U-Turn sampler: adaptively setting path lengths in Hamiltonian
    Monte Carlo. Journal of Machine Learning Research 15.
    Betancourt (2017). A conceptual introduction to Hamiltonian Monte Carlo. arXiv:1701.02434.
    """

    def init(self, density: Density, position: Floats) -> EuclideanState:
        return euclidean_state(density, position)

    def transition(
        self, density: Density, state: EuclideanState, tuning: Tuning, rng: Generator
    ) -> tuple[EuclideanState, Info]:
        momentum = normals(rng, len(state.position))
        energy, step_size = euclidean_energy(state, momentum), tuning.step_size
        span, tail, head = Span(momentum, momentum, momentum), state, state
        proposal, proposal_energy, log_weight = state, energy, 0.0
        acceptance, size, n_steps, failure = 0.0, 0, 0, NO_FAILURE
        for depth in range(MAX_TREE_DEPTH):
            if rng.random() < 0.5:  # grow from the other end, in the other direction of time
                span, tail, head = Span(span.last, span.first, span.total), head, tail
                step_size = -step_size
            new = _subtree(density, head, span.last, step_size, tuning.factor, depth, energy, rng)
            acceptance += new.info.acceptance_probability
            size += new.size
            n_steps += new.info.n_steps
            failure = new.info.failure
            if not new.valid:
                break
            # Favouring the new half leaves the density invariant, and moves further.
            if rng.random() < acceptance_probability(new.log_weight - log_weight):
                proposal, proposal_energy = new.proposal, new.info.energy
            log_weight = _log_add_exp(log_weight, new.log_weight)
            span, turning = _merge(span, new.span)
            head = new.end
            if turning:
                break
        return proposal, Info(acceptance / size, n_steps, failure, proposal_energy, n_steps > size)


class Span(NamedTuple):
    """The first and last momenta of a part of a trajectory, and the sum of all its momenta."""

    first: Floats
    last: Floats
    total: Floats


class Subtree(NamedTuple):
    span: Span
    end: EuclideanState
    proposal: EuclideanState
    log_weight: float
    valid: bool
    size: int  # its steps, of which each may have taken several of the leapfrog
    info: Info  # its acceptance probability is a sum over the steps


@portable
def _subtree(
    density: Density,
    state: EuclideanState,
    momentum: Floats,
    step_size: float,
    factor: Floats,
    depth: int,
    initial_energy: float,
    rng: Generator,
) -> Subtree:
    """Take 2 ** depth steps without recursion: equal spans merge as a binary counter carries."""
    stack = np.empty((3 * depth + 3, len(momentum)))  # a span for each level
    span, proposal, log_weight = Span(momentum, momentum, momentum), state, -math.inf
    acceptance, size, n_steps, energy = 0.0, 0, 0, initial_energy
    failure, turning, reversible = NO_FAILURE, False, True
    while size < 1 << depth and not turning:
        state, momentum, taken, reversible = adaptive_leapfrog(
            density, state, momentum, step_size, factor
        )
        energy_error = euclidean_energy(state, momentum) - initial_energy
        failure = trajectory_failure(state.log_density, energy_error)
        size, n_steps = size + 1, n_steps + taken
        if failure != NO_FAILURE or not reversible:
            break
        if taken == 1:  # a split step counts as rejected, or adaptation would come to rely on them
            acceptance += acceptance_probability(-energy_error)
        log_weight = _log_add_exp(log_weight, -energy_error)
        if rng.random() < acceptance_probability(-energy_error - log_weight):
            proposal, energy = state, initial_energy + energy_error
        span, row, carries = Span(momentum, momentum, momentum), 0, size
        while carries & 1 == 0 and not turning:
            span, turning = _merge(Span(stack[row], stack[row + 1], stack[row + 2]), span)
            row, carries = row + 3, carries >> 1
        for part in range(3):
            put(stack, row + part, span[part])
    valid = failure == NO_FAILURE and reversible and not turning
    info = Info(acceptance, n_steps, failure, energy, n_steps > size)
    return Subtree(span, state, proposal, log_weight, valid, size, info)


@portable
def _merge(old: Span, new: Span) -> tuple[Span, bool]:
    """The two spans as one, and whether that makes a U-turn."""
    total = plus(old.total, 1.0, new.total)
    # A whole orbit shows no turn from end to end, so each half is also tried with one more point.
    turning = (
        _is_turning(old.first, new.last, total)
        or _is_turning(old.first, new.first, plus(old.total, 1.0, new.first))
        or _is_turning(old.last, new.last, plus(new.total, 1.0, old.last))
    )
    return Span(old.first, new.last, total), turning


@portable
def _is_turning(first: Floats, last: Floats, total: Floats) -> bool:
    return dot(first, total) <= 0.0 or dot(last, total) <= 0.0


@portable
def _log_add_exp(first: float, second: float) -> float:
    return (first if first > second else second) + math.log1p(math.exp(-abs(first - second)))
