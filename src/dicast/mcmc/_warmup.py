"""A chain that passes through the windows of warm-up and then makes its draws.

As in Stan, the step size adapts throughout, and the mass matrix at the end of each of several
growing windows. The last part of warm-up tests the final step size, and shrinks it after each
window in which the integrator fails, or in which NUTS often has to split a step.
"""

import time
from collections import deque
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._utils.arrays import Floats
from dicast._utils.errors import require_between, require_whole
from dicast._utils.numerics.linear import cholesky, inverse
from dicast.mcmc._density import Density, metric_at, rescaled
from dicast.mcmc._initialization import Start
from dicast.mcmc._kernels.base import DIVERGENT, IRREVERSIBLE, UNSOLVED
from dicast.mcmc._sampler import INTEGRATION_TIME, AdaptiveSampler, Method, Trace

# The edges of the windows, as shares of warm-up.
_EDGES = (0.0, 0.05, 0.08, 0.14, 0.25, 0.42, 0.72, 0.85, 0.88, 0.91, 0.94, 0.97, 1.0)
_MASS_MATRIX_WINDOWS = range(1, 6)
_LAST_ADAPTIVE_WINDOW = 6
_MIN_WINDOW = 15  # draws, for a window to change the mass matrix
_STEP_SIZE_SHRINKAGE = 0.75
_MAX_METRICS = 50  # that are evaluated to set the integration time
_FIRST_BATCH = 4
_BATCH_SECONDS = 0.05


class Plan(NamedTuple):
    """The user's choices for each chain. None stands for the default."""

    method: str | None
    draws: int = 1000
    warmup: int = 1000
    thin: int | None = None
    acceptance: float | None = None

    def validate(self) -> None:
        require_whole("draws", self.draws, 1)
        require_whole("warmup", self.warmup, 0)
        if self.thin is not None:
            require_whole("thin", self.thin, 1)
        if self.acceptance is not None:
            require_between("acceptance", self.acceptance, 0.01, 0.999)


class Chain:
    """The state of one chain, for `chain_step`. After the last step, `trace` holds its draws."""

    sampler: AdaptiveSampler
    trace: Trace  # of the current window
    _batch: int

    def __init__(
        self,
        method: Method,
        plan: Plan,
        start: Callable[[Generator], Start],
        rng: Generator,
        sampler_class: type[AdaptiveSampler] = AdaptiveSampler,
    ) -> None:
        """`start` is called in the first step, so that the chains find their starts in parallel."""
        self._method, self._plan, self._start, self._rng = method, plan, start, rng
        self._sampler_class = sampler_class
        edges = [round(share * plan.warmup) for share in _EDGES]
        self._windows = deque(enumerate([*(b - a for a, b in pairwise(edges)), plan.draws]))

    def begin(self) -> None:
        self._density, self._position, factor = self._start(self._rng)
        self.sampler = self._sampler_class(self._method, factor, self._plan.acceptance)
        self._open_window()

    def advance(self) -> int:
        """Make a batch of draws, and return how many. The draws do not depend on the batches."""
        while self._filled == len(self.trace.positions):
            self._close_window()
            self._open_window()
        began, thin = time.perf_counter(), self._plan.thin or 1
        batch = Trace(*(part[self._filled : self._filled + self._batch] for part in self.trace))
        self.sampler.fill(batch, self._density, self._position[None], thin, self._rng)
        self._position = batch.positions[-1]
        self._filled += len(batch.positions)
        # Long batches run fast, but progress and Ctrl-C have to wait for them.
        quick = time.perf_counter() - began < _BATCH_SECONDS
        self._batch = 4 * self._batch if quick else max(1, self._batch // 2)
        return len(batch.positions)

    def _open_window(self) -> None:
        self._window, size = self._windows.popleft()
        self.trace = Trace.empty(size, len(self._position))
        self._filled, self._batch = 0, _FIRST_BATCH

    def _close_window(self) -> None:
        sampler, draws = self.sampler, self.trace.positions
        if self._window in _MASS_MATRIX_WINDOWS and len(draws) >= _MIN_WINDOW:
            with np.errstate(all="ignore"):
                sampler.factor = update_covariance_factor(sampler.factor, draws)
                self._density = rescaled(self._density, _standard_deviations(sampler.factor))
                if self._method.uses_metric:
                    sampler.integration_time = INTEGRATION_TIME * _scale_ratio(self._density, draws)
            sampler.restart_adaptation()
        elif self._window == _LAST_ADAPTIVE_WINDOW:
            sampler.stop_adaptation()
        elif self._window > _LAST_ADAPTIVE_WINDOW and self._steps_were_too_large():
            sampler.step_size *= _STEP_SIZE_SHRINKAGE

    def _steps_were_too_large(self) -> bool:
        """Splits are for rare narrow parts: a chain that relies on them enters those too seldom."""
        trace, allowed = self.trace, 1 - self.sampler.target_acceptance
        failed = any(trace.failed(each).any() for each in (DIVERGENT, UNSOLVED, IRREVERSIBLE))
        return failed or bool(trace.split.sum() > allowed * len(trace.split))


def chain_step(index: int, done: int, chain: Chain) -> tuple[int, Chain]:
    """The step function for `run_chains`, with one iteration for each draw, kept or not."""
    if not done:
        chain.begin()
    return done + chain.advance(), chain


def update_covariance_factor(factor: Floats, draws: Floats) -> Floats:
    """`factor`, moved toward the covariance of successive `draws` as far as they support it.

    Without this shrinkage, a short or autocorrelated window would spoil a good factor.
    """
    count, dimension = draws.shape
    centred = draws - draws.mean(axis=0)
    whitened = centred / factor if len(factor) == 1 else np.linalg.solve(factor, centred.T).T
    sds = whitened.std(axis=0)
    if not np.all((sds > 1e-12) & (sds < 1e50)):
        return factor
    whitened /= sds
    squared_autocorrelation = np.mean(np.mean(whitened[1:] * whitened[:-1], axis=0) ** 2)
    # The sampling variance of one correlation.
    noise = (1 + squared_autocorrelation) / (1 - squared_autocorrelation) / count
    sds **= _signal_share(np.sum(np.log(sds) ** 2), dimension * noise / 2)
    if len(factor) == 1:
        return np.asarray(factor * sds)
    identity = np.eye(dimension)
    correlations = whitened.T @ whitened / count - identity
    weight = _signal_share(np.sum(correlations**2), dimension * (dimension - 1) * noise)
    lower, _ = cholesky(identity + min(weight, count / (count + dimension)) * correlations)
    return np.asarray(factor @ (sds[:, None] * lower))


def _signal_share(sum_of_squares: float, noise: float) -> float:
    return 1 - noise / sum_of_squares if sum_of_squares > noise else 0.0


def _standard_deviations(factor: Floats) -> Floats:
    return factor[0] if len(factor) == 1 else np.asarray(np.linalg.norm(factor, axis=1))


def _scale_ratio(density: Density, draws: Floats) -> float:
    """The largest ratio of a parameter's standard deviation to the one that the metric implies."""
    thinned = draws[:: len(draws) // _MAX_METRICS + 1]
    factors = [cholesky(metric_at(density, draw)) for draw in thinned]
    local = [inverse(lower).diagonal() for lower, log_det in factors if np.isfinite(log_det)]
    ratio = np.max(draws.var(axis=0) / np.mean(local, axis=0)) if local else 1.0
    return float(np.sqrt(ratio)) if 0 < ratio < np.inf else 1.0
