"""What features do for the labels, and what they cost.

    uv run python benchmarks/features.py DATA [--sets music,wine] [--models auto] [--no-scale]

DATA has the folders ensembles/music, ensembles/cifar10_models, crowd/dog and crowd/face.
"""

import argparse
import resource
import sys
import tempfile
import warnings
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from common import cpu_timed, on_all_cores, print_table, seconds, short
from sklearn import datasets

import dicast
from dicast._analysis.scores import PointwiseScores

MODELS = ["auto", "idbcc", "ibcc", "pooled"]
SIMULATED = {  # the data, the items that are rated, ratings of each, and the share of slips
    "wine": ("wine", 130, 3, 0.0),
    "cancer": ("breast_cancer", 300, 3, 0.0),
    "digits": ("digits", 1200, 3, 0.0),
    "digits-once": ("digits", 1200, 1, 0.0),
    "digits-slips": ("digits", 1200, 5, 0.15),
}
SETS = ["music", *SIMULATED, "cifar10_models"]
NOISY = [f"{name}+noise" for name in ("music", "dog", "face", "cancer", "digits")]
RATERS, NOISE_COLUMNS = 12, 50


class Task(NamedTuple):
    ratings: pl.DataFrame
    features: np.ndarray | None  # row n is for the item n
    truth: pl.DataFrame


def simulated(name, items, per_item, slips):
    """Raters of mixed skill, who all see the same wrong class in a share `slips` of the items."""
    features, truth = getattr(datasets, f"load_{name}")(return_X_y=True)
    rng, classes = np.random.default_rng(1), truth.max() + 1
    order = rng.permutation(len(truth))
    features, truth = features[order], truth[order]
    seen = np.where(rng.random(len(truth)) < slips, (truth + 1) % classes, truth)
    skill = 1 / classes + (1 - 1 / classes) * rng.uniform(0.3, 0.8, RATERS)
    item = np.repeat(np.arange(items), per_item)
    rater = rng.random((items, RATERS)).argsort(axis=1)[:, :per_item].ravel()
    wrong = (seen[item] + rng.integers(1, classes, len(item))) % classes
    label = np.where(rng.random(len(item)) < skill[rater], seen[item], wrong)
    ratings = pl.DataFrame({"item": item, "rater": rater, "label": label})
    return Task(ratings, features, pl.DataFrame({"item": range(len(truth)), "truth": truth}))


def load(data, name):
    if name.endswith("+noise"):
        task = load(data, name.removesuffix("+noise"))
        shape = task.ratings["item"].max() + 1, NOISE_COLUMNS
        return task._replace(features=np.random.default_rng(2).normal(size=shape))
    if name in SIMULATED:
        return simulated(*SIMULATED[name])
    (folder,) = data.glob(f"*/{name}")

    def joined(pattern):
        return pl.concat(map(pl.read_csv, folder.glob(pattern))).sort("item")

    features = joined("*features.csv").drop("item").to_numpy() if name == "music" else None
    if (folder / "features.npy").exists():
        features = np.load(folder / "features.npy")
    return Task(pl.read_csv(folder / "labels.csv"), features, joined("*truth.csv"))


def scored(labels, truth):
    """Accuracy and log loss."""
    rows = labels.join(truth, "item")
    if rows.is_empty():
        return ""
    columns = [name for name in rows.columns if name.startswith("p_")]
    outcome = np.array([columns.index(f"p_{name}") for name in rows["truth"]])
    scores = PointwiseScores.of(np.arange(len(rows)), rows[columns].to_numpy(), outcome).scores()
    return f"{short(scores.accuracy)} / {short(scores.log_loss, 2)}"


def covered(result, ratings, truth):
    """How many intervals hold the accuracy of a rater with 50 ratings, and their mean width."""
    right = (pl.col("label") == pl.col("truth")).mean().alias("real")
    real = (
        ratings.join(truth, "item")
        .group_by("rater")
        .agg(right, pl.len())
        .filter(pl.col("len") >= 50)
    )
    real, low, high = real.join(result.raters, "rater")["real", "accuracy_low", "accuracy_high"]
    return (
        f"{real.is_between(low, high).sum()} of {len(real)} / {short((high - low).mean() or 0, 2)}"
    )


def trial(data, name, model, seed, chains):
    ratings, features, truth = load(data, name)
    options = {"model": model, "seed": seed, "chains": chains, "threads": 1, "progress": False}
    plain = dicast.fit(ratings, **options)
    result, taken = cpu_timed(dicast.fit, ratings, features=features, **options)
    rated = pl.col("item").is_in(ratings["item"].implode())
    unrated = result.labels.filter(~rated)
    if len(unrated):
        later = result.predict(features={item: features[item] for item in unrated["item"]})
        assert np.allclose(later["confidence"], unrated["confidence"], atol=1e-5)
    labels = plain.labels, result.labels.filter(rated), unrated
    converged = "yes" if result.summary["convergence"]["converged"] else "no"
    return (
        *(scored(each, truth) for each in labels),
        covered(result, ratings, truth),
        converged,
        f"{taken:.0f}",
    )


def at_scale(items=10_000, columns=384, classes=10):
    """From a CSV file to a folder with its report, on all cores."""
    made = dicast.simulate(items=items, raters=50, classes=classes, per_item=3)
    rng, truth = np.random.default_rng(0), made.truth.sort("item")
    values = 0.15 * rng.normal(size=(classes, columns))[truth["truth"]]
    values += rng.normal(size=values.shape)
    with tempfile.TemporaryDirectory() as scratch:
        path, out = Path(scratch, "features.csv"), Path(scratch, "out")
        pl.DataFrame(values).with_columns(truth["item"]).write_csv(path, float_precision=6)
        job = lambda: dicast.fit(made.ratings, features=path, progress=False).save(out)  # noqa: E731
        wall, cpu = cpu_timed(seconds, job)
        fitted = dicast.load(out)
        labels, converged = fitted.labels, fitted.summary["convergence"]["converged"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 1e9 if sys.platform == "darwin" else 1e6
    plain = dicast.fit(made.ratings, progress=False).labels
    print_table(
        [
            "items x columns",
            "without",
            "with features",
            "seconds",
            "CPU seconds",
            "peak GB",
            "converged",
        ],
        [
            [
                f"{items:,} x {columns}",
                *(scored(each, truth) for each in (plain, labels)),
                *(f"{wall:.0f}", f"{cpu:.0f}", f"{peak:.1f}", "yes" if converged else "no"),
            ]
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", default=",".join(SETS + NOISY))
    parser.add_argument("--models", help="by default all four on music, and auto on the rest")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--chains", type=int)
    parser.add_argument("--no-scale", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", dicast.DicastWarning)
    names = list(filter(None, options.sets.split(",")))
    cases = [
        (options.data, name, model, options.seed, options.chains)
        for name, model in product(names, options.models.split(",") if options.models else MODELS)
        if options.models or name == "music" or model == "auto"
    ]
    if cases:
        print("Accuracy / log loss.\n")
        print_table(
            [
                "set",
                "model",
                "without",
                "with features",
                "unrated",
                "raters covered",
                "converged",
                "CPU seconds",
            ],
            [[*case[1:3], *row] for case, row in on_all_cores(trial, cases).items()],
        )
    if not options.no_scale:
        at_scale()


if __name__ == "__main__":
    main()
