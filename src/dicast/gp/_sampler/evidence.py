"""The evidence of a latent Gaussian model: Neal (2001), "Annealed importance sampling", Statistics
and Computing 11.

Each run draws hyperparameters from a Student density fitted to the posterior. It then anneals the
residual u from the standard normal to its posterior, which is close to that by design.
"""

import math

import numpy as np
from numpy.random import Generator

from dicast._engine.diagnostics import annealing_warnings
from dicast._engine.run import Run
from dicast._engine.runner import run_chains
from dicast._utils.arrays import Floats
from dicast.gp._model import LatentModel
from dicast.gp._noise import GaussianNoise
from dicast.gp._sampler.approximation import KernelCache, State
from dicast.gp._sampler.hamiltonian import ResidualDensity
from dicast.gp._sampler.regression import noise_sites
from dicast.gp._sampler.sampling import Draws, limit_threads
from dicast.gp._sampler.updates import MAX_HYPER, LatentUpdate
from dicast.mcmc import Evidence
from dicast.mcmc._evidence_methods import log_mean_exp

_STREAM = 1 << 21  # apart from the chains' random streams
_DEGREES_OF_FREEDOM = 6
_TUNING_DRAWS, _BATCHES = 50, 8
_MIN_TEMPERATURES, _MAX_TEMPERATURES = 4, 60

_Batch = tuple[Generator, list[float]]  # the log weights of its runs so far


def log_evidence(model: LatentModel, draws: Draws, runs: int, run: Run) -> Evidence:
    def start(hypers: Floats, rng: Generator) -> State:
        kernel_params, params = model.split(hypers)
        sites, noise = draws.sites, model.likelihood
        if isinstance(noise, GaussianNoise):  # the sites follow its scale, and may then be exact
            sites = noise_sites(noise, params, sites.weights * noise.scale(sites.params) ** 2)
        cache = KernelCache(model, sites, kernel_params)
        return State.at_residual(cache, params, rng.standard_normal(model.whitened_shape))

    posterior, rng = np.concatenate(draws.hypers), run.stream(_STREAM)
    proposed, log_proposal = _propose(model, posterior, runs, rng)
    with np.errstate(all="ignore"):
        update, betas = _tune(start(posterior.mean(axis=0), rng), rng)
    parts = np.array_split(proposed, _BATCHES)

    def step(number: int, done: int, batch: _Batch) -> tuple[int, _Batch]:
        rng, weights = batch
        for hypers in parts[number][done : done + 1]:  # the later batches may be one run shorter
            with np.errstate(all="ignore"):
                inside = np.abs(hypers).max(initial=0) < MAX_HYPER
                weight = _anneal(start(hypers, rng), update, betas, rng) if inside else -np.inf
            weights.append(weight + model.log_prior(hypers))
        return done + 1, batch

    batches: list[_Batch] = [(run.stream(_STREAM, number), []) for number in range(_BATCHES)]
    run_chains(step, batches, len(parts[0]), limit_threads(model, run), "Annealing")
    log_weights = np.concatenate([weights for _, weights in batches]) - log_proposal
    value, error = log_mean_exp(np.where(np.isnan(log_weights), -np.inf, log_weights))
    return Evidence(value, error, "annealing", tuple(annealing_warnings(runs, error)))


def _propose(
    model: LatentModel, posterior: Floats, runs: int, rng: Generator
) -> tuple[Floats, Floats]:
    """Each run's hyperparameters, and their log density under the proposal."""
    from scipy.stats import multivariate_t

    if not posterior.size:  # all are fixed
        return np.empty((runs, 0)), np.zeros(runs)
    scale = np.atleast_2d(np.cov(posterior.T)) + 1e-4 * model.prior.lower @ model.prior.lower.T
    proposal = multivariate_t(posterior.mean(axis=0), scale, df=_DEGREES_OF_FREEDOM)
    proposed = np.reshape(proposal.rvs(runs, rng), (runs, -1))
    return proposed, np.asarray(proposal.logpdf(proposed))


def _tune(state: State, rng: Generator) -> tuple[LatentUpdate, Floats]:
    """Tuned HMC, and inverse temperatures: the more, the less normal the posterior of u is."""
    size = state.whitened.size
    update = LatentUpdate("hmc", size)
    for _ in range(_TUNING_DRAWS):
        state = update(state, rng)
    update.sampler.stop_adaptation()
    variance = np.var([_log_ratio(state, rng.standard_normal(size)) for _ in range(_TUNING_DRAWS)])
    count = _MAX_TEMPERATURES
    if not np.isnan(variance):
        count = math.ceil(min(max(_MIN_TEMPERATURES, 2 * variance), _MAX_TEMPERATURES))
    return update, np.linspace(0, 1, count + 1) ** 2


def _anneal(state: State, update: LatentUpdate, betas: Floats, rng: Generator) -> float:
    """The log importance weight of one run."""
    residual, weight = state.residual().ravel(), 0.0
    for beta, rise in zip(betas[1:], np.diff(betas), strict=True):
        weight += rise * _log_ratio(state, residual)
        if beta < 1:
            residual = update.sampler.move(ResidualDensity(state, beta), residual, rng).positions[0]
    return weight


def _log_ratio(state: State, residual: Floats) -> float:
    """The log of the joint density of u and the data, over the standard normal density of u."""
    log_joint = State.at_residual(state.cache, state.params, residual).log_joint()
    log_jacobian = state.cache.approximation.log_jacobian
    return float(log_joint + log_jacobian + np.vdot(residual, residual) / 2)
