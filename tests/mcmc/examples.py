"""Densities with known answers, for the tests and the benchmarks of dicast.mcmc."""

import json
import math
import warnings
from typing import NamedTuple

import numpy as np
import polars as pl

import dicast
from dicast.mcmc import LogisticRegression, Prior, Target
from dicast.mcmc._density import value_and_gradient, values_at

PIMA_MEAN = np.array([-1.0054, 0.4131, 1.1209, -0.0972, 0.0748, 0.5808, 0.4609, 0.2894])
PIMA_SD = np.array([0.1242, 0.1469, 0.1333, 0.1286, 0.1562, 0.1624, 0.1268, 0.1527])
PIMA_EVIDENCE = {
    ("npreg", "glu", "bmi", "ped"): -257.2326,
    ("npreg", "glu", "bmi", "ped", "age"): -259.8578,
}


def quietly(function, *arguments, **options):
    """For calls that are not about their warnings, which stay in the result."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dicast.DicastWarning)
        return function(*arguments, **{"progress": False, "threads": 1, **options})


def z_scores(draws, mean, sd, reference_draws=np.inf):
    """Each parameter's errors in mean and in variance, in Monte Carlo standard errors."""
    from arviz_stats.base import array_stats

    white = (draws - mean) / sd
    traces = np.moveaxis(np.concatenate([white, white**2 - 1], axis=-1), -1, 0)
    sizes = np.array([array_stats.ess(trace, method="mean") for trace in traces])
    errors = traces.std(axis=(1, 2)) * np.sqrt(1 / sizes + 1 / reference_draws)
    return traces.mean(axis=(1, 2)) / errors


def standardised(data, name, columns=None):
    table = pl.read_csv(data / name / f"{name}.csv", infer_schema_length=None)
    rows = table.select(columns or pl.exclude("y", "split"))
    return rows.select((pl.all() - pl.all().mean()) / pl.all().std()), table["y"]


def pima(data, columns=None):
    return LogisticRegression(*standardised(data, "pima", columns))


def small_regression(scale=1.0, rows=25):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    return LogisticRegression(scale * x, x + rng.logistic(size=rows) > 0.5, prior_sd=3.0)


def eight_schools(data):
    """y, sigma, and the reference means and sds of mu, tau and the thetas."""
    folder = data / "eight_schools"
    given = json.loads((folder / "data.json").read_text())
    table = pl.read_csv(folder / "reference_eight_schools_noncentered.csv")
    rows = {name: (mean, sd) for name, mean, sd in table.select("parameter", "mean", "sd").rows()}
    mean, sd = np.array([rows[name] for name in ["mu", "tau", *table["parameter"][:8]]]).T
    return np.array(given["y"], float), np.array(given["sigma"], float), mean, sd


def non_centred_schools(y, sigma):
    """The log density for NumPy or jax.numpy, its gradient, and the other arguments of `Target`."""

    def log_density(xp, p):
        mu, tau, z = p["mu"], p["tau"], p["z"]
        misses = (y - mu - tau * z) / sigma
        return -(misses @ misses + z @ z + mu**2 / 25) / 2 - xp.log(25 + tau**2)

    def gradient(p):
        mu, tau, z = p["mu"], p["tau"], p["z"]
        pull = (y - mu - tau * z) / sigma**2
        by_tau = pull @ z - 2 * tau / (25 + tau**2)
        return {"mu": pull.sum() - mu / 25, "tau": by_tau, "z": tau * pull - z}

    return (
        log_density,
        gradient,
        {"shapes": {"mu": (), "tau": (), "z": len(y)}, "lower": {"tau": 0}},
    )


COUNTS = np.array([0, 2, 1, 0, 3])


def conjugate():
    """A Poisson rate with a Gamma(2, 1) prior, and a coin with a flat one that fell 1 in 7.

    Gives the target and its exact log evidence.
    """
    total, size = COUNTS.sum(), len(COUNTS)
    constant = math.log(7) - sum(math.lgamma(count + 1) for count in COUNTS)

    def log_prior(x):
        return math.log(x[0]) - x[0]

    def log_density(x):
        coin = math.log(x[1]) + 6 * math.log1p(-x[1])
        return log_prior(x) + total * math.log(x[0]) - size * x[0] + coin + constant

    target = Target(
        log_density,
        gradient=lambda x: [(total + 1) / x[0] - size - 1, 1 / x[1] - 6 / (1 - x[1])],
        names=["rate", "heads"],
        lower=0,
        upper={"heads": 1},
        prior=Prior(
            log_prior, lambda rng: [rng.gamma(2), rng.random()], lambda x: [1 / x[0] - 1, 0]
        ),
    )
    poisson = math.lgamma(total + 2) - (total + 2) * math.log(size + 1)
    return target, constant + poisson - math.log(7 * 8)


class Hierarchy(NamedTuple):
    """The centred model theta ~ N(mu, exp(v)), over (v, mu, theta), with its Fisher metric.

    With a half-Cauchy(5) prior on exp(v / 2) it is eight schools. With N(0, 9) on v and no data,
    v and theta - mu are Neal's funnel.
    """

    observed: np.ndarray
    precision: np.ndarray
    cauchy: bool

    def value(self, position):
        return value_and_gradient(self, position)[0]

    def value_and_gradient(self, position):
        v, mu, gradient = position[0], position[1], np.empty(len(position))
        tight, odds = math.exp(-v), math.exp(v) / 25
        total = v / 2 - math.log1p(odds) if self.cauchy else -v * v / 18
        gradient[0] = 0.5 - odds / (1 + odds) if self.cauchy else -v / 9
        total, gradient[1] = total - mu * mu / 50, -mu / 25
        for j in range(len(self.observed)):
            gap, miss = position[j + 2] - mu, position[j + 2] - self.observed[j]
            total -= (v + tight * gap * gap + self.precision[j] * miss * miss) / 2
            gradient[0] += (tight * gap * gap - 1) / 2
            gradient[1] += tight * gap
            gradient[j + 2] = -tight * gap - self.precision[j] * miss
        return total, gradient

    def metric(self, position):
        size, tight = len(position), math.exp(-position[0])
        matrix = np.zeros((size, size))
        matrix[0, 0], matrix[1, 1] = (size - 2) / 2 + 1 / 9, (size - 2) * tight + 1 / 25
        for j in range(2, size):
            matrix[j, j] = tight + self.precision[j - 2]
            matrix[1, j] = matrix[j, 1] = -tight
        return matrix

    def metric_derivatives(self, position):
        return position

    def metric_traces(self, position, inverse):
        traces = np.zeros(len(position))
        for j in range(2, len(position)):
            traces[0] -= math.exp(-position[0]) * (
                inverse[j, j] - 2 * inverse[1, j] + inverse[1, 1]
            )
        return traces, np.zeros(len(position))

    def metric_quadratic_forms(self, position, vector):
        squares = np.zeros(len(position))
        for j in range(2, len(position)):
            squares[0] -= math.exp(-position[0]) * (vector[j] - vector[1]) * (vector[j] - vector[1])
        return squares


class BuiltIn(Target):
    def __init__(self, density, dimension):
        super().__init__(lambda at: values_at(density, at[None])[0], dimension)
        self._model = density

    def _density(self, *, with_metric=False):
        return self._model
