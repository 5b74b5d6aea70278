"""Argilla's records, nested or flattened, from versions 1 and 2."""

from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any
from weakref import WeakKeyDictionary

from dicast._io.exports.answers import Export, Row, as_string, item_text, members, objects, parsed
from dicast._io.layouts.doubts import UNSENT
from dicast._io.layouts.long import may_hold_ratings
from dicast._io.tables import RawTable

TOOL = "an Argilla export"

_USERS = ".responses.users"
_KEYS = ("value", "user_id", "status")
_QUESTIONS: WeakKeyDictionary[RawTable, list[str]] = WeakKeyDictionary()


def recognises(raw: RawTable) -> bool:
    flat = any(name.endswith(_USERS) for name in raw.header)
    nested = raw.has("fields", "responses") and (raw.has("id") or raw.has("external_id"))
    return flat or nested or any(_question_columns(raw))


def collect(export: Export) -> None:
    export.items_from, export.raters_from = "'id'", "their user id"
    unmarked = False
    for row in export.rows():
        shown = members(row.value("fields")) or {"text": row.value("text")}
        if not row.text("id"):
            export.items_from = "'external_id'" if row.text("external_id") else "their row"
        item = row.text("id") or row.text("external_id") or export.batch.place(row.number)
        for question, value, user, status in responses_of(row):
            unmarked |= not status
            if status in UNSENT:
                export.left_out[status] += 1
            else:
                export.add(row, (item, user), {question: value}, text=item_text(shown))
    if unmarked:
        export.notes.append("any drafts count too, since this form does not mark them")


def responses_of(row: Row) -> list[tuple[str, object, str, str]]:
    """The question, the value, the user and the status of each response."""
    return [
        (question, _value(value), as_string(user), as_string(status))
        for question, value, user, status in _responses(row)
    ]


def _responses(row: Row) -> Iterator[tuple[Any, ...]]:
    if row.raw not in _QUESTIONS:
        _QUESTIONS[row.raw] = list(_question_columns(row.raw))
    questions = {name: row.value(name) for name in _QUESTIONS[row.raw]}
    for question, cell in (members(row.value("responses")) | questions).items():
        yield from ((question, *map(each.get, _KEYS)) for each in _records(cell))
    for response in objects(row.value("responses")):
        for question, given in members(response.get("values")).items():
            yield question, members(given).get("value"), *map(response.get, _KEYS[1:])
    for name in row.raw.header:
        if name.endswith(_USERS):
            question = name.removesuffix(_USERS)
            cells = (row.json(f"{question}.responses{end}") for end in ("", ".users", ".status"))
            lists = (cell if isinstance(cell, list) else [] for cell in cells)
            yield from ((question, *response) for response in zip_longest(*lists))


def _question_columns(raw: RawTable) -> Iterator[str]:
    """In version 1, each question is a column with a list of responses."""
    for at, name in enumerate(raw.header):
        if raw.has(f"{name}-suggestion") or raw.has("external_id") or may_hold_ratings(raw, at):
            filled = (cell for cell in raw.fetch(at) if cell is not None and str(cell) != "[]")
            if any({*_KEYS} <= each.keys() for x in islice(filled, 20) for each in _records(x)):
                yield name


def _records(cell: Any) -> list[dict[str, Any]]:
    """A list of objects, which the datasets library may have turned into an object of lists."""
    lists = {key: parsed(values) for key, values in members(cell).items()}
    if not lists or not all(isinstance(values, list) for values in lists.values()):
        return objects(cell)
    return [dict(zip(lists, values, strict=True)) for values in zip_longest(*lists.values())]


def _value(value: Any) -> Any:
    if isinstance(value, str):
        return value
    return _records(value) if isinstance(value, dict) else parsed(value)
