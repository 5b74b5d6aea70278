"""The sheets of responses of Google Forms and Microsoft Forms."""

from dicast._io.columns import FORM_TIMES, is_bookkeeping, is_called
from dicast._io.exports.answers import Export
from dicast._io.exports.surveys import Sheet, collect_sheets, names_items, respondent_column
from dicast._io.tables import RawTable

TOOL = "a form's responses"

_FIXED = "id email emailaddress username name totalpoints quizfeedback"


def recognises(raw: RawTable) -> bool:
    if raw.has("Start time", "Completion time", "Email"):
        return (
            names_items([name for name in raw.header if not is_called(name, _FIXED)]) is not False
        )
    signed = any(map(raw.has, ("Email Address", "Username")))
    if not any(name.casefold() in FORM_TIMES for name in raw.header[: None if signed else 1]):
        return False
    likely = names_items(raw.header)
    return signed if likely is None else likely


def collect(export: Export) -> None:
    collect_sheets(export, _sheet)


def _sheet(raw: RawTable) -> Sheet:
    asked = {
        at: ""
        for at, name in enumerate(raw.header)
        if not (is_called(name, _FIXED) or is_bookkeeping(name))
        if not name.startswith(("Points - ", "Feedback - "))
    }
    stamps = (*FORM_TIMES, "completion time")
    time = next((at for at, name in enumerate(raw.header) if name.casefold() in stamps), None)
    return Sheet(asked, respondent_column(raw), time)
