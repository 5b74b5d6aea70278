"""The classifier by expectation propagation (EP), for labels of which only a likelihood is known.

Each row gets a normal site, with one precision for all its outputs. Its cavity is its posterior
given only the other rows, so the leave-one-out predictions come for free. The kernel's parameters
maximise the density of those, times their prior.

References:
    Minka (2001). Expectation propagation for approximate Bayesian inference. UAI.
    Rasmussen and Williams (2006). Gaussian Processes for Machine Learning, sections 3.6 and 5.5.3.
    Walker and Ni (2011). Anderson acceleration for fixed-point iterations. SIAM Journal on
    Numerical Analysis 49(4).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from dicast._engine.run import Run
from dicast._engine.threads import Tick, run_jobs
from dicast._utils.arrays import Floats
from dicast.gp._embedded import Moments, moderation
from dicast.gp._likelihoods import contrasts
from dicast.gp._points import PointsGP

_TOLERANCE = 1e-3  # of a cavity's mean and variance, on the scale of its predictions' logits
_MAX_REFACTORINGS, _MAX_ITERATIONS, _MEMORY = 30, 40, 6
_MIN_PRECISION = 1e-9  # ratings that contradict a row's neighbours would ask for a negative one
_MAX_EVALUATIONS, _PARAMS_TOLERANCE = 150, 0.05
_USUAL_EVALUATIONS = 45  # for the progress bar


class Tilted(NamedTuple):
    """The log probability of each row's data under its cavity, with derivatives in the mean."""

    log_density: Floats  # rows
    gradient: Floats  # outputs x rows
    curvature: Floats  # rows: minus the second derivative, averaged over the outputs

    @classmethod
    def of(cls, likelihood: Floats, mean: Floats, variance: Floats) -> "Tilted":
        """`likelihood` is classes x rows, and `mean` outputs x rows."""
        basis, shrink = contrasts(len(likelihood)), moderation(variance)
        logits = basis.T @ (mean * shrink)
        prior = np.exp(np.maximum(logits - logits.max(axis=0), -500.0))
        prior /= prior.sum(axis=0)
        posterior = prior * likelihood
        total = posterior.sum(axis=0)
        posterior /= total
        change = posterior - prior
        sharpening = np.einsum("cn,cn->n", change, posterior + prior)
        return cls(np.log(total), basis @ change * shrink, sharpening * shrink**2 / (2 * len(mean)))


class Solution(NamedTuple):
    """The sites at one setting of the kernel's parameters."""

    kernel_params: Floats
    values: Floats  # outputs x rows: the posterior means
    tilted: Tilted
    precisions: Floats
    converged: bool

    @property
    def moments(self) -> Moments:
        return Moments(self.kernel_params, self.values.T, self.tilted.gradient.T, self.precisions)


def propagate(
    process: PointsGP, kernel_params: Floats, likelihood: Floats, start: Solution | None = None
) -> Solution:
    """Iterate to the fixed point of EP. `likelihood` is classes x rows.

    The sites' precisions settle quickly, but each change needs a new factorisation. Their means
    settle slowly and cheaply, so an inner loop finds those.
    """
    if start is None:
        values = np.zeros((len(likelihood) - 1, likelihood.shape[1]))
        tilted = Tilted.of(likelihood, values, np.zeros(likelihood.shape[1]))
        start = Solution(
            kernel_params, values, tilted, tilted.curvature.clip(_MIN_PRECISION), False
        )
    factor, solution, before = process.cov_factor(kernel_params), start, np.zeros(1)
    for _ in range(_MAX_REFACTORINGS):
        root = factor.precision_factor(solution.precisions).leading.solve(factor.matrix.T)
        solution, variance = _update_sites(root, solution, likelihood)
        change = np.abs(np.log(shrink := moderation(variance)) - before).mean()
        if solution.converged and change < _TOLERANCE:
            return solution._replace(kernel_params=kernel_params)
        before = np.log(shrink)
    return solution._replace(kernel_params=kernel_params, converged=False)


