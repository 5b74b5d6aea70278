"""A sharded fit's items stay on the workers, and then in files, for all that is done with it."""

import gc
import pickle
import shutil
import sys
import tempfile
from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal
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
from dicast._analysis import shortlist
from dicast._api import planning
from dicast._engine import checkpoint, serialization
from dicast.cli import run
from dicast.models.auto import matrices

pytest.importorskip("distributed")

from dicast._distributed import output, shuffle
from dicast._distributed.tasks import Cluster
from dicast._distributed.worker import pickled

ROWS = MADE.ratings.with_columns(text=pl.format("Text {}", "item"))
PICKED = dict(MADE.truth.tail(5).iter_rows())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    in_blocks(monkeypatch, 75)
    monkeypatch.setattr(shuffle, "BUCKET_SIZE", 160)
    monkeypatch.setattr(output, "PART_ROWS", 40)
    return partitioned(ROWS, tmp_path / "parts")


def both(folder, cluster, **options):
    options = {"sweeps": 6} | options
    return fit_quietly(folder, scheduler=cluster.address, **options), fit_quietly(folder, **options)


def test_the_workers_write_the_labels_and_the_folder_has_the_whole_fit(folder, cluster, tmp_path):
    command = ["fit", str(folder), "--sweeps", "6", "--quiet", "--out"]
    local, out = tmp_path / "local", folder / "sharded"
    assert run([*command, str(local)]) == 0
    for _ in range(2):  # the second time, the first result is among the ratings, and is replaced
        assert run([*command, str(out), "--scheduler", cluster.address]) == 0
    assert len(list((out / "labels.parquet").glob("part-*.parquet"))) == 4
    assert not list(tmp_path.rglob(".*"))
    labels = dicast.load(local).labels
    assert_frame_equal(pl.read_parquet(out / "labels.parquet"), labels, check_exact=True)
    for name in ("labels.csv", "raters.csv", "confusions.csv"):
        assert (out / name).read_bytes() == (local / name).read_bytes()
    dicast.load(out).save(tmp_path / "copy")
    assert run([*command, str(out)]) == 0
    assert {path.name for path in out.iterdir()} == {path.name for path in local.iterdir()}
    assert_identical(dicast.load(tmp_path / "copy"), dicast.load(local))


