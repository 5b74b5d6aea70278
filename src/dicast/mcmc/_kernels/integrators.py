"""Two Hamiltonian systems, each with its state, its energy and its integrator.

The Euclidean system has a constant mass matrix. Its momentum p is kept whitened, so that

    H = -log density + p' p / 2

The Riemannian system takes the metric G at each position for the mass matrix, so that

    H = -log density + log det(G) / 2 + p' inverse(G) p / 2

References:
    Leimkuhler and Reich (2004). Simulating Hamiltonian Dynamics. Cambridge University Press.
"""

import math
from typing import NamedTuple

from dicast._utils.arrays import Floats
from dicast._utils.compile import portable
from dicast._utils.numerics.linear import (
    cholesky,
    dot,
    inverse,
    plus,
    solve,
    times,
    transpose_times,
)
from dicast.mcmc._density import (
    Density,
    metric,
    metric_derivatives,
    metric_quadratic_forms,
    metric_traces,
    value_and_gradient,
)
from dicast.mcmc._kernels.base import (
    BAD_METRIC,
    IRREVERSIBLE,
    NO_FAILURE,
    NOT_FINITE,
    UNSOLVED,
    factor_times,
    factor_transpose_times,
)

MAX_STEP_ERROR = 2.0
"""The change in energy past which a step is split."""
# These distances are measured by the metric, so the parameters' units do not matter.
_SOLVER_TOLERANCE = 1e-6
_SOLVER_DIVERGENCE = 1e3
_REVERSIBILITY_TOLERANCE = 1e-3
_MAX_ITERATIONS = 50


class EuclideanState(NamedTuple):
    position: Floats
    log_density: float
    gradient: Floats


@portable
def euclidean_state(density: Density, position: Floats) -> EuclideanState:
    """The log density is NaN if the gradient is not finite, so that one test serves for both."""
    log_density, gradient = value_and_gradient(density, position)
    finite = math.isfinite(dot(gradient, gradient))
    return EuclideanState(position, log_density if finite else math.nan, gradient)


@portable
def euclidean_energy(state: EuclideanState, momentum: Floats) -> float:
    return 0.5 * dot(momentum, momentum) - state.log_density


@portable
def leapfrog(
    density: Density, state: EuclideanState, momentum: Floats, step_size: float, factor: Floats
) -> tuple[EuclideanState, Floats]:
    """The state and the momentum after one step."""
    halfway = plus(momentum, step_size / 2, factor_transpose_times(factor, state.gradient))
    end = euclidean_state(density, plus(state.position, step_size, factor_times(factor, halfway)))
    return end, plus(halfway, step_size / 2, factor_transpose_times(factor, end.gradient))


@portable
def adaptive_leapfrog(
    density: Density, state: EuclideanState, momentum: Floats, step_size: float, factor: Floats
) -> tuple[EuclideanState, Floats, int, bool]:
    """One step, which is taken again as two halves if it changes the energy too much.

    It returns the state, the momentum, the number of leapfrog steps that it took, and whether it is
    reversible. A split step is so only if the step back would be split too, and a trajectory must
    end before one that is not. The halves are not split again: a funnel, whose neck no step size
    can follow, should still diverge, since that is how its user learns of it.
    """
    end, final = leapfrog(density, state, momentum, step_size, factor)
    if _keeps_energy(state, momentum, end, final):
        return end, final, 1, True
    end, final = state, momentum
    for taken in range(2, 4):
        end, final = leapfrog(density, end, final, step_size / 2, factor)
        if not math.isfinite(end.log_density):
            return end, final, taken, True
    back, back_momentum = leapfrog(density, end, final, -step_size, factor)
    return end, final, 4, not _keeps_energy(end, final, back, back_momentum)


@portable
def _keeps_energy(
    state: EuclideanState, momentum: Floats, end: EuclideanState, final: Floats
) -> bool:
    return abs(euclidean_energy(end, final) - euclidean_energy(state, momentum)) <= MAX_STEP_ERROR


