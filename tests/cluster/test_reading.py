"""Partitioned Parquet, as the workers read it and as one machine does."""

import numpy as np
import polars as pl
import pytest
from running import FEATURES, MADE, assert_identical, in_blocks, partitioned, thorough
from support import fit_quietly

import dicast
from dicast._api.inputs import Inputs
from dicast._api.sharded_fits import read_sharded
from dicast._data.sharded import ShardedRatings
from dicast._distributed.connection import connected
from dicast._io.options import Layout
from dicast.models import Auto

_rng = np.random.default_rng(0)
UNTIDY = pl.DataFrame(
    {
        "task": _rng.choice([f"{gap}q{n}" for n in range(60) for gap in ("", " ")], 500),
        "worker": _rng.choice(["ann", "bob", "bob ", "Zoë", "Zoe\u0308", "di"], 500),
        "answer": _rng.choice(["yes", "Yes.", "no", "no", "skip", ""], 500),
        "text": _rng.choice(["", "one", "two", "three"], 500),
    }
)


@pytest.fixture(autouse=True)
def several_buckets(monkeypatch):
    monkeypatch.setattr("dicast._distributed.shuffle.BUCKET_SIZE", 100)


@pytest.fixture(scope="module")
def workers(cluster):
    with connected(cluster.address, 1) as workers:
        yield workers


def read_both_ways(workers, source, classes=None, repeats=None, layout=None, **known):
    inputs = Inputs(source, layout or Layout(), classes, repeats, **known)
    here, there = [], []
    local = inputs.read(here.append, progress=False)
    sharded = read_sharded(inputs, Auto(), workers, None, there.append, progress=False)
    assert isinstance(sharded.ratings, ShardedRatings)
    assert (there, sharded.description) == (here, local.description)
    ratings = sharded.ratings.with_items_here()
    for name in ("classes", "appearance", "ordered", "edges", "per_rater", "per_class"):
        np.testing.assert_equal(getattr(ratings, name), getattr(local.ratings, name), name)
    assert (ratings.attributes, ratings.grouped_by) == (
        local.ratings.attributes,
        local.ratings.grouped_by,
    )
    for group in ("by_item", "by_rater"):  # only the order of the positions matters
        ours, theirs = (vars(getattr(x, group)) | {"position": 0} for x in (ratings, local.ratings))
        np.testing.assert_equal(ours, theirs)
    np.testing.assert_equal(list(sharded.ratings.blocks), local.ratings.blocks)
    return here


@pytest.mark.parametrize("repeats", [None, thorough("keep"), "last"])
def test_untidy_files_give_the_same_codes_and_warnings(repeats, workers, tmp_path, monkeypatch):
    in_blocks(monkeypatch, 40)
    folder = partitioned(UNTIDY, tmp_path / "parts")
    UNTIDY.clear().write_parquet(folder / "part-9.parquet")
    known = {"gold": {"q1": "maybe", "q2": "no"}, "families": [["ann", "di"]]}
    said = read_both_ways(workers, folder, None, repeats, Layout(missing="skip"), **known)
    assert len(said) == (5 if repeats is None else 3)


def test_hive_folders_and_wide_files_by_item(workers, tmp_path, monkeypatch):
    in_blocks(monkeypatch)
    for (rater,), rows in MADE.ratings.group_by("rater"):
        (tmp_path / "hive" / f"rater={rater}").mkdir(parents=True)
        rows.drop("rater").write_parquet(tmp_path / "hive" / f"rater={rater}" / "0.parquet")
    read_both_ways(workers, tmp_path / "hive", classes=[1, 0, 7], ordinal=True)
    wide = MADE.ratings.with_columns(rater=pl.format("judge{}", "rater"))
    wide = wide.pivot("rater", index="item", values="label")
    monkeypatch.chdir(tmp_path)
    wide[:50].write_parquet("a.parquet")
    wide[50:].write_parquet("b.parquet")
    read_both_ways(workers, ["b.parquet", "a.parquet"])


def test_groups_and_further_columns_are_read_on_the_workers(workers, tmp_path, monkeypatch):
    in_blocks(monkeypatch)
    rows = MADE.ratings.with_columns(
        system=pl.when(pl.col("rater") > 0).then(pl.format("s{}", pl.col("item") % 3)),
        question=pl.col("item") // 3,
        comment=pl.format("by {}", "rater"),
    )
    read_both_ways(workers, partitioned(rows, tmp_path / "parts"), group="system")
    torn = rows.with_columns(system=pl.col("rater") > 3)
    inputs = Inputs(partitioned(torn, tmp_path / "torn"), group="system")
    with pytest.raises(dicast.InputError, match=r"in two groups: its 'system' is .* at row \d+ of"):
        read_sharded(inputs, Auto(), workers, None, print, progress=False)


@pytest.mark.parametrize(
    "ids",
    [
        pl.col("item").cast(pl.UInt64) * 2**57,
        thorough(pl.col("item") / 4),
        thorough(pl.col("item") > 50),
    ],
    ids=["past 63 bits", "fractions", "booleans"],
)
def test_ids_keep_their_type(ids, workers, tmp_path):
    folder = partitioned(MADE.ratings.with_columns(ids), tmp_path / "parts")
    read_both_ways(workers, folder, repeats="keep", layout=Layout(item="item"))


@pytest.mark.parametrize("fault", ["undeclared", "nameless", "damaged"])
def test_bad_files_give_the_same_errors(fault, workers, tmp_path):
    rows = UNTIDY.with_columns(
        pl.col("worker").replace("di", None if fault == "nameless" else "di")
    )
    folder = partitioned(rows, tmp_path / "parts")
    if fault == "damaged":
        (folder / "part-3.parquet").write_bytes((folder / "part-3.parquet").read_bytes()[:-9])
    inputs = Inputs(folder, Layout(), ["yes", "no"], None)
    with pytest.raises(dicast.InputError) as local:
        inputs.read(print, progress=False)
    with pytest.raises(dicast.InputError) as sharded:
        read_sharded(inputs, Auto(), workers, None, print, progress=False)
    assert str(sharded.value) == str(local.value)


@pytest.mark.parametrize("reason", ["can be sharded", "probabilities", thorough("features")])
def test_what_cannot_be_sharded_is_read_here_and_says_so(reason, cluster, tmp_path):
    rows, options = MADE.ratings, {"model": "dawid-skene"}
    if reason == "probabilities":
        rows = rows.select("item", "rater", p_0=0.9 - 0.8 * pl.col("label"))
        rows = rows.with_columns(p_1=1 - pl.col("p_0"))
    options |= {"can be sharded": {"model": "majority"}, "features": {"features": FEATURES}}.get(
        reason, {}
    )
    folder = partitioned(rows, tmp_path / "parts")
    with pytest.warns(dicast.DicastWarning) as said:
        result = dicast.fit(folder, scheduler=cluster.address, **options)
    assert "read on this machine" in str(said[0].message)
    assert reason in str(said[0].message)
    assert_identical(result, fit_quietly(folder, **options))


@pytest.mark.parametrize("asked", [{"time": "week"}, {"tags": ";"}])
def test_times_and_tags_are_read_on_the_client(asked, workers, tmp_path):
    folder = partitioned(MADE.ratings.with_columns(week=1), tmp_path / "parts")
    inputs = Inputs(folder, Layout(**asked))
    with pytest.warns(UserWarning, match="since they have t(imes|ags)"):
        assert read_sharded(inputs, Auto(), workers, None, print, progress=False) is None
