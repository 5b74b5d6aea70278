"""Files as the tools write them: small cases with their outcomes, and what their own code wrote."""

import json
from pathlib import Path
from uuid import UUID

import polars as pl
import pytest
from reading import read

from dicast import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = json.loads((FIXTURES / "tools/expected.json").read_text())
PETS = [["cat", "cat"], ["dog", "dog"], ["cat", "dog"]]


def pets(items, raters, names=None):
    cells = zip(items, PETS, strict=True)
    given = [(i, r, pet) for i, each in cells for r, pet in zip(raters, each, strict=True)]
    return sorted((item, rater, (names or {}).get(pet, pet)) for item, rater, pet in given)


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    case = CASES[name]
    path = FIXTURES / "tools" / case["file"]
    if case["outcome"] == "error" or "error_mentions" in case:
        with pytest.raises(InputError) as error:
            read(path)
        said = str(error.value).replace(str(path), "FILE")
        assert all(
            x in said for x in ["FILE", *case.get("mentions", case.get("error_mentions", []))]
        )
    if case["outcome"] == "warn":
        assert all(word in read(path).warnings[0] for word in case["mentions"])
    elif case["outcome"] == "ok":
        found = read(path, item=",".join(case.get("error_mentions", [])) or None)
        items, raters, _ = map(set, zip(*found.rows, strict=True))
        counts = {"items": len(items), "raters": len(raters), "ratings": len(found.rows)}
        assert counts == {key: case[key] for key in counts}
        assert sorted(raters) == case.get("rater_names", sorted(raters))


USERS = [str(UUID(int=number)) for number in (1, 2, 3)]
ARGILLA = sorted((FIXTURES / "exports/argilla").iterdir())


@pytest.mark.parametrize("path", ARGILLA, ids=lambda path: path.name)
def test_what_argillas_client_wrote(path):
    found, expected = read(path, question="pet"), pets(["r0", "r1", "r2"], USERS[:2])
    if path.name.startswith("nested"):
        expected += [(f"r{at}", USERS[2], pet) for at, pet in enumerate(["dog", "cat", "cat"])]
        assert "any drafts count too" in found.description
    else:
        assert "draft answers" in found.warnings[0]
    assert (found.rows, found.texts["r1"]) == (sorted(expected), "Woof")
    assert read(path, question="pet.responses").rows == found.rows
    assert read(path, question="stars").rows[-1][::2] == ("r2", "3")
    moods = {row[1]: row[2] for row in read(path, question="moods").rows if row[0] == "r0: loud"}
    assert (moods[USERS[0]], moods[USERS[1]]) == ("yes", "no")
    with pytest.raises(InputError, match=r"in 'order'.*'dicast rank'"):
        read(path, question="order")
    with pytest.raises(InputError, match="several questions") as error:
        read(path)
    assert "'order'" not in str(error.value)


def test_argillas_shapes_in_memory():
    folder, expected = FIXTURES / "exports/argilla", pets(["r0", "r1", "r2"], USERS[:2])
    dicts = [json.loads((folder / f"flat_{each}.json").read_text()) for each in ("names", "index")]
    frames = [pl.read_parquet(folder / f"{name}.parquet") for name in ("flat", "version1")]
    for source in (*dicts, *frames):
        assert read(source, question="pet").rows == expected


@pytest.mark.parametrize("ending", [".json", "_min.json", ".csv", ".tsv"])
def test_what_label_studios_converter_wrote(ending):
    folder = FIXTURES / "exports/label_studio"
    assert read(folder / f"choices{ending}").rows == pets("123", "12")
    for question, names in {
        "pet": None,
        "legs": {"cat": "4", "dog": "3"},
        "stars": {"cat": "2", "dog": "1"},
        "kind": {"cat": "animal > cat", "dog": "animal > dog"},
    }.items():
        assert read(folder / f"controls{ending}", question=question).rows == pets(
            "123", "12", names
        )
    typed = {"why": "text"} if ending == ".json" else {}  # the flat forms write it like a choice
    for question, message in {"order": "dicast rank", "span": "a span", **typed}.items():
        with pytest.raises(InputError, match=f"'{question}'.*{message}"):
            read(folder / f"controls{ending}", question=question)
    with pytest.raises(InputError, match=r"no class label in 'span'|no question that clearly"):
        read(folder / f"spans{ending}")


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("classes_csv", "123"),
        ("classes_json", "123"),
        ("classes_jsonl", "123"),
        ("images_jsonl", "456"),
        ("intents_jsonl", "789"),
    ],
)
def test_what_doccano_wrote(name, ids):
    assert read(FIXTURES / f"exports/doccano/{name}.zip").rows == pets(ids, ["ann", "bob"])


@pytest.mark.parametrize(
    ("name", "message"),
    [("spans_jsonl", "a span"), ("captions_jsonl", "free text"), ("classes_fasttext", "fastText")],
)
def test_what_doccano_wrote_without_classes_or_ids(name, message):
    with pytest.raises(InputError, match=message):
        read(FIXTURES / f"exports/doccano/{name}.zip")
