"""What the tests of clusters and checkpoints share."""

import itertools
import time

import numpy as np
import pytest

import dicast
from dicast._data import ratings as ratings_module
from dicast._engine.serialization import serialize
from dicast.models import IdBCC
from dicast.models._registry import MODELS

MADE = dicast.simulate(items=120, raters=8, classes=2, per_item=5, strength=3)
GOLD = dict(MADE.truth.head(20).iter_rows())
FEATURES = (
    np.random.default_rng(0).normal(MADE.truth.sort("item")["truth"].to_numpy(), 1, (3, 120)).T
)
EVERY_MODEL = [
    *(name for name, kind in MODELS.items() if not kind.needs_features),
    pytest.param(IdBCC(interactions=True, concentration=0.2), id="interactions"),
    pytest.param(IdBCC.paper(), id="paper"),
]


def in_blocks(monkeypatch, size=110):
    """Six of `MADE`."""
    monkeypatch.setattr(ratings_module, "BLOCK_SIZE", size)


def assert_identical(one, other):
    """Two results agree to the last bit."""
    assert one.summary == other.summary
    assert one.labels.equals(other.labels)
    assert one.raters.equals(other.raters)
    first, second = (serialize(result._with_items.posterior).arrays for result in (one, other))
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def at_call(monkeypatch, owner, name, number, action):
    """Do `action` just after the `number`th call of a method. The list says if it was done."""
    calls, method, done = itertools.count(1), getattr(owner, name), []

    def wrapped(*arguments, **options):
        outcome = method(*arguments, **options)
        if next(calls) == number:
            done.append(True)
            action()
        return outcome

    monkeypatch.setattr(owner, name, wrapped)
    return done


def eventually(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def kill_a_worker(cluster):
    process = next(process for process in cluster.workers if process.poll() is None)
    process.kill()
    process.wait()


def replace_the_worker(cluster):
    eventually(lambda: len(cluster._scheduler.running) < 2)
    cluster.add_workers(1)


def partitioned(frame, folder, files=5):
    """Rows in a random order, so that every file has some of most items."""
    folder.mkdir()
    rows = frame.sample(fraction=1, shuffle=True, seed=0)
    for number in range(files):
        rows.gather_every(files, number).write_parquet(folder / f"part-{number}.parquet")
    return folder


def thorough(value):
    return pytest.param(*getattr(value, "values", [value]), marks=pytest.mark.thorough)
