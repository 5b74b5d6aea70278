"""Labelling tools' exports: the real samples' counts, and each tool's traps in small mock-ups."""

import json
from collections import Counter

import polars as pl
import pytest
from reading import read, save, triples
from support import SHARED, needs_shared

from dicast import InputError

EXPORTS = SHARED / "data/exports"


def table(*rows, separator=","):
    return pl.DataFrame(rows[1:], rows[0].split(), orient="row").write_csv(separator=separator)


@needs_shared
@pytest.mark.parametrize(
    ("sample", "question", "counts", "commonest"),
    [
        ("label_studio/csv_test_history.json", None, (1, 1, 1, 0), 1),
        ("label_studio/csv_test2.json", None, (1, 1, 1, 0), 1),
        ("label_studio_csv", None, (60, 20, 3, 0), 36),
        ("label_studio_json_min", None, (60, 20, 3, 0), 36),
        ("mturk", None, (200, 20, 24, 0), 82),
        ("mturk_onehot", "Answer.relevance_1", (5, 2, 5, 0), 3),
        ("prodigy", None, (46 * 128, 12 * 128, 4, 0), None),
        ("sagemaker", None, (90, 30, 27, 0), 29),
        ("toloka", None, (165, 52, 18, 4), None),
        ("zooniverse", "T0", (7, 7, 1, 0), 4),
        ("zooniverse", "T1", (3, 3, 1, 0), 2),
        ("zooniverse_survey", "T2", (127, 40, 22, 6), None),
        ("zooniverse_survey", "T3", (127, 40, 22, 6), None),
    ],
)
def test_the_samples_give_their_counts(sample, question, counts, commonest):
    found = read(EXPORTS / sample, question=question)
    items, raters, labels = zip(*found.rows, strict=True)
    assert (len(labels), len(set(items)), len(set(raters)), len(found.gold)) == counts
    assert commonest in (None, max(Counter(labels).values()))


@needs_shared
@pytest.mark.parametrize("name", ["csv_test.json", "csv_test2_result.csv"])
def test_samples_without_classes_say_so(name):
    with pytest.raises(InputError, match="0 ratings"):
        read(EXPORTS / "label_studio" / name)


def test_label_studio(tmp_path):
    def work(by, choices, **more):
        result = [
            {"from_name": "kind", "value": {"choices": choices}},
            {"from_name": "stars", "value": {"rating": 4}},
            {"from_name": "box", "value": {"x": 1, "choices": ["big"]}},
        ]
        return {"completed_by": by, "result": result, **more}

    annotations = [
        work(1, ["cat"], ground_truth=True),
        work({"id": 2, "email": "b@example.com"}, ["dog"]),
        work(3, ["dog"], was_cancelled=True),
        work(4, ["dog"], last_action="rejected"),
    ]
    task = {"id": 5, "data": {"text": "Purr"}, "annotations": annotations}
    path = save(tmp_path / "e.json", [task | {"drafts": [work(6, ["dog"])]}])
    with pytest.raises(
        InputError, match=r"--question.*'kind' \(2 answers\), 'stars' \(2 answers\)\.$"
    ):
        read(path)
    found = read(path, question="kind")
    assert found[:3] == (triples("5 1 cat, 5 b@example.com dog"), {"5": "cat"}, {"5": "Purr"})
    assert "1 skipped answer, 1 rejected answer" in found.warnings[0]
    assert read(path, question="stars", item="text").rows[0] == ("Purr", "1", "4")


def test_label_studio_from_separate_installations_with_several_choices(tmp_path):
    header = "id annotation_id annotator lead_time image topic"
    both = json.dumps({"choices": ["sea", "sky"]})
    for name, first, prefix, topic in (("ann", 1, "a" * 8, both), ("bob", 2, "b" * 8, "sea")):
        rows = [
            (first, 1, 1, 2, f"/data/upload/3/{prefix}-x.jpg", topic),
            (first + 1, 2, 1, 2, f"/data/upload/3/{prefix}-y.jpg", "sea"),
            (first + 2, None, None, None, f"/data/upload/3/{prefix}-z.jpg", None),
        ]
        save(tmp_path / f"{name}.csv", table(header, *rows))
    rows = read(tmp_path, question="topic").rows
    assert len(rows) == 8
    assert rows[2:4] == [("x.jpg: sky", "ann", "yes"), ("x.jpg: sky", "bob", "no")]


