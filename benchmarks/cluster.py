"""A sharded fit on a real scheduler and two worker processes, beside the same fit on one thread.

    uv run --extra dask python benchmarks/cluster.py [--millions 2,20] [--parts fits,rounds]

It needs Linux and two idle cores. Bytes are all that crosses the loopback interface, so nothing
else should use that.
"""

import argparse
import logging
import tempfile
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import psutil
from common import print_table
from scale import MILLION, command, simulated

import dicast
from dicast._distributed import chains
from dicast._distributed.connection import LocalCluster
from dicast._engine import chain

FILES = 8
MODELS = [
    dicast.models.DawidSkene(tolerance=0),
    "ibcc",
    "pooled",
    dicast.models.IdBCC(hamiltonian=False),
]
SWEEPS, SKIPPED = 22, 4


def write_ratings(folder, count, raters=1000):
    """In a random order, so that every rating has to be moved to its shard."""
    folder.mkdir(parents=True)
    rows = simulated(count, raters).ratings.sample(fraction=1, shuffle=True, seed=0)
    for number in range(FILES):
        rows.gather_every(FILES, number).write_parquet(folder / f"part-{number}.parquet")


def meters():
    return time.perf_counter(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def peak_megabytes(cluster):
    lines = (Path(f"/proc/{each.pid}/status").read_text() for each in cluster.workers)
    return sum(int(text.split("VmHWM:")[1].split()[0]) for text in lines) / 1024


def whole_fits(folder, cluster, count):
    """Each time is the lower of two runs, which take turns."""
    write_ratings(ratings := folder / "ratings", count)
    local, sharded = (["--format", "parquet", "--out", folder / x] for x in ("local", "sharded"))
    sharded += ["--scheduler", cluster.address]
    runs, sent = [], 0
    for _ in range(2):
        one = command(1, "fit", ratings, *local, "--threads", 1)
        sent = -meters()[1]
        runs.append([one, command(2, "fit", ratings, *sharded)])
        sent += meters()[1]
    (alone, whole), (took, client) = np.min(runs, axis=0)
    ours, theirs = (pl.read_parquet(folder / x / "labels.parquet") for x in ("sharded", "local"))
    assert ours.equals(theirs)
    threads, _ = command(2, "fit", ratings, *local)
    size = sum(path.stat().st_size for path in (folder / "sharded").rglob("*") if path.is_file())
    fitted = [f"{alone:.1f}", f"{threads:.1f}", f"{took:.1f}", f"{alone / took:.2f}"]
    fitted += [f"{x:,.0f}" for x in (whole, client, peak_megabytes(cluster))]
    fitted += [f"{sent / count:.0f}", f"{size / count:.0f}"]
    planned = command(2, "next", folder / "sharded", "--count", 1000, "--out", folder / "plan")
    again = command(2, "fit", "--start", folder / "sharded", *sharded)
    return fitted, [f"{x:,.0f}" for x in (*planned, *again)]


def fits(folder, cluster, millions):
    whole_fits(folder / "compiling", cluster, MILLION // 4)
    counts = [int(float(each) * MILLION) for each in millions.split(",")]
    found = [whole_fits(folder / str(count), cluster, count) for count in counts]
    header = ["one thread, s", "two, s", "two workers, s", "one thread over two workers"]
    header += ["local MB", "client MB", "workers MB", "bytes sent a rating", "bytes stored"]
    later = ["next, s", "its MB", "--start, s", "its client's MB"]
    for part, names in enumerate((header, later)):
        rows = [[f"{count:,}", *own[part]] for count, own in zip(counts, found, strict=True)]
        print_table(["ratings", *names], rows)


def each_round(ratings, model, **options):
    """The median seconds and bytes of a sweep of one chain."""
    marks, advance = [], chain.advance

    def marked(*arguments):
        marks.append(meters())
        return advance(*arguments)

    with patch.object(chain, "advance", marked), patch.object(chains, "RESEND_ITERATIONS", 1000):
        dicast.fit(ratings, model=model, chains=1, sweeps=SWEEPS, progress=False, **options)
    return np.median(np.diff(marks, axis=0)[SKIPPED:], axis=0)


def rounds(folder, cluster, _):
    write_ratings(ratings := folder / "rounds", 4 * MILLION, raters=100)
    rows = []
    for model in MODELS:
        took, sent = each_round(ratings, model, scheduler=cluster.address)
        alone, _ = each_round(ratings, model, threads=1)
        figures = (sent / 1e3, 1e3 * took, 1e3 * alone)
        rows.append([getattr(model, "name", model), *(f"{x:,.0f}" for x in figures)])
    print_table(["model", "kB a sweep", "ms on two workers", "ms on one thread"], rows)


def main():
    parts = {part.__name__: part for part in (fits, rounds)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--millions", default="2,20")
    parser.add_argument("--parts", default=",".join(parts))
    chosen = parser.parse_args()
    warnings.simplefilter("ignore", dicast.DicastWarning)
    logging.disable(logging.INFO)
    with LocalCluster() as cluster, tempfile.TemporaryDirectory() as folder:
        cluster.start(2)
        for name in chosen.parts.split(","):
            parts[name](Path(folder), cluster, chosen.millions)


if __name__ == "__main__":
    main()
