"""`log_evidence` and `bayes_factor`, and their results."""

import math
from dataclasses import dataclass

import numpy as np

from dicast._engine.run import Run
from dicast._engine.threads import in_background
from dicast._utils.errors import InputError, give_warnings, require_choice, require_whole
from dicast.mcmc._density import Density, values_at
from dicast.mcmc._evidence_methods import RUNS, Estimate, bridge, laplace, temper
from dicast.mcmc._initialization import find_start
from dicast.mcmc._reference import fit_reference
from dicast.mcmc._samples import Samples
from dicast.mcmc._sampling import limit_threads, sample_target
from dicast.mcmc._target import Target, require_target
from dicast.mcmc._warmup import Plan

_METHODS = ("bridge", "tempering", "prior-tempering", "laplace")
_CHAINS = 4
_STREAM = 1 << 21  # apart from the chains' random streams
_REFERENCE_DF = 5.0
"""Tempering starts from a Student density, whose tails must cover the posterior's."""


@dataclass(frozen=True)
class Evidence:
    """The log marginal likelihood (`value`, a natural log), with its standard error.

    Example:
        >>> from dicast.mcmc import Evidence
        >>> print(Evidence(-12.5, 0.02, "bridge"))
        log evidence -12.500 +/- 0.02 (bridge)
    """

    value: float
    standard_error: float
    method: str
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        line = f"log evidence {self.value:.3f} +/- {self.standard_error:.2g} ({self.method})"
        return "\n".join([line, *(f"warning: {text}" for text in self.warnings)])


@dataclass(frozen=True)
class BayesFactor:
    """How many times better the first model predicts the data than the second.

    Example:
        >>> from dicast.mcmc import BayesFactor
        >>> round(BayesFactor(log_value=2.0, standard_error=0.1).value, 1)
        7.4
    """

    log_value: float
    standard_error: float  # of `log_value`

    @property
    def value(self) -> float:
        return math.inf if self.log_value > 709 else math.exp(self.log_value)

    def __str__(self) -> str:
        log = f"log {self.log_value:.3f} +/- {self.standard_error:.2g}"
        return f"Bayes factor {self.value:.4g} ({log})"


def log_evidence(
    target: Target,
    method: str = "bridge",
    *,
    seed: int = 0,
    samples: Samples | None = None,
    draws: int = 8000,
    threads: int | None = None,
    progress: bool = True,
) -> Evidence:
    """Estimate the log marginal likelihood, which is the log of the integral of the density.

    Args:
        target: Its log density must keep all its constants.
        method: bridge; tempering, from a wide fit to the posterior; prior-tempering, which is
            slower but finds separate modes; or laplace, which is quick and approximate.
            docs/mcmc-method.md cites their papers.
        samples: Draws from this target for bridge or tempering, which otherwise run NUTS.
        draws: The effort, as the total number of draws or particles.
        seed, threads, progress: As for `sample`.

    Example:
        >>> from dicast import mcmc
        >>> target = mcmc.Target(lambda x: -x @ x / 2, 2, gradient=lambda x: -x)
        >>> round(mcmc.log_evidence(target, "laplace", progress=False).value, 2)  # log(2 pi)
        1.84
    """
    require_target(target)
    require_choice("method", method, _METHODS)
    require_whole("draws", draws, 10 * RUNS)
    density = target._density()
    run = limit_threads(density, Run(seed, _CHAINS, None, threads, progress))
    rng, inherited = run.stream(_STREAM), []

    def at_mode() -> Estimate:
        start = find_start(density, target._n_free, target._guess, rng)
        return laplace(density, start.position, rng)

    if method == "laplace":
        estimate = in_background(at_mode, run)
    elif method == "prior-tempering":
        prior = target._prior()
        if prior is None:
            raise InputError("prior-tempering needs Target(prior=Prior(log_density, draw)).")
        estimate = temper(density, prior, draws // RUNS, run)
    else:
        if samples is None:
            # Tempering needs the draws only for the location and scale of the posterior.
            each = draws // _CHAINS if method == "bridge" else 1000
            samples = sample_target(target, Plan(None, each), run)
        _require_same_target(samples, target, density)
        inherited, positions = samples.warnings, samples._trace.positions
        if method == "bridge":
            estimate = in_background(lambda: bridge(density, positions, rng), run)
        else:
            estimate = temper(density, fit_reference(positions, _REFERENCE_DF), draws // RUNS, run)
        if not samples.converged:
            caveat = "The evidence rests on those draws, and its error assumes them good."
            inherited = [*inherited, caveat]
    evidence = Evidence(*estimate[:2], method, (*inherited, *estimate.warnings))
    give_warnings(evidence.warnings)
    return evidence


def bayes_factor(first: Evidence, second: Evidence) -> BayesFactor:
    """The evidence for one model over that for another, of the same data.

    Example:
        >>> from dicast.mcmc import Evidence, bayes_factor
        >>> print(bayes_factor(Evidence(-10.0, 0.03, "bridge"), Evidence(-12.0, 0.04, "bridge")))
        Bayes factor 7.389 (log 2.000 +/- 0.05)
    """
    if not (isinstance(first, Evidence) and isinstance(second, Evidence)):
        raise InputError("bayes_factor takes two results of log_evidence.")
    error = math.hypot(first.standard_error, second.standard_error)
    return BayesFactor(first.value - second.value, error)


def _require_same_target(samples: Samples, target: Target, density: Density) -> None:
    if isinstance(samples, Samples) and samples.names == target.names:
        recomputed = values_at(density, samples._trace.positions[:, -1])
        if np.allclose(recomputed, samples._trace.log_densities[:, -1], rtol=1e-9):
            return
    raise InputError("samples must be the result of sample() on this same target.")
