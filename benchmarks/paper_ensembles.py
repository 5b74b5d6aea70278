"""Tables 3 and 4 of Stinson and Kriegeskorte (2025), ours beside theirs.

    uv run --extra jax python benchmarks/paper_ensembles.py CIFAR [--fashion DIR] [--tables 3,4]

CIFAR has labels.csv, truth.csv and features.npy. DIR has Fashion-MNIST's four files, and is by
default where Debian's dataset-fashion-mnist puts them. The trained raters' answers and each fit's
accuracy are kept in --cache, so a run that was stopped goes on. After a change to a model, delete
its folder there.
"""

import argparse
import sys
import warnings
from pathlib import Path

import fashion_raters
import numpy as np
import platformdirs
import polars as pl
from common import print_table, short

import dicast

SIZES = (5000, 1000, 500, 200, 100)
NEURAL = ("idnt", "taidtm", "crowdlayer")
MODELS = (*NEURAL, "idbcc", "majority", "auto")
THEIRS = {
    "3": {
        "idnt": (0.933, 0.933, 0.930, 0.929, 0.924),
        "taidtm": (0.787, 0.481, 0.378, 0.298, 0.200),
        "crowdlayer": (0.963, 0.946, 0.950, 0.952, 0.935),
        "idbcc": (0.960, 0.957, 0.955, 0.956, 0.950),
    },
    "4": {
        "idnt": (0.915, 0.905, 0.898, 0.895, 0.882),
        "taidtm": (0.917, 0.915, 0.913, 0.873, 0.593),
        "crowdlayer": (0.925, 0.918, 0.915, 0.912, 0.898),
        "idbcc": (0.937, 0.935, 0.932, 0.930, 0.920),
    },
}


def cached(path, work):
    """The arrays that `work` returns by name, from `path` if they are there."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part.npz")
        np.savez(unfinished, **work())
        unfinished.replace(path)
    return dict(np.load(path))


def cifar(folder):
    answers = pl.read_csv(folder / "labels.csv").pivot("rater", index="item").sort("item")
    return {
        "answers": answers.drop("item").to_numpy(),
        "truth": pl.read_csv(folder / "truth.csv").sort("item")["truth"].to_numpy(),
        "features": np.load(folder / "features.npy"),
    }


def accuracy(data, model, size, seed):
    """On a subsample that is the same for every model. Only the neural ones get the features."""
    items = np.random.default_rng([size, seed]).choice(len(data["truth"]), size, replace=False)
    features = data["features"][items] if model in NEURAL else None
    labels = dicast.fit(
        data["answers"][items], model=model, features=features, seed=seed, threads=1, progress=False
    ).labels
    return np.mean(labels["label"].to_numpy() == data["truth"][items][labels["item"].to_numpy()])


def table(number, data, models, seeds, cache):
    found = np.empty((len(models), len(SIZES), seeds))
    for column, row, seed in np.ndindex(found.shape):
        model, size = case = models[column], SIZES[row]
        found[column, row, seed] = cached(
            cache / model / f"table-{number}-{size}-{seed}.npz",
            lambda case=case, seed=seed: {"accuracy": accuracy(data, *case, seed)},
        )["accuracy"]
        print(f"{model}, {size} items, seed {seed}", file=sys.stderr)
    raters = (data["answers"] == data["truth"][:, None]).mean(axis=0)
    print(f"Table {number}. The raters' accuracies are {', '.join(map(short, raters))}.\n")
    columns = [[*(f"{size:,}" for size in SIZES), "mean", "less the vote"]]
    for model, runs in zip(models, found, strict=True):
        cells = [*map(short, runs.mean(axis=1)), short(runs.mean(), 4)]
        if theirs := THEIRS[number].get(model):
            others = [*map(short, theirs), short(np.mean(theirs), 4)]
            cells = [f"{cell} ({other})" for cell, other in zip(cells, others, strict=True)]
        columns.append([*cells, ""])
        if model != "majority" and "majority" in models:
            columns[-1][-1] = with_error(runs - found[models.index("majority")])
        elif model == "majority":
            print(f"The vote's mean, with its standard error, is {with_error(runs)}.\n")
    print_table(["items", *models], zip(*columns, strict=True))


def with_error(runs):
    """The mean of sizes x seeds, and its standard error."""
    error = np.sqrt(runs.var(axis=1).sum() / max(runs.shape[1] - 1, 1)) / len(runs)
    return f"{short(runs.mean(), 4)} ± {short(error, 4)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cifar", type=Path)
    parser.add_argument("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--cache", type=Path, default=platformdirs.user_cache_path("dicast-paper"))
    parser.add_argument("--tables", default="3,4")
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", dicast.DicastWarning)
    sets = {
        "3": lambda: cifar(options.cifar),
        "4": lambda: cached(
            options.cache / "fashion.npz", lambda: fashion_raters.rated_test_set(options.fashion)
        ),
    }
    for number in options.tables.split(","):
        table(number, sets[number](), options.models.split(","), options.seeds, options.cache)


if __name__ == "__main__":
    main()
