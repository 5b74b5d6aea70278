"""The speed of the latent Gaussian sampler: its updates, beside NumPyro, and against size.

python benchmarks/gp_speed.py ../shared/data [updates] [numpyro] [size]

Seconds are CPU time on one thread. ESS is the lesser of the two hyperparameters'.
"""

import multiprocessing
import os
import resource
import sys
import warnings
from pathlib import Path

import numpy as np
from common import cpu_timed, print_table, short
from gp_accuracy import QUIET, halves, table

from dicast._engine.diagnostics import mixing
from dicast.gp import GPClassifier
from dicast.gp._inducing import Scaling
from dicast.gp._kernels import Pairs

# The latent update, the hyperparameters' update, and the draws of each of two chains.
UPDATES = [
    ("hmc", "surrogate", 600),
    ("hmc", "pseudo-marginal", 300),
    ("hmc", "non-centred", 600),
    ("hmc", "centred", 600),
    ("elliptical-slice", "surrogate", 600),
    ("elliptical-slice", "non-centred", 600),
    ("simplified-mmala", "non-centred", 600),
    ("mmala", "non-centred", 600),
    ("rmhmc", "non-centred", 200),
]
ROWS = 100
NUTS_WARMUP, NUTS_DRAWS = 150, 500


def some_rows(data, name):
    features, labels = halves(table(data, name))[:2]
    chosen = np.linspace(0, len(labels) - 1, ROWS).astype(int)
    return features[chosen], labels[chosen]


def ess_and_seconds(features, labels, **settings):
    model, cost = cpu_timed(GPClassifier(**settings, **QUIET).fit, features, labels)
    return model.summary()["ess"].min(), cost, model


def updates(data):
    sets, rows = [some_rows(data, name) for name in ("pima", "ripley")], []
    for latent, hyper, draws in UPDATES:
        settings = {"latent_update": latent, "hyper_update": hyper, "chains": 2, "draws": draws}
        runs = [ess_and_seconds(*each, max_draws=draws, **settings) for each in sets]
        rows.append([latent, hyper, *(f"{ess / cost:.1f} ({ess:.0f})" for ess, cost, _ in runs)])
    print_table(["latent values", "hyperparameters", "pima: ESS a second (ESS)", "ripley"], rows)


def beside_numpyro(data):
    """The same model, non-centred. NumPyro's warm-up and compiling are left out, but not ours."""
    import jax
    import numpyro
    from jax import numpy as jnp
    from numpyro import distributions
    from numpyro.infer import NUTS

    numpyro.enable_x64()
    features, labels = some_rows(data, "ripley")
    scaled = Scaling.of(features)(features)
    squares, size = Pairs(scaled, scaled).squares, len(labels)

    def model():
        hypers = numpyro.sample("logs", distributions.Normal(np.log([2.0, 1.0]), 1.25))
        whitened = numpyro.sample("noise", distributions.Normal().expand([size]))
        variance = jnp.exp(2 * hypers[0])
        kernel = variance * jnp.exp(-squares / 2 / jnp.exp(2 * hypers[1])) + 4
        lower = jnp.linalg.cholesky(kernel + 1e-7 * (variance + 4) * np.eye(size))
        numpyro.sample("y", distributions.Bernoulli(logits=lower @ whitened), obs=labels)

    kernel = NUTS(model)
    state = kernel.init(jax.random.key(0), NUTS_WARMUP)
    step = jax.jit(lambda state: kernel.sample(state, (), {}))

    def walk(count):
        nonlocal state
        return np.array([(state := step(state)).z["logs"] for _ in range(count)])

    walk(NUTS_WARMUP)
    theirs, their_cost = cpu_timed(walk, NUTS_DRAWS)
    fits = [ess_and_seconds(features, labels, random_state=s, max_draws=200) for s in range(3)]
    ours = np.concatenate(
        [np.log(list(model.hyperparameters_.values())).reshape(2, -1).T for *_, model in fits]
    )
    runs = {
        "dicast, three fits of 200 draws": (
            sum(fit[0] for fit in fits),
            sum(fit[1] for fit in fits),
            ours,
        ),
        "NumPyro": (min(mixing(trace[None]).ess for trace in theirs.T), their_cost, theirs),
    }
    rows = [
        [name, f"{ess:.0f}", f"{cost:.0f}", f"{ess / cost:.2f}", draws.mean(axis=0).round(2)]
        for name, (ess, cost, draws) in runs.items()
    ]
    print_table(["ripley", "ESS", "seconds", "ESS a second", "mean log amplitude, length"], rows)
    (ess, cost, _), (their_ess, _, _) = runs.values()
    print(f"ratio {ess / cost / (their_ess / their_cost):.0f}\n")


def simulated_fit(rows, columns, settings):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    features, informative = rng.normal(size=(rows + 1000, columns)), min(columns, 200)
    if columns > rows:  # as in the slides: two classes whose means differ a little in many voxels
        labels = rng.integers(2, size=len(features))
        features[:, :informative] += 0.3 * labels[:, None]
    else:
        labels = 3 * np.sin(features[:, 0]) + features[:, 1] * features[:, 2] > rng.logistic(
            size=len(features)
        )
    model = GPClassifier(**settings, **QUIET)
    _, cost = cpu_timed(model.fit, features[:rows], labels[:rows])
    sweep = (
        1000 * cost / (model.chains * (model.warmup + model.hyperparameters_["length"].shape[1]))
    )
    accuracy = model.score(features[rows:], labels[rows:])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return [
        f"{rows:,} x {columns:,}",
        f"{cost:.0f}",
        f"{sweep:.0f}",
        f"{peak:.0f}",
        short(accuracy),
    ]


def size(data):
    brief = {"warmup": 15, "draws": 10}
    cases = [(200, 4436, {}), *((rows, 10, brief) for rows in (5000, 10_000, 20_000))]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.starmap(simulated_fit, cases, chunksize=1)
    print_table(["simulated", "seconds", "ms a sweep", "peak MB", "test accuracy"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if hasattr(os, "sched_setaffinity"):  # or JAX's idle threads would count against it
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    mixing(np.arange(100.0).reshape(2, -1))  # so that no import is timed
    parts = {"updates": updates, "numpyro": beside_numpyro, "size": size}
    for asked in sys.argv[2:] or parts:
        parts[asked](Path(sys.argv[1]) / "gaussian")
