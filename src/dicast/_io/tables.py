"""The forms that an input takes on its way to `Ratings`, and the conversion of cells to text."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dicast._data.columns import Name, TimeKind
from dicast._utils.errors import InputError, quoted

Kind = type[str] | type[int] | type[float] | type[bool]
Warn = Callable[[str], None]
Cells = pl.Series | np.ndarray | Sequence[Any]
"""A column: a series of text, an array of whole numbers, or any values with None where missing."""
NESTED = (list, tuple, set, dict, np.ndarray)
_ROWS_PER_TABLE = 2**40


@dataclass(frozen=True, eq=False)
class RawTable:
    """Named columns from any file format or frame. Their roles are not yet known."""

    header: list[str]
    fetch: Callable[[int], Cells]  # lazy, so an unused column takes no time and raises no error
    rows: pl.Series  # each row's number, for messages
    source: str  # how messages name the input
    unit: str  # what those numbers count, such as "line"
    parts: tuple[str, ...] = ()  # the path of its file, without the extension; none for a frame
    index: Cells | None = None  # what names the rows, if no column does
    checked: bool = False  # every column is text that holds no NUL
    array: np.ndarray | None = None  # the content of a .npy file, which has no named columns
    _texts: dict[int, tuple[pl.Series, Kind]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, row: int) -> str:
        return f"{self.unit} {row}"

    def typed(self, at: int) -> tuple[pl.Series, Kind]:
        """A column as text, and the original type of its values, which for a file is `str`."""
        if at not in self._texts:
            cells = self.fetch(at)
            plain_text = self.checked and isinstance(cells, pl.Series)
            try:
                text, kind = (pl.Series(cells), str) if plain_text else as_text(cells)
            except InputError as error:
                nested = (row for row, cell in enumerate(cells) if isinstance(cell, NESTED))
                place = "".join(f" at {self.place(self.rows[row])}" for row in islice(nested, 1))
                raise InputError(
                    f"{self.source}, in the column {quoted([self.header[at]])}{place}: {error}"
                ) from None
            self._texts[at] = text, str if self.parts else kind
        return self._texts[at]

    def text(self, at: int) -> pl.Series:
        return self.typed(at)[0]

    def values(self, at: int) -> list[Any]:
        """A column with any lists and objects in it left as they are."""
        cells = self.fetch(at)
        return cells.to_list() if isinstance(cells, pl.Series) else list(cells)

    def take(self, rows: np.ndarray) -> "RawTable":
        def taken(cells: Cells) -> Cells:
            if isinstance(cells, pl.Series | np.ndarray):
                return cells[rows]
            return [cells[row] for row in rows.tolist()]

        index = None if self.index is None else taken(self.index)
        return replace(
            self, fetch=lambda at: taken(self.fetch(at)), rows=self.rows[rows], index=index
        )

    def get(self, name: str) -> list[Any]:
        """The `values` of the column with this name. If there is none, each row has None."""
        at = self.header.index(name) if name in self.header else self._places.get(_key(name))
        return [None] * len(self) if at is None else self.values(at)

    def has(self, *names: str) -> bool:
        return all(_key(name) in self._places for name in names)

    def prefixed(self, prefix: str) -> dict[str, str]:
        """The column names that begin with `prefix`, keyed by the rest of the name."""
        start = prefix.lower()
        return {name[len(start) :]: name for name in self.header if name.lower().startswith(start)}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {_key(name): at for at, name in reversed(list(enumerate(self.header)))}

    def is_nested(self, at: int) -> bool:
        cells = self.fetch(at)
        if isinstance(cells, pl.Series | np.ndarray):
            return False
        return any(issubclass(kind, NESTED) for kind in set(map(type, cells)))


@dataclass(frozen=True)
class Batch:
    """Several raw tables, such as the files of a folder, that are read as one."""

    raw_tables: Sequence[RawTable]
    source: str  # how messages name the input

    def first_row(self, number: int) -> int:
        """The offset added to a table's row numbers, so that a number also identifies the table."""
        return number * _ROWS_PER_TABLE

    def place(self, row: int) -> str:
        number, own = divmod(row, _ROWS_PER_TABLE)
        raw = self.raw_tables[number]
        return raw.place(own) + (f" of {raw.source}" if len(self.raw_tables) > 1 else "")

    @cached_property
    def names(self) -> list[str]:
        return file_names([raw.parts or ("frame",) for raw in self.raw_tables])


