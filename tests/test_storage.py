import json
import sys
from pathlib import Path

import h5netcdf
import numpy as np
import polars as pl
import pytest
import xarray
from polars.testing import assert_frame_equal
from support import fit_quietly

import dicast
from dicast.models._registry import MODELS

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture
def stored(fitted, tmp_path):
    fitted.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_features_survive_and_xarray_opens_the_file(fitted, stored):
    assert fitted.latent_features.width > 1
    assert_frame_equal(dicast.load(stored).latent_features, fitted.latent_features)
    with xarray.open_dataset(stored, engine="h5netcdf") as data:
        assert data.attrs["dicast_format_version"] == 5
        assert data["label_probability"].dims == ("item", "rank")


@pytest.mark.parametrize("labels", [["=é", "猫"], [True, False], [0.5, 2.0], [-1, 2**62]])
def test_names_keep_their_spelling_and_type(tmp_path, labels):
    ratings = pl.DataFrame({"item": ["007", " 7"], "rater": [1, 2], "label": labels})
    fit_quietly(ratings, model="majority").save(tmp_path / "out")
    found = dicast.load(tmp_path / "out").labels
    assert_frame_equal(found.select("item", "label"), ratings.drop("rater"))


def test_a_newer_format_says_to_upgrade(stored):
    with h5netcdf.File(stored, "a") as file:
        file.attrs["dicast_format_version"] = 99
    with pytest.raises(dicast.InputError, match="Upgrade"):
        dicast.load(stored)


def test_a_damaged_file_is_an_input_error(fitted, stored):
    data, number = stored.read_bytes(), fitted.raters["accuracy"].to_numpy()[0].tobytes()
    for damaged in (data[:-999], b"text", data.replace(number, bytes(8))):
        stored.write_bytes(damaged)
        with pytest.raises(dicast.InputError, match="damaged"):
            dicast.load(stored)


def test_save_replaces_a_fit_but_no_other_file(fitted, stored, ratings_file):
    fitted.save(stored)
    with pytest.raises(dicast.InputError, match="not a dicast fit"):
        fitted.save(ratings_file)


