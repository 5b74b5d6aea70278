"""Fits whose ratings stay on a cluster's workers."""

import sys
from functools import partial

import numpy as np
import pytest
from running import (
    GOLD,
    MADE,
    assert_identical,
    at_call,
    in_blocks,
    kill_a_worker,
    partitioned,
    replace_the_worker,
    thorough,
)
from support import fit_quietly

import dicast
from dicast._distributed import chains
from dicast._distributed.connection import connected
from dicast._engine import chain, checkpoint, serialization
from dicast._io.formats import sources
from dicast._utils.partitions import map_partitions, reduce_partitions
from dicast.cli import run
from dicast.models import IdBCC

pytest.importorskip("distributed")

from dicast._distributed import shards
from dicast._distributed.tasks import Cluster
from dicast._distributed.worker import pickled

SHORT = {"model": "ibcc", "chains": 2, "sweeps": 12}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    in_blocks(monkeypatch, 75)
    monkeypatch.setattr(chains, "RESEND_ITERATIONS", 5)
    return partitioned(MADE.ratings, tmp_path / "parts")


def sent(workers, partitions):
    return shards.Shards.from_tasks(
        workers, len(partitions), lambda a, b: (partial(list, partitions[a:b]), [])
    )


@pytest.mark.parametrize("count", [thorough(1), 21])
def test_sums_round_as_they_do_on_one_machine(count, cluster, monkeypatch):
    monkeypatch.setattr("dicast._distributed.tasks._FAN_IN", 2)
    monkeypatch.setattr(shards, "_MOST_PARTITIONS", 3)
    partitions = list(np.random.default_rng(0).normal(size=(count, 50)))
    with connected(cluster.address, 1) as workers:
        remote = map_partitions(np.multiply, sent(workers, partitions), range(1, count + 1))
        local = map_partitions(np.multiply, partitions, range(1, count + 1))
        np.testing.assert_array_equal(reduce_partitions(remote), reduce_partitions(local))
        np.testing.assert_array_equal([remote[-1], *remote[::-3]], [local[-1], *local[::-3]])


@pytest.mark.parametrize(
    "model",
    ["dawid-skene", thorough("ibcc"), thorough("pooled"), IdBCC(concentration=0.5), "auto"],
    ids=lambda model: getattr(model, "name", model),
)
def test_a_sharded_fit_is_the_local_one(model, folder, cluster, monkeypatch):
    options = SHORT | {"model": model, "gold": GOLD, "families": [[0, 1]]}
    local = fit_quietly(folder, **options)
    assert len(local._fit.ratings.blocks) == 8
    monkeypatch.setattr(sources, "_read_file", lambda _: pytest.fail("The client read a file."))
    assert_identical(fit_quietly(folder, scheduler=cluster.address, **options), local)


@pytest.mark.thorough
def test_the_command_writes_the_same_tables(folder, cluster, tmp_path, capfd):
    command = ["fit", str(folder), "--chains", "1", "--sweeps", "6", "--no-report", "--out"]
    assert run([*command, str(tmp_path / "local")]) == 0
    said = capfd.readouterr().err
    assert run([*command, str(tmp_path / "sharded"), "--scheduler", cluster.address]) == 0
    assert capfd.readouterr().err == said
    for path in set((tmp_path / "local").glob("*.csv")) - {tmp_path / "local" / "rater_pairs.csv"}:
        assert (tmp_path / "sharded" / path.name).read_bytes() == path.read_bytes()
    assert dicast.load(tmp_path / "sharded").labels.equals(dicast.load(path.parent).labels)


def test_no_ratings_reach_the_client_and_a_round_brings_only_counts(cluster, tmp_path, monkeypatch):
    fetched, fetch = [], Cluster.fetch

    def recording(self, futures):
        values = fetch(self, futures)
        fetched.append(len(pickled(values)))
        return values

    monkeypatch.setattr(Cluster, "fetch", recording)
    monkeypatch.setattr(sources, "_read_file", lambda _: pytest.fail("The client read a file."))
    sizes = []
    for copies in (1, 400):
        ratings = MADE.ratings[np.tile(np.arange(600), copies)]
        folder = partitioned(ratings, tmp_path / str(copies))
        in_blocks(monkeypatch, 75 * copies)
        monkeypatch.setattr("dicast._api.fitting.keep_sharded", lambda *_: sys.exit())
        with pytest.raises(SystemExit):  # before the report asks for the few items that it shows
            fit_quietly(folder, scheduler=cluster.address, repeats="keep", **SHORT | {"chains": 1})
        sizes.append((sum(fetched), np.median(fetched)))
        fetched.clear()
    (few, usual), (many, usual_of_many) = sizes
    assert many < 1.2 * few < len(ratings) / 2
    assert usual == usual_of_many < 1500


def test_a_killed_worker_changes_nothing(folder, cluster, monkeypatch):
    options = SHORT | {"model": "pooled"}
    local = fit_quietly(folder, **options)
    killed = at_call(monkeypatch, chain, "advance", 16, lambda: kill_a_worker(cluster))
    try:
        assert_identical(fit_quietly(folder, scheduler=cluster.address, **options), local)
    finally:
        replace_the_worker(cluster)
    assert killed


def test_the_scheduler_forgets_old_rounds(folder, cluster, monkeypatch):
    known, advance = [], chain.advance

    def recording(*arguments):
        known.append(sum("round" in key for key in list(cluster._scheduler.tasks)))
        return advance(*arguments)

    options = SHORT | {"chains": 1, "sweeps": 40}
    local = fit_quietly(folder, **options)
    monkeypatch.setattr(chain, "advance", recording)
    assert_identical(fit_quietly(folder, scheduler=cluster.address, **options), local)
    # Without forgetting, each round would add two tasks.
    assert min(known[-5:]) < min(known[5:10]) + 8


def test_a_sharded_fit_resumes_there_or_here(folder, cluster, tmp_path, monkeypatch):
    options = SHORT | {"model": IdBCC(concentration=0.5), "sweeps": 8}
    local = fit_quietly(folder, **options)
    options |= {"checkpoint": tmp_path / "kept", "resume": True}
    for writes in (5, 6):
        with monkeypatch.context() as patch:
            patch.setattr(checkpoint, "EVERY_SECONDS", 0)
            patch.setattr(checkpoint, "_WORK_PER_WRITE", 0)
            at_call(patch, serialization, "write_archive", writes, sys.exit)
            with pytest.raises(SystemExit):
                fit_quietly(folder, scheduler=cluster.address, **options)
    too_many = at_call(monkeypatch, chain, "advance", 6, lambda: None)
    assert_identical(fit_quietly(folder, **options), local)
    assert not too_many


@pytest.mark.thorough
def test_the_sharded_sampler_has_the_exact_posterior(cluster, monkeypatch):
    from models.idbcc import test_enumeration as exact

    exact.fixed_raters.__wrapped__(monkeypatch)
    split = exact.split
    with connected(cluster.address, 1) as workers:
        monkeypatch.setattr(exact, "split", lambda *given: sent(workers, split(*given)))

        def advance(*arguments):
            raters, items = chain.advance(*arguments)
            return chain.State(raters, list(items))

        monkeypatch.setattr(exact, "advance", advance)
        assert exact.largest_z_score(2_000, blocks=2) < 4
