"""Map and reduce over partitions of the data, which are in this process or on a cluster's workers.

Partitions are a sequence. The results of `map_partitions` stay where the partitions are, so the
same code serves both places. Only `reduce_partitions`, and reading the sequence, fetch anything.
"""

import operator
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np

Partition = TypeVar("Partition")
Other = TypeVar("Other")

_MAX_IMBALANCE = 1.1  # how much more than a fair share of the partitions a thread may get
_here = threading.local()


class Remote(Sequence[Partition]):
    """Partitions that other processes hold, or that are in files."""

    @abstractmethod
    def map(self, function: Callable[..., Other], *columns: Sequence[Any]) -> "Remote[Other]":
        """As `map_partitions`. These partitions are one of the `columns`."""

    @abstractmethod
    def reduce(self, add: Callable[[Sequence[Partition]], Partition]) -> Partition: ...

    @abstractmethod
    def pick(self, indices: Sequence[int]) -> list[Partition]:
        """Fetch some partitions, whose `indices` are in ascending order."""

    def __getitem__(self, where: Any) -> Any:
        wanted = range(len(self))[where]
        if isinstance(wanted, int):
            return self.pick([wanted])[0]
        return self.pick(wanted) if wanted.step > 0 else self.pick(wanted[::-1])[::-1]

    def __iter__(self) -> Iterator[Partition]:
        yield from self[:]


class Lazy(Remote[Partition]):
    """Partitions that are made anew whenever they are read, so that few are in memory at once."""

    def __init__(self, count: int, make: Callable[[int], Partition]) -> None:
        self._count, self._make = count, make

    def __len__(self) -> int:
        return self._count

    def map(self, function: Callable[..., Other], *columns: Sequence[Any]) -> "Lazy[Other]":
        return Lazy(self._count, lambda at: function(*(column[at] for column in columns)))

    def reduce(self, add: Callable[[Sequence[Partition]], Partition]) -> Partition:
        return _in_pairs(range(self._count), add, lambda at: add([self._make(at)]))

    def pick(self, indices: Sequence[int]) -> list[Partition]:
        return list(map(self._make, indices))


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Let `map_partitions` use so many threads when this thread calls it."""
    before, _here.threads = getattr(_here, "threads", 1), count
    try:
        yield
    finally:
        _here.threads = before


def map_partitions(function: Callable[..., Other], *columns: Sequence[Any]) -> Sequence[Other]:
    """`function` of the first partition of every column, then of the second, and so on.

    It must leave its arguments as they are, since a worker's loss makes another repeat the call.
    """
    for column in columns:
        if isinstance(column, Remote):
            return column.map(function, *columns)
    threads = min(getattr(_here, "threads", 1), len(columns[0]))
    if threads < 2:
        return [function(*row) for row in zip(*columns, strict=True)]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, *columns))


def pairwise_sum(partitions: Sequence[Any]) -> Any:
    """The sum of numbers or arrays, or of tuples of them field by field.

    It goes in pairs, so that adding aligned runs of a power of two first changes no rounding.
    """
    if len(partitions) > 1 and isinstance(partitions[0], tuple):
        make = getattr(partitions[0], "_make", tuple)
        return make(map(pairwise_sum, zip(*partitions, strict=True)))
    return _in_pairs(partitions, lambda pair: pair[0] + pair[1])


def _in_pairs(
    values: Sequence[Any],
    add: Callable[[Sequence[Other]], Other],
    leaf: Callable[[Any], Other] = lambda value: value,
) -> Other:
    """`add` the `leaf` of each value, two at a time, in the tree that every sum follows."""
    if len(values) == 1:
        return leaf(values[0])
    half = first_half(len(values))
    return add([_in_pairs(run, add, leaf) for run in (values[:half], values[half:])])


def first_half(count: int) -> int:
    """How many of so many partitions are added up first: the largest power of two below."""
    return 1 << (count - 1).bit_length() - 1


def summed_by_key(keys: np.ndarray, *columns: np.ndarray) -> Any:
    """The distinct `keys` in ascending order, and for each of the `columns` their sums."""
    distinct, index = np.unique(keys, return_inverse=True)
    return distinct, *(np.bincount(index, x, len(distinct)).astype(x.dtype) for x in columns)


def sum_by_key(partitions: Sequence[Any]) -> Any:
    """As `pairwise_sum`, for results of `summed_by_key`."""
    return _in_pairs(
        partitions, lambda pair: summed_by_key(*map(np.concatenate, zip(*pair, strict=True)))
    )


def reduce_partitions(
    partitions: Sequence[Partition], add: Callable[[Sequence[Partition]], Partition] = pairwise_sum
) -> Partition:
    """`add` of all the partitions. It may be given aligned runs first, and must give the same."""
    return partitions.reduce(add) if isinstance(partitions, Remote) else add(partitions)


def sum_partitions(function: Callable[..., Other], *columns: Sequence[Any]) -> Other:
    """The `pairwise_sum` of `map_partitions`, for results too large to hold all at once."""
    return _reduce_calls(_sum_of_calls, function, columns)  # type: ignore[no-any-return]


def count_partitions(
    shape: tuple[int, ...], function: Callable[..., None], *columns: Sequence[Any]
) -> np.ndarray:
    """Whole numbers, to which `function(counts, ...)` adds those of each partition in place."""
    return np.asarray(_reduce_calls(partial(_count_calls, shape), function, columns))


def _reduce_calls(
    add: Callable[[Sequence[Any]], Any], function: Callable[..., Any], columns: Sequence[Any]
) -> Any:
    """`add` makes the calls as it goes. Any of its values that are not calls are sums already."""
    calls = map_partitions(partial(_Call, function), *columns)
    if isinstance(calls, Remote):
        return calls.reduce(add)
    size = _run_length(len(calls), getattr(_here, "threads", 1))
    return add(map_partitions(add, [calls[at : at + size] for at in range(0, len(calls), size)]))


class _Call:
    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments


def _sum_of_calls(calls: Sequence[Any]) -> Any:
    return _in_pairs(
        calls, pairwise_sum, lambda x: x.function(*x.arguments) if isinstance(x, _Call) else x
    )


def _count_calls(shape: tuple[int, ...], calls: Sequence[Any]) -> np.ndarray:
    counts = np.zeros(shape, np.int32)
    for call in calls:
        if isinstance(call, _Call):
            call.function(counts, *call.arguments)
        else:
            counts += call
    return counts


def _run_length(partitions: int, threads: int) -> int:
    """How many partitions to give a thread at once: a power of two, so that sums round the same."""

    def largest_share(size: int) -> int:
        whole, rest = divmod(partitions, size * threads)
        return whole * size + min(rest, size)

    sizes = [1 << power for power in range(partitions.bit_length())]
    return max(size for size in sizes if largest_share(size) <= _MAX_IMBALANCE * largest_share(1))


def unzip(
    partitions: Sequence[tuple[Partition, Other]],
) -> tuple[Sequence[Partition], Sequence[Other]]:
    """The first and the second of each partition's pair, left where the partitions are."""
    if isinstance(partitions, Remote):
        first, second = (map_partitions(operator.itemgetter(at), partitions) for at in (0, 1))
        return first, second
    return [first for first, _ in partitions], [second for _, second in partitions]
