"""Survey tools, in which a row is a respondent and a column an item."""

import csv
import io
import json

import polars as pl
import pytest
from reading import read, save, triples

import dicast
from dicast import InputError

QUALTRICS = {
    ("StartDate", "Start Date", "startDate"): ["2024-01-01 10:00:00"] * 3,
    ("Status", "Response Type", "status"): ["IP Address", "IP Address", "Survey Preview"],
    ("Finished", "Finished", "finished"): ["True", "False", "True"],
    ("ResponseId", "Response ID", "_recordId"): ["R_a", "R_b", "R_c"],
    ("Q1", "What is your gender?", "QID1"): ["f", "f", "m"],
    ("Q2", "Purr", "QID2"): ["cat", "cat", "dog"],
    ("Q3", "Woof", "QID3"): ["dog", "cat", "dog"],
    ("Q3_DO", "Woof - Display Order", "QID3_DO"): ["cat"] * 3,
    ("Q4", "Why?", "QID4_TEXT"): ["cat", "It barks", ""],
    ("condition", "condition", "condition"): ["cat", "dog", "cat"],
}
RATED = triples("Q2 R_a cat, Q2 R_b cat, Q3 R_a dog, Q3 R_b cat")


def qualtrics(columns, rows=3, delimiter=","):
    tops = ([name, wording, json.dumps({"ImportId": own})][:rows] for name, wording, own in columns)
    cells = ([*top, *values] for top, values in zip(tops, columns.values(), strict=True))
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(zip(*cells, strict=True))
    return text.getvalue()


@pytest.mark.parametrize(
    "content", [qualtrics(QUALTRICS), qualtrics(QUALTRICS, delimiter="\t").encode("utf-16")]
)
def test_qualtrics(content, tmp_path):
    found = read(save(tmp_path / "s.csv", content))
    assert (found.rows, found.texts) == (RATED, {"Q2": "Purr", "Q3": "Woof"})
    assert "test answers" in found.warnings[0]
    assert "1 unfinished response" in found.warnings[1]


def test_qualtrics_with_two_header_rows_or_one(tmp_path):
    plain = {key: cells for key, cells in QUALTRICS.items() if key[0] not in ("Q4", "condition")}
    assert read(save(tmp_path / "s.csv", qualtrics(plain, 2))).rows == RATED
    found = read(save(tmp_path / "s.csv", qualtrics(plain, 1)))
    assert found.rows == RATED
    assert "did not take 'Q1' for an item" in found.warnings[1]


def test_questions_with_other_answers_must_be_chosen(tmp_path):
    more = {(f"S{n}", "Sure?", f"QID1{n}"): ["yes", "no", "no"] for n in (1, 2)}
    path = save(tmp_path / "s.csv", qualtrics(QUALTRICS | more))
    with pytest.raises(InputError, match=r"'Q2', 'Q3'; 'S1', 'S2'\. Name .* --question"):
        read(path)
    assert read(path, question=["Q2", "Q3"]).rows == RATED
    assert {item for item, _, _ in read(path, question="Sure?").rows} == {"S1", "S2"}
    assert {item for item, _, _ in read(path, question="S*").rows} == {"S1", "S2"}
    assert read(path, question="Q3", item="condition").rows == triples("cat R_a dog, dog R_b cat")
    with pytest.raises(InputError, match="no column 'Q9'"):
        read(path, question="Q9")


def test_ranks_are_refused_and_sliders_are_scores(tmp_path):
    def survey(*columns):
        given = {(f"Q{n}", "", f"QID1_{n}"): cells for n, cells in enumerate(columns)}
        return save(tmp_path / "s.csv", qualtrics({("Id", "", "_recordId"): "abc", **given}))

    with pytest.raises(InputError, match="dicast rank"):
        read(survey("112", "231", "323"))
    scores = dicast.score(survey("123", "456", "789"), progress=False).scores
    assert scores.sort("score")["item"].to_list() == ["Q0", "Q1", "Q2"]


