"""The default fit of 100,000 ratings beside crowd-kit's Dawid-Skene, and how far two seeds agree.

uv run --group bench python benchmarks/default_speed.py
"""

import warnings

import numpy as np
import polars as pl
from common import SPEED_SIZE, for_crowd_kit, peer_iteration, print_table, seconds

import dicast

ROUNDS = 5


def main():
    warnings.simplefilter("ignore")
    ratings = dicast.simulate(**SPEED_SIZE).ratings
    frame, labels = for_crowd_kit(ratings), {}

    def fit(seed, threads):
        labels[seed] = dicast.fit(ratings, seed=seed, threads=threads, progress=False).labels

    fit(0, None)  # compiles
    rows = []
    for name, threads in (("all cores", None), ("one thread", 1)):
        ours, theirs = np.array(
            [(seconds(lambda: fit(seed, threads)), peer_iteration(frame)) for seed in range(ROUNDS)]  # noqa: B023
        ).T
        ratios = ours / theirs
        spread = f"{np.median(ratios):.0f} ({ratios.min():.0f} to {ratios.max():.0f})"
        rows.append([name, f"{np.median(ours):.1f}", f"{np.median(theirs):.3f}", spread])
    print_table(["on", "seconds", "a crowd-kit iteration", "the fit, in iterations"], rows)
    same = (labels[0]["label"] == labels[1]["label"]).mean()
    first, second = (labels[seed].select(pl.col("^p_.*$")).to_numpy() for seed in (0, 1))
    gap = np.abs(first - second).max(axis=1).mean()
    print(f"Two seeds: {same:.2%} of labels agree; an item's largest gap averages {gap:.4f}.")


if __name__ == "__main__":
    main()
