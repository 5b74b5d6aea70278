"""`dicast rank` on the pairwise sets, in simulations, and beside evalica.

    uv run --group bench python benchmarks/comparisons.py DATA [--parts real,cover,speed]
        [--draws 20]

DATA holds the folder pairwise.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from common import on_all_cores, print_table, seconds, short
from scipy.special import expit
from scipy.stats import kendalltau

import dicast


def rank(pairs, **options):
    return dicast.rank(pairs, threads=1, progress=False, **options)


def on_llmbar(folder, size, seed):
    """The accuracy and the log loss of the verdicts on the items that are not gold."""
    truth = pl.read_csv(folder / "truth.csv").select("item", "winner")
    gold = truth.sample(size, seed=seed)
    found = rank(folder / "labels.csv", gold=gold if size else None, seed=seed).verdicts
    rest = found.join(truth.join(gold, "item", "anti"), "item", suffix="_true")
    chance = pl.when(pl.col("left") == pl.col("winner_true")).then("p_left").otherwise("p_right")
    return rest.select((chance > 0.5).mean().alias("accuracy"), -chance.log().mean()).row(0)


def on_mtbench(folder, size, seed):
    """The cover of the scores that all the people's verdicts give, from some of those as gold."""
    truth, ratings = pl.read_csv(folder / "truth.csv"), pl.read_csv(folder / "labels.csv")
    ratings = ratings.join(truth, "item", "semi")
    people = ratings.unique("item").join(truth, "item").select("left", "right", label="truth")
    true = rank(people.sort(pl.all())).ranking.select("contestant", true="score")
    found = rank(ratings, gold=truth.sample(size, seed=seed) if size else None, seed=seed).ranking
    inside = pl.col("true").is_between("score_low", "score_high")
    return (
        found.join(true, "contestant")
        .select(inside.mean(), (pl.col("score") - pl.col("true")).abs().mean())
        .row(0)
    )


def real(data, draws):
    folder = data / "pairwise"
    levels, taus = pl.read_csv(folder / "reading" / "truth.csv"), []
    for seed in range(3):
        found = rank(folder / "reading" / "labels.csv", seed=seed).ranking.join(
            levels, "contestant"
        )
        taus.append(short(kendalltau(found["score"], found["score_right"])[0]))
    print(f"reading: Kendall's tau {', '.join(taus)} with three seeds")
    raters = rank(folder / "llmbar_pairs" / "labels.csv").raters
    shown = raters.select(
        "rater", pl.col("reliability", "position_bias", "flip_rate").round(2), "flag"
    )
    print_table(shown.columns, shown.rows())
    for name, measure, sizes, titles in (
        ("llmbar_pairs", on_llmbar, (0, 30, 100), ["accuracy", "log loss"]),
        ("mtbench_pairs", on_mtbench, (0, 30), ["cover", "mean error"]),
    ):
        cases = [
            (folder / name, size, seed) for size in sizes for seed in range(draws if size else 1)
        ]
        found = on_all_cores(measure, cases)
        means = [
            np.mean([x for case, x in found.items() if case[1] == size], axis=0) for size in sizes
        ]
        print_table(
            [f"{name}: gold", *titles],
            [[n, *map(short, x)] for n, x in zip(sizes, means, strict=True)],
        )


def judged(rng, contestants, items, judges, shared_bias, ties):
    """People follow Bradley-Terry. Judges see the same answers through errors that they share."""
    score = rng.normal(0, 0.8, contestants)
    first = rng.integers(contestants, size=items)
    second = (first + rng.integers(1, contestants, size=items)) % contestants
    true = score[first] - score[second] + rng.logistic(size=items)
    bias = rng.normal(0, shared_bias, contestants)
    seen = true + bias[first] - bias[second] + rng.normal(0, 1.5, items)
    side = rng.choice([-1, 1], (judges, items))
    logit = side * rng.uniform(0.4, 1.5, (judges, 1)) * seen + rng.normal(0.4, 0.5, (judges, 1))
    logit += rng.logistic(size=side.shape)

    def label(value):
        return np.where(value > ties, "left", np.where(value < -ties, "right", "tie")).ravel()

    judge, item = np.indices(side.shape).reshape(2, -1)
    left, right = (np.where(side > 0, a, b).ravel() for a, b in ((first, second), (second, first)))
    pairs = {"item": item, "rater": judge, "left": left, "right": right, "label": label(logit)}
    truth = {"item": np.arange(items), "left": first, "right": second, "label": label(true)}
    return pl.DataFrame(pairs), pl.DataFrame(truth), score - score.mean()


def ranked(rng, contestants, items, raters):
    """Rankings of five by Plackett and Luce's model, whose pairs follow Bradley-Terry."""
    score, chosen = (
        rng.normal(0, 0.8, contestants),
        rng.random((items, contestants)).argsort()[:, :5],
    )
    quality = score[chosen] + rng.gumbel(size=chosen.shape)
    rows = {"item": np.repeat(np.arange(items), 5), "contestant": chosen.ravel()}
    frame = pl.DataFrame({**rows, "rank": (-quality).argsort().argsort().ravel() + 1})
    return frame.with_columns(rater=pl.col("item") % raters), None, score - score.mean()


