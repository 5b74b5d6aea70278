"""Time and peak memory against size, beside crowd-kit's Dawid-Skene in the same run.

    uv run --group bench python benchmarks/scale.py [--parts sweep,sizes,shapes,kinds,tiny,later]

It needs Linux and two idle cores. Each fit is a whole `dicast fit --out` process with the defaults,
timed at seed 0 on two cores. Seed 1 follows, on one core where that is soon over. Up to a million
ratings, a time is the lowest of three runs.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from common import for_crowd_kit, peer_iteration, print_table, read_ratings, seconds, short

import dicast
from dicast._engine.chain import Sweep, advance, start
from dicast._engine.run import Run
from dicast._utils.partitions import using_threads

MILLION, PER_ITEM = 1_000_000, 5
WARMUP, ROUNDS, SWEEPS_A_ROUND = 100, 3, 10
# A child's peak starts at its parent's, so a small process stands between.
LAUNCHER = """
import os, sys, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
began = time.perf_counter()
child = os.posix_spawn(sys.executable, [sys.executable, *sys.argv[2:]], os.environ)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - began, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""
PEER = """
import sys, time, pandas
from crowdkit.aggregation import DawidSkene
frame = pandas.read_csv(sys.argv[1]).rename(columns={"item": "task", "rater": "worker"})
def fit(count):
    began = time.perf_counter()
    DawidSkene(n_iter=count, tol=float("-inf")).fit(frame)
    return time.perf_counter() - began
more = int(sys.argv[2])
print((fit(1 + more) - fit(1)) / more)
"""


class Fitted(NamedTuple):
    seconds: float  # on two cores
    speed_up: float | None  # over one
    megabytes: float
    agreement: float
    accuracy: float
    vote: float

    def cells(self):
        speed_up = f"{self.speed_up:.2f}" if self.speed_up else ""
        speed = [f"{self.seconds:.1f}", speed_up, f"{self.megabytes:,.0f}"]
        return [*speed, f"{self.agreement:.2%}", short(self.accuracy), short(self.vote)]


HEADER = ["seconds", "two cores over one", "MB", "two seeds agree", "accuracy", "vote"]


