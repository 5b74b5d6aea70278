import polars as pl
import pytest
from reading import read, save

import dicast
from dicast import InputError
from dicast._api.inputs import Inputs
from dicast._io.options import Layout

LONG = "item,rater,label\na,ann,x;y\na,bob, y ; X\nb,ann,\nb,bob,x\n"
CHOSEN = {("a: x", "ann"), ("a: y", "ann"), ("a: x", "bob"), ("a: y", "bob"), ("b: x", "bob")}
EXPECTED = sorted(
    (item, rater, "yes" if (item, rater) in CHOSEN else "no")
    for item in ("a: x", "a: y", "b: x", "b: y")
    for rater in ("ann", "bob")
)
CELLS = [("a", "ann", ["x", "y"]), ("a", "bob", ["y", "x"]), ("b", "ann", []), ("b", "bob", ["x"])]
RECORDS = [dict(zip(("item", "rater", "label"), cell, strict=True)) for cell in CELLS]


def annotation(rater, chosen):
    result = [{"from_name": "c", "value": {"choices": chosen}}] if chosen else []
    return {"completed_by": rater, "result": result}


STUDIO = [
    {"id": item, "data": {}, "annotations": [annotation(r, c) for i, r, c in CELLS if i == item]}
    for item in "ab"
]


def ratings_of(source, earlier=None, **given):
    inputs = Inputs(source, Layout(tags=";"), **given)
    return inputs.read(lambda _: None, progress=False, earlier=earlier).ratings


def further(ratings):
    codes = ratings.attribute_codes()
    return {name: [levels[at] for at in code] for name, (levels, code) in codes.items()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.csv", LONG),
        ("r.csv", LONG.replace("b,ann,", "b,ann,None") + ",,\n"),
        ("r.csv", "item,ann,bob\na,x;y,y;x\nb,none,x\n"),
        ("r.csv", "item,rater,label\n" + "".join(f'{i},{r},"{c}"\n' for i, r, c in CELLS)),
        ("r.tsv", 'item\tann\tbob\na\t["x", "y"]\t["y","x"]\nb\t[]\t["x"]\n'),
        ("r.jsonl", RECORDS),
        ("r.json", STUDIO),
        ("r.csv", "HITId,WorkerId,Answer.q\na,ann,x;y\na,bob,y;x\nb,ann,\nb,bob,x\n"),
    ],
)
def test_each_item_and_tag_is_an_item(name, content, tmp_path):
    path = save(tmp_path / name, content)
    assert read(path, tags=";").rows == EXPECTED
    ratings = ratings_of(path)
    assert further(ratings) == {"tag": [*"xyxy"], "question": [*"aabb"]}
    assert (ratings.grouped_by, ratings.classes) == (["tag"], ["no", "yes"])


def test_an_empty_cell_of_a_wide_table_is_no_rating(tmp_path):
    found = read(save(tmp_path / "r.csv", "item,ann,bob\na,x;y,y;x\nb,,x\n"), tags=";")
    assert found.rows == [row for row in EXPECTED if (row[0][0], row[1]) != ("b", "ann")]
    assert "1 empty cell. In a wide table such a cell is no rating" in found.warnings[0]


@pytest.mark.parametrize(("name", "content"), [("r.csv", LONG), ("r.json", STUDIO)])
def test_classes_declare_the_tags(name, content, tmp_path):
    path = save(tmp_path / name, content)
    unused = [(f"{item}: z", rater, "no") for item in "ab" for rater in ("ann", "bob")]
    assert read(path, tags=";", classes=[*"xyz"]).rows == sorted(EXPECTED + unused)
    with pytest.raises(InputError, match="tags that are not among the classes 'x': 'y'"):
        read(path, tags=";", classes=["x"])


@pytest.mark.parametrize(
    "gold",
    [
        "item,label\na,y\nb,\n",
        "item,label\na: x,no\na: y,yes\nb: x,no\nb: y,no\n",
        {"a": ["y"], "b": []},
        pl.DataFrame({"item": ["a", "b"], "truth": [["Y"], []]}),
    ],
)
def test_gold_is_read_the_same_way(gold, tmp_path):
    gold = save(tmp_path / "g.csv", gold) if isinstance(gold, str) else gold
    found = read(RECORDS, tags=";", gold=gold).gold
    assert found == {"a: x": "no", "a: y": "yes", "b: x": "no", "b: y": "no"}


def test_the_tag_is_added_to_other_groups():
    systems = [{"item": "a", "system": "s"}, {"item": "b", "system": "t"}]
    inside = pl.DataFrame(RECORDS).join(pl.DataFrame(systems), "item")
    for source, table in ((RECORDS, systems), (inside, None)):
        ratings = ratings_of(source, group="system", item_table=table)
        assert (ratings.grouped_by, further(ratings)["system"]) == (["system", "tag"], [*"sstt"])


def test_later_ratings_deny_the_tags_of_the_fit():
    new = [{"item": "c", "rater": "ann", "tag": "y"}]
    joined = ratings_of(new, earlier=ratings_of(RECORDS))
    assert (joined.items[-2:], list(joined.answer[-2:])) == (["c: x", "c: y"], [0, 1])
    result = dicast.fit(RECORDS, tags=";", model="majority", progress=False)
    labels = result.predict(new, tags=";").select("item", "label").rows()
    assert labels == [("c: x", "no"), ("c: y", "yes")]
    assert set(result.groups["tag"]) == {"x", "y"}


def test_refusals():
    with pytest.raises(InputError, match=r"--tags .* is for 'dicast fit'"):
        dicast.score(RECORDS, tags=";")
    for separator in ("", True, "news,sport"):
        with pytest.raises(InputError, match="takes the separator"):
            read(RECORDS, tags=separator)
    with pytest.raises(InputError, match="no row with a tag"):
        read(RECORDS[2:3], tags=";")
    with pytest.raises(InputError, match="a label but no item"):
        read([*RECORDS, {"rater": "cy", "label": "x"}], tags=";")
