"""The samplers by name, and `AdaptiveSampler`, which runs a kernel and adapts its step size."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._utils.arrays import Floats
from dicast._utils.compile import compiled_for, portable
from dicast._utils.numerics.linear import put
from dicast.mcmc._density import Density
from dicast.mcmc._kernels.base import FAILURES, Kernel, Tuning, init, transition
from dicast.mcmc._kernels.euclidean import Hmc, Mala, Nuts, RandomWalk
from dicast.mcmc._kernels.riemannian import Mmala, Rmhmc, SimplifiedMmala

INTEGRATION_TIME = 1.8
"""A little over a quarter of an orbit of a standard normal, which gives an independent draw."""
_MAX_LOG_STEP_SIZE = 60.0
# The columns of `Trace.statistics`. The last is followed by one for each kind of failure.
_LOG_DENSITY, _ACCEPTANCE, _N_STEPS, _ENERGY, _SPLIT, _OUTCOMES = range(6)
# The state of dual averaging is an array, so that compiled code can update it in place.
_TARGET, _CENTRE, _COUNT, _MEAN_ERROR, _AVERAGE = range(5)


class Method(NamedTuple):
    """A kernel, with what it needs of a density and how it is tuned."""

    kernel: Kernel
    target_acceptance: float
    mixing_exponent: float = 0.0
    """The transitions needed for one independent draw grow as the dimension to this power."""
    uses_gradient: bool = True
    uses_metric: bool = False

    def thinning(self, dimension: int) -> int:
        """Transitions for each kept draw, so that all samplers' draws are worth about the same."""
        exponent = self.mixing_exponent
        return max(4, math.ceil(2 * dimension**exponent)) if exponent else 1


METHODS = {
    "random-walk": Method(RandomWalk(), 0.25, mixing_exponent=1.0, uses_gradient=False),
    "mala": Method(Mala(), 0.574, mixing_exponent=1 / 3),
    "hmc": Method(Hmc(), 0.8),
    "nuts": Method(Nuts(), 0.8),
    "mmala": Method(Mmala(), 0.574, mixing_exponent=1 / 3, uses_metric=True),
    "simplified-mmala": Method(SimplifiedMmala(), 0.574, mixing_exponent=1 / 3, uses_metric=True),
    "rmhmc": Method(Rmhmc(), 0.9, uses_metric=True),
}


class Trace(NamedTuple):
    """Draws, one in each row, with statistics of the transitions that led to each."""

    positions: Floats
    statistics: Floats

    @classmethod
    def empty(cls, count: int, dimension: int) -> "Trace":
        return cls(np.empty((count, dimension)), np.zeros((count, _OUTCOMES + 1 + len(FAILURES))))

    @property
    def log_densities(self) -> Floats:
        return self.statistics[..., _LOG_DENSITY]

    @property
    def acceptance(self) -> Floats:
        return self.statistics[..., _ACCEPTANCE]

    @property
    def n_steps(self) -> Floats:
        return self.statistics[..., _N_STEPS]

    @property
    def energies(self) -> Floats:
        """NaN for the kernels that follow no trajectory."""
        return self.statistics[..., _ENERGY]

    @property
    def split(self) -> Floats:
        """For each draw, the share of its transitions in which NUTS split a step."""
        return self.statistics[..., _SPLIT]

    def failed(self, failure: int) -> Floats:
        """For each draw, how many of its transitions ended in this `failure`."""
        return self.statistics[..., _OUTCOMES + failure]

    def record(self, positions: Floats, log_densities: Floats, *info: Floats) -> None:
        """Fill the trace from its transitions, as draws x thin. `info` has the fields of `Info`."""
        acceptance, n_steps, failures, energies, split = info
        self.positions[:] = positions[:, -1]
        self.log_densities[:], self.energies[:] = log_densities[:, -1], energies[:, -1]
        self.acceptance[:], self.n_steps[:] = acceptance.mean(axis=1), n_steps.sum(axis=1)
        self.split[:] = split.mean(axis=1)
        outcomes = np.arange(1 + len(FAILURES))
        self.statistics[:, _OUTCOMES:] = (failures[..., None] == outcomes).sum(axis=1)