@pytest.mark.parametrize(
    ("columns", "cat", "dog"),
    [
        ("Answer.pet Answer.comment", ("cat", "Nice"), ("dog", "Dull")),
        ("Answer.pet.cat Answer.pet.dog", ("true", "false"), ("False", "True")),
        ("Answer.pet.label", ("cat",), ("dog",)),
        ("Answer.taskAnswers", ('[{"pet": {"cat": true, "dog": false}}]',), ('[{"pet": "dog"}]',)),
    ],
)
def test_mechanical_turk(tmp_path, columns, cat, dog):
    rows = [("h", "a", "Approved", "u", *cat), ("h", "b", "Rejected", "u", *dog)]
    rows.append(("g", "c", "Submitted", "u", *dog))
    path = save(
        tmp_path / "b.csv", table(f"HITId WorkerId AssignmentStatus Input.url {columns}", *rows)
    )
    found = read(path)
    assert found.rows == triples("h a cat, g c dog")
    assert "1 rejected answer" in found.warnings[0]
    assert "same inputs" in found.warnings[1]
    assert read(path, item="Input.*").rows == triples("u a cat, u c dog")


def test_mechanical_turks_bundles_and_checkboxes(tmp_path):
    header = "hit_id worker_id Answer.q_1 Answer.q_2 Answer.tags"
    path = save(
        tmp_path / "b.csv", table(header, ("h", "a", "x", "y", "p|q"), ("h", "b", "x", "x", "q"))
    )
    assert read(path, question="q_2").rows == triples("h a y, h b x")
    assert read(path, question="q").rows[1:3] == [("h: 1", "b", "x"), ("h: 2", "a", "y")]
    assert [row[2] for row in read(path, question="tags").rows] == ["yes", "no", "yes", "yes"]


def test_toloka(tmp_path):
    header = "INPUT:a INPUT:b OUTPUT:x GOLDEN:x ASSIGNMENT:worker_id ASSIGNMENT:status"
    rows = [("p\nq", "1", "0", "1", "a", "APPROVED"), ("r", "1", "1", "", "a", "SUBMITTED")]
    rows += [("r", "1", "0", "", "b", "REJECTED"), ("s", "1", "", "1", "c", "EXPIRED")]
    found = read(save(tmp_path / "a.tsv", table(header, *rows, separator="\t")))
    assert found[:2] == ([("p\nq | 1", "a", "0"), ("r | 1", "a", "1")], {"p\nq | 1": "1"})
    assert "1 rejected answer, 1 expired answer" in found.warnings[0]
    with pytest.raises(InputError, match="not aggregated"):
        read(save(tmp_path / "a.tsv", "INPUT:a\tOUTPUT:x\tCONFIDENCE:x\np\t1\t90%\n"))


def test_sagemaker_counts_each_rating_once(tmp_path):
    form = {"crowd-classifier": {"label": "cat"}}
    answers = {"answers": [{"workerId": name, "answerContent": form} for name in "ab"]}
    again = [{"workerId": name, "annotationData": {"content": json.dumps(form)}} for name in "ab"]
    save(tmp_path / "annotations/worker-response/iteration-1/7/t.json", answers)
    request = (
        tmp_path / "annotations/consolidated-annotation/consolidation-request/iteration-1/t.json"
    )
    save(request, [{"datasetObjectId": "7", "annotations": again}])
    line = {"source": "x", "job": 0, "job-metadata": {"human-annotated": "yes"}}
    manifest = save(tmp_path / "manifests/output/output.manifest", f"{json.dumps(line)}\n" * 2)
    assert read(tmp_path, repeats="keep").rows == read(request).rows == triples("7 a cat, 7 b cat")
    with pytest.raises(InputError, match="job's folder"):
        read(manifest)


