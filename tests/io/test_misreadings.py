"""Inputs whose plain reading would be wrong, and the limits on what a user may ask for."""

import json
from itertools import product

import polars as pl
import pytest
from reading import read, save, triples

import dicast
from dicast import InputError
from dicast._io.features import read_features
from dicast._io.formats.literals import parsed


def long(*labels, name="label"):
    rows = [(f"i{at // 2}", f"r{at % 2}", label) for at, label in enumerate(labels)]
    return [dict(zip(("item", "rater", name), row, strict=True)) for row in rows]


def test_an_items_metadata_is_no_rater(tmp_path):
    for name in ("ann", "bob"):
        save(tmp_path / f"{name}.csv", "item,user,label\na,u1,x\nb,u2,y\n")
    with pytest.raises(InputError, match=r"same 'user' in all.*--layout files"):
        read(tmp_path)
    assert read(tmp_path, layout="files").rows == triples("a ann x, a bob x, b ann y, b bob y")
    assert read(tmp_path, rater="user").rows == triples("a u1 x, b u2 y")


def test_a_plain_table_with_doccanos_columns_keeps_its_raters(tmp_path):
    for name in ("ann", "bob"):
        save(tmp_path / f"{name}_1.csv", f"id,text,annotator,label,Comments\n1,t,{name},x,\n")
    assert read(tmp_path).rows == triples("1 ann x, 1 bob x")


def test_nested_ratings_keep_their_own_label_and_lose_their_drafts():
    votes = [
        {"worker": "a", "answer": "x", "status": "submitted"},
        {"worker": "b", "answer": "y", "status": "draft"},
    ]
    record = {"id": "1", "predictions": [{"model": "m", "answer": "z"}], "annotations": votes}
    for more in ({"label": "gold"}, {"answer": "gold", "rater": "author", "status": "done"}):
        found = read([record | more])
        assert found.rows == triples("1 a x")
        assert "left out 1 row whose 'status' is 'draft'" in found.warnings[0]


def test_several_nested_questions_must_be_chosen(tmp_path):
    record = {name: [{"worker": "a", "answer": name}] for name in ("tone", "topic")}
    path = save(tmp_path / "r.json", [{"id": 1, **record}])
    with pytest.raises(InputError, match=r"'tone', 'topic'\. Choose one with --question"):
        read(path)
    assert read(path, question="topic").rows == triples("1 a topic")


def result(name, choice, **more):
    return {"from_name": name, "value": {"choices": [choice], **more}}


def test_no_answer_is_overwritten(tmp_path):
    results = [result("c", "cat"), result("c", "big", x=1), result("c", "dog")]
    task = {"id": 1, "data": {}, "annotations": [{"completed_by": 7, "result": results}]}
    path = save(tmp_path / "e.json", {"tasks": [task], "total": 1})
    assert read(path).rows == triples("1 7 cat, 1 7 dog")
    tasks = json.dumps([{"task": "T0", "value": value} for value in ([], ["x"], None, ["x"])])
    row = {"classification_id": 1, "user_name": "u", "subject_ids": 5, "annotations": tasks}
    assert read([row], repeats="keep").rows == triples("5 u x")
    hit = {"HITId": "h", "WorkerId": "w", "Answer.q.x": "true", "Answer.q.y": "false"}
    assert read([hit | {"Answer.q": ""}], question="Answer.q.x").rows == triples("h w x")
    pages = {"HITId": "h", "WorkerId": "w", "Answer.taskAnswers": '[{"q": "x"}, {"q": "y"}]'}
    assert read([pages], question="q").rows == [("h: 1", "w", "x"), ("h: 2", "w", "y")]


