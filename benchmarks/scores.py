"""`dicast score` on the numeric sets, beside the mean of each item's scores.

    uv run python benchmarks/scores.py DATA [--draws 10]

DATA holds the folder numeric. Errors are root mean squares, over the items that are not gold.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, short

import dicast

PROTOTYPE = {"emotion": 18.06, "prompts10k": 0.680, "summeval": 0.820}  # with 100 gold items
FIGURES = ("offset", "slope", "noise", "correlation")


def true_lines(ratings, truth):
    """Each rater's figures against the whole truth."""
    joined = ratings.join(truth, on="item")
    slope, middle = pl.cov("label", "truth") / pl.var("truth"), truth["truth"].mean()
    return joined.group_by("rater").agg(
        true_offset=pl.mean("label") - slope * (pl.mean("truth") - middle) - middle,
        true_slope=slope,
        true_noise=(pl.col("label") - slope * pl.col("truth")).std(),
        true_correlation=pl.corr("label", "truth"),
    )


def measure(ratings, truth, size, seed):
    gold = truth.sample(size, seed=seed)
    result = dicast.score(ratings, gold=gold if size else None, seed=seed, progress=False)
    rest = result.scores.join(truth.join(gold, on="item", how="anti"), on="item")
    raters = result.raters.filter(pl.col("ratings") >= 50).join(true_lines(ratings, truth), "rater")
    covers = [pl.col(f"true_{x}").is_between(f"{x}_low", f"{x}_high").mean() for x in FIGURES]
    return *rest.select(
        error=(pl.col("score") - pl.col("truth")).pow(2).mean().sqrt(),
        cover=pl.col("truth").is_between("score_low", "score_high").mean(),
        width=(pl.col("score_high") - pl.col("score_low")).mean(),
    ).row(0), *raters.select(covers).row(0)


def main():
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=10)
    options, rows = parser.parse_args(), []
    for name, prototype in PROTOTYPE.items():
        ratings, truth = (
            pl.read_csv(options.data / "numeric" / name / file, infer_schema_length=None)
            for file in ("labels.csv", "truth.csv")
        )
        mean = ratings.group_by("item").agg(pl.mean("label")).join(truth, on="item")
        peers = {0: np.sqrt(((mean["label"] - mean["truth"]) ** 2).mean()), 100: prototype}
        for size in (0, 30, 100):
            seeds = range(options.draws if size else 1)
            error, cover, width, *raters = np.mean(
                [measure(ratings, truth, size, seed) for seed in seeds], axis=0
            )
            peer = short(peers[size]) if size in peers else "-"
            covers = ", ".join(f"{each:.0%}" for each in raters) if size else "-"
            rows.append([name, size, short(error), peer, f"{cover:.0%}", short(width, 2), covers])
    header = ["set", "gold", "error", "the mean's or the prototype's", "cover", "width"]
    print_table([*header, f"cover of the raters' {', '.join(FIGURES)}"], rows)


if __name__ == "__main__":
    main()
