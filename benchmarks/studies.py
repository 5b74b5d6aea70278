"""Drift in simulations, diagnostic figures on public studies, and the cover of agreement.

    uv run python benchmarks/studies.py DATA [--parts drift,published,cover] [--draws 100]

DATA holds the folder crowd.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, short

import dicast

STEADY = np.repeat([[0.9], [0.9], [0.97], [0.85], [0.8], [0.6]], 4, axis=1)  # rater x week
HARDER = np.array([1, 1, 0.8, 0.55])  # what is left of each rater's lead over chance
# The anaesthetists' 45 patients in Pullin, Gurrin and Vukcevic's paper on the R package rater.
PUBLISHED = "132222132242121111222222112111131223223111212"
TRUE_SETS = ("rte", "sp", "bird", "zencrowd", "product")  # with two classes and a truth


def fit(ratings, **options):
    return dicast.fit(ratings, threads=1, progress=False, **options)


def weekly(accuracy, classes, seed):
    """Each item has three raters, and each rater about 100 items a week."""
    rng, (raters, weeks) = np.random.default_rng(seed), accuracy.shape
    items = 100 * raters * weeks // 3
    item, rater = (
        np.repeat(np.arange(items), 3),
        rng.random((items, raters)).argsort()[:, :3].ravel(),
    )
    week = item * weeks // items
    slip = (rng.random(len(item)) > accuracy[rater, week]) * rng.integers(1, classes, len(item))
    label = (rng.integers(classes, size=items)[item] + slip) % classes
    return pl.DataFrame({"item": item, "rater": rater, "label": label, "week": week + 1})


def drift(_, draws):
    rows = []
    for classes, ease, falls in [(2, 1, 0), (2, HARDER, 0), (2, 1, 1), (4, HARDER, 0), (4, 1, 1)]:
        accuracy, found = 1 / classes + (STEADY - 1 / classes) * ease, []
        accuracy[0, 3] = 0.5 if falls else accuracy[0, 3]
        for seed in range(draws):
            changes = fit(weekly(accuracy, classes, seed), time="week").summary["drift"]
            own = [each["period"] for each in changes if falls and each["rater"] == 0]
            found.append([bool(own), own == [4], (len(changes) - len(own)) / (len(STEADY) - falls)])
        hit, week, alarms = np.mean(found, axis=0)
        case = "one falls" if falls else "items get harder" if np.ndim(ease) else "all steady"
        rows.append([classes, case, *(f"{x:.0%}" * falls for x in (hit, week)), f"{alarms:.1%}"])
    print_table(["classes", "case", "found", "with the right week", "false alarms"], rows)


def published(data, _):
    for model in ("ibcc", "auto"):
        result = fit(data / "crowd" / "caries" / "labels.csv", model=model, positive=2)
        print(f"caries, {model}: prevalence {result.summary['prevalence']}")
        table = result.raters.select(
            "rater", pl.col("^s(ensitiv|pecific)ity.*$").round(2), "problem"
        )
        print_table(table.columns, table.rows())
    for model in ("dawid-skene", "ibcc", "auto"):
        result = fit(data / "crowd" / "anesthesia" / "labels.csv", model=model, repeats="keep")
        same = sum(label == PUBLISHED[int(item) - 1] for item, label in result.labels[:, :2].rows())
        shares = result.class_shares["share"].round(2).to_list()
        print(f"anesthesia, {model}: shares {shares}, {same} of 45 labels as published")


def inside(table, name, truth):
    return ((table[f"{name}_low"] <= truth) & (truth <= table[f"{name}_high"])).to_list()


def cover(data, draws):
    """Agreement on 100 random items against that on all, and raters' figures against the truth."""
    rows = []
    for name in ("caries", "dog", "rte"):
        ratings = pl.read_csv(data / "crowd" / name / "labels.csv")
        true, items, found = (
            fit(ratings, model="majority").summary["agreement"],
            ratings["item"].unique().sort(),
            [],
        )
        for seed in range(draws):
            sample = items.sample(100, with_replacement=True, seed=seed).to_frame().with_row_index()
            own = fit(
                sample.join(ratings, "item").drop("item").rename({"index": "item"}),
                model="majority",
            )
            found.append(
                [
                    x["low"] <= true[k]["estimate"] <= x["high"]
                    for k, x in own.summary["agreement"].items()
                ]
            )
        rows.append([name, *(f"{share:.0%}" for share in np.mean(found, axis=0))])
    print_table(["set", "alpha", "Fleiss' kappa", "AC1"], rows)
    rows, figures = (
        [],
        {"sensitivity": "truth", "specificity": "truth", "ppv": "label", "npv": "label"},
    )
    for gold in (0, 100):
        found = {figure: [] for figure in figures}
        for name in TRUE_SETS:
            ratings, truth = (
                pl.read_csv(data / "crowd" / name / x) for x in ("labels.csv", "truth.csv")
            )
            both, positive = ratings.join(truth, "item"), truth["truth"].max()
            known = truth.sample(min(gold, len(truth) // 2), seed=0) if gold else None
            table = fit(both.drop("truth"), positive=positive, gold=known).raters
            for at, (figure, given) in enumerate(figures.items()):
                own = both.filter((pl.col(given) == positive) == (at % 2 == 0)).group_by("rater")
                true = own.agg(true=(pl.col("label") == pl.col("truth")).mean(), count=pl.len())
                judged = table.join(true.filter(pl.col("count") >= 20), "rater")
                found[figure].append(np.mean(inside(judged, figure, judged["true"])))
        rows.append([gold, *(short(np.mean(each), 2) for each in found.values())])
    print_table(["gold", *figures], rows)


def main():
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (drift, published, cover)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", default=",".join(parts))
    parser.add_argument("--draws", type=int, default=100)
    options = parser.parse_args()
    for name in options.parts.split(","):
        parts[name](options.data, options.draws)


if __name__ == "__main__":
    main()