def test_a_result_outlives_its_cluster_and_cleans_up(folder, cluster, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    sharded, local = both(folder, cluster, gold=GOLD)
    assert sharded._fit.ratings.has_sharded_items
    assert sharded.report() == local.report()
    assert sharded.abstain(0.8, truth=MADE.truth)[2:] == local.abstain(0.8, truth=MADE.truth)[2:]
    sharded.save(tmp_path / "alone.nc")
    sharded.save(tmp_path / "sheets", format="xlsx", report=False)
    kept = pickle.dumps(sharded)
    assert list((tmp_path / "temporary").glob(".dicast-*"))
    del sharded
    gc.collect()
    assert not list((tmp_path / "temporary").glob(".dicast-*"))
    assert (tmp_path / "sheets" / "labels.xlsx").is_file()
    stored = [dicast.load(tmp_path / name) for name in ("alone.nc", "sheets")]
    for again in (pickle.loads(kept), *stored):
        assert_frame_equal(again.labels, local.labels)
        assert again.report() == local.report()
    with pytest.raises(dicast.InputError, match="keep the result as a folder"):
        stored[0].next()


def test_lost_or_changed_shards_are_named_and_the_report_needs_none(folder, cluster, tmp_path):
    result, _ = both(folder, cluster)
    result.save(out := tmp_path / "out")
    first, second = sorted((out / "shards").glob("items-*"))[:2]
    first.unlink()
    shutil.copyfile(second, first)
    with pytest.raises(dicast.InputError, match=r"items-00000\.arrow' is missing, damaged or of"):
        dicast.load(out).next()
    shutil.rmtree(out / "shards")
    assert dicast.load(out).report() == result.report()
    for use in (lambda found: found.labels, lambda found: found.save(tmp_path / "copy")):
        with pytest.raises(dicast.InputError, match="Restore that folder"):
            use(dicast.load(out))


def test_workers_that_cannot_write_there_send_their_files(folder, cluster, tmp_path, monkeypatch):
    def misdirected(function, *given):
        if function in (output._write_partition, output._write_part):
            given = (tmp_path / "nowhere",)
        return partial(function, *given)

    monkeypatch.setattr(output, "partial", misdirected)
    sharded, local = both(folder, cluster)
    sharded.save(tmp_path / "out")
    assert_frame_equal(pl.read_parquet(tmp_path / "out" / "labels.parquet"), local.labels)
    assert_identical(sharded, local)


def test_what_the_client_fetches_does_not_grow_with_the_items(cluster, tmp_path, monkeypatch):
    fetched, fetch = [], Cluster.fetch

    def recording(self, futures):
        values = fetch(self, futures)
        fetched[-1] += len(pickled(values))
        return values

    monkeypatch.setattr(Cluster, "fetch", recording)
    monkeypatch.setattr(matrices, "_TOLERANCE", 0)
    monkeypatch.setattr(checkpoint, "EVERY_SECONDS", 0)
    for items in (12_000, 120_000):
        made = dicast.simulate("ibcc", items=items, raters=6, classes=2, per_item=3)
        folder = partitioned(made.ratings, tmp_path / str(items))
        in_blocks(monkeypatch, items)
        fetched.append(0)
        options = {"gold": made.truth.head(30), "sweeps": 4, "checkpoint": tmp_path / "kept"}
        result = fit_quietly(folder, scheduler=cluster.address, **options)
        result.save(tmp_path / f"out-{items}")
        assert "_with_items" not in vars(result)
    assert fetched[1] - fetched[0] < 108_000 / 4  # a quarter of a byte for each further item


@pytest.mark.parametrize("model", ["auto", thorough("ibcc")])
def test_groups_are_those_of_a_local_fit(model, cluster, tmp_path, monkeypatch):
    in_blocks(monkeypatch, 75)
    rows = ROWS.with_columns(system=pl.col("item") % 3, question=pl.col("item") // 3)
    options = {"model": model, "group": "system", "gold": GOLD, "sweeps": 12}
    sharded, local = both(partitioned(rows, tmp_path / "parts"), cluster, **options)
    assert sharded._shards is not None
    assert sharded.summary["groups"]["paired_by"] == "question"
    assert_identical(sharded, local)
    assert_frame_equal(sharded.next(5).leader_gold, local.next(5).leader_gold)
    more = {"selected_gold": PICKED, "model": model, "sweeps": 12}
    again = fit_quietly(None, start=sharded, scheduler=cluster.address, **more)
    assert_identical(again, fit_quietly(None, start=local, **more))


@pytest.mark.parametrize("model", ["auto", thorough("dawid-skene")])
def test_the_plan_is_that_of_a_local_fit(model, folder, cluster, tmp_path):
    sharded, local = both(folder, cluster, gold=GOLD, model=model)
    sharded.save(tmp_path / "out", report=False)
    plans = (each.next(30, per_rater=5) for each in (dicast.load(tmp_path / "out"), local))
    for ours, theirs in zip(*plans, strict=True):
        assert_frame_equal(ours, theirs)


def test_a_plan_from_a_shortlist_gains_as_much(cluster, tmp_path, monkeypatch):
    made = dicast.simulate("ibcc", items=3000, raters=12, classes=3, per_item=3)
    in_blocks(monkeypatch, 2000)
    sharded, local = both(partitioned(made.ratings, tmp_path / "parts"), cluster)
    for module in (shortlist, planning):
        monkeypatch.setattr(module, "SPARE", 50)
    sizes, promising = [], planning.promising_items
    monkeypatch.setattr(
        planning, "promising_items", lambda *x: sizes.append(len(found := promising(*x))) or found
    )
    ours, theirs = (each.next(40, random_gold=20) for each in (sharded, local))
    assert sizes[0] < 700
    assert ours.ratings["gain"].sum() == pytest.approx(theirs.ratings["gain"].sum(), rel=0.01)
    assert (
        ours.ratings.cast(pl.String)
        .join(made.ratings.cast(pl.String), ["item", "rater"])
        .is_empty()
    )
    assert (ours.random_gold["item"].n_unique(), len(ours.disputed)) == (20, 10)


NEW = pl.concat(
    [
        MADE.ratings.head(40).with_columns(label=1 - pl.col("label")),
        MADE.ratings.tail(90).with_columns(pl.col("item") + 9, pl.col("rater") + 3),
        MADE.ratings.head(3),
    ],
    how="vertical_relaxed",
)


@pytest.mark.parametrize("new", ["partitioned", "frame", "none", thorough("another class")])
def test_going_on_from_a_sharded_fit_stays_sharded(new, folder, cluster, tmp_path):
    sharded, local = both(folder, cluster, gold=GOLD, families=[[1, 2]])
    sharded.save(tmp_path / "out", report=False)
    sources = {
        "partitioned": partitioned(NEW, tmp_path / "new"),
        "frame": NEW,
        "another class": NEW.with_columns(pl.col("label") - 1),
    }
    go_on = partial(fit_quietly, sources.get(new), selected_gold=PICKED, sweeps=6)
    found, expected = go_on(start=tmp_path / "out", scheduler=cluster.address), go_on(start=local)
    assert found._fit.ratings.has_sharded_items
    assert_identical(found, expected)
    assert found.report() == expected.report()
    assert_identical(go_on(start=tmp_path / "out"), expected)


@pytest.mark.thorough
def test_new_ratings_with_times_are_joined_on_the_client(folder, cluster):
    (sharded, local), options = both(folder, cluster), {"time": "week", "sweeps": 6}
    new = NEW.with_columns(week=1)
    with pytest.warns(dicast.DicastWarning) as said:
        found = dicast.fit(new, start=sharded, scheduler=cluster.address, **options)
    assert "read on this machine" in str(said[0].message)
    assert_identical(found, fit_quietly(new, start=local, **options))


@pytest.mark.parametrize("stage", ["fitting", thorough("writing"), thorough("reading")])
def test_a_worker_killed_at_any_stage_changes_nothing(
    stage, folder, cluster, tmp_path, monkeypatch
):
    calls = {
        "reading": (shuffle, "exchange", 1),
        "fitting": (matrices, "_step", 3),
        "writing": (output, "_collect", 1),
    }
    local = fit_quietly(folder, gold=GOLD, sweeps=6)
    killed = at_call(monkeypatch, *calls[stage], lambda: kill_a_worker(cluster))
    try:
        found = fit_quietly(folder, scheduler=cluster.address, gold=GOLD, sweeps=6)
    finally:
        replace_the_worker(cluster)
    assert killed
    assert_identical(found, local)
    found.save(tmp_path / "out", report=False)
    assert_frame_equal(pl.read_parquet(tmp_path / "out" / "labels.parquet"), local.labels)


def test_a_checkpoint_without_items_resumes_there_or_here(folder, cluster, tmp_path, monkeypatch):
    local = fit_quietly(folder, sweeps=6)
    options = {"sweeps": 6, "checkpoint": tmp_path / "kept", "resume": True}
    for scheduler in (cluster.address, None):
        with monkeypatch.context() as patch:
            patch.setattr(checkpoint, "EVERY_SECONDS", 0)
            patch.setattr(checkpoint, "_WORK_PER_WRITE", 0)
            at_call(patch, serialization, "write_archive", 3, sys.exit)
            with pytest.raises(SystemExit):
                fit_quietly(folder, scheduler=cluster.address, **options)
        (path,) = (tmp_path / "kept").iterdir()
        assert all(len(x) < 10 for x in serialization.read_archive(path).arrays if x.ndim)
        assert_identical(fit_quietly(folder, scheduler=scheduler, **options), local)