def test_label_studios_flat_forms_lose_the_parts_and_mark_no_metadata():
    def flat(*cells):
        places = product((1, 2), (1, 2))
        fixed = [{"id": i, "annotator": a, "annotation_id": 1, "lead_time": 1} for i, a in places]
        return [row | {"lang": "en", "pet": cell} for row, cell in zip(fixed, cells, strict=True)]

    with pytest.raises(InputError, match="which image or region"):
        read(flat("cat", ["cat", "dog"], "cat", "dog"), question="pet")
    assert read(flat(*"xxxy")).rows == triples("1 1 x, 1 2 x, 2 1 x, 2 2 y")
    with pytest.raises(InputError, match=r"'lang' \(4 answers, the same from all"):
        read(flat(*"xxxx"))
    assert len(read(flat(*"xxxx"), question="pet").rows) == 4


def test_the_size_of_an_image_is_no_answer():
    answers = {"Answer.r.boundingBoxes": '[{"top": 1}]', "Answer.r.inputImageProperties.width": 4}
    with pytest.raises(InputError, match="no class label in 'r'"):
        read([{"HITId": "h", "WorkerId": "w", **answers}])


def prodigy(session, **more):
    return {"_input_hash": 1, "_task_hash": 2, "_session_id": session, "answer": "accept", **more}


def test_prodigys_accept_is_an_answer_only_to_a_proposal():
    spans = [[{"start": 0, "end": end}] for end in (3, 5)]
    for view in ({}, {"_view_id": "blocks", "label": "ORG"}):
        with pytest.raises(InputError, match="a span"):
            read([prodigy(who, spans=x, **view) for who, x in zip("ab", spans, strict=True)])
    with pytest.raises(InputError, match="text but no class"):
        read([prodigy(who, _view_id="blocks", summary=who) for who in "ab"])
    same = {"spans": spans[0], "_view_id": "ner"}
    found = read([prodigy("a", **same), prodigy("b", answer="reject", **same)])
    assert found.rows == triples("2 a accept, 2 b reject")
    two = [prodigy("a", _task_hash=x, options=[{"id": x}], accept=[x]) for x in "pq"]
    assert read(two).rows == triples("p a p, q a q")


def test_sagemakers_manifest_in_a_folder_and_with_one_line(tmp_path):
    given = [{"workerId": "w", "annotationData": {"content": '{"q": {"label": "x"}}'}}]
    line = {"source": "Purr", "job": {"annotationsFromAllWorkers": given}, "job-metadata": {}}
    save(tmp_path / "output.manifest", json.dumps(line))
    save(tmp_path / "input.manifest", '{"source": "Purr"}')
    assert read(tmp_path)[:3] == (triples("0 w x"), {}, {"0": "Purr"})


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["A>B>C", "B>A>C"], "rankings in 'verdict'.*dicast rank"),
        (['["A", "B", "C"]', '["C", "B", "A"]'], "rankings in 'verdict'"),
        ([["A", "B"], ["B", "A"], ["C", "D"], ["C", "D"]], "in 'verdict'.*dicast rank"),
        (['[{"start": 0}]', "[[0, 3, 'ORG']]"], "spans, boxes or other structures in 'verdict'"),
        ([f"It reads as {n} to me" for n in range(6)], "in 'verdict', .* free text"),
        (["x", {"class": "x"}], "in the column 'verdict' at position 1: A cell holds a dict"),
    ],
)
def test_answers_that_are_not_classes(labels, message):
    with pytest.raises(InputError, match=message):
        read(long(*labels, name="verdict"))


@pytest.mark.parametrize(
    ("labels", "separator"),
    [
        (["a|b", "a"], "|"),
        (["a, b", "b, a"], ","),
        (["a", "b", "a+b"], "+"),
        (['["a"]', "['a', 'b']"], ";"),
        (["Yes, surely", "Yes, maybe", "No, maybe", "Yes"], None),
        (["A>B", "B>A"], None),
        (["1", "5", "1,5"], None),
        (["C", "C#", "C++"], None),
    ],
)
def test_several_labels_in_a_cell_get_a_warning(labels, separator):
    said = read(long(*labels)).warnings
    assert [f"--tags {separator!r}" in each for each in said] == [True] * bool(separator)
    assert read(long(*labels), classes=labels).warnings == []


