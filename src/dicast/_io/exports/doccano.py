"""doccano's export: a file for each member of the project."""

from dicast._io import columns
from dicast._io.exports.answers import Export, as_string
from dicast._io.tables import Batch, RawTable
from dicast._utils.errors import InputError

TOOL = "a doccano export"

_QUESTIONS = ("label", "cats")
_MARKS = ("entities", "bbox", "segmentation")


def recognises(raw: RawTable) -> bool:
    if not _has_columns(raw):
        return False
    # A table that names its raters, or its items in another way, is a plain one.
    plain = "rater" in columns.candidates(raw.header, columns.RATINGS) or raw.has("item")
    listed = "Comments" in raw.header and raw.is_nested(raw.header.index("Comments"))
    return not plain or (listed and len(set(map(as_string, raw.get("id")))) == len(raw))


def _has_columns(raw: RawTable) -> bool:
    asked = [at for at, name in enumerate(raw.header) if name in _QUESTIONS + _MARKS]
    if not (asked and raw.has("id") and any(map(raw.has, ("text", "data", "filename")))):
        return False
    named = raw.header[asked[0]] in _QUESTIONS or any(map(raw.has, _QUESTIONS))
    return "Comments" in raw.header or (named and any(map(raw.is_nested, asked)))


def share_metadata(batch: Batch) -> bool:
    """Whether files list the same examples, so that a column such as `user` is about those."""
    if len(batch.raw_tables) < 2 or not all(map(_has_columns, batch.raw_tables)):
        return False
    examples: list[tuple[str, ...]] = []
    for raw in batch.raw_tables:
        about = [
            name for name in raw.header if name not in ("id", "Comments", *_QUESTIONS, *_MARKS)
        ]
        examples += zip(*(map(str, raw.get(name)) for name in ("id", *about)), strict=True)
    return len(examples) > len(set(examples)) == len({example[0] for example in examples})


def collect(export: Export) -> None:
    export.items_from, export.raters_from = "'id'", "the files' names"
    if export.batch.names == ["all"] and export.layout.rater is None:
        raise InputError(
            f"{export.batch.source} is from a doccano project with shared annotations, which does "
            "not record who gave them. Export a project in which each member labels apart."
        )
    for row in export.rows():
        choices = {}
        for name in filter(row.raw.has, _QUESTIONS + _MARKS):
            value = row.json(name)
            # Every file lists every example, so an empty list means that it was not rated.
            joined = isinstance(value, str) and all(value.split("#"))  # as a CSV file has lists
            choices[name] = (value.split("#") if joined else value) or ""
        if row.text("id"):
            text = row.text("text") or row.text("data") or row.text("filename")
            export.add(row, (row.text("id"), row.file), choices, text=text)
