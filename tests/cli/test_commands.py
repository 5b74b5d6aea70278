import csv
import gzip
import io
import json
import os
import re
import signal
import subprocess
import sys

import polars as pl
import pytest
from support import SHARED, needs_shared

from dicast.cli import run
from dicast.models._registry import MODELS

QUICK = ["--chains", "2", "--sweeps", "200", "--no-report"]
PROCESS = [sys.executable, "-B", "-m", "dicast"]
VOTE = ["--model", "majority", "--no-report"]


def dicast(*arguments):
    return run([str(argument) for argument in arguments])


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_simulate_fit_and_predict(tmp_path, capsys):
    made, out, new = tmp_path / "made", tmp_path / "out", tmp_path / "new"
    sizes = ["--items", 50, "--raters", 6, "--classes", 3, "--per-item", 5]
    assert dicast("simulate", "idbcc", *sizes, "--out", made) == 0
    assert list(rows(made / "truth.csv")[0]) == ["item", "truth"]
    options = [
        "--model",
        "idbcc",
        "--set",
        "concentration=0.5",
        "--set",
        "class-shares=equal",
        "--seed",
        3,
    ]
    assert dicast("fit", made / "ratings.csv", "--out", out, *QUICK[:-1], *options) == 0
    assert "250 ratings of 50 items by 6 raters" in capsys.readouterr().out
    assert set(snapshot(out)) == {
        "labels.csv",
        "raters.csv",
        "confusions.csv",
        "latent_features.csv",
        "items.csv",
        "rater_pairs.csv",
        "summary.json",
        "fit.nc",
        "report.html",
    }
    assert list(rows(out / "labels.csv")[0]) == ["item", "label", "confidence", "p_0", "p_1", "p_2"]
    assert list(rows(out / "raters.csv")[0])[:5] == [
        "rater",
        "ratings",
        "accuracy",
        "accuracy_low",
        "accuracy_high",
    ]
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["model"], summary["seed"], summary["convergence"]["chains"]) == ("idbcc", 3, 2)
    assert summary["settings"].items() >= {"concentration": 0.5, "class_shares": "equal"}.items()
    assert dicast("predict", out, made / "ratings.csv", "--out", new) == 0
    assert len(rows(new / "labels.csv")) == 50
    assert dicast("predict", out, made / "ratings.csv", "--out", out) == 2
    assert dicast("fit", made / "ratings.csv", "--out", out, *VOTE) == 0
    assert not {"latent_features.csv", "report.html"} & set(snapshot(out))


def test_compare_prints_and_writes_one_table(tmp_path, capsys):
    made, out = tmp_path / "made", tmp_path / "out"
    sizes = ["--items", 80, "--raters", 6, "--classes", 3, "--per-item", 4]
    assert dicast("simulate", "mace", *sizes, "--out", made, "--quiet") == 0
    command = ["compare", made / "ratings.csv", "--models", "majority, mace", "--quiet"]
    assert dicast(*command, "--truth", made / "truth.csv", "--by", "log-loss", "--out", out) == 0
    printed, table = capsys.readouterr(), rows(out / "comparison.csv")
    assert printed.err == ""
    assert [row["model"] for row in table] == ["mace", "majority"]
    assert f"mace      {float(table[0]['accuracy']):.3f} (" in printed.out
    assert dicast(*command, "--folds", 2) == 0
    assert "held-out ratings" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("model", "words"), [("cbcc", "of raters:"), ("dependent-bcc", "most dependent raters")]
)
def test_a_models_own_findings_are_printed(ratings_file, tmp_path, capsys, model, words):
    assert dicast("fit", ratings_file, "--model", model, "--out", tmp_path / "out", *QUICK) == 0
    assert words in capsys.readouterr().out


def test_gold_families_grades_a_start_and_abstention(tmp_path, capsys):
    made, out, split = tmp_path / "made", tmp_path / "out", tmp_path / "split"
    sizes = ["--items", 80, "--raters", 6, "--classes", 3, "--per-item", 5]
    assert dicast("simulate", "pooled", *sizes, "--out", made) == 0
    (tmp_path / "gold.csv").write_text("item,label\n0,2\n")
    options = [
        "--ordinal",
        "--family",
        "0,1",
        "--family",
        "2,3",
        "--selected-gold",
        tmp_path / "gold.csv",
    ]
    assert dicast("fit", made / "ratings.csv", *options, "--out", out, *QUICK) == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("Class shares", "independent", "Need a look"))
    assert dicast("fit", made / "ratings.csv", "--start", out, "--out", out, *QUICK) == 0
    assert rows(out / "labels.csv")[0]["expected_grade"] == "2.0"
    assert (
        dicast("abstain", out, "--accuracy", 0.6, "--truth", made / "truth.csv", "--out", split)
        == 0
    )
    assert "Realised" in capsys.readouterr().out
    assert len(rows(split / "accepted.csv")) + len(rows(split / "review.csv")) == 80


