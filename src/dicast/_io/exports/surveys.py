"""Any survey: a row for each respondent, who is a rater, and a column for each item."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from dicast._io import columns
from dicast._io.exports.answers import Export, Row, as_string
from dicast._io.layouts import long
from dicast._io.layouts.missing import MARKERS
from dicast._io.layouts.tags import split_tags
from dicast._io.matching import as_numbers, label_key
from dicast._io.options import Layout, option
from dicast._io.tables import RawTable
from dicast._utils.errors import InputError, counted, quoted

TOOL = "a survey"

_WHO = {"rater": ("emailaddress email username", *columns.RATINGS["rater"], "name yourname")}
_STIMULI = "q clip photo picture pic img video audio text sentence tweet stimulus statement scan "
_STIMULI += " ".join(columns.RATINGS["item"][:3]) + " case slide essay"
_ABOUT_THE_RESPONDENT = re.compile(
    r"(?i)^(age|gender|sex|country|education|(total )?score|(any )?(other )?comments?|feedback)\W*$"
    r"|\byour (\w+ )?(age|gender|sex|name|e-?mail|id|country|education)\b|\bhow old are you\b"
    r"|\b(do you|i) (consent|agree to)\b|^(informed )?consent\b|\[(score|feedback)\]$"
)
_QUESTION = "survey"


class Sheet(NamedTuple):
    """The parts of one table."""

    questions: Mapping[int, str]  # the wording of each column that may be an item
    rater: int | None = None
    time: int | None = None
    above: int = 0  # rows of the header below its first
    status: Callable[[int], str] = lambda _: ""  # of a row: "test", "spam", "unfinished" or nothing


def recognises(raw: RawTable) -> bool:
    """Nothing in a table says that it is a survey's, so the user has to."""
    return False


def collect(export: Export) -> None:
    def sheet(raw: RawTable) -> Sheet:
        rater, first = respondent_column(raw), _filled(raw, 0)
        rater = 0 if rater is None and len(set(first)) == len(first) else rater
        places = [at for at, name in enumerate(raw.header) if not columns.is_bookkeeping(name)]
        return Sheet(dict.fromkeys(places, ""), rater)

    collect_sheets(export, sheet)


def respondent_column(raw: RawTable) -> int | None:
    """One that names every respondent. In an anonymous form, such a column has one value."""
    header = list(raw.header)
    rows = max(len(_filled(raw, at)) for at in range(len(header)))
    while found := columns.candidates(header, _WHO).get("rater"):
        names = _filled(raw, found[0])
        if len(names) >= 0.9 * rows and len(set(names)) >= min(rows, 2):
            return found[0]
        header[found[0]] = ""
    return None


def _filled(raw: RawTable, at: int) -> list[str]:
    return [cell for cell in map(as_string, raw.values(at)) if cell]


def names_items(header: Sequence[str]) -> bool | None:
    """Whether the columns are named like items. False is like raters, and None is like neither."""
    found = columns.candidates(header, columns.RATINGS)
    stems = [match[1] for name in header if (match := re.match(r"([^\W\d_]+)[\W_]*\d", name))]
    raters = " ".join([*columns.RATINGS["rater"], "reader entry"])
    if "item" in found or {"rater", "label"} <= found.keys():
        return False
    if sum(columns.is_called(word, raters) for word in stems) > 1:
        return False
    worded = sum(bool(re.search(r"\?|\[.+\]|\S \S+ \S+ \S", name)) for name in header)
    return worded + sum(columns.is_called(stem, _STIMULI) for stem in stems) > 1 or None


