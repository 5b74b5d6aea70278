"""The logs that are JSON lines: lm-evaluation-harness's samples and OpenAI's batches."""

import json
import shutil

import pytest
from reading import read, save, triples

from dicast import InputError

TIME = "2025-03-01T10-00-00.123456"


def harness_run(folder, model, right, *, time=TIME, filters=("none",), **more):
    lines = [
        {"doc_id": at, "doc": {"level": "easy"}, "filtered_resps": ["4"], "filter": way}
        | {"arguments": {"gen_args_0": {"arg_0": f"Q{at}"}}, "metrics": ["acc", *more]}
        | {"acc": float(each), **more}
        for way in filters
        for at, each in enumerate(right)
    ]
    if model:
        save(folder / f"results_{time}.json", {"results": {}, "n-shot": {}, "model_name": model})
    return save(folder / f"samples_gold_qa_{time}.jsonl", lines)


def test_the_harness_has_a_folder_for_each_model(tmp_path):
    alone = harness_run(tmp_path / "runs" / "x", "org/a", [1, 0], bleu=["cat", "dog"])
    harness_run(tmp_path / "runs" / "x", "org/a", [0], time="2025-04-01T10-00-00.1")
    harness_run(tmp_path / "runs" / "org__b", None, [1])
    first = "org/a/gold_qa/0 acc pass, org/a/gold_qa/1 acc fail"
    every = triples(f"{first}, org/a#2/gold_qa/0 acc fail, org/b/gold_qa/0 acc pass")
    found = read(tmp_path / "runs")
    assert found.rows == every
    assert found.texts["org/a/gold_qa/1"] == "Q1"
    assert "called after their folder: 'org/b'" in found.warnings[0]
    assert read(alone).rows == triples(first)
    assert read(shutil.make_archive(tmp_path / "all", "zip", tmp_path / "runs")).rows == every
    with pytest.raises(InputError, match="--log_samples"):
        read(alone.with_name(f"results_{TIME}.json"))


def test_metrics_and_filters_are_chosen(tmp_path):
    harness_run(tmp_path, "m", [1], filters=("strict", "loose"), f1=0.4)
    with pytest.raises(InputError, match="'acc/strict', 'f1/strict', 'acc/loose', 'f1/loose'"):
        read(tmp_path)
    both = triples("m/gold_qa/0 acc/strict pass, m/gold_qa/0 acc/loose pass")
    assert read(tmp_path, raters="acc/*").rows == both
    with pytest.raises(InputError, match="dicast score"):
        read(tmp_path, question="f1/loose")


def test_earlier_samples_name_neither_metrics_nor_filters(tmp_path):
    line = {"doc_id": 0, "target": 2, "arguments": [["Q", " a"]], "filtered_resps": []}
    path = save(tmp_path / "m" / "qa.json", [line | {"acc": 1.0}, line | {"acc": 0.0}])
    found = read(path, raters="*")
    assert found.rows == triples("m/qa/0 acc pass, m/qa/0 acc#2 fail")
    assert found.texts == {"m/qa/0": "Q"}


def test_samples_can_still_be_read_as_a_table(tmp_path):
    path = harness_run(tmp_path, None, [1, 0])
    assert [row[0] for row in read(path, layout="files", item="doc_id", label="acc").rows] == [
        "0",
        "1",
    ]


def test_only_the_last_line_may_be_cut_short(tmp_path):
    path = harness_run(tmp_path, "m", [1, 0, 1])
    text = path.read_text()
    found = read(save(path, text[:-20]))
    assert len(found.rows) == 2
    assert "cut short" in found.warnings[0]
    with pytest.raises(InputError, match="not valid JSON at line 2"):
        read(save(path, text.replace('"doc_id": 1', '"doc_id" 1')))


def answered(item, body, status=200.0):
    return {"custom_id": item, "response": {"status_code": status, "body": body}, "error": None}


def chat(item, content, model="a", created=1, **message):
    choices = [{"message": {"role": "assistant", "content": content, **message}}]
    body = {"id": f"{item}{created}", "created": created, "model": model, "choices": choices}
    return answered(item, body)


