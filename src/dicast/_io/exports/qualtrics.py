"""Qualtrics' CSV, TSV and Excel files, whose header has up to three rows."""

import re

from dicast._io.columns import name_letters
from dicast._io.exports.answers import Export, as_string, members
from dicast._io.exports.surveys import Sheet, collect_sheets
from dicast._io.tables import RawTable

TOOL = "a Qualtrics survey"

_TOP = 4  # rows in which to look for the rest of the header
_FIXED = re.compile(
    "(start|end|recorded)date|status|responsetype|ipaddress|progress|duration(inseconds)?|finished"
    "|(response|record)(id|set)|recipient.*|external(data)?reference|location(latitude|longitude)"
    "|distributionchannel|userlanguage"
)
# The order of display, timers, browsers and scores.
_NO_ANSWER = re.compile(
    r"(?i)_(DO(_.*)?|(FIRST|LAST).CLICK|PAGE.SUBMIT|CLICK.COUNT|BROWSER|VERSION|OS|RESOLUTION"
    r"|OPERATING.SYSTEM)$|^(SC\d+|Q_[A-Z][a-z]+[A-Z].*|Q_URL)$"
)
_STATUSES = {"1": "test", "2": "test", "survey preview": "test", "survey test": "test"}
_STATUSES |= {"8": "spam", "9": "test", "12": "spam", "spam": "spam", "17": "test"}


def recognises(raw: RawTable) -> bool:
    if raw.has("ResponseId") and (raw.has("StartDate", "Finished") or raw.has("RecordedDate")):
        return True
    return bool(raw.header) and _id_row(raw) is not None


def _id_row(raw: RawTable) -> int | None:
    """The row of the header that has Qualtrics' own name for each column."""
    cells = enumerate(raw.fetch(0)[:_TOP])
    return next((at for at, cell in cells if re.match(r"\{.ImportId", str(cell))), None)


def collect(export: Export) -> None:
    collect_sheets(export, _sheet)


def _sheet(raw: RawTable) -> Sheet:
    tops, id_row = [list(raw.fetch(at)[:_TOP]) for at in range(len(raw.header))], _id_row(raw)
    marks = [{} if id_row is None else members(top[id_row]) for top in tops]
    ids = [as_string(x.get("ImportId")) or name for x, name in zip(marks, raw.header, strict=True)]
    fixed = {name_letters(name): at for at, name in enumerate(ids)}
    rater = fixed.get("recordid", fixed.get("responseid"))
    worded = bool(id_row) or any(name_letters(str(x[0])) == "responseid" for x in tops if x)
    wordings = [as_string(top[0]) if worded else "" for top in tops]
    asked = [
        at
        for at, name in enumerate(ids)
        if not (_FIXED.fullmatch(name_letters(name)) or _NO_ANSWER.search(name))
        if id_row is None or "QID" in name  # the others are embedded data
    ]
    chosen = [at for at in asked if not ids[at].endswith("_TEXT") and "choiceId" not in marks[at]]
    states = {
        name: [as_string(cell).lower() for cell in raw.values(fixed[name])]
        for name in fixed.keys() & {"status", "finished"}
    }

    def status(row: int) -> str:
        kind, finished = (states[x][row] if x in states else "" for x in ("status", "finished"))
        return _STATUSES.get(kind, "unfinished" if finished in ("0", "false") else "")

    time = next((fixed[x] for x in ("enddate", "recordeddate", "startdate") if x in fixed), None)
    above = int(worded) if id_row is None else id_row + 1
    return Sheet({at: wordings[at] for at in chosen or asked}, rater, time, above, status)