def test_without_a_folder_the_labels_are_printed(ratings_file, capsys):
    assert dicast("fit", ratings_file, "--model", "majority", "--classes", '-1,"x,y",dog,cat') == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == 'item,label,confidence,p_-1,"p_x,y",p_dog,p_cat'
    assert [line[:5] for line in lines[1:]] == ["b,cat", "a,dog", "c,cat"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "best"], "majority"),
        (["--chains", "0"], "chains"),
        (["--seed", "x"], "seed"),
        (["--nonsense"], "nonsense"),
        (["--model", "idbcc", "--set", "nonsense=1"], "concentration"),
        (["--set", "warmup"], "NAME=VALUE"),
        (["--gold", "nowhere.csv"], "nowhere.csv"),
        (["--out", __file__], "not a folder"),
        (["--format", "xlsx"], "--out"),
        (["--item", "tweet"], "'item', 'rater', 'label'"),
        (["--raters", "a,b", "--label", "c"], "wide table"),
        (["-", "--gold", "-"], "only one"),
    ],
)
def test_bad_usage_exits_with_2(ratings_file, capsys, options, message):
    assert dicast("fit", ratings_file, *options) == 2
    printed = capsys.readouterr()
    assert printed.err.startswith("error: ")
    assert message in printed.err
    assert printed.out == ""


def test_standard_input_and_what_the_command_says(monkeypatch, capsys):
    wide = "tweet;ann;bob;note\n=a;yes;yes;fine\nb;no;-;\nc;no;no;hard\n"
    stdin = io.TextIOWrapper(io.BytesIO(gzip.compress(wide.encode())))
    monkeypatch.setattr(sys, "stdin", stdin)
    assert dicast("fit", "-", *VOTE, "--missing", "-") == 0
    printed = capsys.readouterr()
    assert [line[:5] for line in printed.out.splitlines()[1:]] == ["'=a,y", "b,no,", "c,no,"]
    assert "standard input as a wide table: items in 'tweet', 2 raters in 'ann'" in printed.err
    assert "Can the fit be trusted?" in printed.err


@pytest.mark.parametrize("kind", ["xlsx", "parquet"])
def test_other_formats_keep_text_exactly_and_replace_the_last(kind, tmp_path):
    items = ["=1+1", "007", "http://example.com", "1734509876543210001", "{=A1}"]
    text = "item,a,b\n" + "".join(f"{item},@x,@x\n" for item in items) + "z,1,1\n"
    (tmp_path / "r.csv").write_text(text)
    out = tmp_path / "out"
    for each in ("csv", kind):
        assert dicast("fit", tmp_path / "r.csv", *VOTE, "--format", each, "--out", out) == 0
    assert not list(out.glob("*.csv"))
    path = out / f"labels.{kind}"
    table = pl.read_excel(path) if kind == "xlsx" else pl.read_parquet(path)
    assert table.select("item", "label").rows() == [*((item, "@x") for item in items), ("z", "1")]


def test_someone_elses_report_is_left_alone(ratings_file, tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    assert dicast("fit", ratings_file, "--model", "majority", "--out", tmp_path) == 0
    assert (tmp_path / "report.html").read_text() == "mine"
    assert "Wrote no report" in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="sets a POSIX limit")
def test_a_full_disk_leaves_earlier_output_whole(ratings_file, tmp_path):
    import resource

    out = tmp_path / "out"
    assert dicast("fit", ratings_file, *VOTE, "--out", out) == 0
    before = snapshot(out)
    done = subprocess.run(
        [*PROCESS, "fit", ratings_file, *VOTE, "--out", out, "--seed=1"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Make room" in done.stderr) == (1, True)
    assert snapshot(out) == before


def test_help_is_light_and_names_every_model():
    command = [sys.executable, "-X", "importtime", "-m", "dicast", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\|\s+(\w+)$", done.stderr, re.MULTILINE))
    assert "cyclopts" in imported
    assert not imported & {"numba", "numpy", "polars", "scipy"}
    assert set(MODELS) <= set(re.findall(r"[\w-]+", done.stdout))


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_the_first_run_says_that_it_compiles_and_ctrl_c_leaves_earlier_output(
    ratings_file, tmp_path
):
    out = tmp_path / "out"
    assert dicast("fit", ratings_file, *VOTE, "--out", out) == 0
    before = snapshot(out)
    with subprocess.Popen(
        [*PROCESS, "fit", ratings_file, "--out", out, "--model", "ibcc", "--sweeps", "1000000"],
        env={**os.environ, "DICAST_CACHE_DIR": str(tmp_path / "cache")},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline().startswith("Read ")
        first = process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert first.startswith("Compiling")
        assert process.stderr.read() == "Interrupted.\n"
    assert process.returncode == 1
    assert snapshot(out) == before


CASES = json.loads((SHARED / "cases/expected.json").read_text("utf-8")) if SHARED.is_dir() else {}


@needs_shared
@pytest.mark.parametrize("name", CASES)
def test_the_shared_cases(name, tmp_path, capsys, thorough):
    """Only with --thorough is the fit the whole default one, which must also converge."""
    case, folder = CASES[name], SHARED / "cases"
    gold = ["--gold", folder / case["gold"]] if "gold" in case else []
    options = [*gold, "--no-report", *([] if thorough else ["--chains", 1, "--sweeps", 20])]
    status = dicast("fit", folder / case["file"], *options, "--out", tmp_path / "out")
    messages = capsys.readouterr().err
    if not thorough:
        messages = messages.replace("warning: There were too few sweeps", "")
    assert status == (2 if case["outcome"] == "error" else 0)
    assert all(word.lower() in messages.lower() for word in case.get("mentions", []))
    if status == 0:
        assert ("warning: " in messages) == (case["outcome"] != "ok")
        labels = {
            row["item"]: row["label"].removeprefix("'") for row in rows(tmp_path / "out/labels.csv")
        }
        assert len(labels) == case["items"]
        assert labels.items() >= case["labels"].items()
