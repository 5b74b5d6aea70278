"""Label Studio: the full JSON, the annotations in a storage, and the flat CSV, TSV and JSON-MIN."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from dicast._io import columns
from dicast._io.exports.answers import (
    Export,
    Row,
    as_string,
    choice_in,
    is_true,
    item_text,
    members,
    objects,
)
from dicast._io.layouts.long import JOINER
from dicast._io.options import option
from dicast._io.tables import RawTable

TOOL = "a Label Studio export"

_FIXED = "id annotationid annotator createdat updatedat leadtime agreement history wascancelled"
_TIMES = ("created_at", "updated_at")
_UPLOAD = re.compile(r"(?:^|.*/)upload/\d+/[0-9a-f]{8}-(.+)")
_ANSWERS = ("choices", "rating", "number", "selected")
_PLACES = ("x", "start", "points", "rle", "sequence", "ranges")
_BY_PART = (
    "Label Studio's flat formats do not say which image or region an answer is for, so export "
    "such a project as JSON."
)


class Annotation(NamedTuple):
    row: Row
    task: str
    rater: str
    inputs: dict[str, Any]
    choices: list[tuple[str, Any]]
    gold: bool
    time: Any
    part: str = ""  # which of the task's several images or texts it is about


def recognises(raw: RawTable) -> bool:
    nested = raw.has("annotations") or raw.has("completions")
    return _is_flat(raw) or _is_stored(raw) or (nested and raw.has("id", "data"))


def _is_flat(raw: RawTable) -> bool:
    timed = raw.has("lead_time") or raw.has("created_at", "updated_at")
    return timed and raw.has("id", "annotation_id", "annotator")


def _is_stored(raw: RawTable) -> bool:
    return raw.has("id", "result", "completed_by", "task")


def collect(export: Export) -> None:
    export.blank_is_none, export.own_times = True, _TIMES
    rows = list(export.rows())
    nested = [row for row in rows if not _is_flat(row.raw)]
    annotations = [each for row in nested for each in _annotations(row, export)]
    annotations += _flat([row for row in rows if _is_flat(row.raw)], export)
    ids = [each.task for each in annotations]
    contents = [_content(each.inputs) for each in annotations]
    files = ["" if _is_stored(each.row.raw) else each.row.file for each in annotations]
    # In separate installations everyone is annotator 1, and the same input has other ids.
    shared = len(set(zip(contents, files, strict=True))) > len(set(contents))
    by_file = shared and len({each.rater for each in annotations}) == 1
    by_content = all(contents) and _ids_differ(files, ids, contents)
    export.items_from = "their inputs" if by_content else "'id'"
    export.raters_from = "the files' names" if by_file else "their annotator"
    for each, item in zip(annotations, contents if by_content else ids, strict=True):
        who, text = (item, each.row.file if by_file else each.rater), _text(each)
        export.add(each.row, who, each.choices, text=text, time=each.time, part=each.part)
        if each.gold:
            export.add(each.row, who, each.choices, part=each.part, control=True)


def _ids_differ(files: list[str], ids: list[str], contents: list[str]) -> bool:
    """Whether the files give one id to different inputs, or mostly other ids to the same ones."""
    pairs = set(zip(ids, contents, strict=True))
    if len(pairs) > len(set(ids)):
        return len(set(files)) > 1
    across = len(set(zip(files, contents, strict=True))) - len(set(contents))
    same_id = len(set(zip(files, ids, strict=True))) - len(set(ids))
    return across - same_id > 0.2 * len(set(contents))


def _content(inputs: dict[str, Any]) -> str:
    texts = [text for value in inputs.values() if (text := as_string(value))]
    uploads = [found[1] for text in texts if (found := _UPLOAD.fullmatch(text))]
    return JOINER.join(uploads or texts)


def _text(annotation: Annotation) -> str:
    lists = (value for value in annotation.inputs.values() if isinstance(value, list))
    own = {str(at): as_string(each) for at, each in enumerate(next(lists, ()))}
    return own.get(annotation.part) or item_text(annotation.inputs)


def _annotations(row: Row, export: Export) -> Iterator[Annotation]:
    task, inputs = row.text("id"), members(row.value("data"))
    annotations = objects(row.value("annotations")) or objects(row.value("completions"))
    if _is_stored(row.raw):
        about = members(row.value("task"))
        task, inputs = as_string(about.get("id")) or row.text("task"), members(about.get("data"))
        annotations = [{name: row.json(name) for name in row.raw.header}]
    for annotation in annotations:
        if is_true(annotation.get("was_cancelled")) or is_true(annotation.get("skipped")):
            export.left_out["skipped"] += 1
        elif annotation.get("last_action") == "rejected":
            export.left_out["rejected"] += 1
        else:
            person = annotation.get("completed_by")
            rater = as_string(members(person).get("email") or members(person).get("id") or person)
            gold, time = is_true(annotation.get("ground_truth")), annotation.get(_time_name(export))
            for index, choices in _choices(objects(annotation.get("result"))).items():
                yield Annotation(row, task, rater or row.file, inputs, choices, gold, time, index)


def _time_name(export: Export) -> str:
    return export.layout.time or _TIMES[0]


def _choices(results: list[dict[str, Any]]) -> dict[str, list[tuple[str, Any]]]:
    """Each control's answers, by the index of the image or text that they are for, if any."""
    found: dict[str, list[tuple[str, Any]]] = {}
    for result in results:
        answer = as_string(result.get("from_name")), _chosen(members(result.get("value")))
        found.setdefault(as_string(result.get("item_index")), []).append(answer)
    return found or {"": []}


