"""Logs that Inspect and promptfoo wrote. The scripts beside the fixtures say what is in them."""

import gzip
import json
import shutil
import struct
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from reading import read, save
from support import SHARED, fit_quietly, needs_shared

from dicast import InputError
from dicast._io.detect import read_rating_table
from dicast._io.formats import sources
from dicast._io.options import Keep, Layout
from dicast._utils import limits
from dicast.cli import run

LOGS = Path(__file__).parents[1] / "fixtures" / "logs"
REAL = SHARED / "data" / "eval_logs"
STRONG, PROMPTFOO = LOGS / "inspect" / "strong.eval", LOGS / "promptfoo.json.gz"
JUDGE = "llm-rubric:file://judge.js"


def table(source, *, numbers=False, **options):
    layout = Layout(**options).keeping(Keep(numbers=numbers))
    return read_rating_table(source, layout, None, lambda _: None).columns


def unzipped(name):
    return json.loads(gzip.decompress((LOGS / name).read_bytes()))


def inspect_log(*scores, scorers=(), sample=None, **spec):
    """A log with a sample for each dictionary of scores."""
    samples = [
        {"id": at, "epoch": 1, "input": f"q{at}", "uuid": f"u{at}", **(sample or {})}
        | {"scores": {name: {"value": value} for name, value in own.items()}}
        for at, own in enumerate(scores, 1)
    ]
    spec = {"task": "t", "model": "m", "task_id": "a", "scorers": list(scorers), **spec}
    return {"status": "success", "eval": spec, "samples": samples}


def repacked(path, keep=lambda name: True, change=lambda name, data: data):
    with zipfile.ZipFile(STRONG) as old, zipfile.ZipFile(path, "w") as new:
        for name in filter(keep, old.namelist()):
            new.writestr(name, change(name, sources.read_member(old, name, name)))
    return path


def test_inspect_gives_an_item_for_each_model_sample_and_epoch():
    assert {each.compress_type for each in zipfile.ZipFile(STRONG).infolist()} == {93}  # zstd
    found = read(LOGS / "inspect", raters="match,equal,model_graded_qa")
    assert found.rows == sorted(
        (f"mockllm/{model}/sums/{n}{epoch}", rater, "pass" if n <= most else "fail")
        for model, most, answered in (("strong", 5, 6), ("weak", 2, 5))
        for n in range(1, answered + 1)
        for epoch in ("", "@2")
        for rater in ("match", "equal", "model_graded_qa:mockllm/judge")
    )
    assert found.texts["mockllm/weak/sums/3@2"] == "3 + 3?"
    assert "2 samples with an error: 2 of 12 for 'mockllm/weak'" in found.warnings[0]


@pytest.mark.thorough
def test_the_latest_inspect_writes_logs_that_read_like_the_fixtures(tmp_path):
    """Inspect gets an environment of its own, as it would hold back dicast's dependencies."""
    if (uv := shutil.which("uv")) is None:
        pytest.skip("needs uv")
    command = [uv, "run", "--isolated", "--no-project", "--with", "inspect-ai", "python"]
    subprocess.run([*command, LOGS / "make_inspect.py", tmp_path], check=True)
    assert read(tmp_path / "inspect", raters="*").rows == read(LOGS / "inspect", raters="*").rows
    assert len(read(tmp_path / "inspect_rubric.json", question="right").rows) == 2


def test_systems_and_epochs_share_a_question():
    rows = table(LOGS / "inspect", raters="match").filter(text="4 + 4?")
    assert rows.select("a:question", "a:task", "a:size").rows() == [("sums/4", "sums", "big")] * 4


def test_from_a_folder_of_logs_to_a_gate(tmp_path):
    gold = save(tmp_path / "gold.csv", "item,label\nmockllm/weak/sums/3@2,fail\n")
    out, options = str(tmp_path / "out"), ["--sweeps", "100", "--gold", str(gold)]
    assert run(["fit", str(LOGS / "inspect"), "--raters", "*", "--out", out, *options]) == 0
    check = ["check", out, "--at-least", "0.45", "--where"]
    assert run([*check, "system=mockllm/strong"]) == 0
    assert run([*check, "system=mockllm/weak"]) == 3


