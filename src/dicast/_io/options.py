"""The options that describe the input. The command line imports this, so it must stay light."""

import csv
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, get_args

from dicast._utils.errors import InputError, require_choice

Shape = Literal["long", "wide", "files", "survey"]
Repeats = Literal["dedupe", "keep", "first", "last"]
Priors = Mapping[str, tuple[float, float]]
"""90% intervals, by "prevalence", "sensitivity:RATER" and "specificity:RATER"."""

SAME_COLUMN = (
    "the items, the raters and the labels cannot share one column. Give --item, --rater and "
    "--label (item=, rater= and label= in Python) a column each."
)


class Keep(NamedTuple):
    """What a command needs of the input, beyond the options that users give."""

    named: tuple[str, ...] = ()  # those that make groups, which are never taken for anything else
    others: bool = False  # all the rest, in case they describe the items
    numbers: bool = False  # the answers are scores, so columns of numbers are the raters'
    tags: tuple[str, ...] = ()  # those of the ratings or of a fit, to which others are added
    repeats: bool = False  # the user has said what they mean, so they are no sign of a short id


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where the ratings are in the input. What is left out is detected.

    Args:
        layout: long has a row for each rating, wide has a column for each rater, files has a
            file or a worksheet for each rater, and survey has a column for each item.
        item: The column of items, or several as A,B that together name an item.
        rater: The column of raters in a long table.
        label: The column of labels in a long table.
        raters: The raters' columns in a wide table, as A,B,C or a pattern such as 'judge*'.
        question: Which question to read, where the input holds several, or a survey's items.
        text: The column that the report shows beside an item.
        time: The column that says when each rating was given: dates, or numbers such as a week's.
            An export's own timestamps are read without it.
        tags: The separator between several labels in one cell, such as ';'. Each item and tag
            becomes a yes-or-no item.
        sheet: The worksheet to read.
        missing: Labels that mean no rating, as A,B. For a Snorkel label matrix it is -1.
        header: Names for the columns of a file that has none, as A,B,C.
        gold_label: The column of labels in the gold or truth file.
        encoding: The encoding of all text files, such as cp1251 or shift_jis. UTF-8, UTF-16,
            UTF-32 and Windows-1252 are detected.
    """

    layout: Shape | None = None
    item: str | None = None
    rater: str | None = None
    label: str | None = None
    raters: str | None = None
    question: str | None = None
    text: str | None = None
    time: str | None = None
    tags: str | None = None
    sheet: str | None = None
    missing: str | None = None
    header: str | None = None
    gold_label: str | None = None
    encoding: str | None = None

    @property
    def keep(self) -> Keep:
        return Keep()

    def keeping(self, keep: Keep) -> "Layout":
        own = {field.name: getattr(self, field.name) for field in fields(Layout)}
        return _KeepingLayout(**own, kept=keep)

    def __post_init__(self) -> None:
        if self.layout is not None:
            require_choice("layout", self.layout, get_args(Shape))
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"There is no text encoding {self.encoding!r}. Give {option('encoding')} a name "
                "that Python knows, such as utf-8, cp1251, shift_jis or gb18030."
            ) from None
        if self.tags is not None and not re.fullmatch(r"[\W_]{1,5}", self.tags):
            raise InputError(
                f"{option('tags')} takes the separator between a cell's labels, such as ';', and "
                f"not {self.tags!r}. The tags themselves are declared as the classes."
            )
        named = [name for name in (self.item, self.rater, self.label) if name]
        if len(set(named)) < len(named):
            raise InputError(f"{max(named, key=named.count)!r} is named twice, but {SAME_COLUMN}")
        wide = self.layout == "wide" or self.raters is not None
        if wide and (self.rater or self.label or self.layout not in (None, "wide")):
            raise InputError(
                "A wide table has a column for each rater, and no rater or label column. Give "
                f"either {option('raters')}, or --rater and --label."
            )

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Layout":
        """Build a layout from Python keywords, in which a list may stand for A,B,C."""
        if unknown := options.keys() - {field.name for field in fields(cls)}:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        texts: dict[str, Any] = {name: _as_option_text(value) for name, value in options.items()}
        return cls(**texts)


@dataclass(frozen=True, kw_only=True)
class _KeepingLayout(Layout):
    """The fields of `Layout` are options for users, and this one is not."""

    kept: Keep

    @property
    def keep(self) -> Keep:
        return self.kept


def _as_option_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Iterable):
        return ",".join('"' + str(name).replace('"', '""') + '"' for name in value)
    return str(value)


def listed(names: str) -> list[str]:
    """The names in A,B,C. One that holds a comma is in quotes, as in a CSV file."""
    try:
        return [name.strip() for name in next(csv.reader([names], skipinitialspace=True))]
    except csv.Error:
        raise InputError(f"Give {names!r} on one line, as A,B,C.") from None


def option(name: str) -> str:
    """How a message names an option, to users of the command line and of Python alike."""
    return f"--{name.replace('_', '-')} ({name}= in Python)"
