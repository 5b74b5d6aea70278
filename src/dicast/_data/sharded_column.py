"""A column with a row for each item, whose partitions are on a cluster's workers or in files.

The functions take either such a column or an ordinary one, so the code that calls them serves both.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple, NoReturn

import numpy as np

from dicast._utils.arrays import Integers
from dicast._utils.partitions import Remote, map_partitions


class Held(NamedTuple):
    """Some rows of a sharded column that this process has a copy of."""

    rows: Integers  # in ascending order
    values: Any


class ShardedColumn:
    """Indexing fetches only the rows that are asked for, and only `gathered` fetches them all."""

    def __init__(self, parts: Remote[Any], edges: Sequence[int], held: Held | None = None) -> None:
        self.parts, self.edges, self.held = parts, edges, held

    def __len__(self) -> int:
        return self.edges[-1]

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.parts[at] for at in range(len(self.parts)))

    def __getitem__(self, rows: Any) -> Any:
        if np.ndim(rows) == 0:
            return self[np.array([rows])][0]
        if self.held is not None and np.isin(rows, self.held.rows).all():
            return take_rows(self.held.values, np.searchsorted(self.held.rows, rows))
        order = np.argsort(rows, kind="stable")
        wanted = self.within_parts(rows[order])
        taken = self.parts.map(take_rows, self.parts, wanted)
        found = taken.pick([at for at, own in enumerate(wanted) if len(own)] or [0])
        return take_rows(concatenated(found), np.argsort(order))

    def within_parts(self, rows: Integers) -> list[Integers]:
        """Ascending `rows`, divided among the partitions and counted from the start of each."""
        parts = np.split(rows, np.searchsorted(rows, self.edges[1:-1]))
        return [own - first for own, first in zip(parts, self.edges, strict=False)]

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("A sharded column is no array. Work on its partitions, or gather it.")

    __eq__ = __ne__ = __array__


def take_rows(values: Any, rows: np.ndarray | slice) -> Any:
    """An array's `rows` as an array, and those of texts or names as a list."""
    if isinstance(values, np.ndarray | ShardedColumn) or isinstance(rows, slice):
        return values[rows]
    if isinstance(values, Sequence):
        return [values[row] for row in np.arange(len(values))[rows].tolist()]
    return values.gather(rows).to_list()  # a partition's names are a Polars series


def concatenated(parts: Sequence[Any]) -> Any:
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else list(chain(*parts))


def gathered(values: Any) -> Any:
    """All the rows, in this process."""
    return concatenated(list(values.parts)) if isinstance(values, ShardedColumn) else values


def split_rows(values: Any, edges: Sequence[int]) -> Sequence[Any]:
    """The partitions that begin at `edges`, which a sharded column already has."""
    if isinstance(values, ShardedColumn):
        return values.parts
    return [values[first:last] for first, last in pairwise(edges)]


def map_rows(function: Callable[[Any], Any], values: Any) -> Any:
    """The column that results from a `function` that treats each row by itself."""
    if isinstance(values, ShardedColumn):
        return ShardedColumn(values.parts.map(function, values.parts), values.edges)
    return function(values)


def with_rows(values: Any, rows: Integers, new: np.ndarray) -> Any:
    """A copy of an array in which distinct `rows`, in ascending order, have `new` values."""
    if not isinstance(values, ShardedColumn):
        values = values.copy()
        values[rows] = new
        return values
    parts = np.split(new, np.searchsorted(rows, values.edges[1:-1]))
    changed = values.parts.map(with_rows, values.parts, values.within_parts(rows), parts)
    return ShardedColumn(changed, values.edges)


def rows_other_than(values: Any, usual: int) -> Integers:
    """The rows whose value is not the `usual` one."""
    if not isinstance(values, ShardedColumn):
        return np.flatnonzero(values != usual)
    found = map_partitions(rows_other_than, values.parts, [usual] * len(values.parts))
    return np.concatenate([own + first for own, first in zip(found, values.edges, strict=False)])
