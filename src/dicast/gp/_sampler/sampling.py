"""Samples a latent Gaussian model. Between warm-up windows the chains pool what they learned."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from dicast._engine.run import Run
from dicast._engine.runner import run_chains
from dicast._utils.arrays import Floats
from dicast.gp._model import LatentModel, Normal
from dicast.gp._noise import GaussianNoise
from dicast.gp._points import PointsGP
from dicast.gp._sampler.approximation import KernelCache, Sites, State, laplace_approximation
from dicast.gp._sampler.regression import RegressionUpdates
from dicast.gp._sampler.updates import HYPER_UPDATES, HyperUpdate, LatentUpdate, likelihood_only
from dicast.mcmc._sampler import AdaptiveSampler
from dicast.mcmc._warmup import update_covariance_factor

WINDOWS = (0.0, 0.04, 0.1, 0.2, 0.35, 0.55, 0.85, 1.0)
"""The bounds of the warm-up windows, as shares of warm-up. The last adapts only the step sizes."""
_FEWEST_KEPT, _MOST_KEPT, _KEPT_ENTRIES = 400, 1000, 2_000_000  # limits on the latent draws
_MIN_DRAWS = 20  # to estimate a covariance or a growth exponent from
_MAX_GROWTH = 0.85
_THREADED_SIZE = 100_000  # entries of the covariance factor; with fewer, threads wait for Python


class SamplerOptions(NamedTuple):
    chains: int
    warmup: int
    draws: int
    latent: str = "hmc"
    hyper: str = "surrogate"


class Draws(NamedTuple):
    hypers: Floats  # chains x draws x hyperparameters
    log_likelihood: Floats  # chains x draws
    kept_hypers: Floats  # thinned draws of all chains, for predictions
    kept_whitened: Floats
    energy: Floats  # chains x draws, and NaN unless the latent values move by HMC
    thin: int  # each chain's draws 0, thin, 2 thin and so on are the kept ones
    sites: Sites


class Adaptation(NamedTuple):
    """What warm-up learns, apart from each chain's step sizes."""

    sites: Sites
    proposal: Normal  # approximates the posterior of the hyperparameters


