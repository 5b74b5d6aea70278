"""Amazon Mechanical Turk's batch results, and the crowd forms that SageMaker also uses."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from dicast._io.exports.answers import Export, Row, as_string, is_true, item_text, objects, parsed
from dicast._io.tables import RawTable
from dicast._utils.errors import counted

TOOL = "a Mechanical Turk batch"

_IMAGE_SIZE = "inputImageProperties"  # which a form with boxes adds to them


def recognises(raw: RawTable) -> bool:
    return raw.has("HITId", "WorkerId") and bool(raw.prefixed("Answer."))


def collect(export: Export) -> None:
    export.items_from, export.raters_from, export.untyped = "'HITId'", "'WorkerId'", True
    export.blank_is_none = True
    hits: dict[str, tuple[str, ...]] = {}
    buttons: dict[str, tuple[str, ...]] = {}
    for row in export.rows():
        if not row.text("WorkerId") and not row.text("HITId"):
            continue
        if row.text("AssignmentStatus").lower() == "rejected":
            export.left_out["rejected"] += 1
            continue
        inputs = {name: row.text(name) for name in row.raw.prefixed("Input.").values()}
        choices, found = read_form(_form(row))
        buttons |= found
        who = row.text("HITId"), row.text("WorkerId")
        time = row.text("SubmitTime") or row.text("AcceptTime")
        export.add(row, who, choices, text=item_text(inputs), time=time)
        if inputs:
            hits[row.text("HITId")] = tuple(inputs.values())
    _find_checkboxes(export, buttons)
    if (again := len(hits) - len(set(hits.values()))) and export.layout.item is None:
        export.warnings.append(
            f"{export.batch.source} has {counted(again, 'HIT')} with the same inputs as another. "
            "Each HIT counts as an item; to join them, give --item 'Input.*'."
        )


def _form(row: Row) -> dict[str, Any]:
    """The answers as the form held them: `Answer.q.option` is an option of the question `q`."""
    form: dict[str, Any] = {}
    for name, column in row.raw.prefixed("Answer.").items():
        if name.lower() == "taskanswers":
            pages = objects(row.value(column))
            uses = Counter(key for page in pages for key in page)
            for number, page in enumerate(pages, 1):
                form |= {f"{key}_{number}" if uses[key] > 1 else key: page[key] for key in page}
            continue
        # Batches that were joined have columns that are empty in some rows.
        value, (question, dot, part) = row.json(column), name.partition(".")
        if dot and form.get(question) in (None, ""):
            form[question] = {}
        if dot and isinstance(form[question], dict):
            form[question][part] = value
        elif name not in form or value not in (None, ""):
            form[name] = value
    return form


def _find_checkboxes(export: Export, buttons: dict[str, tuple[str, ...]]) -> None:
    """Boxes look like radio buttons, until someone ticks two. Classic ones are joined by `|`."""
    for question, answers in export.answers.items():
        if question in buttons:
            if any(isinstance(each.choice, tuple) and each.choice[1:] for each in answers):
                answers[:] = [answer._replace(offered=buttons[question]) for answer in answers]
            continue
        texts = {answer.choice for answer in answers if isinstance(answer.choice, str)}
        parts = [part for text in texts for part in text.split("|")]
        if len(set(parts)) < len(parts):
            for at, answer in enumerate(answers):
                if isinstance(answer.choice, str):
                    answers[at] = answer._replace(choice=tuple(answer.choice.split("|")))


def read_form(form: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, tuple[str, ...]]]:
    """Each question's choice, and the options of those that are rows of buttons or boxes."""
    choices: dict[str, Any] = {}
    buttons: dict[str, tuple[str, ...]] = {}
    for name, cell in form.items():
        value = parsed(cell)
        if isinstance(value, dict):
            value = {key: inner for key, inner in value.items() if not key.startswith(_IMAGE_SIZE)}
        if not isinstance(value, dict):
            choices[name] = value
        elif len(value) > 1 and all(map(_is_boolean, value.values())):
            if any(map(as_string, value.values())):
                choices[name] = [each for each, state in value.items() if is_true(state)]
                buttons[name] = tuple(value)
        else:
            single = len(value) == 1 or "label" in value or "labels" in value
            for key, inner in value.items():
                plain = single and (len(value) == 1 or key in ("label", "labels"))
                choices[name if plain else f"{name}.{key}"] = parsed(inner)
    return choices, buttons


def _is_boolean(value: Any) -> bool:
    return not isinstance(value, list | dict) and as_string(value).lower() in ("true", "false", "")
