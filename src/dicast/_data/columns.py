"""The three groups of columns that make up a set of ratings: by rating, by item and by rater.

A column is declared once, as a field of its group. Selecting rows, concatenating, partitioning,
storing in `fit.nc` and the checkpoint's hash all follow from that declaration. In a sharded fit
an item's column may be a `ShardedColumn` in place of the array or list that is declared.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeVar, get_args

import numpy as np

from dicast._data.sharded_column import concatenated, gathered, split_rows, take_rows
from dicast._utils.arrays import Codes, Flags, Floats, Integers, Singles
from dicast._utils.partitions import map_partitions

Group = TypeVar("Group", bound="Columns")

Name = str | int | float | bool
"""An id or a label as the user spelled it: text from a file, or a value from a frame."""

TimeKind = Literal["date", "number"]
"""Times are seconds since 1970 in UTC, or numbers such as those of weeks or batches."""

UNKNOWN = -1
"""The code that stands for none, such as the gold label of an item that has no gold."""


class Column(NamedTuple):
    """How a column is treated. Its values are an array with rows first, or a list of texts."""

    stored_as: str | None = None  # its variable in fit.nc; None if it has none of its own
    missing: Any = None  # the value in a row that has none; None if every row needs one
    axes: tuple[str, ...] = ()  # the names of the array's axes after the first
    partitioned: bool = True  # whether partitions carry it, and so send it to a cluster's workers


@dataclass(frozen=True, eq=False)
class Columns:
    """Columns of equal length. One that the data do not have is None."""

    axis: ClassVar[str]  # what a row is, and the name of that dimension in fit.nc

    @classmethod
    def specs(cls) -> dict[str, Column]:
        return {column.name: get_args(column.type)[1] for column in fields(cls)}

    def present(self) -> Iterator[tuple[str, Column, Any]]:
        """The name, spec and values of each column that is not None."""
        for name, spec in self.specs().items():
            if (values := getattr(self, name)) is not None:
                yield name, spec, values

    def __len__(self) -> int:
        return len(next(self.present())[2])

    def take(self, rows: np.ndarray | slice) -> Self:
        """The `rows`, given as indices, a mask or a slice."""
        return replace(
            self, **{name: take_rows(values, rows) for name, _, values in self.present()}
        )

    @classmethod
    def concat(cls, groups: Sequence[Self]) -> Self:
        """The rows of all `groups`. A column that only some have is missing in the others' rows."""
        columns = {}
        for name, spec in cls.specs().items():
            found = [getattr(group, name) for group in groups]
            if (like := next((values for values in found if values is not None), None)) is not None:
                columns[name] = concatenated(
                    [
                        _all_missing(like, len(group), spec) if values is None else values
                        for group, values in zip(groups, found, strict=True)
                    ]
                )
        return cls(**columns)

    def coalesce(self, keys: Codes) -> Self:
        """One row for each of the `keys` from zero up: per column, its last value not missing."""
        columns = {}
        for name, spec, values in self.present():
            given = np.flatnonzero(~_is_missing(values, spec))
            source = np.empty(keys.max() + 1, np.int64)
            source[keys] = np.arange(len(keys))
            source[keys[given]] = given
            columns[name] = take_rows(values, source)
        return replace(self, **columns)

    def partition(self, first: int, last: int) -> Self:
        """A run of rows as a partition carries them, with their numbers in place of names."""
        columns = {
            name: values[first:last] if spec.partitioned else None
            for name, spec, values in self.present()
        }
        return replace(
            self, **columns | ({"name": range(last - first)} if "name" in columns else {})
        )

    def split(self, edges: Sequence[int], *, whole: bool = False) -> Sequence[Self]:
        """Each `partition` of named rows, where its columns are. `whole` ones have all columns."""
        columns: dict[str, Sequence[Any]] = {"name": [range(b - a) for a, b in pairwise(edges)]}
        for name, spec, values in self.present():
            if whole or spec.partitioned:
                columns[name] = split_rows(values, edges)
        return map_partitions(partial(_of_parts, type(self), list(columns)), *columns.values())

    def gathered(self) -> Self:
        """With every column in this process."""
        return replace(self, **{name: gathered(values) for name, _, values in self.present()})


def _of_parts(kind: type[Group], names: list[str], *parts: Any) -> Group:
    return kind(**dict(zip(names, parts, strict=True)))


def _all_missing(like: Any, rows: int, spec: Column) -> Any:
    if spec.missing is None:
        raise ValueError("A column without a missing value must be in every group, or in none.")
    if isinstance(like, np.ndarray):
        return np.full((rows, *like.shape[1:]), spec.missing, like.dtype)
    return [spec.missing] * rows


def _is_missing(values: Any, spec: Column) -> Flags:
    if not isinstance(values, np.ndarray):
        return np.array([value == spec.missing for value in values], bool)
    missing = (values == spec.missing) | (values != values)  # the second finds NaN
    return np.asarray(missing.all(axis=tuple(range(1, values.ndim))))


