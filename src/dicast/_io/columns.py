"""Finds a table's header row, and its columns by the names that users give or commonly use."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from dicast._io.options import listed, option
from dicast._utils.errors import InputError, quoted

Roles = Mapping[str, Sequence[str]]
"""For each role, the column names that stand for it, in groups in order of preference."""

_ITEM = (
    "item",
    "task",
    "example instance sample question subject document doc image object",
    "id",
    "uid uuid key unit case record patient file",
)
_LABEL = ("label", "answer response rating annotation judgment judgement vote prediction verdict")
_CLASS = "class category choice grade score value"
VAGUE_LABEL = "pred decision output result tag"
TRUTH = "truth gold truelabel goldlabel groundtruth true"
SCORE = ("label", "score", "rating grade estimate measurement measure reading value")
"""Where the answers are numbers, these come before a name such as "response"."""

PROBABILITY = "p:"
"""The role of a class's probability is this and the class."""
ATTRIBUTE = "a:"
"""The role of a further column that may describe the items is this and its name."""
_PROBABILITY_NAME = re.compile(
    r"(?:p|prob|proba|probability)[_ :-](.*\S)", re.IGNORECASE | re.DOTALL
)

RATINGS: Roles = {
    "item": _ITEM,
    "rater": (
        "rater",
        "worker annotator judge labeler labeller coder reviewer grader",
        "model classifier expert user",
        "assessor evaluator observer participant respondent contributor llm",
    ),
    "label": (*_LABEL, _CLASS, VAGUE_LABEL),
}
GOLD: Roles = {"item": _ITEM, "label": (TRUTH, *_LABEL, _CLASS)}
EITHER: Roles = {**RATINGS, "label": (*RATINGS["label"], TRUTH)}
_TEXT = "text content sentence tweet prompt input body message title question description image url"
_NO_LETTERS, _ENDING = re.compile(r"[\W_]+"), re.compile("(?<=.)(id|name|s)$")
FORM_TIMES = ("timestamp", "zeitstempel", "horodateur", "marca temporal", "carimbo de data/hora")
"""The first column of a Google form's responses."""
_BOOKKEEPING = re.compile(
    r"(?i)redcap_.*|\w+[_ ](complete|timestamp)|complete\?|survey (identifier|timestamp)|event name"
    r"|repeat inst(rument|ance)|data access group|(start|end|completion|last modified) ?(date|time)"
    r"|finished|progress|status"
)
HEADER_SAMPLE_ROWS = 200
_ROWS_ABOVE = 100

Row = Sequence[str]


def name_letters(name: str) -> str:
    return _NO_LETTERS.sub("", name.casefold())


def _name_keys(name: str) -> tuple[str, str]:
    """The name's letters, as they are and without an ending such as in `Worker ID`."""
    return (whole := name_letters(name)), _ENDING.sub("", whole)


def is_called(name: str, words: str) -> bool:
    return not set(_name_keys(name)).isdisjoint(words.split())


def is_bookkeeping(name: str) -> bool:
    """Whether a survey tool adds such a column to the answers."""
    return name.casefold() in FORM_TIMES or bool(_BOOKKEEPING.fullmatch(name))


def candidates(header: Sequence[str], roles: Roles) -> dict[str, list[int]]:
    """For each role that the header names, the columns with the most preferred name for it."""
    places: tuple[dict[str, list[int]], ...] = ({}, {})
    for at, name in enumerate(header):
        for form, key in zip(places, _name_keys(name), strict=True):
            form.setdefault(key, []).append(at)
    found: dict[str, list[int]] = {}
    for role, groups in roles.items():
        ranks = _ranks(tuple(groups))
        known = [
            (ranks[word], way, at)
            for way, form in enumerate(places)
            for word in form.keys() & ranks.keys()
            for at in form[word]
        ]
        if known:
            best = min(known)[:2]
            found[role] = sorted(at for rank, way, at in known if (rank, way) == best)
    return found


@cache
def _ranks(groups: tuple[str, ...]) -> dict[str, int]:
    return {word: rank for rank, group in [*enumerate(groups)][::-1] for word in group.split()}


