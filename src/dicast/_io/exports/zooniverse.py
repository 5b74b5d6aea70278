"""Zooniverse's classification export."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from dicast._io.exports.answers import Export, Row, as_string, is_true, item_text, members, objects
from dicast._io.tables import RawTable
from dicast._utils.errors import InputError

TOOL = "a Zooniverse export"


class Task(NamedTuple):
    """One question. Versions of a workflow that word it the same ask the same."""

    workflow: str
    key: str
    wording: str


def recognises(raw: RawTable) -> bool:
    return raw.has("classification_id", "user_name", "annotations", "subject_ids")


def collect(export: Export) -> None:
    export.items_from, export.raters_from = "'subject_ids'", "'user_name'"
    rows = [row for row in export.rows() if row.text("classification_id")]
    given = [list(_tasks(row, _annotations(row, export))) for row in rows]
    versions: dict[Task, str] = {}
    for row, tasks in zip(rows, given, strict=True):
        for task, _ in tasks:
            versions.setdefault(task, row.text("workflow_version"))
    names = _names(versions)
    export.titles = {name: task.wording for task, name in names.items()}
    for row, tasks in zip(rows, given, strict=True):
        who = row.text("subject_ids"), row.text("user_name")
        choices = [(names[task], value) for task, value in tasks]
        subject = {} if who[0] in export.texts else members(row.value("subject_data"))
        text = item_text(members(subject.get(who[0])))
        export.add(row, who, choices, text=text, time=row.value("created_at"))
        if is_true(row.value("gold_standard")):
            export.add(row, who, choices, control=True)


def _annotations(row: Row, export: Export) -> list[dict[str, Any]]:
    if isinstance(value := row.json("annotations"), str) and value:
        raise InputError(
            f"{export.batch.source} has annotations that are not valid JSON at "
            f"{export.batch.place(row.number)}. Download the export again."
        )
    return objects(value)


def _tasks(row: Row, annotations: list[dict[str, Any]]) -> Iterator[tuple[Task, Any]]:
    for annotation in annotations:
        value = annotation.get("value")
        inside = objects(value)
        if inside and all("task" in each for each in inside):  # several tasks on one page
            yield from _tasks(row, inside)
            continue
        if inside and all("choice" in each for each in inside):  # a survey
            value = [each["choice"] for each in inside]
        elif len(inside) == 1 and "select_label" in inside[0]:  # a menu
            value = inside[0].get("label", inside[0].get("value"))
        key, wording = (as_string(annotation.get(name)) for name in ("task", "task_label"))
        yield Task(row.text("workflow_id"), key, wording), value


def _names(versions: dict[Task, str]) -> dict[Task, str]:
    """T0, or as much of WORKFLOW/VERSION/T0 as tells it from the other questions."""
    keys, pairs = Counter(task.key for task in versions), Counter(task[:2] for task in versions)
    return {
        task: task.key
        if keys[task.key] == 1
        else "/".join([task.workflow, *[version] * (pairs[task[:2]] > 1), task.key])
        for task, version in versions.items()
    }