class RiemannianState(NamedTuple):
    position: Floats
    log_density: float
    lower: Floats  # the Cholesky factor of G
    half_log_det: float
    inverse: Floats
    derivatives: Floats
    force: Floats  # minus the gradient of H by position, at zero momentum


@portable
def riemannian_state(density: Density, position: Floats) -> RiemannianState:
    state = euclidean_state(density, position)
    lower, half_log_det = cholesky(metric(density, position))
    inverted, derivatives = inverse(lower), metric_derivatives(density, position)
    force = plus(state.gradient, -0.5, metric_traces(density, derivatives, inverted)[0])
    return RiemannianState(
        position, state.log_density, lower, half_log_det, inverted, derivatives, force
    )


@portable
def riemannian_energy(state: RiemannianState, momentum: Floats) -> float:
    kinetic = 0.5 * dot(momentum, times(state.inverse, momentum))
    return state.half_log_det - state.log_density + kinetic


@portable
def generalized_leapfrog(
    density: Density, state: RiemannianState, momentum: Floats, step_size: float
) -> tuple[RiemannianState, Floats, int]:
    """The state and the momentum after one step, and the failure if there was one.

    Two of the three updates are implicit, and are solved by fixed-point iteration. That can
    converge in one direction of time and not in the other, or find another root, which would bias
    the chain. So each step is also solved backwards, and fails unless it returns to its start.
    """
    position, halfway, failure = _implicit_updates(density, state, momentum, step_size)
    if failure != NO_FAILURE:
        return state, momentum, failure
    end = riemannian_state(density, position)
    if not math.isfinite(end.log_density):
        return state, momentum, NOT_FINITE
    if not math.isfinite(end.half_log_det + dot(end.force, end.force)):
        return state, momentum, BAD_METRIC
    final = plus(halfway, step_size / 2, _force(density, end, halfway))
    back, back_halfway, failure = _implicit_updates(density, end, final, -step_size)
    error = _distance(state, back, state.position)
    error += _momentum_distance(state, back_halfway, halfway)
    reversible = failure == NO_FAILURE and error < _REVERSIBILITY_TOLERANCE
    return end, final, NO_FAILURE if reversible else IRREVERSIBLE


@portable
def _implicit_updates(
    density: Density, state: RiemannianState, momentum: Floats, step_size: float
) -> tuple[Floats, Floats, int]:
    """The position after a step, the momentum after half of it, and any failure."""
    halfway, change = momentum, math.inf
    for _ in range(_MAX_ITERATIONS):
        previous, halfway = halfway, plus(momentum, step_size / 2, _force(density, state, halfway))
        change = _momentum_distance(state, halfway, previous)
        if not _SOLVER_TOLERANCE < change < _SOLVER_DIVERGENCE:
            break
    if not change <= _SOLVER_TOLERANCE:
        return state.position, halfway, UNSOLVED

    velocity = times(state.inverse, halfway)
    middle = plus(state.position, step_size / 2, velocity)
    position = plus(middle, step_size / 2, velocity)
    for _ in range(_MAX_ITERATIONS):
        lower, half_log_det = cholesky(metric(density, position))
        if not math.isfinite(half_log_det):
            return position, halfway, BAD_METRIC
        previous, position = position, plus(middle, step_size / 2, solve(lower, halfway))
        change = _distance(state, position, previous)
        if not _SOLVER_TOLERANCE < change < _SOLVER_DIVERGENCE:
            break
    return position, halfway, NO_FAILURE if change <= _SOLVER_TOLERANCE else UNSOLVED


@portable
def _force(density: Density, state: RiemannianState, momentum: Floats) -> Floats:
    velocity = times(state.inverse, momentum)
    return plus(state.force, 0.5, metric_quadratic_forms(density, state.derivatives, velocity))


@portable
def _distance(state: RiemannianState, first: Floats, second: Floats) -> float:
    whitened = transpose_times(state.lower, plus(first, -1.0, second))
    return math.sqrt(dot(whitened, whitened))


@portable
def _momentum_distance(state: RiemannianState, first: Floats, second: Floats) -> float:
    difference = plus(first, -1.0, second)
    return math.sqrt(abs(dot(difference, times(state.inverse, difference))))