def _update_sites(root: Floats, old: Solution, likelihood: Floats) -> tuple[Solution, Floats]:
    """New sites, and the cavities' variances. The posterior covariance is `root`' `root`."""
    marginal = np.einsum("an,an->n", root, root)
    rest = np.maximum(1 - marginal * old.precisions, 1e-9)
    variance = marginal / rest

    def cavity_of(values: Floats, gradient: Floats) -> Floats:
        natural = old.precisions * values + gradient
        return np.asarray(((natural @ root.T) @ root - marginal * natural) / rest)

    shrink = moderation(variance)

    def update(logits: Floats) -> Floats:
        mean = logits / shrink
        gradient = Tilted.of(likelihood, mean, variance).gradient
        return cavity_of(mean + variance * gradient, gradient) * shrink

    logits, converged = _fixed_point(update, cavity_of(old.values, old.tilted.gradient) * shrink)
    tilted = Tilted.of(likelihood, logits / shrink, variance)
    precisions = (tilted.curvature / (1 - variance * tilted.curvature)).clip(_MIN_PRECISION)
    values = logits / shrink + variance * tilted.gradient
    return Solution(old.kernel_params, values, tilted, precisions, converged), variance


def _fixed_point(update: Callable[[Floats], Floats], point: Floats) -> tuple[Floats, bool]:
    """By damped steps with Anderson's acceleration. Also says whether it was reached."""
    steps: list[Floats] = []
    changes: list[Floats] = []
    residual, damping = (update(point) - point).ravel(), 0.5
    for _ in range(_MAX_ITERATIONS):
        if (size := math.sqrt(residual @ residual / len(residual))) < _TOLERANCE:
            return point, True
        step = damping * residual
        if steps:
            past = np.array(changes)
            weights = np.linalg.lstsq(past @ past.T, past @ residual, rcond=1e-10)[0]
            step -= weights @ (np.array(steps) + damping * past)
        trial = point + step.reshape(point.shape)
        new = (update(trial) - trial).ravel()
        if not math.sqrt(new @ new / len(new)) < 1.5 * size:
            steps, changes, damping = [], [], damping if steps else damping / 2
            continue
        steps, changes = [*steps, step][-_MEMORY:], [*changes, new - residual][-_MEMORY:]
        point, residual = trial, new
    return point, False


def fit(process: PointsGP, likelihood: Floats, run: Run) -> Solution:
    """The solution at the best kernel. `likelihood` is rows x classes, in any units."""
    search = partial(_search, process, likelihood)
    return run_jobs([search], run, "Learning from the features", _USUAL_EVALUATIONS)[0]


def _search(process: PointsGP, likelihood: Floats, tick: Tick) -> Solution:
    """By Nelder and Mead's method. Each kernel starts from the sites of the best so far."""
    from scipy.optimize import minimize

    by_class = np.ascontiguousarray((likelihood / likelihood.max(axis=1, keepdims=True)).T)
    best: list[tuple[float, Solution]] = []

    def loss(kernel_params: Floats) -> float:
        found = propagate(process, kernel_params.copy(), by_class, best[0][1] if best else None)
        value = -found.tilted.log_density.sum() - process.prior.log_density(kernel_params)
        tick()
        best[:] = [min([*best, (value, found)], key=lambda pair: pair[0])]
        return float(value)

    mean = process.prior.mean
    options = {
        "initial_simplex": np.vstack([mean, mean + 0.7 * np.eye(len(mean))]),
        "xatol": _PARAMS_TOLERANCE,
        "fatol": math.inf,
        "maxfev": _MAX_EVALUATIONS,
    }
    result = minimize(loss, mean, method="Nelder-Mead", options=options)  # type: ignore[call-overload]
    return best[0][1]._replace(converged=bool(result.success) and best[0][1].converged)
