"""The reference posteriors, each as a user would write it for dicast and for NumPyro."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from mcmc import examples

from dicast.mcmc import Target


class Posterior(NamedTuple):
    log_density: Callable  # of NumPy or jax.numpy, and the parameters
    gradient: Callable
    options: dict  # of `Target`
    model: Callable  # of the modules numpyro, numpyro.distributions and jax.numpy
    reported: list  # the names of the arrays that the reference describes, in its order
    mean: np.ndarray
    sd: np.ndarray
    reference_draws: float = 10_000
    derived: Callable | None = None  # as `log_density`

    def target(self, xp):
        derived = self.derived and partial(self.derived, xp)
        gradient = self.gradient if xp is np else None
        return Target(
            partial(self.log_density, xp), gradient=gradient, derived=derived, **self.options
        )


def eight_schools(data):
    y, sigma, *moments = examples.eight_schools(data)
    log_density, gradient, options = examples.non_centred_schools(y, sigma)

    def model(numpyro, distributions, xp):
        mu = numpyro.sample("mu", distributions.Normal(0, 5))
        tau = numpyro.sample("tau", distributions.HalfCauchy(5))
        z = numpyro.sample("z", distributions.Normal().expand([len(y)]))
        theta = numpyro.deterministic("theta", mu + tau * z)
        numpyro.sample("y", distributions.Normal(theta, sigma), obs=y)

    def derived(xp, p):
        return {"theta": p["mu"] + p["tau"] * p["z"]}

    reported = ["mu", "tau", "theta"]
    return Posterior(log_density, gradient, options, model, reported, *moments, derived=derived)


def logistic_model(rows, outcomes):
    design, y = np.column_stack([np.ones(len(rows)), rows.to_numpy()]), outcomes.to_numpy()

    def model(numpyro, distributions, xp):
        b = numpyro.sample("b", distributions.Normal(0, 10).expand([design.shape[1]]))
        numpyro.sample("y", distributions.Bernoulli(logits=design @ b), obs=y)

    return model


def pima(data):
    rows, outcomes = examples.standardised(data, "pima")
    signed = np.insert(rows.to_numpy(), 0, 1, axis=1) * np.where(outcomes, 1.0, -1.0)[:, None]

    def log_density(xp, p):
        return -xp.logaddexp(0, -(signed @ p["b"])).sum() - p["b"] @ p["b"] / 200

    def gradient(p):
        return {"b": 1 / (1 + np.exp(signed @ p["b"])) @ signed - p["b"] / 100}

    model = logistic_model(rows, outcomes)
    options, moments = {"shapes": {"b": signed.shape[1]}}, (examples.PIMA_MEAN, examples.PIMA_SD)
    return Posterior(log_density, gradient, options, model, ["b"], *moments, 320_000)


class Process:
    """What the two Gaussian process models share: the data, the kernel and its priors."""

    def __init__(self, data, name):
        folder = data / "gp_pois_regr"
        given = json.loads((folder / "data.json").read_text())
        x, self.y, self.counts = (np.array(given[key], float) for key in "xyk")
        self.squares, self.identity = np.subtract.outer(x, x) ** 2, np.eye(len(x))
        self.moments = pl.read_csv(folder / f"reference_{name}.csv")["mean", "sd"].to_numpy().T

    def kernel(self, xp, p):
        return p["alpha"] ** 2 * xp.exp(-self.squares / (2 * p["rho"] ** 2))

    def log_prior(self, xp, p):
        return 24 * xp.log(p["rho"]) - 4 * p["rho"] - p["alpha"] ** 2 / 8

    def gradient(self, p, weighted):
        """`weighted` is the kernel matrix times the log likelihood's derivative by each entry."""
        rho, alpha = p["rho"], p["alpha"]
        by_rho = np.vdot(weighted, self.squares) / rho**3 + 24 / rho - 4
        return {"rho": by_rho, "alpha": 2 * weighted.sum() / alpha - alpha / 4}

    def priors(self, numpyro, distributions):
        rho = numpyro.sample("rho", distributions.Gamma(25, 4))
        return {"rho": rho, "alpha": numpyro.sample("alpha", distributions.HalfNormal(2))}


def gp_regr(data):
    gp = Process(data, "gp_regr")

    def log_density(xp, p):
        lower = xp.linalg.cholesky(gp.kernel(xp, p) + p["sigma"] * gp.identity)
        white = triangular_solver(xp)(lower, gp.y, lower=True, check_finite=False)
        log_likelihood = -white @ white / 2 - xp.log(lower.diagonal()).sum()
        return log_likelihood + gp.log_prior(xp, p) - p["sigma"] ** 2 / 2

    def gradient(p):
        kernel = gp.kernel(np, p)
        inverse = np.linalg.inv(kernel + p["sigma"] * gp.identity)
        weights = inverse @ gp.y
        by_entry = (np.outer(weights, weights) - inverse) / 2
        return {**gp.gradient(p, by_entry * kernel), "sigma": by_entry.trace() - p["sigma"]}

    def model(numpyro, distributions, xp):
        kernel = gp.kernel(xp, gp.priors(numpyro, distributions))
        noise = numpyro.sample("sigma", distributions.HalfNormal(1)) * gp.identity
        numpyro.sample("y", distributions.MultivariateNormal(0, kernel + noise), obs=gp.y)

    names = ["rho", "alpha", "sigma"]
    options = {"shapes": dict.fromkeys(names, ()), "lower": 0}
    return Posterior(log_density, gradient, options, model, names, *gp.moments)


def triangular_solver(xp):
    if xp is np:
        from scipy.linalg import solve_triangular
    else:
        from jax.scipy.linalg import solve_triangular
    return solve_triangular


def gp_pois_regr(data):
    gp = Process(data, "gp_pois_regr")
    jitter, halved = 1e-10 * gp.identity, np.tri(len(gp.y)) - gp.identity / 2

    def derived(xp, p):
        return {"f": xp.linalg.cholesky(gp.kernel(xp, p) + jitter) @ p["z"]}

    def log_density(xp, p):
        f = derived(xp, p)["f"]
        return gp.counts @ f - xp.exp(f).sum() - p["z"] @ p["z"] / 2 + gp.log_prior(xp, p)

    def gradient(p):
        kernel = gp.kernel(np, p)
        lower = np.linalg.cholesky(kernel + jitter)
        by_z, inverse = (gp.counts - np.exp(lower @ p["z"])) @ lower, np.linalg.inv(lower)
        by_entry = inverse.T @ (halved * np.outer(by_z, p["z"])) @ inverse
        return {**gp.gradient(p, by_entry * kernel), "z": by_z - p["z"]}

    def model(numpyro, distributions, xp):
        p = gp.priors(numpyro, distributions)
        p["z"] = numpyro.sample("z", distributions.Normal().expand([len(gp.y)]))
        f = numpyro.deterministic("f", derived(xp, p)["f"])
        numpyro.sample("k", distributions.Poisson(xp.exp(f)), obs=gp.counts.astype(int))

    options = {"shapes": {"rho": (), "alpha": (), "z": len(gp.y)}, "lower": {"rho": 0, "alpha": 0}}
    reported = ["rho", "alpha", "f"]
    return Posterior(log_density, gradient, options, model, reported, *gp.moments, derived=derived)