def crossed(**levels):
    return pl.DataFrame(list(product(*levels.values())), list(levels), orient="row")


def test_an_item_that_needs_more_columns(tmp_path):
    table = crossed(id="pqr", model="ab", turn="12", judge="xy", label="1", source="s")
    with pytest.raises(InputError, match="give --item 'id,model,turn'"):
        read(table)
    assert (
        len(read(table, item="id,model,turn").rows) == len(read(table, repeats="keep").rows) == 24
    )
    assert len(read(table, item="id").rows) == 6
    with pytest.raises(InputError, match="give --item 'system,question'"):
        read(crossed(system="ab", question="pqr", ann="1", bob="1"))
    for name in ("ann", "bob"):
        crossed(item="pqr", system="ab", label="1").write_csv(tmp_path / f"{name}.csv")
    with pytest.raises(InputError, match="give --item 'item,system'"):
        read(tmp_path)
    assert "again" in read(crossed(item="pq", rater="xy", run_id="12", label="1")).warnings[0]


def test_question_takes_a_columns_name_beside_a_column_of_questions():
    table = crossed(question="pq", judge="x", label="1", tone="2")
    assert read(table, question="tone").rows == triples("p x 2, q x 2")
    with pytest.raises(InputError, match="no column 'tune'"):
        read(table, question="tune")
    hit = {"HITId": "h", "WorkerId": "w", "Answer.pet.label": "x", "Answer.size": "y"}
    assert read([hit], question="Answer.pet.label").rows == triples("h w x")


def test_a_total_among_the_features_is_no_item(tmp_path):
    path = save(tmp_path / "f.csv", "item,x,y\na,1,2\nsum,3,4\nb,1,1\nTotal:,5,\nMean,2,2\n")
    said = []
    assert read_features(path, said.append).ids.to_list() == ["a", "sum", "b"]
    assert "Skipped 'Total:', 'Mean' at line 5" in said[0]
    path = save(tmp_path / "f.csv", "item,x\na,1\ntotal,3\n")
    assert read_features(path, print, rated=["total"]).ids.to_list() == ["a", "total"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("['a' 'b c'\n \"it's\"]", ["a", "b c", "it's"]),
        ("[array(['a'], dtype=object) None]", [["a"], None]),
        ("{'a': [1. 2.5], 'b': True}", {"a": ["1", "2.5"], "b": True}),
        ("['a' ... 'z']", "['a' ... 'z']"),
        ("[unsure]", "[unsure]"),
    ],
)
def test_lists_as_python_and_numpy_print_them(text, value):
    assert parsed(text) == value


def test_a_name_has_a_limit():
    name = "x" * 1001
    for ratings, options in (
        (long("a", name), {}),
        (long("a", name), {"tags": ";"}),
        (long("a", "a"), {"classes": ["a", name]}),
        (long("a", "a"), {"gold": {"i0": name}}),
        ([{"item": "a", "rater": name, "label": "a"}], {}),
    ):
        with pytest.raises(InputError, match=r"of 1,001 characters.*The limit is 1,000"):
            read(ratings, **options)
    assert read(long(name[1:])).rows == [("i0", "r0", name[1:])]


@pytest.mark.parametrize("effort", [{"chains": 10**9}, {"sweeps": 10**12}])
def test_endless_work_is_refused(effort):
    with pytest.raises(InputError, match=f"{next(iter(effort))} is 1,000,000,000.*past the limit"):
        dicast.fit(long("a", "b"), **effort)


def test_one_column_has_one_role():
    hits = [{"HITId": "h", "WorkerId": name, "Answer.q": "x"} for name in "ab"]
    for source, options in (
        (long("a", "b"), {"item": "rater", "rater": "rater"}),
        (long("a", "b"), {"item": "RATER", "rater": "rat*"}),
        (hits, {"item": "WorkerId"}),
    ):
        with pytest.raises(InputError, match="cannot share one column"):
            read(source, **options)