@dataclass(frozen=True, eq=False)
class RatingColumns(Columns):
    """A row for each rating."""

    axis: ClassVar[str] = "rating"

    item: Annotated[Codes, Column("rating_item")]
    rater: Annotated[Codes, Column("rating_rater")]
    answer: Annotated[Codes, Column("rating_answer")]
    probabilities: Annotated[Singles | None, Column("rating_probability", axes=("class",))] = None
    """The rater's own probability of each class. The likeliest class is the `answer`."""
    weight: Annotated[Floats | None, Column(missing=1.0)] = None
    """How much the rating counts, once the default model has screened the raters."""
    time: Annotated[Floats | None, Column("rating_time", missing=np.nan)] = None
    """When it was given. `BaseRatings.time_kind` says in what terms."""

    def sorted(self, shape: tuple[int, int, int]) -> Self:
        """By item, then rater, then answer. `shape` has the numbers of those."""
        codes = self.item, self.rater, self.answer
        _, rater_bits, answer_bits = bits = [max(size - 1, 0).bit_length() for size in shape]
        if len(list(self.present())) > len(codes) or sum(bits) > 63:
            item, rater, answer = (code.astype(np.int32, copy=False) for code in codes)
            return replace(self, item=item, rater=rater, answer=answer).take(
                np.lexsort(codes[::-1])
            )
        # Sorting the three codes packed into one number is many times quicker than an argsort.
        key = self.item.astype(np.int64)
        for code, width in zip(codes[1:], bits[1:], strict=True):
            key <<= width
            np.bitwise_or(key, code, out=key, dtype=np.int64, casting="unsafe")
        key.sort()
        answer = key.astype(np.int32) & np.int32((1 << answer_bits) - 1)
        key >>= answer_bits
        rater = key.astype(np.int32) & np.int32((1 << rater_bits) - 1)
        key >>= rater_bits
        return type(self)(key.astype(np.int32), rater, answer)

    def with_class_codes(self, code: Codes, classes: int) -> Self:
        """With the class `code[c]`, one of so many `classes`, in place of each class c."""
        probabilities = self.probabilities
        if probabilities is not None:
            probabilities = probabilities @ np.eye(classes, dtype=np.float32)[code]
        return replace(self, answer=code[self.answer], probabilities=probabilities)


NO_RATINGS = RatingColumns(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int32))


@dataclass(frozen=True, eq=False)
class ItemColumns(Columns):
    """A row for each item."""

    axis: ClassVar[str] = "item"

    name: Annotated[Sequence[Name], Column(partitioned=False)]
    gold: Annotated[Codes, Column("gold", missing=UNKNOWN)]
    position: Annotated[Integers | None, Column(partitioned=False)] = None
    """Items are written out in ascending order of this, which is the order of the input."""
    selected: Annotated[Flags | None, Column("gold_selected", missing=False)] = None
    """Whether the item's gold was picked, and so is not part of a random sample."""
    gold_score: Annotated[Floats | None, Column("gold_score", missing=np.nan)] = None
    """Where the answers are scores, this is the gold."""
    guess: Annotated[Codes | None, Column(axes=("rank",))] = None
    guess_probability: Annotated[Floats | None, Column(axes=("rank",))] = None
    """The `LabelProbabilities` at which a fit is to start."""
    text: Annotated[Sequence[str] | None, Column("item_text", missing="", partitioned=False)] = None
    features: Annotated[
        Floats | None, Column("item_features", missing=np.nan, axes=("column",), partitioned=False)
    ] = None
    attribute: Annotated[
        Codes | None, Column("item_attribute", UNKNOWN, axes=("attribute",), partitioned=False)
    ] = None
    """The code of the item's value in each further column. `Answers.attributes` has the values."""

    @classmethod
    def named(cls, names: Sequence[Name], appearance: np.ndarray | None = None) -> Self:
        """Items of which only the `names` are known, and their codes in order of `appearance`."""
        position = np.arange(len(names))
        if appearance is not None:
            position[appearance] = position.copy()
        return cls(names, np.full(len(names), UNKNOWN, np.int32), position)


@dataclass(frozen=True, eq=False)
class RaterColumns(Columns):
    """A row for each rater."""

    axis: ClassVar[str] = "rater"

    name: Annotated[Sequence[Name], Column(partitioned=False)]
    family: Annotated[Codes | None, Column("family", missing=UNKNOWN)] = None
    """Raters with the same code count as one. A rater in no family has a code to themselves."""
    repeated: Annotated[Integers | None, Column("rater_repeated", 0, partitioned=False)] = None
    """Pairs of consecutive ratings of one item by the rater, before any repeats were dropped."""
    repeated_same: Annotated[
        Integers | None, Column("rater_repeated_same", 0, partitioned=False)
    ] = None
    """How many of those pairs have the same answer twice."""
