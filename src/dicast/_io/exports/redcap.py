"""REDCap's exports: records that were entered twice, and surveys."""

import re

from dicast._io.columns import is_bookkeeping, is_called, name_letters
from dicast._io.exports.answers import Export, Row, as_string
from dicast._io.exports.surveys import Sheet, collect_sheets, names_items, respondent_column
from dicast._io.layouts.long import JOINER
from dicast._io.tables import RawTable
from dicast._utils.errors import counted

TOOL = "a REDCap export"

_ENTRY = re.compile(r"(.+)--([12])")
_EVENTS = "redcapeventname eventname redcaprepeatinstance repeatinstance"


def recognises(raw: RawTable) -> bool:
    marked = _ending(raw, "complete") or raw.prefixed("redcap_")
    if not (marked or raw.has("record_id")):
        return False
    if _is_double_entry(raw):
        return True
    likely = names_items(raw.header[1:])
    surveyed = _ending(raw, "surveyidentifier") or _ending(raw, "timestamp")
    return bool(marked and (surveyed if likely is None else likely))


def _ending(raw: RawTable, word: str) -> list[int]:
    named = enumerate(raw.header[1:], 1)
    return [at for at, name in named if is_bookkeeping(name) and name_letters(name).endswith(word)]


def _is_double_entry(raw: RawTable) -> bool:
    return not raw.is_nested(0) and raw.text(0).str.contains("--[12]$").sum() > len(raw) / 2


def collect(export: Export) -> None:
    if not all(map(_is_double_entry, export.batch.raw_tables)):
        collect_sheets(export, _sheet)
        return
    export.items_from, export.raters_from = "their record", "the number of their entry"
    export.untyped, unfinished = True, 0
    sheets = {raw: _sheet(raw) for raw in export.batch.raw_tables}
    for row in export.rows():
        record, sheet = row.text(row.raw.header[0]), sheets[row.raw]
        if entry := _ENTRY.fullmatch(record):
            fields = {row.raw.header[at]: row.value(row.raw.header[at]) for at in sheet.questions}
            time = "" if sheet.time is None else row.value(row.raw.header[sheet.time])
            export.add(row, (_item(entry[1], row), entry[2]), fields, time=time)
            unfinished += bool(sheet.status(row.at))
        elif record:  # what the reviewer made of the two
            export.left_out["merged"] += 1
    if unfinished:
        export.warnings.append(
            f"{export.batch.source} has {counted(unfinished, 'row')} with no form marked complete. "
            "The answers in them count. Delete those rows if they should not."
        )


def _item(record: str, row: Row) -> str:
    events = (row.text(name) for name in row.raw.header if is_called(name, _EVENTS))
    return JOINER.join(filter(None, (record, *events)))


def _sheet(raw: RawTable) -> Sheet:
    forms = [list(map(as_string, raw.values(at))) for at in _ending(raw, "complete")]

    def status(row: int) -> str:
        states = {form[row].lower() for form in forms} - {""}
        return "unfinished" if states and states <= {"0", "incomplete"} else ""

    fields = {at: "" for at, name in enumerate(raw.header) if at and not is_bookkeeping(name)}
    time = next(iter(_ending(raw, "timestamp")), None)
    return Sheet(fields, respondent_column(raw) or 0, time, status=status)