class Table(NamedTuple):
    """Ratings or known labels from any layout, with a column of text for each role."""

    columns: pl.DataFrame  # `row`, each role, null where blank, and any `text` and `time`
    kinds: Mapping[str, Kind]  # what each role's values were before they became text
    source: str  # how messages name the input, such as 'ratings.csv'
    place: Callable[[int], str]  # how they name a `row`, such as "line 17"
    description: str = ""  # how it was read, to follow "Read ratings.csv as"
    controls: Mapping[str, str] = {}  # the true labels of an export's control tasks
    item_column: str | None = None  # its name, which a gold file is likely to share
    groups: tuple[str, ...] = ()  # the further columns that make groups
    classes: tuple[str, ...] = ()  # those that the input is known to have, used or not
    time_kind: TimeKind | None = None  # once the column `time` holds numbers
    tags: tuple[str, ...] = ()  # once each item and tag is a yes-or-no item
    labels_from: str = ""  # how messages name the column or the question of the labels
    rater_column: str | None = None  # its name, if it was detected


def restore(texts: list[str], kind: Kind) -> list[Name]:
    """Convert names back to their original type, so that results join with the caller's frames."""
    if kind is bool:
        return [text == "True" for text in texts]
    return list(texts) if kind is str else [kind(text) for text in texts]


def kind_of(name: Name) -> Kind:
    return next(kind for kind in (bool, int, float, str) if isinstance(name, kind))


def _key(name: str) -> str:
    """Normalise a column's name, so that `hit_id` and `HIT ID` both match `HITId`."""
    return (name[:1] + name[1:].replace("_", "").replace(" ", "")).lower()


def as_text(values: Cells) -> tuple[pl.Series, Kind]:
    """The values as a file would hold them, and the type that they all had."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        return pl.Series(values).cast(pl.String), int
    texts: Any = values
    kinds: set[Kind] = {str}
    if not isinstance(values, pl.Series) and not set(map(type, values)) <= {str, type(None)}:
        cells = [plain(value) for value in values]
        texts = [None if value is None else str(value) for value in cells]
        kinds = {kind_of(value) for value in cells if value is not None}
    try:
        text = pl.Series(texts, dtype=pl.String)
    except (UnicodeError, TypeError):
        text = None
    if text is None or text.str.contains("\0", literal=True).any():
        raise InputError("An id or a label holds a NUL or is not valid Unicode. Clean that text.")
    return text, common_kind(kinds)


def integer_or_text(texts: Iterable[str]) -> Kind:
    return int if all(re.fullmatch("0|-?[1-9][0-9]*", text) for text in texts) else str


def common_kind(kinds: set[Kind]) -> Kind:
    return float if kinds == {int, float} else next(iter(kinds)) if len(kinds) == 1 else str


def plain(value: Any) -> Name | None:
    """A built-in value, or None if missing. 1.0 becomes 1, as NaN makes integer columns floats."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, NESTED):
        raise InputError(f"A cell holds a {type(value).__name__}. Put one value in each cell.")
    return value if type(value) in (str, int, bool) else str(value)


def is_blank(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().fill_null("") == ""


def may_be_blank(text: pl.Series) -> bool:
    """A quick test: a blank text sorts outside the range of visible ASCII characters."""
    return text.has_nulls() or not "!" <= str(text.min()) <= str(text.max()) < "\x7f"


def file_names(given: Sequence[tuple[str, ...]]) -> list[str]:
    """Each file's name as a rater: as much of its path as tells it from the others."""
    paths = list(given)
    while all(len(path) > 1 for path in paths) and len({path[0] for path in paths}) == 1:
        paths = [path[1:] for path in paths]
    last = [path[-1] for path in paths]
    if len(set(last)) == len(set(paths)):
        return last
    same = len(set(last)) == 1
    return ["/".join(path[:-1] if same and len(path) > 1 else path) for path in paths]