def collect_sheets(export: Export, parts: Callable[[RawTable], Sheet]) -> None:
    """Collect the answers to the columns that are items, all as those of one question."""
    layout, sheet, unfinished = export.layout, cache(parts), 0
    cells = cache(lambda raw, at: list(map(as_string, raw.values(at))))
    offered = cache(lambda raw: _offered(raw, sheet(raw), layout))
    responses: list[tuple[Row, dict[str, str]]] = []
    for row in export.rows():
        given = {name: cells(row.raw, at)[row.at] for name, at in offered(row.raw).items()}
        if row.at < sheet(row.raw).above or not any(given.values()):
            continue
        if (status := sheet(row.raw).status(row.at)) in ("test", "spam"):
            export.left_out[status] += sum(map(bool, given.values()))
        else:
            responses.append((row, {name: cell for name, cell in given.items() if cell}))
            unfinished += status == "unfinished"
    items = _choose_items([given for _, given in responses], export)
    export.question, export.raters_from = _QUESTION, "their row"
    export.items_from = f"{counted(len(items), 'column')} ({quoted(items)})"
    for row, given in responses:
        raw, own = row.raw, sheet(row.raw)
        rater = "" if own.rater is None else cells(raw, own.rater)[row.at]
        if rater and own.rater is not None:
            export.raters_from = repr(raw.header[own.rater])
        time = "" if own.time is None else cells(raw, own.time)[row.at]
        for name in filter(given.__contains__, items):
            who = "" if layout.item else name, rater or export.batch.place(row.number)
            part = name if layout.item and len(items) > 1 else ""
            text = own.questions.get(offered(raw)[name], "")
            export.add(row, who, {_QUESTION: given[name]}, text=text, time=time, part=part)
    every = {name for raw in export.batch.raw_tables for name in raw.header if name}
    if others := sorted(every.difference(items)):
        export.notes.append(f"no item in {counted(len(others), 'column')} ({quoted(others, 8)})")
    if unfinished:
        export.warnings.append(
            f"{export.batch.source} has {counted(unfinished, 'unfinished response')}. The answers "
            "in them count. Delete those rows if they should not."
        )


def _offered(raw: RawTable, sheet: Sheet, layout: Layout) -> dict[str, int]:
    """The columns that may be items, by the items' names. Two columns may have the same name."""
    if asked := layout.question or layout.label:
        worded = list(sheet.questions)
        by_wording = columns.find(list(sheet.questions.values()), asked)
        places = columns.find(raw.header, asked) or [worded[at] for at in by_wording]
        places = places or columns.require(raw.header, asked, "question", raw.source)
        places = [at for at in places if at in sheet.questions or "*" not in asked]
    else:
        places = [
            at
            for at, wording in sheet.questions.items()
            if not any(map(_ABOUT_THE_RESPONDENT.search, (raw.header[at], wording)))
        ]
    named = filter(None, (layout.item, layout.rater, layout.text))
    taken = {sheet.rater, sheet.time, *long.reserved_columns(raw, layout)}
    taken.update(at for name in named for at in columns.find(raw.header, name))
    found, seen = {}, Counter[str]()
    for at, name in enumerate(raw.header):
        seen[name] += 1
        if name and at in places and at not in taken:
            found[name if seen[name] == 1 else f"{name} ({seen[name]})"] = at
    return found


def _choose_items(responses: Sequence[Mapping[str, str]], export: Export) -> list[str]:
    """The columns that share their answers, as the items of one question do."""
    layout, source = export.layout, export.batch.source
    answers: dict[str, list[str]] = {}
    for response in responses:
        for name, cell in response.items():
            answers.setdefault(name, []).append(cell)
    if layout.question or layout.label or not answers:
        return list(answers)
    groups: list[tuple[set[str], set[str]]] = []
    for name, cells in answers.items():
        keys = {label_key(tag) for cell in cells for tag in split_tags(cell, layout.tags or ";")}
        keys = {"0"} if layout.keep.numbers and as_numbers(keys - MARKERS) else keys - MARKERS
        linked = [group for group in groups if not keys.isdisjoint(group[0])]
        groups = [group for group in groups if keys.isdisjoint(group[0])]
        groups.append((keys.union(*(x[0] for x in linked)), {name}.union(*(x[1] for x in linked))))
    found = [[name for name in answers if name in names] for _, names in groups]
    fix = f"Name the columns of items with {option('question')}, as A,B,C or a pattern such as 'Q*'"
    shared = [names for names in found if len(names) > 1]
    if len(shared) != 1:
        sets = "; ".join(quoted(names, 4) for names in (shared or found)[:8])
        raise InputError(
            f"The columns of the survey {source} differ in their answers: {sets}. {fix}."
        )
    items = shared[0]
    orders = [[each[name] for name in items if name in each] for each in responses]
    ranks = [str(rank + 1) for rank in range(len(items))]
    if min(len(items), len(orders)) > 2 and all(set(x) == set(ranks) for x in orders if x):
        raise InputError(
            f"In {source} every respondent ranks the columns {quoted(items)}. Rankings are for "
            f"'dicast rank'. If these are grades, name those columns with {option('question')}."
        )
    lone = [name for name in answers if name not in items]
    if doubtful := [name for name in lone if len(set(answers[name])) < len(answers[name])]:
        export.warnings.append(
            f"{source}: did not take {quoted(doubtful)} for an item, as no other column has the "
            f"same answers. {fix}."
        )
    return items