def test_prodigy(tmp_path):
    def record(session, answer, **more):
        return {
            "_input_hash": 1,
            "_task_hash": -2,
            "_session_id": session,
            "answer": answer,
            **more,
        }

    binary = [record("set-a", "accept"), record("set-b", "reject"), record("set-c", "ignore")]
    found = read(save(tmp_path / "e.jsonl", binary))
    assert found.rows == triples("-2 set-a accept, -2 set-b reject")
    assert "1 skipped answer" in found.warnings[0]
    options, start = [{"id": name} for name in "xyz"], "2024-04-23_14-00-48"
    choice = [record(start, "accept", options=options, accept=["y"])]
    choice.append(record("set-b", "reject", options=options, accept=["x"]))
    assert read(save(tmp_path / "e.jsonl", choice)).rows == triples("1 e y")
    choice[0]["config"] = {"choice_style": "multiple"}
    assert [row[2] for row in read(save(tmp_path / "e.jsonl", choice)).rows] == ["no", "yes", "no"]


def test_doccano(tmp_path):
    for name, labels in (("admin", [[], []]), ("ann", [["C#"], []]), ("bob", [["Go"], ["Go"]])):
        records = [
            {"id": n, "text": "t", "label": each, "Comments": []} for n, each in enumerate(labels)
        ]
        save(tmp_path / "one" / f"{name}.jsonl", records)
    assert read(tmp_path / "one").rows == triples("0 ann C#, 0 bob Go, 1 bob Go")
    with pytest.raises(InputError, match="shared annotations"):
        read(save(tmp_path / "all.jsonl", records))
    with pytest.raises(InputError, match="2 answers with a box, a span"):
        read(save(tmp_path / "ann.jsonl", [each | {"label": [[0, 1, "X"]]} for each in records]))
    found = read(save(tmp_path / "ann.csv", "id,text,label,Comments\n1,t,a#b,\n2,u,b,\n"))
    assert [row[2] for row in found.rows] == ["yes", "yes", "no", "yes"]


def test_argilla(tmp_path):
    responses = {"pet": [{"value": "cat", "user_id": "u"}, {"value": "dog", "user_id": "v"}]}
    nested = {"id": "1", "fields": {"text": "Purr"}, "responses": responses, "status": "pending"}
    found = read(save(tmp_path / "e.json", [nested | {"suggestions": {"pet": {"value": "elk"}}}]))
    assert (found.rows, found.texts) == (triples("1 u cat, 1 v dog"), {"1": "Purr"})
    flat = {
        "id": ["1", "2"],
        "pet.responses": [["cat", "dog"], None],
        "pet.responses.users": [["u", "v"], None],
        "pet.responses.status": [["submitted", "draft"], None],
    }
    for source in (save(tmp_path / "e.json", flat), pl.DataFrame(flat)):
        found = read(source)
        assert found.rows == triples("1 u cat")
        assert "1 draft answer" in found.warnings[0]


def test_zooniverse_keeps_workflows_and_reworded_versions_apart(tmp_path):
    def row(user, workflow, version, wording, value, gold=""):
        annotations = json.dumps([{"task": "T0", "task_label": wording, "value": value}])
        return "1", user, workflow, version, gold, annotations, "9"

    header = "classification_id user_name workflow_id workflow_version gold_standard annotations"
    rows = [row("a", "1", "16.5", "Round?", "Yes", "true"), row("b", "1", "16.6", "Round?", "No")]
    rows += [
        row("c", "1", "16.50", "Flat?", "No"),
        row("d", "2", "1.1", "Who?", [{"choice": "ELK"}]),
    ]
    path = save(tmp_path / "c.csv", table(f"{header} subject_ids", *rows))
    with pytest.raises(InputError, match=r"'1/16\.5/T0' \(2 .*'1/16\.50/T0' .*'2/T0'"):
        read(path)
    assert read(path, question="1/16.5/T0")[:2] == (triples("9 a Yes, 9 b No"), {"9": "Yes"})
    assert read(path, question="Who?").rows == triples("9 d ELK")


def test_lists_of_labels_in_a_plain_table_are_multi_select():
    frame = pl.DataFrame({"item": "a", "rater": ["x", "y"], "label": [["p", "q"], []]})
    assert [row[2] for row in read(frame).rows] == ["yes", "no", "yes", "no"]
