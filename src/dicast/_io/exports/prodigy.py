"""Prodigy's `db-out`."""

import re
from collections.abc import Iterator
from typing import Any

from dicast._io.exports.answers import NO_CLASS, Export, Row, as_string, members, objects
from dicast._io.tables import RawTable

TOOL = "a Prodigy export"

_START_TIME = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")
_MARKS = ("spans", "audio_spans", "relations")


def recognises(raw: RawTable) -> bool:
    return raw.has("_input_hash", "_task_hash", "answer")


def collect(export: Export) -> None:
    sources, hashes = set(), set()
    rows = list(export.rows())
    marking, by_task = _marking_views(rows), _has_several_questions(rows)
    for row in rows:
        options = objects(row.value("options"))
        titles = {_option_id(each): as_string(each.get("text")) for each in options}
        export.option_titles |= {name: title for name, title in titles.items() if title}
        several = members(row.value("config")).get("choice_style") == "multiple"
        offered = {"accept": tuple(titles)} if several else {}
        text = row.text("text") or row.text("path")
        for session, answer, accepted in _versions(row):
            # A session without a name is called after its start, so one person has many.
            named = bool(session) and not _START_TIME.fullmatch(session)
            rater = session if named else row.file
            if answer not in ("accept", "reject"):
                export.left_out["skipped"] += 1
                continue
            if row.text("_view_id") in marking and not (options or accepted):
                export.left_out[NO_CLASS] += 1
                continue
            choices: dict[str, Any]
            if not options and accepted is None:  # the answer is to a proposed label
                key, choices = "_task_hash", {"answer": answer}
                text = f"[{row.text('label')}] {text}" if row.text("label") else text
            elif answer == "accept":
                key, choices = (
                    "_task_hash" if by_task else "_input_hash",
                    {"accept": accepted or []},
                )
            else:
                export.left_out["rejected"] += 1
                continue
            who = row.text(key), rater
            time = "" if row.value("versions") else row.value("_timestamp")  # not the review's
            export.add(row, who, choices, text=text, time=time, offered=offered)
            sources.add("their sessions" if named else "the files' names")
            hashes.add(repr(key))
    export.items_from = " and ".join(sorted(hashes))
    export.raters_from = " and ".join(sorted(sources))


def _marking_views(rows: list[Row]) -> set[str]:
    """The views in which raters mark or type something, and "accept" only says that it is done."""
    views: dict[str, list[Row]] = {}
    for row in rows:
        views.setdefault(row.text("_view_id"), []).append(row)
    found = set()
    for view, own in views.items():
        tasks = [row.text("_task_hash") for row in own]
        marks = [str([row.json(name) or "" for name in _MARKS]) for row in own]
        differ = len(set(zip(tasks, marks, strict=True))) > len(set(tasks))
        marked = any(objects(row.value(name)) for row in own for name in _MARKS)
        open_ended = view == "blocks" and not any(row.text("label") for row in own)
        open_ended &= marked or not any(row.text("answer") == "reject" for row in own)
        if differ or open_ended or view.endswith(("manual", "relations", "text_input")):
            found.add(view)
    return found


def _has_several_questions(rows: list[Row]) -> bool:
    """Whether one input is shown with different sets of options, or under different labels."""
    asked = {
        (row.text("_input_hash"), row.text("label"), frozenset(map(_option_id, options)))
        for row in rows
        if (options := objects(row.value("options")))
    }
    return len(asked) >= 1.5 * max(len({question[0] for question in asked}), 1)


def _option_id(option: dict[str, Any]) -> str:
    return as_string(option.get("id"))


def _versions(row: Row) -> Iterator[tuple[str, str, Any]]:
    """Who answered what. A record from a review holds the original answers inside it."""
    versions = objects(row.value("versions"))
    for version in versions:
        for session in version.get("sessions") or []:
            yield as_string(session), as_string(version.get("answer")), version.get("accept")
    if not versions and row.text("_task_hash"):
        session = row.text("_annotator_id") or row.text("_session_id")
        yield session, row.text("answer"), row.json("accept")