def response(item, text, model="b"):
    output = [
        {"type": "message", "content": [{"type": "output_text", "text": text}]},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm"}]},
    ]
    return answered(item, {"model": model, "error": None, "output": output})


def test_a_folder_of_batches(tmp_path):
    asked = {"messages": [{"role": "system", "content": "Judge"}, {"role": "user", "content": "X"}]}
    save(tmp_path / "input.jsonl", [{"custom_id": "x", "url": "/v1/chat", "body": asked}])
    save(tmp_path / "a.jsonl", [chat("x", "yes\n"), chat("y", "It errs.\n**Verdict:** no")])
    save(tmp_path / "b.jsonl", [response("x", "no"), response("y", "It depends. " * 9)])
    expired = {"custom_id": "z", "response": None, "error": {"code": "batch_expired"}}
    save(tmp_path / "errors.jsonl", [expired, answered("x", {"error": {"message": "Bad"}}, 400)])
    found = read(tmp_path, gold=save(tmp_path / "gold.csv", "custom_id,label\nx,yes\n"))
    assert found.rows == triples("x a yes, y a no, x b no")
    assert (found.gold, found.texts["x"]) == ({"x": "yes"}, "X")
    warnings = " ".join(found.warnings)
    assert "2 requests ended in an error" in warnings
    assert "'b' gave no usable score" in warnings
    assert "Left out 1 sample with an error" in warnings
    with pytest.raises(InputError, match="output file, not its input"):
        read(tmp_path / "input.jsonl")


def test_a_further_run_is_a_rater_but_a_further_part_or_a_copy_is_not(tmp_path):
    for name in ("first", "copy"):
        save(tmp_path / f"{name}.jsonl", [chat("x", "A")])
    save(tmp_path / "again.jsonl", [chat("x", "C", created=2), chat("y", "B", created=2)])
    found = read(tmp_path)
    assert found.rows == triples("x a A, x a#2 C, y a B")
    assert "each further run is a rater: 'a#2'" in found.warnings[0]


def test_verdicts_in_json(tmp_path):
    call = {"function": {"arguments": '{"ok": "no"}'}}
    lines = [
        chat("x", json.dumps({"reasoning": "Fine", "confidence": 0.9, "ok": True})),
        chat("y", '```json\n{"ok": 0}\n```'),
        chat("z", None, tool_calls=[call]),
        chat("cut", '{"ok": tr'),
        chat("refused", None, refusal="No."),
    ]
    found = read(save(tmp_path / "out.jsonl", lines))
    assert found.rows == triples("x a pass, y a fail, z a fail")
    assert "2 samples without a score" in found.warnings[0]
    path = save(tmp_path / "out.jsonl", [chat("x", '{"safe": "yes", "scores": {"tone": 4}}')])
    with pytest.raises(InputError, match=r"'safe'.*'scores.tone'"):
        read(path)
    assert read(path, label="scores.tone").rows == triples("x a 4")


@pytest.mark.parametrize("odd", [None, 3, "\ud800\0", [], [None], {}, {"text": {}}])
def test_odd_values_never_crash(tmp_path, odd):
    def damaged(value):
        """The value with each of its parts replaced in turn."""
        for key in value if isinstance(value, dict) else range(len(value)):
            inner = damaged(value[key]) if isinstance(value[key], dict | list) else ()
            for part in (odd, *inner):
                (copy := value.copy())[key] = part
                yield copy

    grading = {"componentResults": [{"pass": True, "assertion": {"type": "is-json"}}]}
    sample = {"id": 1, "input": "Q", "metadata": {"a": 1}, "scores": {"s": {"value": 1}}}
    spec = {"task": "t", "model": "m", "scorers": [{"name": "s", "options": {}}]}
    for record in (
        chat("x", "yes"),
        response("x", "yes"),
        json.loads(harness_run(tmp_path, "m", [1]).read_text()),
        {"prompt": {"raw": "Hi"}, "success": True, "vars": {"a": 1}, "gradingResult": grading},
        {"status": "success", "eval": spec, "samples": [sample]},
    ):
        for each in damaged(record):
            try:
                rows = read(save(tmp_path / "log.jsonl", [record, each])).rows
            except InputError:
                continue
            assert rows
