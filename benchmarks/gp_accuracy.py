"""The five latent Gaussian models on public data, at their defaults, beside their peers.

python benchmarks/gp_accuracy.py ../shared/data [PART ...]

The parts are regression, classes, grades, intensity and volatility.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, short
from scipy import optimize, signal, stats
from sklearn.datasets import load_diabetes
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from dicast.gp import GPClassifier, GPIntensity, GPOrdinalRegressor, GPRegressor, GPVolatility

QUIET = {"progress": False, "threads": 1}
MIXING = "draws, least ESS, R-hat"
TEST_DAYS, TRAINING_ROWS = 400, 200


def table(data, name):
    return pl.read_csv(data / name / f"{name}.csv")


def halves(rows):
    """The training features and outcomes, and the test ones."""
    parts = [rows.filter(split=split).drop("split") for split in ("train", "test")]
    return [each.to_numpy() for part in parts for each in (part.drop("y"), part["y"])]


def mixed(model):
    found, draws = model.summary(), next(iter(model.hyperparameters_.values())).shape[1]
    verdict = "" if model.converged_ else ", not converged"
    return f"{draws:,}, {found['ess'].min():.0f}, {found['rhat'].max():.3f}{verdict}"


def measurements(data):
    """Each set's columns and target. Repeated wines are dropped, or they would leak."""
    wine, pima = table(data, "wine_red").unique(maintain_order=True), table(data, "pima")
    yield "diabetes", *load_diabetes(return_X_y=True)
    yield "wine_red", wine.drop("y").to_numpy(), wine["y"].to_numpy()
    yield "pima's glucose", pima.drop("split", "glu").to_numpy(), pima["glu"].to_numpy()


def regression(data):
    rows = []
    for name, features, values in measurements(data):
        train, test = np.split(np.random.default_rng(0).permutation(len(values)), [TRAINING_ROWS])
        kernel, truth = ConstantKernel() * RBF() + WhiteKernel(), values[test]
        peer = GaussianProcessRegressor(
            kernel, normalize_y=True, n_restarts_optimizer=3, random_state=0
        )
        peer = make_pipeline(StandardScaler(), peer).fit(features[train], values[train])
        theirs = stats.norm(*peer.predict(features[test], return_std=True))
        found = {"scikit-learn": (theirs.logpdf(truth), *theirs.interval(0.9), "")}
        for noise in ("gaussian", "student-t"):
            model = GPRegressor(noise=noise, **QUIET).fit(features[train], values[train])
            densities = model.log_predictive_density(features[test], truth)
            found[noise] = densities, *model.predict_band(features[test])[1:], mixed(model)
        for method, (densities, low, high, mixing) in found.items():
            lead = densities - theirs.logpdf(truth)
            shown = f"{short(lead.mean(), 4)} ({short(stats.sem(lead), 4)})" if mixing else ""
            cover = short(np.mean((low <= truth) & (truth <= high)))
            rows.append(
                [f"{name} ({len(test):,})", method, f"{densities.mean():.4f}", shown, cover, mixing]
            )
    print_table(["set (test rows)", "model", "log density", "lead", "cover", MIXING], rows)


def classes(data):
    rows = []
    for name in ("pima", "ripley"):
        features, labels, new, truth = halves(table(data, name))
        peer = make_pipeline(StandardScaler(), GaussianProcessClassifier(ConstantKernel() * RBF()))
        models = {kernel: GPClassifier(kernel, **QUIET) for kernel in KERNELS}
        for kernel, model in {**models, "scikit-learn, fitted": peer}.items():
            probabilities = model.fit(features, labels).predict_proba(new)
            scores = [
                short(np.mean(probabilities.argmax(axis=1) == truth)),
                short(log_loss(truth, probabilities)),
            ]
            found = None if model is peer else model.log_evidence()
            ours = (
                [f"{found.value:.1f} ({found.standard_error:.2f})", mixed(model)]
                if found
                else ["", ""]
            )
            rows.append([name, kernel, *scores, *ours])
    print_table(["set", "kernel", "accuracy", "log loss", "log evidence", MIXING], rows)


