"""Accuracy and log loss on public rating sets, averaged over seeds, beside the vote.

    uv run python benchmarks/accuracy.py DATA [--sets face,web] [--seeds 5] [--set NAME=VALUE]

DATA has a folder for each set, with labels.csv and truth.csv.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np

import dicast
from dicast.api.scoring import score_result
from dicast.cli.text import parse_settings
from dicast.models.registry import make_model

PAPER = {"face": 0.651, "sp": 0.918, "cf": 0.888, "web": 0.859, "bird": 0.926, "ms": 0.787}
"""idBCC's row of table 2 in Stinson and Kriegeskorte (2025)."""


def measure(folder, model, seeds, chains):
    """For each seed: accuracy, log loss, features, whether it converged, and seconds."""
    rows = []
    for seed in range(seeds):
        began = time.perf_counter()
        result = dicast.fit(
            folder / "labels.csv", model=model, seed=seed, chains=chains, progress=False
        )
        seconds, summary = time.perf_counter() - began, result.summary
        scores = score_result(result, folder / "truth.csv")
        converged = (summary["convergence"] or {}).get("converged", True)
        rows.append([*scores[:2], len(summary.get("latent_features", [])), converged, seconds])
    return np.array(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", default=",".join(PAPER))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--chains", type=int)
    parser.add_argument("--set", action="append", default=[], help="a setting of idBCC")
    parser.add_argument("--paper", action="store_true", help="start from the paper's settings")
    options = parser.parse_args()
    model = make_model("idbcc", parse_settings(options.set), paper=options.paper)
    warnings.simplefilter("ignore", dicast.DicastWarning)

    print("| set | accuracy | sd | paper | vote | log loss | vote | features | converged | s |")
    print("|---" * 10 + "|")
    means = []
    for name in options.sets.split(","):
        rows = measure(options.data / name, model, options.seeds, options.chains)
        vote = measure(options.data / name, "majority", 1, None)[0]
        accuracy, loss, features, _, seconds = rows.mean(axis=0)
        means.append([accuracy, PAPER.get(name, np.nan), vote[0], loss, vote[1]])
        print(
            f"| {name} | {accuracy:.3f} | {rows[:, 0].std():.3f} | {means[-1][1]:.3f} "
            f"| {vote[0]:.3f} | {loss:.2f} | {vote[1]:.2f} | {features:.1f} "
            f"| {rows[:, 3].sum():.0f} of {len(rows)} | {seconds:.0f} |".replace("nan", ""),
            flush=True,
        )
    line = "| mean | {:.4f} | | {:.4f} | {:.4f} | {:.2f} | {:.2f} | | | |"
    print(line.format(*np.mean(means, axis=0)).replace("nan", ""))


if __name__ == "__main__":
    main()
