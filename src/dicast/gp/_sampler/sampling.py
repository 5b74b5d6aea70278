"""Samples a latent Gaussian model. Between warm-up windows the chains pool what they learned."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from dicast._data.posterior import Convergence
from dicast._engine import diagnostics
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
_LEAST_EXTENSION, _MOST_EXTENSION = 1.25, 4.0  # as multiples of the draws so far
_LONGER_WARMUP = 3  # times the first, for chains that it left apart
_HOPELESS = 3.0  # chains stop early if they seem to need this many times `max_draws`
_THREADED_SIZE = 100_000  # entries of the covariance factor; with fewer, threads wait for Python


class SamplerOptions(NamedTuple):
    chains: int
    warmup: int
    draws: int
    latent: str = "hmc"
    hyper: str = "surrogate"
    max_draws: int = 0  # the chains go on up to so many draws, until they converge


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

    def __init__(self) -> None:
        self.thin = 1
        self.hypers: list[Floats] = []
        self.log_likelihood: list[float] = []
        self.energy: list[float] = []
        self.whitened: list[Floats] = []

    def add(self, state: State, sweep: int) -> None:
        self.hypers.append(state.hypers)
        with np.errstate(all="ignore"):
            self.log_likelihood.append(state.log_likelihood())
        self.energy.append(state.energy)
        if (len(self.hypers) - 1) % self.thin == 0:
            self.whitened.append(state.whitened)

    def make_room(self, draws: int, most: float) -> None:
        """Thin further, so that of so many `draws` in all, about the `most` are kept."""
        factor = math.ceil(draws / (most * self.thin))
        self.thin, self.whitened = self.thin * factor, self.whitened[::factor]


_Record = TypeVar("_Record", WarmupWindow, _Trace)
_Running = tuple[Chain, Generator, _Record]


class _Chains:
    """All the chains of a fit, which run in stages."""

    def __init__(self, model: LatentModel, options: SamplerOptions, run: Run) -> None:
        self._model, self._run, self._stages = model, limit_threads(model, run), count(1)
        self._adaptation = initial_adaptation(model)
        self._chains = [
            Chain(options, initial_state(model, self._adaptation, run.stream(number, 0)))
            for number in range(options.chains)
        ]
        self._traces: list[_Trace] = []

    def warm_up(self, warmup: int) -> None:
        """Tune the updates from where the chains are. Any draws so far are discarded."""
        samplers = [sampler for chain in self._chains for sampler in chain.samplers]
        for part, (begin, end) in enumerate(pairwise(WINDOWS), 1):
            if sweeps := round(end * warmup) - round(begin * warmup):
                for sampler in samplers:
                    sampler.restart_adaptation()
                windows = [WarmupWindow(self._adaptation, sweeps // 3) for _ in self._chains]
                self._run_stage(sweeps, windows, f"Warming up, part {part} of {len(WINDOWS) - 1}")
                if end < 1:
                    grows = bool(self._model.process.names)
                    self._adaptation = adapt(self._adaptation, windows, grows=grows)
        for sampler in samplers:
            sampler.stop_adaptation()
        self._traces = [_Trace() for _ in self._chains]

    def draw_until(self, draws: int) -> Draws:
        """Go on until each chain has so many draws."""
        traces, done = self._traces, len(self._traces[0].hypers)
        most = _KEPT_ENTRIES // math.prod(self._model.whitened_shape)
        for trace in traces:
            trace.make_room(draws, min(max(most, _FEWEST_KEPT), _MOST_KEPT) / len(traces))
        self._run_stage(
            draws - done, traces, f"Sampling to {draws:,} draws" if done else "Sampling"
        )
        hypers, thin = np.array([trace.hypers for trace in traces]), traces[0].thin
        return Draws(
            hypers,
            np.array([trace.log_likelihood for trace in traces]),
            np.concatenate(hypers[:, ::thin]),
            np.concatenate([trace.whitened for trace in traces]),
            np.array([trace.energy for trace in traces]),
            thin,
            self._adaptation.sites,
        )

    def _run_stage(self, sweeps: int, records: list[_Record], description: str) -> None:
        def step(_: int, done: int, running: _Running[_Record]) -> tuple[int, _Running[_Record]]:
            chain, rng, record = running
            record.add(chain.sweep(self._adaptation, rng), done)
            return done + 1, running

        stage = next(self._stages)
        streams = (self._run.stream(number, stage) for number in range(len(records)))
        states = list(zip(self._chains, streams, records, strict=True))
        run_chains(step, states, sweeps, self._run, description)


def sample(model: LatentModel, options: SamplerOptions, run: Run) -> Draws:
    """Make `options.draws` draws, and then more until the chains converge or reach their limit."""
    chains, length = _Chains(model, options, run), options.draws
    chains.warm_up(options.warmup)
    draws = chains.draw_until(length)
    while length < options.max_draws and not (verdict := assess(model, draws)).converged:
        shortfall = diagnostics.shortfall(verdict, options.chains)
        if length == options.draws:
            rhats = [each.rhat or math.inf for each in verdict.quantities.values()]
            if max(rhats) > diagnostics.RHAT_LIMIT:
                chains.warm_up(_LONGER_WARMUP * options.warmup)
        elif length * shortfall > _HOPELESS * options.max_draws:
            break
        extension = min(max(shortfall, _LEAST_EXTENSION), _MOST_EXTENSION)
        length = min(math.ceil(length * extension), options.max_draws)
        draws = chains.draw_until(length)
    return draws


def traces_of(model: LatentModel, draws: Draws) -> dict[str, Floats]:
    """The hyperparameters by name, each as chains x draws."""
    named = model.named(np.concatenate(draws.hypers))
    return {name: values.reshape(draws.log_likelihood.shape) for name, values in named.items()}


def assess(model: LatentModel, draws: Draws) -> Convergence:
    """The verdict on the hyperparameters, and on the log likelihood for the latent values."""
    traces = traces_of(model, draws) | {"log likelihood": draws.log_likelihood}
    return diagnostics.assess_hyperparameters(traces)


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
