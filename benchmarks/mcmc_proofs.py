"""The longer checks of dicast.mcmc: evidence over repeated runs, and the funnel.

python benchmarks/mcmc_proofs.py ../shared/data [evidence] [funnel] [softabs]
"""

import sys
from pathlib import Path

import numpy as np
from common import print_table

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from mcmc import examples
from mcmc.examples import quietly

from dicast.mcmc import Target, log_evidence, sample

# Repeats and draws. Less than the default effort, so that there can be more repeats.
EFFORT = {
    "bridge": (30, 2000),
    "tempering": (20, 1000),
    "prior-tempering": (1, 8000),
    "laplace": (1, 200),
}


def evidence(data):
    rows = []
    for number, (columns, exact) in enumerate(examples.PIMA_EVIDENCE.items(), 1):
        target = examples.pima(data, columns)
        for method, (repeats, draws) in EFFORT.items():
            runs = [
                quietly(log_evidence, target, method, seed=seed, draws=draws)
                for seed in range(repeats)
            ]
            values, errors = np.array([(run.value, run.standard_error) for run in runs]).T
            spread = f"{values.std(ddof=1):.4f}" if repeats > 1 else ""
            figures = [f"{values.mean():.3f}", f"{np.abs(values - exact).max():.3f}", spread]
            reported = f"{np.sqrt(np.mean(errors**2)):.4f}"
            rows.append([f"{number}: {exact:.3f}", method, repeats, *figures, reported])
    print_table(["model", "method", "runs", "mean", "worst miss", "spread", "reported error"], rows)


def neck(label, target, method, **options):
    samples = quietly(sample, target, method, **options)
    v = samples.draws[..., 0]
    figures = [f"{v.mean():.2f}", f"{v.std():.2f}", f"{np.mean(v < -5):.3f}", f"{v.min():.1f}"]
    return [
        label,
        *figures,
        f"{samples.ess[0]:,.0f}",
        f"{sum(samples.failures.values())} of {v.size:,}",
    ]


def print_necks(rows):
    header = ["", "mean (0)", "sd (3)", "below -5 (0.048)", "least", "ESS", "failures"]
    print_table(header, rows)


def funnel(data):
    target = examples.BuiltIn(examples.Hierarchy(np.zeros(9), np.zeros(9), False), 11)
    print_necks([neck("nuts", target, "nuts"), neck("rmhmc, Fisher metric", target, "rmhmc")])


def softabs(data):
    import jax.numpy as jnp

    def log_density(x):
        return -(x[0] ** 2) / 18 - 4.5 * x[0] - jnp.sum(x[1:] ** 2) * jnp.exp(-x[0]) / 2

    options = {"chains": 1, "draws": 500, "warmup": 200}
    print_necks([neck("rmhmc, SoftAbs", Target(log_density, 10), "rmhmc", **options)])


if __name__ == "__main__":
    parts = {"evidence": evidence, "funnel": funnel, "softabs": softabs}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]) / "gaussian")
