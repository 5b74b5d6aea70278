"""A fit that keeps only a digest of its ratings gives the results of one that keeps them all."""

from itertools import pairwise
from pathlib import Path

import h5netcdf
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import fit_quietly

import dicast
from dicast._analysis import digest, findings
from dicast._analysis.findings import digest_ratings
from dicast._data.ratings import partition_edges
from dicast._data.sharded import ShardedRatings
from dicast._report import page

STORED = Path(__file__).parents[1] / "fixtures" / "format-3" / "sharded"


def sharded(result):
    ratings, posterior, _ = result._fit
    cuts = partition_edges(ratings.start, 3)
    shards = [ratings.partition(*ends).by_rating for ends in pairwise(cuts)]
    in_shards = ratings.convert(ShardedRatings, shards=shards, shard_edges=cuts)
    return dicast.Result(result._fit._replace(ratings=digest_ratings(in_shards, posterior)))


def reopened(result, folder):
    result.save(folder / "fit.nc")
    return dicast.load(folder)


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr(page, "_image", lambda draw: "")


def test_all_results_are_those_of_a_local_fit(fitted, simulated, tmp_path):
    ratings = fitted._fit.ratings
    label = fitted._fit.posterior.labels.classes[:, 0]
    gold = np.where(np.arange(len(ratings.items)) % 25, -1, label).astype(np.int32)
    local = dicast.Result(fitted._fit._replace(ratings=ratings.with_item_columns(gold=gold)))
    found = reopened(sharded(local), tmp_path)
    assert len(found._fit.ratings.kept_rows) < len(ratings) / 2
    for name in ("labels", "raters", "confusions", "class_shares", "latent_features"):
        assert_frame_equal(getattr(found, name), getattr(local, name), rel_tol=1e-9)
    assert found.summary == local.summary | {
        "krippendorff_alpha": pytest.approx(local.summary["krippendorff_alpha"])
    }
    assert local._findings.digest.labels.overturned[0] > 0
    assert found.report() == local.report()
    splits = [each.abstain(0.99, truth=simulated.truth) for each in (found, local)]
    assert splits[0][2:] == splits[1][2:]
    assert_frame_equal(*(each.predict(simulated.ratings[:24]) for each in (found, local)))


def test_a_digest_may_keep_no_rating_and_recalls_that_nothing_was_checked(tmp_path):
    local = fit_quietly([[1] * 9] * 6, model="majority")
    found = reopened(sharded(local), tmp_path)
    assert len(found._fit.ratings.kept_rows) == 0
    assert found.report() == local.report()
    assert "nothing can be learned" in found._findings.digest.uninformative


def test_what_needs_all_the_ratings_says_so(ratings_file):
    with pytest.raises(dicast.InputError, match="needs all the ratings"):
        dicast.load(STORED).next()
    with pytest.raises(dicast.InputError, match="needs all the ratings"):
        fit_quietly(ratings_file, start=STORED)


def test_a_stored_fit_of_format_3_opens_whole():
    """Users have files like this one. Never write it again."""
    result = dicast.load(STORED)
    for name in ("labels", "raters", "confusions"):
        expected = pl.read_csv(STORED / f"{name}.csv")
        added = ["difference", "difference_low", "difference_high"] if name == "raters" else []
        assert_frame_equal(getattr(result, name).drop(added), expected, check_dtypes=False)
    assert result.summary["counts"]["ratings"] == 400 > len(result._fit.ratings.kept_rows)
    assert "of 10 gold items right" in result.report()


def test_a_code_out_of_range_is_damage(tmp_path):
    (path := tmp_path / "fit.nc").write_bytes((STORED / "fit.nc").read_bytes())
    with h5netcdf.File(path, "a") as file:
        file["digest_compared_code_rater"][0] = 99
    with pytest.raises(dicast.InputError, match="damaged"):
        dicast.load(path)


def test_saving_on_threads_counts_the_confusions_once_and_writes_the_same(
    fitted, tmp_path, monkeypatch
):
    calls, count = [], digest.Confusions.of
    monkeypatch.setattr(digest.Confusions, "of", lambda *given: calls.append(1) or count(*given))
    monkeypatch.setattr(findings, "BLOCK_SIZE", 100)
    for threads in (1, 2):
        dicast.Result(fitted._fit, threads=threads).save(tmp_path / str(threads))
    assert len(calls) == 2
    for name in ("report.html", "confusions.csv", "labels.csv"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()