FORM = triples("Clip_1 a cat, Clip_1 b cat, Clip_2 a dog, Clip_2 b cat")


@pytest.mark.parametrize(
    ("header", "start"),
    [
        ("Timestamp,Email Address", "2024/01/13 10:00:00 AM GMT+1,{}"),
        ("EMAIL ADDRESS,TIMESTAMP", ",\n{},45304.5"),
        ("Timestamp,Name,Score", "1/13/2024 10:00:00,{},1 / 2"),
        ("ID,Start time,Completion time,Email,Name", "1,1/13/24 9:00,1/13/24 9:05,anonymous,{}"),
        ("record_id,redcap_survey_identifier,pets_timestamp,pets_complete", "{},,2024-01-13,2"),
        ("Record ID,Survey Timestamp,Complete?", "{},2024-01-13,Complete"),
    ],
)
def test_forms_and_redcap_surveys(header, start, tmp_path):
    rows = [f"{header},Clip_1,Clip_2,Any comments?", f"{start.format('a')},cat,dog,cat"]
    found = read(save(tmp_path / "s.csv", "\n".join([*rows, f"{start.format('b')},cat,cat,"])))
    assert (found.rows, found.warnings) == (FORM, [])


def test_an_anonymous_form_with_checkboxes(tmp_path):
    text = "Timestamp,Which? [a],Which? [b]\n2024-01-01,x;y,x\n2024-01-01,y,x\n"
    found = read(save(tmp_path / "s.csv", text), tags=";")
    assert found.rows[:2] == [("Which? [a]: x", "line 2", "yes"), ("Which? [a]: x", "line 3", "no")]


@pytest.mark.parametrize("first", ["Timestamp,x_complete", "record_id,form_complete"])
def test_where_the_direction_is_unclear_the_user_is_told(first, tmp_path):
    path = save(tmp_path / "s.csv", f"{first},ann,bob\np,2,2,1\nq,2,1,1\n")
    found = read(path)
    assert found.rows == triples("p ann 2, p bob 1, q ann 1, q bob 1")
    assert "--layout survey" in found.warnings[0]
    assert read(path, layout="wide").warnings == []
    assert read(path, layout="survey").rows == triples("ann p 2, bob p 1, ann q 1, bob q 1")


def test_other_tables_from_those_tools_stay_plain():
    rows = {"item": ["a", "a"], "rater": ["x", "y"], "label": ["1", "2"]}
    expected = triples("a x 1, a y 2")
    assert read(pl.DataFrame({"Timestamp": "now", **rows})).rows == expected
    record = {"record_id": "a", "rater": rows["rater"], "grade": rows["label"], "f_complete": "2"}
    assert read(pl.DataFrame(record | {"f_timestamp": "now"})).rows == expected
    wide = {"record_id": ["a", "b"], "rater1": ["1", "2"], "rater2": ["2", "2"], "f_complete": "2"}
    found = read(pl.DataFrame(wide))
    assert ({rater for _, rater, _ in found.rows}, found.warnings) == ({"rater1", "rater2"}, [])


def test_redcaps_double_entry(tmp_path):
    rows = [
        "1--1,base,2,l,2",
        "1--2,base,1,l,0",
        "1--1,end,0,r,2",
        "1--2,end,0,r,2",
        "1,base,2,l,2",
    ]
    text = "\n".join(["study_id,redcap_event_name,grade,side,form_complete", *rows])
    with pytest.raises(
        InputError, match=r"--question.*'grade' \(4 answers\), 'side' \(4 answers\)\."
    ):
        read(save(tmp_path / "r.csv", text))
    found = read(tmp_path / "r.csv", question="grade")
    assert found.rows[:3] == [("1 | base", "1", "2"), ("1 | base", "2", "1"), ("1 | end", "1", "0")]
    assert "1 merged answer" in found.warnings[0]
    assert "1 row with no form marked complete" in found.warnings[1]
