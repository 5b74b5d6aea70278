"""Argilla's records, nested or flattened."""

from itertools import zip_longest

from dicast._io.exports.answers import Export, Row, as_string, item_text, members, objects
from dicast._io.tables import RawTable

TOOL = "an Argilla export"

_USERS = ".responses.users"


def recognises(raw: RawTable) -> bool:
    return raw.has("id", "fields", "responses") or any(name.endswith(_USERS) for name in raw.header)


def collect(export: Export) -> None:
    export.items_from, export.raters_from = "'id'", "their user id"
    for row in export.rows():
        fields = members(row.value("fields")) or {"text": row.value("text")}
        for question, value, user, status in responses_of(row):
            if status in ("draft", "discarded"):
                export.left_out[status] += 1
            else:
                export.add(row, (row.text("id"), user), {question: value}, text=item_text(fields))


def responses_of(row: Row) -> list[tuple[str, object, str, str]]:
    """The question, the value, the user and the status of each response."""
    found: list[tuple[str, object, str, str]] = [
        (question, each.get("value"), as_string(each.get("user_id")), as_string(each.get("status")))
        for question, responses in members(row.value("responses")).items()
        for each in objects(responses)
    ]
    for name in row.raw.header:
        if name.endswith(_USERS):
            question = name.removesuffix(_USERS)
            cells = (row.json(f"{question}.responses{end}") for end in ("", ".users", ".status"))
            lists = (cell if isinstance(cell, list) else [] for cell in cells)
            found += [
                (question, value, as_string(user), as_string(status))
                for value, user, status in zip_longest(*lists)
            ]
    return found