@pytest.mark.parametrize("model", ["idbcc", "majority"])
def test_fits_of_format_1_open_whole(model):
    """Users have files like these. Never write them again: add new ones for a new format."""
    folder = FIXTURES / "format-1" / model
    result = dicast.load(folder)
    for table in folder.glob("*.csv"):
        added = ["difference", "difference_low", "difference_high"] * (table.stem == "raters")
        found = getattr(result, table.stem).drop(added)
        assert_frame_equal(found, pl.read_csv(table), check_dtypes=False)
    new = pl.DataFrame({"item": "new", "rater": ["r0", "r1", "r2"], "label": "c1"})
    assert result.predict(new)["label"].to_list() == ["c1"]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-1/*.nc")), ids=lambda path: path.stem)
def test_every_models_fit_of_format_1_predicts_what_it_did(path):
    """Like the fixtures above, these are never written again."""
    expected = pl.read_csv(path.with_name("predictions.csv")).filter(fit=path.stem).drop("fit")
    result = dicast.load(path)
    new = pl.DataFrame(
        {"item": [0, 0, 0, 1, 1], "rater": [0, 1, 2, 3, 4], "label": [1, 1, 0, 0, 2]}
    )
    if path.stem == "kos":  # it has no third class
        new, expected = new.with_columns(pl.col("label").clip(0, 1)), expected.drop("p_2")
    assert_frame_equal(result.predict(new)[expected.columns], expected, abs_tol=0.05)
    assert len(result.raters) == result.summary["counts"]["raters"]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("neural/*.nc")), ids=lambda path: path.stem)
def test_a_neural_fit_of_format_2_predicts_what_it_did_and_needs_no_jax(path, monkeypatch):
    """Nor are these. The second item has no ratings, and the fit has not seen the last rater."""
    monkeypatch.setitem(sys.modules, "jax", None)
    expected = pl.read_csv(path.with_name("predictions.csv")).filter(fit=path.stem).drop("fit")
    new = pl.DataFrame({"item": 0, "rater": [0, 1, 99], "label": [1, 0, 0]})
    with pytest.warns(dicast.DicastWarning, match="not seen 1 rater"):
        found = dicast.load(path).predict(new, features=np.array([[0, 1.0, 0], [0.5, 0, 1]]))
    assert_frame_equal(found[expected.columns], expected, abs_tol=1e-3)


@pytest.mark.parametrize("name", ["gold", "grades", "features", "many-classes"])
def test_a_default_fit_of_format_4_opens_whole_and_predicts_what_it_did(name):
    """Nor are these. "gold" also has a copy, an inverted rater, a rule and a constant rater."""
    folder = FIXTURES / "format-4" / name
    result = dicast.load(folder)
    for table in ("labels", "raters"):
        expected = pl.read_parquet(folder / f"{table}.parquet")
        assert_frame_equal(getattr(result, table)[expected.columns], expected)
    features = {"features": np.array([[0.0], [2.0]])} if name == "features" else {}
    found = result.predict(pl.read_csv(folder / "new.csv"), **features)
    expected = pl.read_parquet(folder / "predictions.parquet")
    assert_frame_equal(found[expected.columns], expected, abs_tol=1e-4)


@pytest.mark.parametrize("name", ["groups", "idbcc", "scores", "comparisons", "sharded"])
def test_a_fit_of_format_5_opens_whole_and_can_be_saved_again(name, tmp_path):
    """Nor are these."""
    folder = FIXTURES / "format-5" / name
    dicast.load(folder).save(tmp_path / "again")
    tables = sorted(folder.glob("*.csv"))
    assert len(tables) >= 3
    for result in map(dicast.load, (folder, tmp_path / "again")):
        for path in tables:
            found = getattr(result, path.stem).select(pl.read_csv(path).columns)
            assert_frame_equal(found, pl.read_csv(path, schema=found.schema))


def test_a_stored_sharded_fit_can_be_planned_for_and_gone_on_from():
    old = dicast.load(FIXTURES / "format-5" / "sharded")
    assert len(old.next(5).ratings) == 5
    assert fit_quietly(None, start=old).summary["counts"] == old.summary["counts"]


def test_a_fit_of_the_earlier_default_can_be_saved_again_and_gone_on_from(tmp_path):
    old = dicast.load(FIXTURES / "format-1" / "auto.nc")
    new = pl.DataFrame({"item": 10**6, "rater": [0, 1, 2], "label": [1, 1, 0]})
    old.save(tmp_path / "fit.nc")
    assert_frame_equal(dicast.load(tmp_path / "fit.nc").predict(new), old.predict(new))
    later = fit_quietly(new, start=old)
    assert len(later.labels) == len(old.labels) + 1
    assert later.summary["typical_accuracy"]["low"] < later.summary["typical_accuracy"]["high"]


def test_every_model_has_a_stored_fit_that_later_releases_must_open():
    """For a new model, add a small fit and its predictions to a folder that a test above reads."""
    kept = set()
    for path in (*FIXTURES.glob("format-1/**/*.nc"), *FIXTURES.glob("neural/*.nc")):
        with h5netcdf.File(path) as file:
            kept.add(json.loads(file.attrs["about"])["model"])
    assert set(MODELS) - kept == set()


def test_codes_out_of_range_and_vast_empty_arrays_are_damage(fitted, stored):
    with h5netcdf.File(stored, "a") as file:
        file["rating_rater"][0] = 10**6
    with pytest.raises(dicast.InputError, match="damaged"):
        dicast.load(stored)
    stored.unlink()
    fitted.save(stored)
    with h5netcdf.File(stored, "a") as file:
        file.dimensions["vast"] = 10**11
        file.create_variable("parameter_vast", ("vast",), float, chunks=(1000,))
    with pytest.raises(dicast.InputError, match="damaged"):
        dicast.load(stored)


def test_unknown_and_absent_keys_about_a_fit_survive_loading_and_saving(fitted, tmp_path):
    fitted.save(path := tmp_path / "fit.nc")
    with h5netcdf.File(path, "a") as file:
        about = {"later": [1], **json.loads(file.attrs["about"])}
        del about["input"]
        file.attrs["about"] = json.dumps(about)
    dicast.load(path).save(tmp_path / "again.nc")
    summary = dicast.load(tmp_path / "again.nc").summary
    assert list(summary.items())[: len(about)] == list(about.items())
    assert "input" not in summary