def _chosen(value: dict[str, Any]) -> Any:
    """A choice that comes with a place belongs to a box or a span, and not to the item."""
    if not value.keys().isdisjoint(_PLACES):
        return value
    if isinstance(paths := value.get("taxonomy"), list):
        return [" > ".join(map(as_string, path)) for path in paths if isinstance(path, list)]
    return next((value[key] for key in _ANSWERS if key in value), value)


def _flat(rows: list[Row], export: Export) -> Iterator[Annotation]:
    names = dict.fromkeys(name for raw in {row.raw: 0 for row in rows} for name in raw.header)
    named = [name for name in names if name and "." not in name and name != export.layout.time]
    spare = [name for name in named if columns.name_letters(name) not in _FIXED.split()]
    asked = export.layout.question or export.layout.label or ""
    wanted = [spare[at] for at in columns.find(spare, asked)] if asked else []
    questions = [name for name in spare if name in wanted or not _is_input(name, rows)]
    rows = [row for row in rows if row.text("annotator")]
    inputs = [{name: row.value(name) for name in spare if name not in questions} for row in rows]
    export.untyped = bool(rows)
    export.doubtful = _never_disputed(questions, rows, list(map(_content, inputs)))
    by_part = {name for name in questions if any(_is_by_part(row.json(name)) for row in rows)}
    if rows:
        export.advice = f"If a column holds the answers, name it with {option('question')}."
        export.advice = _BY_PART if by_part else export.advice
    for row, shown in zip(rows, inputs, strict=True):
        if is_true(row.value("was_cancelled")):
            export.left_out["skipped"] += 1
            continue
        choices = [(x, {} if x in by_part else _flat_choice(row.json(x))) for x in questions]
        who, time = (row.text("id"), row.text("annotator")), row.value(_time_name(export))
        yield Annotation(row, *who, shown, choices, gold=False, time=time)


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
    if _is_named_as_answer(name) or _is_marked_as_answer(name, rows):
        return False
    tasks = max(sum(file == each for file, _ in seen) for each in {file for file, _ in seen})
    return len(set().union(*seen.values())) > 0.6 * tasks


def _is_named_as_answer(name: str) -> bool:
    return columns.is_called(name, "label choice sentiment rating answer")


def _is_marked_as_answer(name: str, rows: list[Row]) -> bool:
    values = (row.json(name) for row in rows)
    inside = (each for value in values for each in objects(value) or [members(value)])
    return any(not each.keys().isdisjoint((*_ANSWERS, "taxonomy")) for each in inside)


def _never_disputed(names: list[str], rows: list[Row], contents: list[str]) -> set[str]:
    """The columns in which a task's annotators always agree, as they would on its metadata."""
    tasks = [content or row.text("id") for row, content in zip(rows, contents, strict=True)]
    if len(set(tasks)) == len(tasks):
        return set()
    answers = {name: [choice_in(_flat_choice(row.json(name))) for row in rows] for name in names}
    other_work = any(None in each for each in answers.values())
    return {
        name
        for name, each in answers.items()
        if len(set(zip(tasks, each, strict=True))) == len(set(tasks))
        if not (_is_marked_as_answer(name, rows) or _follows_id(name, rows[0].raw.header))
        if other_work or not _is_named_as_answer(name.rpartition("_")[2])
    }


def _follows_id(name: str, header: list[str]) -> bool:
    """JSON-MIN has the inputs, the id and then the answers, whereas CSV sorts its columns."""
    place = {each: at for at, each in enumerate(header)}
    return 0 < place.get("id", 0) < place.get(name, 0) < place.get("annotator", 0)


def _is_by_part(value: Any) -> bool:
    """One control's choices are an object, so a list of several has a choice for each part."""
    return (
        isinstance(value, list)
        and len(value) > 1
        and not isinstance(value[0], list)
        and (choice_in(_flat_choice(value[0])) is not None)
    )


def _flat_choice(value: Any) -> Any:
    if len(inside := objects(value)) == 1 == len(value):
        value = inside[0]
    return _chosen(value) if isinstance(value, dict) else value