def probabilities(header: Sequence[str]) -> dict[str, int]:
    matches = [_PROBABILITY_NAME.fullmatch(name.strip()) for name in header]
    found = {PROBABILITY + match[1]: at for at, match in enumerate(matches) if match}
    return found if len(found) > 1 else {}


def text_column(header: Sequence[str], spare: Sequence[int]) -> int | None:
    """The `spare` column that most likely holds the items' text, if any."""
    names = [re.split("[.:]", header[at])[-1] for at in spare]
    found = candidates(names, {"text": _TEXT.split()})
    return spare[found["text"][0]] if found else None


def find(header: Sequence[str], names: str) -> list[int]:
    """The columns that a name, A,B,C or a pattern selects. Empty if any name is unknown."""
    if whole := _matching(header, names):
        return whole
    each = [_matching(header, name) for name in listed(names)]
    return list(dict.fromkeys(at for places in each for at in places)) if all(each) else []


def fits_pattern(name: str, pattern: str) -> bool:
    """In the pattern, `*` stands for any text, and all else for itself."""
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


def _matching(header: Sequence[str], name: str) -> list[int]:
    wanted = name.strip().casefold()
    loose = [other.strip().casefold() for other in header]
    return (
        [at for at, other in enumerate(header) if other == name]
        or [at for at, other in enumerate(loose) if other and fits_pattern(other, wanted)]
        or [at for at, other in enumerate(loose) if other.endswith((f".{wanted}", f":{wanted}"))]
    )


def require(header: Sequence[str], names: str, role: str, source: str) -> list[int]:
    """As `find`, with an error that lists the columns."""
    places = find(header, names)
    if not places:
        raise InputError(
            f"{source} has no column {names!r}, which {option(role)} asks for. Its columns are "
            f"{quoted(filter(None, header), 30)}."
        )
    if len(places) > 1 and role not in ("item", "rater", "raters"):
        raise InputError(
            f"{option(role)} takes one column, but {names!r} matches "
            f"{quoted(header[at] for at in places)} in {source}."
        )
    return places


class Header(NamedTuple):
    """A guess at the header. Among the guesses for several separators, the greatest is the best."""

    roles: int  # that it names, if two or more
    several: bool  # columns
    regular: int  # rows with the usual number of fields
    width: int  # that number
    at: int


def find_header(rows: Sequence[Row]) -> Header:
    """The first row that names the most roles, or else the first that spans the table."""
    filled = {at: row for at, row in enumerate(rows) if any(cell.strip() for cell in row)}
    data = [row for row in filled.values() if not is_comment(row)] or list(filled.values())
    if not data:
        return Header(0, False, 0, 0, 0)
    widths = Counter(map(len, data))
    width = max(widths, key=lambda each: (widths[each], each))
    # A stray cell to the right of the table must not outrank its header.
    extents = sorted(map(_extent, data))
    extent = extents[len(extents) * 3 // 4]

    @cache
    def score(at: int) -> tuple[int, bool, bool, bool]:
        row = filled[at]
        cells = sum(bool(cell.strip()) for cell in row)
        spans = _extent(row) >= extent and cells > min(extent / 2, extent - 2) and cells > 1
        named = [places[0] for places in candidates(row, EITHER).values()]
        # A class may be called "answer" or "question", but then it recurs in its column.
        distinct = {place for place in named if not _recurs(row, place, data)}
        roles = len(distinct) if len(distinct) > 1 else 0
        return roles, spans, spans and bool(distinct), _is_uncommented(row)

    best = max(list(filled)[:_ROWS_ABOVE], key=score)
    if not score(best)[0]:  # one word is too little to pass over rows that look like the table
        first = max(list(filled)[:_ROWS_ABOVE], key=lambda at: score(at)[1::2])
        best = best if best - first <= 2 else first
    return Header(score(best)[0], width > 1, widths[width], width, best)


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith("#")


def _is_uncommented(row: Row) -> bool:
    return not is_comment(row) or row[0].strip() == "#"


def _extent(row: Row) -> int:
    return next(at for at in range(len(row), 0, -1) if row[at - 1].strip())


def _recurs(row: Row, place: int, rows: Sequence[Row]) -> bool:
    return sum(other[place : place + 1] == [row[place]] and other != row for other in rows) > 1