def test_metadata_makes_groups():
    fit = fit_quietly(LOGS / "inspect", raters="*", group=["system", "size"], model="majority")
    assert len(fit.groups.select("system", "size").unique()) == 4


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("inspect", {}, "different things.*'correct' .rated by 'match'.*'equal'.*--question"),
        ("inspect", {"raters": "match,nobody"}, "no scores for 'match,nobody'.*'equal'"),
        ("inspect", {"item": "id"}, "names its own items"),
        ("inspect", {"question": "correct", "text": "body"}, "no column 'body'"),
        ("inspect_rubric.json.gz", {"question": "length"}, "continuous.*'0.1'.*dicast score"),
        ("inspect_rubric.json.gz", {"raters": "rubric"}, "both 'right' and 'length'"),
        ("promptfoo.json.gz", {}, "'overall', 'correct'.*'latency'"),
        (".", {}, "an Inspect log, but .* is promptfoo's"),
    ],
)
def test_a_guess_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        read(LOGS / name, **options)


def test_a_dictionary_of_scores_has_a_question_for_each_key():
    path = LOGS / "inspect_rubric.json.gz"
    rows = table(path, question="correct,right")
    assert rows.select("rater", "label").rows() == [
        (rater, label) for label in ("pass", "fail") for rater in ("includes", "rubric")
    ]
    assert table(path, question="length", numbers=True)["label"].to_list() == ["0.1", "0.7"]


def test_spellings_of_a_verdict(tmp_path):
    values = ["C", True, 1, 1.0, "P", "I", "N", False, 0.0]
    path = save(tmp_path / "log.json", inspect_log(*({"own": value} for value in values)))
    assert table(path)["label"].to_list() == ["pass"] * 4 + ["partial"] + ["fail"] * 4
    assert table(path, numbers=True)["label"].to_list() == ["1"] * 4 + ["0.5"] + ["0"] * 4
    declared = read(path, classes=["C", "P", "I", "N"])
    assert [label for _, _, label in declared.rows] == list("CCCCPINII")
    assert len(table(path, missing="N")) == 8


def test_grades_stay_grades_and_are_not_mixed_with_verdicts(tmp_path):
    log = inspect_log({"a": 1, "b": "C", "c": "good"}, {"a": 4.0, "b": "I", "c": "bad"})
    path = save(tmp_path / "log.json", log)
    assert table(path, raters="a")["label"].to_list() == ["1", "4"]
    with pytest.raises(InputError, match="grades from 'a', but pass or fail from 'b'"):
        read(path, raters="a,b")
    with pytest.raises(InputError, match="from 'c' that are not numbers: 'bad', 'good'"):
        table(path, raters="c", numbers=True)


def test_uses_of_a_scorer_are_one_question_only_if_just_the_judge_differs(tmp_path):
    options = [("a", "tone"), ("b", "tone"), ("a", "facts")]
    scorers = [{"name": "judge", "options": {"model": m, "aspect": a}} for m, a in options]
    log = inspect_log({"judge": "C", "judge1": "I", "judge2": "C"}, scorers=scorers)
    path = save(tmp_path / "log.json", log)
    assert table(path, question="judge")["rater"].to_list() == ["judge:a", "judge1:b"]
    with pytest.raises(InputError, match=r"'judge#2' .rated by 'judge2:a'"):
        read(path)


def test_a_missing_grade_is_not_a_fail(tmp_path):
    log = inspect_log({"match": float("nan"), "exact": "C"}, {"match": "I"}, {"match": "C"})
    log["samples"][1]["scores"]["match"]["explanation"] = "Grade not found in model output: hm"
    found = read(save(tmp_path / "log.json", log))
    assert found.rows == [("m/t/1", "exact", "pass"), ("m/t/3", "match", "pass")]
    assert "'match' gave no usable score: 1 of 3 for 'm'" in found.warnings[0]
    assert "1 sample without a score" in found.warnings[1]


