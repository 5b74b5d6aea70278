"""Effective samples a second: users' own targets and the built-in one, beside NumPyro.

python benchmarks/mcmc_speed.py ../shared/data [users] [divergences] [samplers] [numpyro] [cold]

With no part named it runs the first, in about three minutes. Seconds are CPU time, with warm-up
and without compiling, except in a column of compile times and from a cold process. Each ratio is of
runs that took turns in one process.
"""

import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import mcmc_posteriors
import numpy as np
from common import cpu_timed, print_table, seconds

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from mcmc.examples import quietly, standardised, z_scores

from dicast._engine.diagnostics import mixing
from dicast.mcmc import LogisticRegression, sample

# A run is four chains of 1,000 draws after 1,000 of warm-up, or one chain where that is too slow.
RUNS = {"eight_schools": 2, "pima": 2, "gp_regr": 2, "gp_pois_regr": 1}
ONE_CHAIN = {("gp_pois_regr", "dicast, NumPy"), ("gp_pois_regr", "NumPyro")}
DIVERGENCE_SEEDS = 20
SETS = ["pima", "german", "australian", "heart"]
# The least ESS in 5,000 draws, as Girolami and Calderhead (2011) report it. They had no NUTS.
PUBLISHED = {
    "random-walk": [347, 167, 314, 418],
    "mala": [316, 96, 22, 279],
    "hmc": [3265, 3182, 3197, 3246],
    "nuts": [None] * 4,
    "mmala": [1135, 604, 702, 656],
    "simplified-mmala": [1046, 435, 487, 371],
    "rmhmc": [5000, 4757, 4975, 4862],
}


def least_ess(draws):
    return min(mixing(trace).ess for trace in np.moveaxis(np.asarray(draws), -1, 0))


def samplers(data):
    targets = [LogisticRegression(*standardised(data, name)) for name in SETS]
    sizes, rates = [], []
    for method, published in PUBLISHED.items():
        quietly(sample, targets[0], method, chains=1, draws=20, warmup=0)
        runs = [
            cpu_timed(quietly, sample, target, method, chains=1, draws=5000, thin=1)
            for target in targets
        ]
        found = [samples.ess.min() for samples, _ in runs]
        theirs = [f" ({each:,})" if each else "" for each in published]
        sizes.append([method, *(f"{a:,.0f}{b}" for a, b in zip(found, theirs, strict=True))])
        rates.append([method, *(f"{samples.ess.min() / cost:,.0f}" for samples, cost in runs)])
    print_table(["least ESS (published)", *SETS], sizes)
    print_table(["least ESS a second", *SETS], rates)


def numpyro_sampler(model, dense_mass):
    """A function from a seed and a number of chains to their draws by name and their divergences.

    A chain is compiled as one program, here. NumPyro's own `MCMC.run` compiles its loop anew on
    each call, which could not be left out.
    """
    import jax
    import numpyro
    from numpyro.infer import MCMC, NUTS

    numpyro.enable_x64()

    def chain(key):
        kernel = NUTS(
            partial(model, numpyro, numpyro.distributions, jax.numpy), dense_mass=dense_mass
        )
        run = MCMC(kernel, num_warmup=1000, num_samples=1000, progress_bar=False)
        run.run(key)
        return run.get_samples(), run.get_extra_fields()["diverging"].sum()

    compiled = jax.jit(chain).lower(jax.random.key(0)).compile()

    def draw(seed, chains):
        keys = jax.random.split(jax.random.key(seed), chains)
        draws, counts = zip(*(jax.device_get(compiled(key)) for key in keys), strict=True)
        return {name: np.array([each[name] for each in draws]) for name in draws[0]}, sum(counts)

    return draw


def our_sampler(target):
    """As `numpyro_sampler`. A short run compiles all that a full one needs."""
    quietly(sample, target, chains=1, draws=2, warmup=0)

    def draw(seed, chains):
        samples = quietly(sample, target, seed=seed, chains=chains)
        return samples, samples.divergences

    return draw


@cache
def contenders(data, name):
    """The posterior, and for each way to sample it, the function and its seconds of compiling."""
    import jax.numpy as jnp
    import numpyro  # noqa: F401  (so that its import is not timed)

    posterior = getattr(mcmc_posteriors, name)(data)
    return posterior, {
        "dicast, NumPy": cpu_timed(our_sampler, posterior.target(np)),
        "dicast, JAX": cpu_timed(our_sampler, posterior.target(jnp)),
        "NumPyro": cpu_timed(numpyro_sampler, posterior.model, False),
        "NumPyro, dense": cpu_timed(numpyro_sampler, posterior.model, True),
    }


