"""Tables 1 and 2 and the toy example of Stinson and Kriegeskorte (2025), ours beside theirs.

    uv run --group bench python benchmarks/paper.py DATA [--parts 1,2,peer,toy] [--seeds 5]
        [--models idbcc,bwa]

DATA has a folder for each crowd set, with labels.csv and truth.csv.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import toy_example
from common import PAPER_SETS, for_crowd_kit, on_all_cores, print_table, short

import dicast
from dicast._api.comparison import score_result
from dicast.models import DawidSkene, IdBCC

SIZE = {"items": 500, "raters": 12, "classes": 4, "per_item": 12}
# An accuracy of one half leaves the item response models' priors as the paper has them.
GENERATORS = {"irt1": 0.5, "irt2": 0.5, "irt3": 0.5, "idbcc": 0.6}
TABLE_1 = {
    "majority": (0.925, 0.701, 0.717, 0.855),
    "irt1": (0.931, 0.730, 0.801, 0.861),
    "irt2": (0.926, 0.745, 0.780, 0.859),
    "irt3": (0.882, 0.740, 0.777, 0.855),
    "idbcc": (0.935, 0.780, 0.824, 0.865),
}
TABLE_2 = {
    "majority": (0.637, 0.886, 0.881, 0.729, 0.759, 0.704),
    "irt1": (0.643, 0.911, 0.887, 0.744, 0.889, 0.801),
    "irt2": (0.650, 0.910, 0.890, 0.769, 0.824, 0.794),
    "irt3": (0.647, 0.902, 0.885, 0.665, 0.815, 0.790),
    "ibcc": (0.638, 0.916, 0.883, 0.753, 0.889, 0.785),
    "ebcc": (0.638, 0.915, 0.883, 0.769, 0.863, 0.787),
    "cbcc": (0.651, 0.915, 0.877, 0.782, 0.889, 0.777),
    "idbcc": (0.651, 0.918, 0.888, 0.859, 0.926, 0.787),
    "idbcc --paper": (0.651, 0.918, 0.888, 0.859, 0.926, 0.787),
    # Not in the paper: BWA's authors' code, and crowd-kit 1.4.2, with their defaults.
    "bwa": (0.618, 0.917, 0.893, 0.822, 0.759, 0.786),
    "glad": (0.630, 0.917, 0.880, 0.822, 0.722, 0.789),
    "mace": (0.635, 0.914, 0.890, 0.820, 0.769, 0.793),
    "dawid-skene": (0.640, 0.915, 0.830, 0.829, 0.889, 0.769),
    "hcbcc": None,
    "pooled": None,
    "idbcc with interactions": None,
}
VARIANTS = {"idbcc with interactions": IdBCC(interactions=True), "idbcc --paper": IdBCC.paper()}


def accuracy(ratings, truth, model, seed):
    model = VARIANTS.get(model, model)
    result = dicast.fit(ratings, model=model, seed=seed, threads=1, progress=False)
    return score_result(result, truth).accuracy


def on_simulated(model, generator, seed):
    made = dicast.simulate(generator, **SIZE, accuracy=GENERATORS[generator], seed=seed)
    return accuracy(made.ratings, made.truth, model, seed)


def on_real(model, folder, seed):
    return accuracy(folder / "labels.csv", folder / "truth.csv", model, seed)


def table(measure, theirs, columns, seeds):
    """Mean accuracy with the other side's in brackets, and the largest standard error of a cell."""
    found = on_all_cores(measure, list(product(theirs, columns, range(seeds))))
    ours = np.array(list(found.values())).reshape(len(theirs), len(columns), seeds)
    rows = []
    for (model, figures), runs in zip(theirs.items(), ours, strict=True):
        cells = [short(value) for value in runs.mean(axis=1)] + [short(runs.mean(), 4)]
        if figures:
            others = [*map(short, figures), short(np.mean(figures), 4)]
            cells = [f"{cell} ({other})" for cell, other in zip(cells, others, strict=True)]
        rows.append([model, *cells, short(runs.std(axis=1).max() / max(seeds - 1, 1) ** 0.5)])
    print_table(["model", *(Path(column).name for column in columns), "mean", "error"], rows)


def beside_crowd_kit(data):
    """Dawid-Skene at equal iterations."""
    from crowdkit.aggregation import DawidSkene as Peer

    rows = []
    for iterations in (1, 10, 100):
        gaps, differing = [], 0
        for name in PAPER_SETS:
            ratings = pl.read_csv(data / name / "labels.csv")
            theirs = Peer(n_iter=iterations, tol=-np.inf).fit(for_crowd_kit(ratings)).probas_
            options = {"sweeps": iterations, "repeats": "keep", "progress": False}
            labels = dicast.fit(ratings, model=DawidSkene(tolerance=0), **options).labels
            ours = labels.select(f"p_{label}" for label in theirs.columns).to_numpy()
            theirs = theirs.loc[labels["item"].to_list()].to_numpy()
            gaps.append(np.abs(ours - theirs).max(axis=1))
            differing += np.count_nonzero(ours.argmax(axis=1) != theirs.argmax(axis=1))
        gaps = np.concatenate(gaps)
        rows.append(
            [iterations, f"{differing} of {len(gaps):,}", f"{gaps.mean():.0e}", f"{gaps.max():.0e}"]
        )
    print_table(["iterations", "labels that differ", "mean gap in probability", "largest"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", default="1,2,peer,toy")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--models", help="the rows of the tables; the default is all")
    options = parser.parse_args()

    def rows(every):
        wanted = options.models.split(",") if options.models else every
        return {model: figures for model, figures in every.items() if model in wanted}

    folders = [options.data / name for name in PAPER_SETS]
    parts = {
        "1": lambda: table(on_simulated, rows(TABLE_1), list(GENERATORS), options.seeds),
        "2": lambda: table(on_real, rows(TABLE_2), folders, options.seeds),
        "peer": lambda: beside_crowd_kit(options.data),
        "toy": lambda: toy_example.report(options.seeds),
    }
    for part in options.parts.split(","):
        parts[part]()


if __name__ == "__main__":
    main()
