"""Label Studio: the full JSON, and the flat CSV, TSV and JSON-MIN."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from dicast._io import columns
from dicast._io.exports.answers import Export, Row, as_string, is_true, item_text, members, objects
from dicast._io.layouts.long import JOINER
from dicast._io.tables import RawTable

TOOL = "a Label Studio export"

_FIXED = {"id", "annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement"}
_TIMES = ("created_at", "updated_at")
_UPLOAD = re.compile(r"(?:^|.*/)upload/\d+/[0-9a-f]{8}-(.+)")


class Annotation(NamedTuple):
    row: Row
    rater: str
    inputs: dict[str, Any]
    choices: dict[str, Any]
    gold: bool
    time: Any


def recognises(raw: RawTable) -> bool:
    nested = raw.has("annotations") or raw.has("completions")
    return _is_flat(raw) or (nested and raw.has("id", "data"))


def _is_flat(raw: RawTable) -> bool:
    timed = raw.has("lead_time") or raw.has("created_at", "updated_at")
    return timed and raw.has("id", "annotation_id", "annotator")


def collect(export: Export) -> None:
    export.blank_is_none, export.own_times = True, _TIMES
    rows = list(export.rows())
    nested = [row for row in rows if not _is_flat(row.raw)]
    annotations = [each for row in nested for each in _annotations(row, export)]
    annotations += _flat([row for row in rows if _is_flat(row.raw)], export)
    ids = [each.row.text("id") for each in annotations]
    contents = [_content(each) for each in annotations]
    files = [each.row.file for each in annotations]
    # In separate installations everyone is annotator 1, and the same input has other ids.
    shared = len(set(zip(contents, files, strict=True))) > len(set(contents))
    by_file = shared and len({each.rater for each in annotations}) == 1
    by_content = all(contents) and _ids_differ(files, ids, contents)
    export.items_from = "their inputs" if by_content else "'id'"
    export.raters_from = "the files' names" if by_file else "their annotator"
    for each, item in zip(annotations, contents if by_content else ids, strict=True):
        who = item, each.row.file if by_file else each.rater
        export.add(each.row, who, each.choices, text=item_text(each.inputs), time=each.time)
        if each.gold:
            export.add(each.row, who, each.choices, control=True)


def _ids_differ(files: list[str], ids: list[str], contents: list[str]) -> bool:
    """Whether the files give one id to different inputs, or mostly other ids to the same ones."""
    pairs = set(zip(ids, contents, strict=True))
    if len(pairs) > len(set(ids)):
        return len(set(files)) > 1
    across = len(set(zip(files, contents, strict=True))) - len(set(contents))
    same_id = len(set(zip(files, ids, strict=True))) - len(set(ids))
    return across - same_id > 0.2 * len(set(contents))


def _content(annotation: Annotation) -> str:
    texts = [text for value in annotation.inputs.values() if (text := as_string(value))]
    uploads = [found[1] for text in texts if (found := _UPLOAD.fullmatch(text))]
    return JOINER.join(uploads or texts)


def _annotations(row: Row, export: Export) -> Iterator[Annotation]:
    for annotation in objects(row.value("annotations") or row.value("completions")):
        if is_true(annotation.get("was_cancelled")) or is_true(annotation.get("skipped")):
            export.left_out["skipped"] += 1
        elif annotation.get("last_action") == "rejected":
            export.left_out["rejected"] += 1
        else:
            person = annotation.get("completed_by")
            rater = as_string(members(person).get("email") or members(person).get("id") or person)
            gold = is_true(annotation.get("ground_truth"))
            choices = _choices(objects(annotation.get("result")))
            inputs, time = members(row.value("data")), annotation.get(_time_name(export))
            yield Annotation(row, rater or row.file, inputs, choices, gold, time)


def _time_name(export: Export) -> str:
    return export.layout.time or _TIMES[0]


def _choices(results: list[dict[str, Any]]) -> dict[str, Any]:
    found = {}
    for result in results:
        value = members(result.get("value"))
        # A choice that comes with a place belongs to a box or a span, and not to the item.
        whole = value.keys().isdisjoint(("x", "start", "points", "rle"))
        found[as_string(result.get("from_name"))] = _chosen(value) if whole else value
    return found


def _chosen(value: dict[str, Any]) -> Any:
    if isinstance(paths := value.get("taxonomy"), list):
        return [" > ".join(map(as_string, path)) for path in paths if isinstance(path, list)]
    return next((value[key] for key in ("choices", "rating", "selected") if key in value), value)


def _flat(rows: list[Row], export: Export) -> Iterator[Annotation]:
    names = dict.fromkeys(name for raw in {row.raw: 0 for row in rows} for name in raw.header)
    named = [name for name in names if name and "." not in name]
    spare = [name for name in named if columns.name_letters(name) not in _FIXED]
    spare = [name for name in spare if name != export.layout.time]
    asked = export.layout.question or export.layout.label or ""
    wanted = [spare[at] for at in columns.find(spare, asked)] if asked else []
    questions = [name for name in spare if name in wanted or not _is_input(name, rows)]
    export.untyped = bool(rows)
    for row in rows:
        if row.text("annotator"):
            inputs = {name: row.value(name) for name in spare if name not in questions}
            choices = {name: _flat_choice(row.json(name)) for name in questions}
            time = row.value(_time_name(export))
            yield Annotation(row, row.text("annotator"), inputs, choices, gold=False, time=time)


def _is_input(name: str, rows: list[Row]) -> bool:
    """Nothing marks inputs. They never vary within a task, and mostly do between tasks."""
    seen: dict[tuple[str, str], set[str]] = {}
    for row in rows:
        value = _flat_choice(row.json(name))
        if as_string(value) and not row.text("annotator"):
            return True
        seen.setdefault((row.file, row.text("id")), set()).add(str(value))
    if name.startswith("_data_") or any(len(values) > 1 for values in seen.values()):
        return name.startswith("_data_")
    if columns.is_called(name, "label choice sentiment rating answer"):
        return False
    tasks = max(sum(file == each for file, _ in seen) for each in {file for file, _ in seen})
    return len(set().union(*seen.values())) > 0.6 * tasks


def _flat_choice(value: Any) -> Any:
    if len(inside := objects(value)) == 1:
        value = inside[0]
    return _chosen(value) if isinstance(value, dict) else value