class AdaptiveSampler:
    """One chain's kernel and tuning. The step size adapts until `stop_adaptation` is called.

    It holds no position and no density, so either may change between calls, as in a Gibbs sweep.
    """

    def __init__(self, method: Method, factor: Floats, acceptance: float | None = None) -> None:
        self.kernel: Kernel = method.kernel
        self.target_acceptance = acceptance or method.target_acceptance
        self.factor, self.integration_time = factor, INTEGRATION_TIME
        self.step_size: float = factor.shape[1] ** (-0.25 if method.uses_gradient else -0.5)
        self._adaptation = init_dual_averaging(self.step_size, self.target_acceptance)

    def stop_adaptation(self) -> None:
        """Fix the step size at its average. Only draws made after this are valid."""
        if len(self._adaptation):
            self.step_size, self._adaptation = math.exp(self._adaptation[_AVERAGE]), np.empty(0)

    def restart_adaptation(self) -> None:
        self.stop_adaptation()
        self._adaptation = init_dual_averaging(self.step_size, self.target_acceptance)

    def move(self, density: Density, position: Floats, rng: Generator, thin: int = 1) -> Trace:
        """One draw, `thin` transitions on from `position`."""
        return self.move_each(density, position[None], rng, thin)

    def move_each(self, density: Density, positions: Floats, rng: Generator, thin: int) -> Trace:
        """One draw onward from each row of `positions`."""
        trace = Trace.empty(*positions.shape)
        self.fill(trace, density, positions, thin, rng)
        return trace

    def fill(
        self, trace: Trace, density: Density, origins: Floats, thin: int, rng: Generator
    ) -> None:
        """Fill `trace` in one call, which is compiled if the density can be.

        Row i starts from row i of `origins`. Where there is none, it goes on from the row before.
        """
        factor, origins = np.ascontiguousarray(self.factor), np.array(origins, float, order="C")
        tuning = Tuning(float(self.step_size), factor, float(self.integration_time))
        with np.errstate(all="ignore"):
            self.step_size = compiled_for(_fill, self.kernel, density)(
                self.kernel, density, origins, tuning, self._adaptation, int(thin), *trace, rng
            )


def _fill(
    kernel: Kernel,
    density: Density,
    origins: Floats,
    tuning: Tuning,
    adaptation: Floats,
    thin: int,
    positions: Floats,
    statistics: Floats,
    rng: Generator,
) -> float:
    """The loop of `AdaptiveSampler.fill`. It returns the last step size."""
    state = init(kernel, density, origins[0])
    for row in range(len(positions)):
        if 0 < row < len(origins):
            state = init(kernel, density, origins[row])
        for _ in range(thin):
            state, info = transition(kernel, density, state, tuning, rng)
            statistics[row, _ACCEPTANCE] += info.acceptance_probability / thin
            statistics[row, _N_STEPS] += info.n_steps
            statistics[row, _ENERGY] = info.energy
            statistics[row, _SPLIT] += info.split / thin
            statistics[row, _OUTCOMES + info.failure] += 1.0
            if len(adaptation):
                step_size = update_dual_averaging(adaptation, info.acceptance_probability)
                tuning = Tuning(step_size, tuning.factor, tuning.integration_time)
        put(positions, row, state.position)
        statistics[row, _LOG_DENSITY] = state.log_density
    return tuning.step_size


def init_dual_averaging(step_size: float, target_acceptance: float) -> Floats:
    """The first state of the step size adaptation in Hoffman and Gelman (2014), section 3.2."""
    return np.array([target_acceptance, math.log(step_size), 0.0, 0.0, math.log(step_size)])


@portable
def update_dual_averaging(state: Floats, acceptance: float) -> float:
    """Take in one transition's acceptance probability, and return the step size to try next."""
    count = state[_COUNT] + 1.0
    error, log_step_size = _dual_averaging_step(state, acceptance, count, math.sqrt(count))
    if abs(log_step_size) > _MAX_LOG_STEP_SIZE:
        log_step_size = math.copysign(_MAX_LOG_STEP_SIZE, log_step_size)
    state[_COUNT], state[_MEAN_ERROR] = count, error
    state[_AVERAGE] = _average(state, count, log_step_size)
    return math.exp(log_step_size)


def next_dual_averaging(state: Any, acceptance: Any, xp: Any) -> tuple[Any, Any]:
    """`update_dual_averaging` for JAX, which cannot change an array: a state and a step size."""
    count = state[_COUNT] + 1.0
    error, log_step_size = _dual_averaging_step(state, acceptance, count, xp.sqrt(count))
    log_step_size = xp.clip(log_step_size, -_MAX_LOG_STEP_SIZE, _MAX_LOG_STEP_SIZE)
    average = _average(state, count, log_step_size)
    return xp.stack([state[_TARGET], state[_CENTRE], count, error, average]), xp.exp(log_step_size)


@portable
def _dual_averaging_step(
    state: Floats, acceptance: float, count: float, root: float
) -> tuple[float, float]:
    """The mean error and the log step size. `root` is the square root of the new `count`."""
    error = state[_MEAN_ERROR] + (state[_TARGET] - acceptance - state[_MEAN_ERROR]) / (count + 10.0)
    return error, state[_CENTRE] - error * root / 0.1


@portable
def _average(state: Floats, count: float, log_step_size: float) -> float:
    return state[_AVERAGE] + (log_step_size - state[_AVERAGE]) * count**-0.75  # type: ignore[no-any-return]