def scored_run(posterior, draw, seed, chains):
    """The least ESS, the seconds, the divergences, and the worst z-score against the reference."""
    (named, divergent), cost = cpu_timed(draw, seed, chains)
    draws = np.concatenate([np.atleast_3d(named[name]) for name in posterior.reported], axis=-1)
    errors = z_scores(draws, posterior.mean, posterior.sd, posterior.reference_draws)
    return least_ess(draws), cost, divergent, np.abs(errors).max()


def users(data):
    """Ratios are to the better of NumPyro's default, a diagonal mass matrix, and a dense one."""
    rows = []
    for name, repeats in RUNS.items():
        posterior, ways = contenders(data, name)
        chains = {way: 1 if (name, way) in ONE_CHAIN else 4 for way in ways}
        runs = [
            [scored_run(posterior, ways[way][0], seed, chains[way]) for way in ways]
            for seed in range(repeats)
        ]
        ess, cost, divergent, _ = np.mean(runs, axis=0).T
        worst, compiling = np.max(runs, axis=0)[:, 3], np.array([s for _, s in ways.values()])
        rates, first_rates = ess / cost, ess / (cost + compiling)
        ratios, first_ratios = rates / rates[2:].max(), first_rates / first_rates[2:].max()
        columns = ess, cost, rates, ratios, compiling, first_ratios, divergent, worst
        formats = ",.0f", ".2f", ",.0f", ".2f", ".1f", ".2f", ".1f", ".1f"
        for way, *figures in zip(ways, *columns, strict=True):
            rows.append([name, way, chains[way], *map(format, figures, formats)])
    header = ["posterior", "sampler", "chains", "least ESS", "seconds", "ESS a second", "ratio"]
    header += ["compile seconds", "ratio with compiling", "divergences", "worst z"]
    print_table(header, rows)


def divergences(data):
    ways, rows = contenders(data, "eight_schools")[1], []
    for way in ("dicast, JAX", "NumPyro"):
        counts = [int(ways[way][0](seed, 4)[1]) for seed in range(DIVERGENCE_SEEDS)]
        rows.append([way, sum(counts), max(counts), np.count_nonzero(counts)])
    header = [f"divergences in {DIVERGENCE_SEEDS} runs of eight schools", "in all", "most in a run"]
    print_table([*header, "runs with any"], rows)


def numpyro_chains(rows, outcomes):
    draw = numpyro_sampler(mcmc_posteriors.logistic_model(rows, outcomes), True)
    return lambda seed: draw(seed, 4)[0]["b"]


def our_chains(rows, outcomes):
    return lambda seed: quietly(sample, LogisticRegression(rows, outcomes), seed=seed).draws


CHAINS = {"dicast": our_chains, "NumPyro": numpyro_chains}


def beside_numpyro(data):
    rows = []
    for name in SETS[:2]:
        rates = []
        for chains in CHAINS.values():
            draw = chains(*standardised(data, name))
            draw(0)
            runs = [cpu_timed(draw, seed) for seed in (1, 2, 3)]
            rates.append(sum(least_ess(draws) for draws, _ in runs) / sum(cost for _, cost in runs))
        rows.append([name, *(f"{rate:,.0f}" for rate in rates), f"{rates[0] / rates[1]:.1f}"])
    print_table(["least ESS a second", *CHAINS, "ratio"], rows)


def cold(data):
    with tempfile.TemporaryDirectory() as cache:

        def process(library):
            command = [sys.executable, __file__, str(data.parent), "once", library]
            environment = {**os.environ, "DICAST_CACHE_DIR": cache}
            return f"{seconds(lambda: subprocess.run(command, env=environment, check=True)):.1f}"

        times = [process(library) for library in ("dicast", "dicast", "NumPyro")]
    header = ["wall seconds of a new process", "dicast, first ever", "dicast, later", "NumPyro"]
    print_table(header, [["pima", *times]])


if __name__ == "__main__":
    folder, asked = Path(sys.argv[1]) / "gaussian", sys.argv[2:]
    parts = {"users": users, "divergences": divergences}
    parts |= {"samplers": samplers, "numpyro": beside_numpyro, "cold": cold}
    if asked[:1] == ["once"]:
        CHAINS[asked[1]](*standardised(folder, "pima"))(0)
    else:
        for part in asked or ["users"]:
            parts[part](folder)