def simulated(ratings, raters=1000, classes=5, model="idbcc"):
    size = {"items": ratings // PER_ITEM, "raters": raters, "classes": classes}
    return dicast.simulate(model, per_item=PER_ITEM, **size)


def process(cores, *arguments, **variables):
    """Any number that it prints last, then its seconds and its peak megabytes."""
    line = [sys.executable, "-c", LAUNCHER, str(cores), *map(str, arguments)]
    variables = os.environ | variables | {"PYTHONDONTWRITEBYTECODE": ""}  # as once installed
    printed = subprocess.run(line, check=True, stdout=subprocess.PIPE, env=variables)
    return [float(x) for x in printed.stdout.split()[-3:] if re.fullmatch(rb"[\d.e-]+", x)]


def command(cores, *arguments, **variables):
    """The seconds and the peak megabytes of one of dicast's commands."""
    return process(cores, "-m", "dicast", *arguments, "--quiet", **variables)[-2:]


def fit(path, cores, *options):
    out = path.parent / "out"
    used = command(cores, "fit", path, "--out", out, *options)
    return *used, pl.read_csv(out / "labels.csv", columns=["item", "label"]).sort("item")["label"]


def measure(made, path, *, alone=False):
    made.ratings.write_csv(path)
    turns = range(3 if len(made.ratings) <= MILLION else 1)
    runs = [(fit(path, 2), fit(path, 1 if alone else 2, "--seed", 1)) for _ in turns]
    (took, peak, first), (again, other_peak, second) = (
        min(own, key=lambda run: run[0]) for own in zip(*runs, strict=True)
    )
    truth = made.truth["truth"]
    votes = made.ratings.group_by("item", "label").len()
    leaders = votes.filter(pl.col("len") == pl.col("len").max().over("item"))
    credit = (pl.col("label") == pl.col("truth")) / pl.len().over("item")
    vote = leaders.join(made.truth, on="item").select(credit.sum()).item() / len(truth)
    scores = (first == second).mean(), (first == truth).mean(), vote
    return Fitted(took, again / took if alone else None, max(peak, other_peak), *scores)


def sizes(path):
    ours, beside = [], []
    for ratings in (MILLION // 10, MILLION, 10 * MILLION):
        found = measure(simulated(ratings), path, alone=ratings <= MILLION)
        iteration, _, peak = process(2, "-c", PEER, path, 10 if ratings <= MILLION else 2)
        ours.append([f"{ratings:,}", *found.cells()])
        ratios = f"{found.seconds / iteration:.0f}", f"{found.megabytes / peak:.2f}"
        beside.append([f"{ratings:,}", f"{iteration:.2f}", f"{peak:,.0f}", *ratios])
    print_table(["ratings", *HEADER], ours)
    header = [
        "ratings",
        "an iteration, seconds",
        "MB",
        "our fit in iterations",
        "our memory over its",
    ]
    print_table(header, beside)


def shapes(path):
    cases = {
        "5 classes and 1,000 raters": partial(simulated, MILLION),
        "1,000 classes": partial(simulated, MILLION, classes=1000, model="glad"),
        "100,000 raters": partial(simulated, MILLION, raters=100_000),
    }
    found = [measure(make(), path) for make in cases.values()]
    rows = [
        [name, *own.cells(), f"{own.seconds / found[0].seconds:.2f}"]
        for name, own in zip(cases, found, strict=True)
    ]
    print_table(["a million ratings, with", *HEADER, "time over the first"], rows)


def tiny(path):
    """300 ratings in a new process, with the cache as it is and with an empty one."""
    simulated(300, raters=6, classes=3).ratings.write_csv(path)
    line = ["fit", path, "--out", path.parent / "out"]
    turns = []
    for turn in range(5):
        cold = command(2, *line, DICAST_CACHE_DIR=str(path.parent / f"cache-{turn}"))
        peer = process(2, "-c", "import crowdkit.aggregation")
        turns.append([each[-2] for each in (command(2, *line), cold, peer)])
    warm, cold, peer = np.median(turns, axis=0)
    rows = [[name, f"{x:.2f}", f"{x / peer:.2f}"] for name, x in (("warm", warm), ("cold", cold))]
    print_table(["a tiny fit", "seconds", f"over importing crowd-kit, {peer:.2f} s"], rows)


def later(path):
    """What is done with a fit of a million ratings, beside that fit. Each is the second run."""
    out, rows = path.parent / "out", []
    commands = {
        "fit": ["fit", path, "--out", out],
        "next": ["next", out, "--count", 100_000, "--per-rater", 5, "--out", out.with_name("plan")],
        "predict": ["predict", out, path, "--out", out.with_name("predicted")],
        "fit --start": ["fit", path, "--start", out, "--out", out.with_name("again")],
    }
    cases = [(1000, 5, "idbcc"), (100_000, 5, "idbcc"), (1000, 1000, "glad")]
    for raters, classes, model in cases:
        simulated(MILLION, raters, classes, model).ratings.write_csv(path)
        used = [[command(2, *line) for _ in range(2)][1] for line in commands.values()]
        rows.append(
            [f"{raters:,}", f"{classes:,}", *(f"{s:.1f} s, {mb:,.0f} MB" for s, mb in used)]
        )
    print_table(["raters", "classes", *commands], rows)


def kinds(path):
    """Groups and scores beside a plain fit. Each is the quicker of two runs."""
    made, rng = simulated(MILLION), np.random.default_rng(0)
    group = pl.col("item") % 1000
    numbers = pl.col("label") + pl.Series(rng.normal(0, 0.5, len(made.ratings))).round(2)
    made.truth.sample(100, seed=0).write_csv(gold := path.with_name("gold.csv"))
    cases = {
        "a plain fit": ("fit", made.ratings),
        "1,000 groups": ("fit", made.ratings.with_columns(system=group), "--group", "system"),
        "scores": ("score", made.ratings.with_columns(numbers)),
        "scores in 1,000 groups": (
            "score",
            made.ratings.with_columns(numbers, system=group),
            "--group",
            "system",
        ),
    }
    rows = []
    for name, (verb, table, *options) in cases.items():
        table.write_csv(path)
        line = [verb, path, "--out", path.parent / "out", "--gold", gold]
        rows.append([name, *min(command(2, *line, *options) for _ in range(2))])
    cells = [
        [name, f"{took:.1f}", f"{took / rows[0][1]:.2f}", f"{peak:,.0f}"]
        for name, took, peak in rows
    ]
    print_table(["a million answers, 100 gold", "seconds", "ratio", "MB"], cells)


def sweeps_beside_peer(raters):
    """Whole sweeps after warm-up, taking turns with the peer so that both meet the same load."""
    table = simulated(MILLION, raters).ratings
    ratings, frame, run = read_ratings(table, print), for_crowd_kit(table), Run()
    chain, stream = dicast.models.IdBCC(hamiltonian=False)._sampler(ratings), partial(run.stream, 0)
    state, number = start(chain, ratings.blocks, run, 0), 0

    def sweep(threads, count=SWEEPS_A_ROUND):
        nonlocal state, number
        with using_threads(threads):
            for _ in range(count):
                state = advance(chain, ratings.blocks, state, Sweep(number, WARMUP), stream)
                number += 1

    def one_round():
        ours = [seconds(partial(sweep, threads)) / SWEEPS_A_ROUND for threads in (1, 2)]
        return *ours, peer_iteration(frame, 4)

    sweep(2, WARMUP)
    rounds = np.array([one_round() for _ in range(ROUNDS)])
    times = [f"{1000 * value:.0f}" for value in np.median(rounds, axis=0)]
    ratios = [f"{value:.2f}" for value in np.median(rounds[:, :2] / rounds[:, 2:], axis=0)]
    return [f"{raters:,}", len(state.raters.active_features().serial), *times, *ratios]


def sweep(_):
    header = ["raters", "features held", "one thread, ms", "two, ms", "an iteration, ms"]
    rows = [sweeps_beside_peer(raters) for raters in (100, 1000)]
    print_table([*header, "ratio on one", "on two"], rows)


def main():
    parts = {part.__name__: part for part in (sweep, sizes, shapes, kinds, tiny, later)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", default=",".join(parts))
    chosen = parser.parse_args().parts.split(",")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ratings.csv")
        for classes in (5, 60):  # compiles
            simulated(2000, 10, classes).ratings.write_csv(path)
            fit(path, 2)
        for name in chosen:
            parts[name](path)


if __name__ == "__main__":
    main()