class _Updates:
    """Updates the latent values, then the kernel's parameters, then the likelihood's."""

    def __init__(self, options: SamplerOptions, state: State) -> None:
        first, rest = len(state.cache.kernel_params), len(state.params)
        self._latent = LatentUpdate(options.latent, state.whitened.size)
        self._hypers = [
            HyperUpdate(HYPER_UPDATES[options.hyper], slice(0, first), 1 + first // 4),
            HyperUpdate(likelihood_only, slice(first, first + rest), 1 + rest),
        ]
        self.samplers = [self._latent.sampler]
        self.samplers += [sampler for update in self._hypers for sampler in update.samplers]

    def __call__(self, state: State, proposal: Normal, rng: Generator) -> State:
        state = self._latent(state, rng)
        energy = state.energy
        for update in self._hypers:
            state = update(state, proposal, rng)
        return state._replace(energy=energy)


class Chain:
    """One chain's state and updates. It takes over the tuning of earlier `samplers`, if given."""

    def __init__(
        self, options: SamplerOptions, state: State, samplers: list[AdaptiveSampler] | None = None
    ) -> None:
        self.state, is_regression = state, isinstance(state.likelihood, GaussianNoise)
        self._updates = RegressionUpdates(state) if is_regression else _Updates(options, state)
        self.samplers = self._updates.samplers
        for own, earlier in zip(self.samplers, samplers or (), strict=False):
            vars(own).update(vars(earlier))

    def sweep(self, adaptation: Adaptation, rng: Generator) -> State:
        state = self.state
        if state.cache.sites is not adaptation.sites:
            state = state._replace(cache=replace(state.cache, sites=adaptation.sites))
        with np.errstate(all="ignore"):
            self.state = self._updates(state, adaptation.proposal, rng)
        return self.state


class WarmupWindow:
    """What one chain collects in one warm-up window, after `skipped` sweeps."""

    def __init__(self, adaptation: Adaptation, skipped: int = 0) -> None:
        self.skipped = skipped
        self.hypers: list[Floats] = []
        self.curvatures: list[float] = []
        self.site_sums = Sites._make(0 * part for part in adaptation.sites)

    def add(self, state: State, sweep: int = 0) -> None:
        if sweep < self.skipped:
            return
        with np.errstate(all="ignore"):
            sites = Sites.at(state.likelihood, state.values, state.params)
        self.hypers.append(state.hypers)
        self.curvatures.append(sites.weights.sum())
        self.site_sums = Sites._make(map(np.add, self.site_sums, sites))


class _Trace:
    """One chain's draws after warm-up. The latent values are kept in every `thin`th sweep."""

    def __init__(self, thin: int) -> None:
        self.thin = thin
        self.hypers: list[Floats] = []
        self.log_likelihood: list[float] = []
        self.energy: list[float] = []
        self.whitened: list[Floats] = []

    def add(self, state: State, sweep: int) -> None:
        self.hypers.append(state.hypers)
        with np.errstate(all="ignore"):
            self.log_likelihood.append(state.log_likelihood())
        self.energy.append(state.energy)
        if sweep % self.thin == 0:
            self.whitened.append(state.whitened)


_Record = TypeVar("_Record", WarmupWindow, _Trace)
_Running = tuple[Chain, Generator, _Record]


def sample(model: LatentModel, options: SamplerOptions, run: Run) -> Draws:
    adaptation, run = initial_adaptation(model), limit_threads(model, run)
    chains = [
        Chain(options, initial_state(model, adaptation, run.stream(number, 0)))
        for number in range(options.chains)
    ]
    samplers = [sampler for chain in chains for sampler in chain.samplers]

    def step(_: int, done: int, running: _Running[_Record]) -> tuple[int, _Running[_Record]]:
        chain, rng, record = running
        record.add(chain.sweep(adaptation, rng), done)
        return done + 1, running

    def run_stage(stage: int, sweeps: int, records: list[_Record], description: str) -> None:
        states = [(chains[at], run.stream(at, stage), each) for at, each in enumerate(records)]
        run_chains(step, states, sweeps, run, description)

    for stage, (begin, end) in enumerate(pairwise(WINDOWS), 1):
        if sweeps := round(end * options.warmup) - round(begin * options.warmup):
            windows = [WarmupWindow(adaptation, sweeps // 3) for _ in chains]
            run_stage(stage, sweeps, windows, f"Warming up, part {stage} of {len(WINDOWS) - 1}")
            if end < 1:
                adaptation = adapt(adaptation, windows, grows=bool(model.process.names))
                for sampler in samplers:
                    sampler.restart_adaptation()
    for sampler in samplers:
        sampler.stop_adaptation()
    most = np.clip(_KEPT_ENTRIES // math.prod(model.whitened_shape), _FEWEST_KEPT, _MOST_KEPT)
    thin = math.ceil(options.chains * options.draws / most)
    traces = [_Trace(thin) for _ in chains]
    run_stage(len(WINDOWS), options.draws, traces, "Sampling")
    hypers = np.array([trace.hypers for trace in traces])
    return Draws(
        hypers,
        np.array([trace.log_likelihood for trace in traces]),
        np.concatenate(hypers[:, ::thin]),
        np.concatenate([trace.whitened for trace in traces]),
        np.array([trace.energy for trace in traces]),
        thin,
        adaptation.sites,
    )


def limit_threads(model: LatentModel, run: Run) -> Run:
    """One thread, unless the user chose a number or the matrices are large."""
    large = isinstance(model.process, PointsGP) and math.prod(model.process.shape) > _THREADED_SIZE
    return run if large or run.threads is not None else replace(run, threads=1)


def initial_adaptation(model: LatentModel) -> Adaptation:
    """Laplace's approximation at the prior's mean, and a proposal half as wide as the prior."""
    kernel_params, params = model.split(model.prior.mean)
    zeros = np.zeros((model.process.shape[0], model.likelihood.outputs))
    cache = KernelCache(model, Sites.at(model.likelihood, zeros, params), kernel_params)
    with np.errstate(all="ignore"):
        sites = laplace_approximation(model, cache.approximation, 6).sites
    return Adaptation(sites, model.prior._replace(lower=model.prior.lower / 2))


def initial_state(model: LatentModel, adaptation: Adaptation, rng: Generator) -> State:
    hypers = adaptation.proposal.unwhiten(rng.uniform(-1, 1, len(model.prior.mean)))
    kernel_params, params = model.split(hypers)
    cache = KernelCache(model, adaptation.sites, kernel_params)
    residual = rng.standard_normal(model.whitened_shape)
    with np.errstate(all="ignore"):
        # At a mode, HMC in many dimensions rejects every step, so a draw is the better start.
        state = State.at_residual(cache, params, residual)
        return state if np.isfinite(state.log_joint()) else State.of(cache, params, 0 * residual)


def adapt(adaptation: Adaptation, windows: Sequence[WarmupWindow], *, grows: bool) -> Adaptation:
    """Estimate the sites and the proposal anew from all the chains' last windows.

    `grows` says whether the kernel has a parameter for the sites to grow with.
    """
    draws, lower = np.concatenate([each.hypers for each in windows]), adaptation.proposal.lower
    sums = zip(*(each.site_sums for each in windows), strict=True)
    sites = Sites._make(np.sum(parts, axis=0) / len(draws) for parts in sums)
    if len(draws) >= _MIN_DRAWS and draws.size:
        with np.errstate(all="ignore"):
            lower = update_covariance_factor(lower, draws)
    if len(draws) >= _MIN_DRAWS and grows:
        # With separable classes the total curvature falls as the amplitude grows. The slope of a
        # regression of one log on the other gives the exponent for `Sites.at_amplitude`.
        curvatures = np.concatenate([each.curvatures for each in windows])
        covariance = np.cov(draws[:, 0], np.log(curvatures + curvatures.mean() / 10))
        exponent = float(np.clip(-covariance[0, 1] / (covariance[0, 0] + 1e-9), 0, _MAX_GROWTH))
        sites = sites._replace(growth=np.array([exponent, draws[:, 0].mean()]))
    usable = all(np.isfinite(part).all() for part in sites)
    return Adaptation(sites if usable else adaptation.sites, Normal(draws.mean(axis=0), lower))
