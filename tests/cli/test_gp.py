import io
import json

import numpy as np
import polars as pl
import pytest

import dicast
from dicast.cli import run

QUICK = ["--chains", "1", "--warmup", "20", "--draws", "20"]
X = np.random.default_rng(0).normal(size=40)
TABLE = pl.DataFrame(
    {"id": [f"={row}" for row in range(40)], "size": X, "y": np.where(X > 0, "10", "9")}
)


@pytest.fixture
def gp(tmp_path, capsys):
    def command(name, table, *options):
        path = tmp_path / "table.csv"
        path.write_text(table if isinstance(table, str) else table.write_csv())
        status = run(["gp", name, str(path), *QUICK, *map(str, options)])
        return status, *capsys.readouterr()

    return command


def printed(text):
    return pl.read_csv(io.StringIO(text))


def test_classify_writes_a_folder_and_scores_the_rows_that_it_did_not_see(gp, tmp_path):
    table = TABLE.with_columns(split=pl.Series(["train"] * 30 + ["test"] * 10))
    text = table.write_csv(separator=";", decimal_comma=True)
    out = tmp_path / "out"
    status, said, _ = gp("classify", text, "--out", out, "--abstain", 0.1, "--costs", "0,1,1,0")
    assert (status, "on 30 rows of 1 column: 'size'" in said) == (0, True)
    found = pl.read_csv(out / "predictions.csv")
    assert found["item"][0] == "'=0"
    assert (found["decision"].is_null() == (found["confidence"] < 0.9)).all()
    accuracy = (found["label"] == TABLE["y"].cast(int))[30:].mean()
    assert json.loads((out / "gp.json").read_text())["scores"]["accuracy"] == accuracy >= 0.8
    assert (out / "plot.png").read_bytes().startswith(b"\x89PNG")
    np.testing.assert_allclose(
        dicast.gp.load(out).predict_proba(TABLE["size"].to_frame())[:, 0], found["p_10"]
    )


def test_ordinal_predicts_another_table_in_numeric_order(gp, tmp_path):
    (tmp_path / "new.csv").write_text("note,size\na,-1\nb,1\n")
    found = printed(gp("ordinal", TABLE, "--predict", tmp_path / "new.csv")[1])
    assert found.columns == ["row", "label", "expected_grade", "p_9", "p_10"]
    assert found["label"].to_list() == [9, 10]


def test_regress_predicts_held_out_and_blank_rows_and_scores_the_former(gp, tmp_path):
    values = 50 + 10 * np.sin(X) + np.random.default_rng(1).normal(size=40)
    table = TABLE.with_columns(
        y=pl.Series([None, *values[1:]]), split=pl.Series(["train", "test"] * 20)
    )
    options = (
        "--noise",
        "student-t",
        "--kernel",
        "matern52(length=gamma(2))",
        "--out",
        tmp_path / "out",
    )
    status, said, _ = gp("regress", table, *options)
    assert (status, "on 19 rows" in said) == (0, True)
    found = pl.read_csv(tmp_path / "out/predictions.csv")
    ends = found["prediction_low", "latent_low", "prediction", "latent_high", "prediction_high"]
    assert (np.diff(ends.to_numpy()) > 0).all()
    scores = json.loads((tmp_path / "out/gp.json").read_text())["scores"]
    errors = np.abs(found["prediction"].to_numpy() - values)[1::2]
    assert scores["absolute_error"] == pytest.approx(errors.mean())
    assert (errors.mean() < 1.5, scores["coverage"] > 0.7) == (True, True)
    (tmp_path / "new.csv").write_text("size\n0\n")
    found = printed(gp("regress", table, "--predict", tmp_path / "new.csv")[1])
    assert found["prediction"].to_list() == pytest.approx([50], abs=1.5)


def test_intensity_and_volatility(gp):
    found = printed(gp("intensity", TABLE["size"].to_frame(), "--window", "-4,4", "--cells", 8)[1])
    assert found["intensity"].sum() == pytest.approx(40, rel=0.25)
    found = printed(gp("volatility", TABLE, "--columns", "size", "--test", 5)[1])
    assert [found[name].count() for name in ("volatility", "forecast", "log_density")] == [35, 6, 5]


@pytest.mark.parametrize("wild", [999999, -1e300])
def test_one_wild_value_is_named_and_spoils_no_other_row(gp, wild):
    sizes, split = X.copy(), pl.Series(["test"] * 3 + ["train"] * 37)
    sizes[7] = wild
    status, out, said = gp("classify", TABLE.with_columns(size=sizes, split=split))
    assert (status, "at line 9, column 'size'" in said) == (0, True), said
    assert (printed(out)["label"] == TABLE["y"].cast(int)).sum() >= 38


def test_volatility_is_finite_in_any_units(gp):
    found = printed(gp("volatility", pl.DataFrame({"r": X * 1e200}), "--test", 5)[1])
    assert found["volatility"].mean() == pytest.approx(X.std() * 1e200, rel=0.3)
    assert found["log_density"].is_finite().all()


@pytest.mark.parametrize(
    ("name", "table", "options", "message"),
    [
        ("classify", "a,b,y\n1,2,p\n3,NA,q\n", [], "'NA' at line 3, column 'b'"),
        ("classify", "a,b,y\n1,2,p\n,4,q\n", [], "no value at line 3, column 'a'"),
        ("classify", 'a,y\n"1,234",p\n2,q\n', [], "'1,234' at line 2"),
        ("classify", "a,b\n1,2\n", [], "--target"),
        ("classify", TABLE, ["--costs", "0,1,1"], "2 x 2"),
        ("classify", TABLE, ["--target", "size"], "measurements"),
        ("ordinal", "a,y\n1,low\n2,high\n", [], "--classes"),
        ("regress", "a,y\n1,2\n2,high\n", [], "'high' at line 3, column 'y'"),
        ("regress", TABLE, ["--kernel", "periodic(period=0)"], "period must be a positive"),
        ("intensity", "a,b,c\n1,2,3\n", [], "--columns"),
        ("volatility", "0.1\n0.2\n", [], "header"),
        ("volatility", pl.DataFrame({"r": [1e200, *X]}), [], "1e+200 at line 2 "),
        ("volatility", pl.DataFrame({"r": [*X, 1e200]}), ["--test", 2], "1e+200 at line 42 "),
    ],
)
def test_bad_input_exits_with_2(gp, name, table, options, message):
    status, _, said = gp(name, table, *options)
    assert (status, message in said) == (2, True), said