SIMULATIONS = {
    "8 contestants, 600 items, 5 judges, 100 gold": (judged, (8, 600, 5, 0.5, 0.0), 100),
    "the same with ties, and twice the bias": (judged, (8, 600, 5, 1.0, 0.5), 100),
    "20 contestants, 1,500 items, 2 judges, 300 gold": (judged, (20, 1500, 2, 0.3, 0.0), 300),
    "8 contestants, 600 items, 5 judges, no gold": (judged, (8, 600, 5, 0.5, 0.0), 0),
    "200 rankings of 5 among 10 contestants": (ranked, (10, 200, 4), 0),
}


def simulated(name, seed):
    make, sizes, gold = SIMULATIONS[name]
    pairs, truth, score = make(np.random.default_rng(seed), *sizes)
    result = rank(pairs, gold=truth.head(gold) if gold else None, seed=seed, chains=2, sweeps=300)
    found = result.ranking.with_columns(pl.col("contestant").cast(int)).sort("contestant")
    found = found.with_columns(true=score, place=(-score).argsort().argsort() + 1)
    return found.select(
        pl.col("true").is_between("score_low", "score_high").mean(),
        pl.col("place").is_between("rank_low", "rank_high").mean(),
        (pl.col("score_high") - pl.col("score_low")).mean(),
    ).row(0)


def cover(draws):
    found, rows = on_all_cores(simulated, list(product(SIMULATIONS, range(draws)))), []
    for name in SIMULATIONS:
        scores, ranks, width = np.mean([found[name, seed] for seed in range(draws)], axis=0)
        rows.append([name, f"{scores:.0%}", f"{ranks:.0%}", short(width, 2)])
    print_table(["simulation", "scores' cover", "ranks' cover", "width"], rows)


def many(contestants, rows, raters, per_item):
    rng, items = np.random.default_rng(0), rows // per_item
    score, left = rng.normal(size=contestants), rng.integers(contestants, size=items)
    right = (left + rng.integers(1, contestants, size=items)) % contestants
    item, rater = np.repeat(np.arange(items), per_item), rng.integers(raters, size=rows)
    gap = (score[left] - score[right] + rng.normal(size=items) * (per_item > 1))[item]
    won = rng.random(rows) < expit(rng.normal(1, 0.3, raters)[rater] * gap + 0.2)
    names = pl.Series([f"model-{at}" for at in range(contestants)])
    table = {"rater": rater, "left": names[left[item]], "right": names[right[item]]}
    table |= {"label": np.where(won, "left", "right")} | ({"item": item} if per_item > 1 else {})
    return pl.DataFrame(table)


PEAK = """import sys
from dicast.cli import run
run(sys.argv[1:])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""


def speed():
    """The command from the file to the report, in a new process. evalica gets arrays in memory."""
    import evalica

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for sizes in (
            (20, 2000, 5, 2),
            (200, 10**6, 1000, 1),
            (200, 10**6, 1000, 4),
            (10**5, 4 * 10**5, 1000, 1),
        ):
            (table := many(*sizes)).write_csv(path := Path(scratch, "pairs.csv"))
            line = [
                sys.executable,
                "-c",
                PEAK,
                "rank",
                path,
                "--quiet",
                "--out",
                Path(scratch, "out"),
            ]
            began = time.perf_counter()
            done = subprocess.run(line, check=True, capture_output=True)
            cost = f"{time.perf_counter() - began:.1f}", int(done.stdout) // 1024
            rows.append([*sizes, *cost, b"warning: The chain" not in done.stderr])
            if sizes[1:] == (10**6, 1000, 1):
                winners = [
                    evalica.Winner.X if x == "left" else evalica.Winner.Y for x in table["label"]
                ]
                given = (
                    evalica.bradley_terry,
                    table["left"].to_list(),
                    table["right"].to_list(),
                    winners,
                )
                options = {"n_resamples": 100, "bootstrap_method": "percentile", "random_state": 0}
                peer = seconds(partial(evalica.bootstrap, *given, **options))
    print_table(
        ["contestants", "verdicts", "raters", "an item", "seconds", "MB", "converged"], rows[1:]
    )
    print(f"evalica with 100 bootstrap rounds, on the first: {peer:.1f} seconds")


def main():
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", default="real,cover,speed")
    parser.add_argument("--draws", type=int, default=20)
    options = parser.parse_args()
    parts = {
        "real": lambda: real(options.data, options.draws),
        "cover": lambda: cover(options.draws),
        "speed": speed,
    }
    for part in options.parts.split(","):
        parts[part]()


if __name__ == "__main__":
    main()