KERNELS = ("squared-exponential", "squared-exponential-ard", "linear")


def grades(data):
    grid = {"C": 2.0 ** np.arange(-2, 9, 2), "gamma": 2.0 ** np.arange(-11, 0, 2)}
    models = {
        "GPOrdinalRegressor": GPOrdinalRegressor(classes=range(1, 11), max_draws=200, **QUIET),
        "SVR, default": SVR(),
        "SVR, cross-validated": GridSearchCV(SVR(), grid, scoring="neg_mean_absolute_error"),
    }
    errors = {name: [] for name in models}
    for part in table(data, "pyrimidines").partition_by("partition", include_key=False):
        features, labels, new, truth = halves(part)
        for name, model in models.items():
            predicted = model.fit(features, labels).predict(new).round().clip(1, 10)
            errors[name].append(np.abs(predicted - truth).mean())
    ours = np.array(errors["GPOrdinalRegressor"])
    rows = [
        [name, *(f"{np.mean(each):.3f} ({stats.sem(each):.3f})" for each in (found, found - ours))]
        for name, found in errors.items()
    ]
    print_table(["pyrimidines", "mean absolute error", "more than ours"], rows)


def intensity(data):
    rows = []
    for name, columns, window in (
        ("coal", ["date"], (1851, 1963)),
        ("finpines", ["x1", "x2"], ((-5, 5), (-8, 2))),
    ):
        events = table(data, name).select(columns)
        model = GPIntensity(window=window, **QUIET).fit(events)
        mean, size = model.intensity_.mean, np.diff(model.window_).prod()
        found = {
            row[0]: "{:.3g} ({:.3g} to {:.3g})".format(*row[1:]) for row in model.summary().rows()
        }
        counts = [len(events), f"{mean.mean() * size:.1f}", f"{mean.min():.2f} to {mean.max():.2f}"]
        rows.append([name, *counts, found["amplitude"], found["length"], mixed(model)])
    header = ["set", "events", "expected", "intensity", "amplitude", "length", MIXING]
    print_table(header, rows)


def garch(returns, parameters, start, freedom=None):
    """Each return's log density under GARCH(1,1), from a variance of `start`."""
    mean, constant, news, memory = parameters
    errors = returns - mean
    drive = constant + news * np.append(start, errors[:-1] ** 2)
    sd = np.sqrt(signal.lfilter([1], [1, -memory], drive, zi=[memory * start])[0])
    if freedom is None:
        return stats.norm.logpdf(errors, 0, sd)
    return stats.t.logpdf(errors, freedom, 0, sd * np.sqrt(1 - 2 / freedom))


def volatility(data):
    returns = table(data, "dem2gbp")["y"].to_numpy()
    earlier, later = returns[:-TEST_DAYS], returns[-TEST_DAYS:]
    model = GPVolatility(**QUIET).fit(earlier)
    scores = {f"GPVolatility ({mixed(model)})": model.score_samples(later)}
    for name, extra in (("GARCH(1,1)", []), ("GARCH(1,1), Student errors", [6.0])):
        bounds = [(-1, 1), (1e-6, 1), (0, 1), (0, 1), *[(2.1, 100)] * len(extra)]
        best = optimize.minimize(
            lambda x: -garch(earlier, x[:4], earlier.var(), *x[4:]).sum(),
            [0, 0.01, 0.1, 0.8, *extra],
            bounds=bounds,
        ).x
        scores[name] = garch(returns, best[:4], earlier.var(), *best[4:])[-TEST_DAYS:]
    ours = next(iter(scores.values()))
    rows = [
        [
            name,
            f"{each.sum():.1f}",
            f"{(ours - each).sum():.1f} ({stats.sem(ours - each) * TEST_DAYS:.1f})",
        ]
        for name, each in scores.items()
    ]
    print_table(["dem2gbp", "log likelihood of the last 400 days", "less than ours"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (regression, classes, grades, intensity, volatility)}
    for asked in sys.argv[2:] or parts:
        parts[asked](Path(sys.argv[1]) / "gaussian")
