"""`sample`: chooses a method, checks the user's functions, and runs the chains."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from dicast._engine.run import Run
from dicast._engine.runner import run_chains
from dicast._utils.errors import give_warnings, require_choice
from dicast.mcmc._density import Density, is_compiled, values_at
from dicast.mcmc._initialization import Start, find_start, require_metric
from dicast.mcmc._sampler import METHODS, Method, Trace
from dicast.mcmc._samples import Samples
from dicast.mcmc._target import Target, gradient_errors, require_metric_derivatives, require_target
from dicast.mcmc._user_density import FunctionDensity
from dicast.mcmc._user_samplers import sampler_class
from dicast.mcmc._warmup import Chain, Plan, chain_step

_RANDOM_WALK_LIMIT = 50
"""The most parameters for which a random walk may replace NUTS."""


def sample(
    target: Target,
    method: str | None = None,
    *,
    seed: int = 0,
    chains: int = 4,
    draws: int = 1000,
    warmup: int = 1000,
    thin: int | None = None,
    acceptance: float | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Samples:
    """Draw from `target` by Markov chain Monte Carlo. Warm-up does all the tuning.

    Args:
        target: The density.
        method: random-walk, mala, hmc, nuts, mmala, simplified-mmala or rmhmc;
            docs/mcmc-method.md cites their papers. The default is nuts, or random-walk if nuts
            diverges on a logistic regression and the random walk does better.
        seed: The same seed gives the same draws, on any number of threads.
        chains, draws, warmup: How many chains, and how many draws each keeps and first discards.
        thin: Transitions for each draw. By default one for the Hamiltonian samplers, and for the
            others a number that grows with the dimension.
        acceptance: The mean acceptance probability to adapt to. A higher one gives smaller steps.
        threads: By default one for each core if the target is built in, and otherwise one.
        progress: Whether to show a progress bar.

    Example:
        >>> from dicast import mcmc
        >>> target = mcmc.Target(lambda x: -x @ x / 2, 2, gradient=lambda x: -x)
        >>> mcmc.sample(target, chains=2, warmup=200, progress=False).draws.shape
        (2, 1000, 2)
    """
    require_target(target)
    if method is not None:
        require_choice("method", method, METHODS)
    plan = Plan(method, draws, warmup, thin, acceptance)
    plan.validate()
    samples = sample_target(target, plan, Run(seed, chains, None, threads, progress))
    give_warnings(samples.warnings)
    return samples


def sample_target(target: Target, plan: Plan, run: Run) -> Samples:
    """The planned method's draws, or with none named, those of the method that suits `target`."""
    samples = _run_method(target, plan.method or "nuts", plan, run)
    may_replace = not plan.method and target._log_concave and target.dimension <= _RANDOM_WALK_LIMIT
    if not (may_replace and samples.divergences):
        return samples
    # A log-concave density has no funnel, so NUTS has met the cliff that separable data make, and
    # a random walk copes with that. For other densities it would only hide the divergences.
    thin = 4 * METHODS["random-walk"].thinning(target.dimension)
    other = _run_method(target, "random-walk", Plan(None, plan.draws, plan.warmup, thin), run)
    return other if other.converged or other.ess.min() > samples.ess.min() else samples


def limit_threads(density: Density, run: Run) -> Run:
    """Python functions gain nothing from threads, and may not be safe on them."""
    return run if run.threads or is_compiled(density) else replace(run, threads=1)


def _run_method(target: Target, name: str, plan: Plan, run: Run) -> Samples:
    method = METHODS[name]
    density = target._density(with_metric=method.uses_metric)
    thin = plan.thin or method.thinning(target._n_free)
    notices: list[str] = []

    def start_chain(index: int, rng: Generator) -> Start:
        start = find_start(density, target._n_free, target._guess, rng)
        if method.uses_metric:
            start = require_metric(start, rng)
        if index == 0:
            notices.extend(_check_functions(target, method, start))
        return start

    plan, sampler = plan._replace(thin=thin), sampler_class(method, density)
    chains = [
        Chain(method, plan, partial(start_chain, index), run.stream(index), sampler)
        for index in range(run.chains or 4)
    ]
    run = limit_threads(density, run)
    chains = run_chains(chain_step, chains, plan.warmup + plan.draws, run, "Sampling")
    trace = Trace(*map(np.stack, zip(*(chain.trace for chain in chains), strict=True)))
    step_sizes = np.array([chain.sampler.step_size for chain in chains])
    return Samples(target, name, trace, thin, step_sizes, notices)


def _check_functions(target: Target, method: Method, start: Start) -> list[str]:
    """Warnings about the user's functions. What would spoil the run or its result is an error."""
    density, notices = start.density, []
    if not isinstance(density, FunctionDensity):
        return []
    values = target._transform.constrain(start.position[None])[0]
    target._derive(values)
    target._log_likelihood(values)
    if target._guess is not None and np.isinf(values_at(density, target._guess[None])[0]):
        notices.append("The log density is not finite at `initial`, so the chains began elsewhere.")
    if method.uses_gradient and density.functions.gradient is not None:
        check = gradient_errors(density, start.position, target._transform.names)
        if not check:
            notices.append(f"{check} The chains will mix slowly until it is corrected.")
    if method.uses_metric and density.functions.metric_derivatives is not None:
        require_metric_derivatives(density, start.position, target.names)
    return notices