def test_a_second_run_is_a_system_of_its_own_and_changes_no_id(tmp_path):
    save(tmp_path / "z.json", inspect_log({"match": "C"}, created="2025-01-01T12:00:00+09:00"))
    later = inspect_log({"match": "I"}, task_id="b", created="2025-01-01T08:00:00+00:00")
    save(tmp_path / "a.json", later)
    save(tmp_path / "b.json", inspect_log({"match": "I"}, task_id="c", task="other"))
    found = read(tmp_path)
    labels = {item: label for item, _, label in found.rows}
    assert labels == {"m/t/1": "pass", "m#2/t/1": "fail", "m/other/1": "fail"}
    assert "'m#2' from" in found.warnings[0]


def test_one_id_with_two_inputs_is_two_questions(tmp_path):
    save(tmp_path / "a.json", inspect_log({"match": "C"}, sample={"metadata": {"task": "x"}}))
    save(tmp_path / "b.json", inspect_log({"match": "C"}, model="n", sample={"input": "else"}))
    rows = table(tmp_path).select("a:question", "a:metadata.task")
    assert rows.rows() == [("t/1", "x"), ("t/1#2", None)]


def test_rescoring_adds_raters_but_a_retry_replaces_the_answer(tmp_path):
    save(tmp_path / "1.json", inspect_log({"match": "I"}, {"match": "I"}))
    again = inspect_log({"exact": "C"}, {"exact": "C"})
    again["samples"][1]["uuid"] = "new"
    save(tmp_path / "2.json", again)
    found = read(tmp_path)
    pairs = [("m/t/1", "exact"), ("m/t/1", "match"), ("m/t/2", "exact")]
    assert [row[:2] for row in found.rows] == pairs
    assert "Each counts once" in found.warnings[0]


def test_a_running_log_gives_its_finished_samples(tmp_path):
    path = repacked(tmp_path / "run.eval", lambda name: "start" in name or "/1_epoch" in name)
    found = read(path, raters="match")
    assert len(found.rows) == 2
    assert "still running" in found.warnings[0]


def test_other_files_in_a_folder(tmp_path):
    shutil.copy(
        STRONG, tmp_path / "2025-01-01T10-00-00+00-00_gold-sums_LuxZJVwvymC3S3SyoJczxB.eval"
    )
    save(tmp_path / "logs.json", {"run.eval": {"status": "success"}})
    save(tmp_path / "tests.csv", "question,answer\na,b\n")
    found = read(tmp_path, question="correct")
    assert len(found.rows) == 24
    assert "Did not read 1 file beside the logs" in found.warnings[0]


def test_a_text_file_named_eval_is_still_passed_over(ratings_file):
    save(ratings_file.with_name("run.eval"), "map all 0.31\n")
    assert read(ratings_file.parent).rows == read(ratings_file).rows


def test_damaged_logs(tmp_path):
    data, info = STRONG.read_bytes(), zipfile.ZipFile(STRONG).getinfo("header.json")
    flipped, small = bytearray(data), bytearray(data)
    flipped[info.header_offset + 200] ^= 0xFF
    struct.pack_into("<I", small, data.rindex(b"header.json") - 22, 10)  # its declared size
    for content in (data[:-200], bytes(flipped), bytes(small)):
        with pytest.raises(InputError, match="damaged, cut short"):
            read(save(tmp_path / "run.eval", content))
    with pytest.raises(InputError, match="without the header"):
        read(repacked(tmp_path / "run.eval", lambda name: name.startswith("samples")))
    with pytest.raises(InputError, match="not valid JSON"):
        read(save(tmp_path / "run.json", json.dumps(inspect_log({"match": "C"}))[:-9]))


def test_limits_hold(tmp_path, monkeypatch):
    deep = b"[" * 5000 + b"]" * 5000
    path = repacked(tmp_path / "run.eval", change=lambda name, x: deep if "epoch" in name else x)
    with pytest.raises(InputError, match="nests deeper"):
        read(path)
    monkeypatch.setattr(limits, "FILE_BYTES", STRONG.stat().st_size + 1)
    with pytest.raises(InputError, match="unpacks to more"):
        read(STRONG)


def test_a_member_may_have_several_zstd_frames(tmp_path):
    zstd = pytest.importorskip(
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    )
    with zipfile.ZipFile(tmp_path / "two.zip", "w") as archive:
        archive.writestr("a", zstd.compress(b"one ") + zstd.compress(b"two"))
        info = archive.getinfo("a")
        info.compress_type, info.file_size, info.CRC = 93, 7, zipfile.crc32(b"one two")
    assert sources.read_member(zipfile.ZipFile(tmp_path / "two.zip"), "a", "a") == b"one two"


