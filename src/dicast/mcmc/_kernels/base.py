"""The interface of a kernel, and the pieces that all kernels share.

As in BlackJAX, a kernel has a small state, an `Info` about each transition, and two methods: `init`
makes the state at a position, and `transition` makes the next state. The kernel itself is a named
tuple of fixed settings. What warm-up adapts is passed to it as a `Tuning`.
"""

import math
from typing import Any, NamedTuple, TypeAlias

from numpy.random import Generator

from dicast._utils.arrays import Floats
from dicast._utils.compile import dispatched, portable
from dicast._utils.numerics.linear import product, times, transpose_times
from dicast.mcmc._density import Density

Kernel: TypeAlias = Any

# Why a proposal failed. A failure is a rejection, by a rule that is the same in both directions.
NO_FAILURE, DIVERGENT, NOT_FINITE, BAD_METRIC, UNSOLVED, IRREVERSIBLE = range(6)
FAILURES = {
    "divergence": DIVERGENT,
    "non-finite density": NOT_FINITE,
    "metric not positive definite": BAD_METRIC,
    "implicit solve": UNSOLVED,
    "reversibility check": IRREVERSIBLE,
}
MAX_ENERGY_ERROR = 1000.0
"""A trajectory is divergent once its energy has changed by this much, as in Stan."""


class Tuning(NamedTuple):
    step_size: float
    factor: Floats
    """F, where F F' is the proposal's covariance or the inverse mass matrix.

    A diagonal F is stored as one row. The Riemannian kernels use the metric instead.
    """
    integration_time: float
    """The mean duration of a trajectory of HMC or RMHMC."""


class Info(NamedTuple):
    acceptance_probability: float
    n_steps: int
    failure: int
    energy: float = math.nan
    """The Hamiltonian at the new state, for the kernels that follow a trajectory."""
    split: bool = False
    """Whether NUTS had to split a step."""


@dispatched
def init(kernel: Kernel, density: Density, position: Floats) -> Any:
    """The kernel's state at `position`. It has the fields `position` and `log_density`."""
    return kernel.init(density, position)


@dispatched
def transition(
    kernel: Kernel, density: Density, state: Any, tuning: Tuning, rng: Generator
) -> tuple[Any, Info]:
    """The next state of the Markov chain, and what happened on the way to it."""
    return kernel.transition(density, state, tuning, rng)  # type: ignore[no-any-return]


@portable
def factor_times(factor: Floats, vector: Floats) -> Floats:
    """F v, which turns white noise or a whitened momentum into a change of position."""
    return product(factor[0], vector) if len(factor) == 1 else times(factor, vector)


@portable
def factor_transpose_times(factor: Floats, vector: Floats) -> Floats:
    """F' v, which turns a gradient into a force on the whitened momentum."""
    return product(factor[0], vector) if len(factor) == 1 else transpose_times(factor, vector)


@portable
def acceptance_probability(log_ratio: float) -> float:
    """min(1, exp(log_ratio)), or zero if the ratio is NaN."""
    if log_ratio >= 0.0:
        return 1.0
    return math.exp(log_ratio) if log_ratio < 0.0 else 0.0


@portable
def metropolis_test(
    log_ratio: float, n_steps: int, failure: int, rng: Generator
) -> tuple[bool, Info]:
    """Whether to accept a proposal, and the transition's `Info`."""
    probability = acceptance_probability(log_ratio) if failure == NO_FAILURE else 0.0
    return rng.random() < probability, Info(probability, n_steps, failure, math.nan, False)


@portable
def trajectory_test(
    initial_energy: float, energy_error: float, n_steps: int, failure: int, rng: Generator
) -> tuple[bool, Info]:
    """`metropolis_test` for the end of a trajectory. Its `Info` has the energy."""
    accepted, info = metropolis_test(-energy_error, n_steps, failure, rng)
    energy = initial_energy + energy_error if accepted else initial_energy
    return accepted, Info(info.acceptance_probability, n_steps, failure, energy, False)


@portable
def density_failure(log_density: float) -> int:
    return NO_FAILURE if math.isfinite(log_density) else NOT_FINITE


@portable
def trajectory_failure(log_density: float, energy_error: float) -> int:
    """The reason why a trajectory must stop at this point, if there is one."""
    if not math.isfinite(log_density):
        return NOT_FINITE
    return NO_FAILURE if abs(energy_error) < MAX_ENERGY_ERROR else DIVERGENT


@portable
def jitter(tuning: Tuning, max_steps: int, rng: Generator) -> tuple[float, int]:
    """A random step size and number of steps. Fixed ones could resonate with the density."""
    step_size = tuning.step_size * (0.8 + 0.4 * rng.random())
    n_steps = (0.5 + rng.random()) * tuning.integration_time / step_size + 0.5
    return step_size, max_steps if n_steps > max_steps else 1 if n_steps < 1.0 else int(n_steps)
