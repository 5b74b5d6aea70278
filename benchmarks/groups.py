"""Each group's mean from 100 random gold items in all, beside prediction-powered inference.

    uv run --group bench python benchmarks/groups.py DATA [--draws 100] [--sets A,B]

The truth is each group's mean over all its items. ppi-python gets the raters' mean answer as its
prediction, and each group apart. A group with under two gold items gets that mean with no interval,
and is left out of its cover.
"""

import argparse
import warnings
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from common import on_all_cores, print_table, short

import dicast

SETS = {
    "faithbench": ("judges", "system"),
    "triviaqa_judges": ("judges", "system"),
    "summeval": ("numeric", "system"),
    # No choice was made with the groups of these in view.
    "realmistake_answerability": ("judges", "system"),
    "realmistake_facts": ("judges", "system"),
    "realmistake_math": ("judges", "system"),
    "chexpert_models": ("ensembles", None),
    "igakuqa": ("ensembles", None),
    "mathvista": ("ensembles", None),
}
GOLD = 100


@cache
def read(data, name):
    """The ratings, the item table, the group's column, the class, and a row for each true item."""
    kind, group = SETS[name]
    ratings, items, truth = (
        pl.read_csv(data / kind / name / f"{file}.csv", infer_schema=False)
        for file in ("labels", "items", "truth")
    )
    group = group or items.columns[1]
    label = None if kind == "numeric" else truth["truth"].mode().sort()[0]

    def value(column):
        return (pl.col(column) if label is None else pl.col(column) == label).cast(pl.Float64)

    mean = ratings.group_by("item").agg(prediction=value("label").mean())
    known = truth.join(items, "item").join(mean, "item").with_columns(y=value("truth")).sort("item")
    return ratings.join(known, "item", "semi"), items, group, label, known


def prediction_powered(part, gold):
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    chosen = part["item"].is_in(gold["item"].implode()).to_numpy()
    y, prediction = part["y"].to_numpy(), part["prediction"].to_numpy()
    if chosen.sum() < 2 or chosen.all():
        return (y if chosen.all() else prediction).mean(), np.nan, np.nan
    given = y[chosen], prediction[chosen], prediction[~chosen]
    found = np.ravel([ppi_mean_pointestimate(*given), *ppi_mean_ci(*given, alpha=0.1)])
    return found if np.isfinite(found).all() else (y[chosen].mean(), np.nan, np.nan)


def measure(data, name, seed):
    """Group x (truth, our estimate and its ends, the peer's). A seed of -1 has no gold."""
    ratings, items, group, label, known = read(data, name)
    gold = known.sample(GOLD * (seed >= 0), seed=max(seed, 0))
    options = {"group": group, "item_table": items, "seed": max(seed, 0), "progress": False}
    options["gold"] = gold.select("item", "truth") if len(gold) else None
    if label is None:
        table = dicast.score(ratings, **options).groups
    else:
        table = dicast.fit(ratings, threads=1, **options).groups.filter(pl.col("class") == label)
    ours = table.select(group, "estimate", "estimate_low", "estimate_high").rows_by_key(
        group, unique=True
    )
    parts = known.partition_by(group, as_dict=True).items()
    return [
        [part["y"].mean(), *ours[key], *prediction_powered(part, gold)] for (key,), part in parts
    ]


def judged(truth, estimate, low, high):
    known = np.isfinite(low)
    cover = ((low <= truth) & (truth <= high))[known]
    error = np.sqrt(np.mean((estimate - truth) ** 2))
    return error, f"{short(error)} / {cover.mean():.0%} / {short((high - low)[known].mean(), 2)}"


def main():
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--sets", default=",".join(SETS))
    options, rows = parser.parse_args(), []
    names, seeds = options.sets.split(","), range(options.draws)
    found = on_all_cores(measure, list(product([options.data], names, [-1, *seeds])))
    for name in names:
        runs = np.concatenate([found[options.data, name, seed] for seed in seeds]).T
        (ours, mine), (theirs, peer) = judged(*runs[:4]), judged(runs[0], *runs[4:])
        blind = np.array(found[options.data, name, -1]).T
        rows.append(
            [name, blind.shape[1], judged(*blind[:4])[1], mine, peer, short(ours / theirs, 2)]
        )
    print("Root mean square error / cover / width")
    print_table(["set", "groups", "no gold", "dicast", "ppi-python", "ratio of errors"], rows)


if __name__ == "__main__":
    main()