@pytest.mark.parametrize("name", ["promptfoo.json.gz", "promptfoo.jsonl.gz"])
def test_promptfoo_has_a_system_for_each_provider_and_prompt(name):
    found = read(LOGS / name, question="correct")
    passed = {(item, rater) for item, rater, label in found.rows if label == "pass"}
    contains = {(item, "contains") for item in ("echo/say/2", "flaky/say/1", "flaky/ask/1")}
    both = {(f"echo/say/{test}", rater) for test in (1, 3) for rater in ("contains", JUDGE)}
    assert passed == contains | both
    assert len(found.rows) == 24 - 3
    assert f"{JUDGE!r} gave no usable score: 1 of 3 for 'echo/say'" in found.warnings[0]
    assert "with an error: 1 of 3 for 'flaky/say'" in found.warnings[1]


def test_promptfoo_overall_scores_vars_and_repeats():
    overall = table(PROMPTFOO, question="overall").filter(**{"a:system": "echo/say"})
    assert overall.select("a:city", "a:region", "text", "label").rows() == [
        ("Paris", "west", "Say Paris", "pass"),
        ("Oslo", "north", "Say Oslo", "pass"),  # Rome's grader broke
    ]
    assert set(table(PROMPTFOO, raters="llm-rubric", numbers=True)["label"]) == {"0.9", "0.2"}
    repeats = table(LOGS / "promptfoo_repeats.json.gz", question="latency")
    assert set(repeats["item"]) == {"echo/say/1", "echo/say/1@2", "echo/ask/1", "echo/ask/1@2"}


def test_promptfoo_in_two_formats_counts_once():
    both = read([PROMPTFOO, LOGS / "promptfoo.jsonl.gz"], question="correct")
    assert both.rows == read(PROMPTFOO, question="correct").rows


def test_promptfoo_keeps_criteria_and_unlabelled_providers_apart(tmp_path):
    results = unzipped("promptfoo.json.gz")
    results["results"]["results"] = rows = results["results"]["results"][:2]
    for column, row in enumerate(rows):
        parts = [
            {"pass": True, "assertion": {"type": "llm-rubric", "value": value, "provider": judge}}
            for value, judge in (("kind", "a"), ("true", "a"), ("kind", "b"))
        ]
        row["gradingResult"]["componentResults"] = [{"componentResults": parts}, *parts]
        row.update(promptIdx=column, provider={"id": "p"}, prompt={"raw": "Hi", "label": "hi"})
    found = table(save(tmp_path / "out.json", results), question="llm-rubric")
    assert found.select("a:system", "rater").rows() == [
        (system, f"llm-rubric:{judge}") for system in ("p", "p#2") for judge in "ab"
    ]


def test_a_test_without_assertions_has_not_passed(tmp_path):
    grading = {"pass": True, "score": 1, "reason": "No assertions"}
    row = {"prompt": {"raw": "Hi"}, "success": True, "gradingResult": grading}
    with pytest.raises(InputError, match=r"no scores.*Give the tests assertions"):
        read(save(tmp_path / "out.jsonl", [row]))


@needs_shared
@pytest.mark.parametrize(
    ("name", "question", "passes", "fails"),
    [
        ("inspect/arc_qwen.json", None, 1, 2),
        ("inspect/arc_sonnet.json", None, 5, 0),
        ("inspect/model_graded.eval", None, 11, 5),
        ("inspect/model_graded.json", None, 3, 0),
        ("inspect/two_epochs.eval", None, 3, 1),
        ("inspect", None, 23, 8),
        ("lm-eval", None, 0, 10),
        ("promptfoo/v1_2023.json", None, 4, 0),
        ("promptfoo/v3_excerpt.json", "latency", 0, 3),
    ],
)
def test_real_logs(name, question, passes, fails):
    labels = Counter(label for _, _, label in read(REAL / name, question=question).rows)
    assert labels == Counter({"pass": passes, "fail": fails})


@needs_shared
def test_a_real_log_without_scores():
    with pytest.raises(InputError, match=r"no scores in 10 samples.*inspect score"):
        read(REAL / "inspect" / "unscored.eval")
