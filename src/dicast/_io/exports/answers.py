"""The answers to an export's questions, and helpers for the readers that collect them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from dicast._io import columns
from dicast._io.columns import ATTRIBUTE
from dicast._io.formats.literals import parsed as parsed
from dicast._io.layouts import long
from dicast._io.options import Layout
from dicast._io.tables import NESTED, Batch, RawTable, plain

Choice = str | tuple[str, ...]
"""One class, or all that were selected."""

NO_CLASS = "with a box, a span or text but no class"
RANKING = "with a ranking"


class Answer(NamedTuple):
    row: int
    item: str
    rater: str
    choice: Choice
    offered: tuple[str, ...]  # the options, where the export says that several may be selected
    time: str = ""


class Row(NamedTuple):
    raw: RawTable
    column: Any  # from a name to all of its values
    at: int
    number: int  # in the batch
    file: str
    chosen: Mapping[str, list[str | None]]  # the columns that the user named, by role

    def value(self, name: str) -> Any:
        return self.column(name)[self.at]

    def text(self, name: str) -> str:
        return as_string(self.value(name))

    def json(self, name: str) -> Any:
        return parsed(self.value(name))

    def user_or(self, role: str, own: str) -> str:
        return (self.chosen[role][self.at] or "") if role in self.chosen else own


@dataclass
class Export:
    batch: Batch
    layout: Layout
    items_from: str = ""
    raters_from: str = ""
    question: str = ""  # the one to take, where the reader has chosen already
    untyped: bool = False  # nothing marks comment boxes as such
    blank_is_none: bool = False  # with tags, a form that was sent in empty is an answer
    own_times: tuple[str, ...] = ()  # the names of times that are inside a row's cells
    blanks: list[Answer] = field(default_factory=list)  # such forms
    answers: dict[str, list[Answer]] = field(default_factory=dict)  # by question
    controls: dict[str, list[Answer]] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)  # of questions
    option_titles: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)  # of items
    attributes: dict[str, dict[int, str]] = field(default_factory=dict)  # by role, then by row
    left_out: Counter[str] = field(default_factory=Counter)  # by reason
    not_classes: dict[str, str] = field(default_factory=dict)  # the reason, by question
    doubtful: set[str] = field(default_factory=set)  # questions that may be the items' metadata
    advice: str = ""  # for when no question has classes
    notes: list[str] = field(default_factory=list)  # for the description
    warnings: list[str] = field(default_factory=list)

    def rows(self) -> Iterator[Row]:
        for number, raw in enumerate(self.batch.raw_tables):
            chosen = {}
            for role in ("item", "rater", "text", "time"):
                name = getattr(self.layout, role)
                if name is not None and not (role == "time" and name in self.own_times):
                    places = columns.require(raw.header, name, role, raw.source)
                    chosen[role] = long.joined(raw, places)[0].to_list()
            for at in long.group_columns(raw, self.layout):
                chosen[ATTRIBUTE + raw.header[at]] = raw.text(at).to_list()
            column, first = cache(raw.get), self.batch.first_row(number)
            for at, row in enumerate(raw.rows):
                yield Row(raw, column, at, first + row, self.batch.names[number], chosen)

    def add(
        self,
        row: Row,
        who: tuple[str, str],
        choices: Mapping[str, Any] | Iterable[tuple[str, Any]],
        *,
        text: str = "",
        time: Any = "",
        part: str = "",
        offered: Mapping[str, tuple[str, ...]] | None = None,
        control: bool = False,
    ) -> None:
        """Record a rater's `choices` by question, or with `control` an item's true answers.

        A question may come twice, and then each different answer counts. A `part` of the item,
        such as one of its images, is an item of its own.
        """
        item, rater = row.user_or("item", who[0]), row.user_or("rater", who[1])
        item = f"{item}: {part}" if item and part else item
        rater = row.file if self.layout.layout == "files" else rater
        if shown := row.user_or("text", text):
            self.texts.setdefault(item, shown)
        for role in row.chosen:
            if role.startswith(ATTRIBUTE):
                self.attributes.setdefault(role, {})[row.number] = row.user_or(role, "")
        blank = Answer(row.number, item, rater, (), (), row.user_or("time", as_string(time)))
        found: dict[str, list[Choice]] = {}
        reason = None
        for question, value in choices.items() if isinstance(choices, Mapping) else choices:
            if (choice := choice_in(value)) is None:
                reason = self.not_classes[question] = RANKING if _is_ranked(value) else NO_CLASS
            elif choice != "":
                found.setdefault(question, []).append(choice)
        for question, given in found.items():
            options = (offered or {}).get(question, ())
            (self.controls if control else self.answers).setdefault(question, []).extend(
                blank._replace(choice=choice, offered=options)
                for choice in dict.fromkeys(filter(None, given)) or given[:1]
            )
        if control or found:
            return
        if self.layout.tags and self.blank_is_none and not reason:
            self.blanks.append(blank)
        else:
            self.left_out[reason or "skipped"] += 1


def _is_ranked(value: Any) -> bool:
    return any("rank" in each or "ranker" in each for each in objects(value) or [members(value)])


def choice_in(value: Any) -> Choice | None:
    """The choice in a value: None if it is no class, such as a box, and "" if it is no answer."""
    if not isinstance(value, NESTED):
        return as_string(value)
    if isinstance(value, dict) or any(isinstance(each, NESTED) for each in value):
        return None
    return tuple(dict.fromkeys(filter(None, map(as_string, value))))


def as_string(value: Any) -> str:
    """A scalar as text. A list, an object or a missing value gives ""."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return str(value).lower()
    return "" if isinstance(value, NESTED) or (found := plain(value)) is None else str(found)


def is_true(value: Any) -> bool:
    return as_string(value).lower() in ("true", "1", "t", "yes")


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in a JSON list. Any other value has none."""
    value = parsed(value)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def members(value: Any) -> dict[str, Any]:
    """The members of a JSON object. Any other value has none."""
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def item_text(inputs: Mapping[str, Any]) -> str:
    """The input that most likely is the item's text, or else all inputs joined."""
    texts = {name: text for name, value in inputs.items() if (text := as_string(value))}
    at = columns.text_column(list(texts), range(len(texts)))
    return long.JOINER.join(texts.values()) if at is None else list(texts.values())[at]
