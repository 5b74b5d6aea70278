"""Moves the rows of frames among the workers, until each bucket has a range of some key.

The ranges are chosen from a sample of the keys, as in a sample sort.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from dicast._distributed.tasks import Cluster, Future
from dicast._utils.arrays import stable_order

_SAMPLED = 1024  # keys of each frame

Keys = Callable[[pl.DataFrame], pl.Series]


def exchange(
    cluster: Cluster,
    frames: Sequence[Future],
    keys: Keys,
    size: int,
    join: Callable[[int, pl.DataFrame], Any],
) -> list[Future]:
    """`join` of each bucket's number and rows, of which there are about `size`, and never none.

    The buckets are in the order of their `keys`. Within one, rows keep the order of the `frames`.
    """
    samples = cluster.submit("sample", [(partial(_sample, keys), [frame]) for frame in frames])
    bounds = _bounds(pl.concat(cluster.fetch(samples)), size, len(cluster.slots))
    split = partial(_split, keys, bounds)
    splits = cluster.submit("split", [(split, [frame]) for frame in frames])
    # Frames that are already sorted leave most chunks empty, and those are not moved.
    filled = np.array(cluster.fetch(cluster.submit("split", [(_filled, [one]) for one in splits])))
    wanted = np.argwhere(filled.T)  # rows of (bucket, frame)
    takes = [(itemgetter(int(bucket)), [splits[frame]]) for bucket, frame in wanted]
    chunks = cluster.submit("chunk", takes)
    ends = np.searchsorted(wanted[:, 0], np.arange(len(bounds) + 2))
    return cluster.spread(
        "bucket",
        [
            (partial(_joined, join, number), chunks[ends[number] : ends[number + 1]])
            for number in range(len(bounds) + 1)
        ],
    )


def _sample(keys: Keys, frame: pl.DataFrame) -> pl.DataFrame:
    """Some keys, each with the number of rows that it stands for."""
    some = frame.sample(min(len(frame), _SAMPLED), seed=0)
    rows = np.full(len(some), len(frame) / max(len(some), 1))
    return pl.DataFrame({"key": keys(some), "rows": rows}).group_by("key").sum()


def _bounds(sample: pl.DataFrame, size: int, slots: int) -> pl.Series:
    """The first key of each bucket but the first. Every thread gets as many buckets."""
    sample = sample.group_by("key").sum().sort("key")
    rows = sample["rows"].cum_sum().to_numpy()
    count = slots * -(-round(rows[-1]) // (size * slots))
    places = np.searchsorted(rows, np.linspace(0, rows[-1], count + 1)[1:-1], "right")
    return sample["key"].gather(np.unique(places[places > 0]))


def _split(keys: Keys, bounds: pl.Series, frame: pl.DataFrame) -> list[pl.DataFrame]:
    bucket = bounds.search_sorted(keys(frame), "right").to_numpy()
    order = stable_order(bucket, len(bounds) + 1)
    ends = np.bincount(bucket, minlength=len(bounds) + 1).cumsum()
    return [frame[rows] for rows in np.split(order, ends[:-1])]


def _filled(chunks: list[pl.DataFrame]) -> list[bool]:
    return [len(chunk) > 0 for chunk in chunks]


def _joined(join: Callable[[int, pl.DataFrame], Any], number: int, *chunks: pl.DataFrame) -> Any:
    return join(number, pl.concat(chunks, how="diagonal_relaxed", rechunk=True))
