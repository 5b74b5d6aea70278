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
from typing import Any, TypeVar

Partition = TypeVar("Partition")
Other = TypeVar("Other")

_here = threading.local()


class Remote(Sequence[Partition]):
    """Partitions that other processes hold."""

    @abstractmethod
    def map(self, function: Callable[..., Other], *columns: Sequence[Any]) -> "Remote[Other]":
        """As `map_partitions`. These partitions are one of the `columns`."""

    @abstractmethod
    def reduce(self, add: Callable[[Sequence[Partition]], Partition]) -> Partition: ...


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
    if len(partitions) == 1:
        return partitions[0]
    if isinstance(partitions[0], tuple):
        make = getattr(partitions[0], "_make", tuple)
        return make(map(pairwise_sum, zip(*partitions, strict=True)))
    half = 1 << (len(partitions) - 1).bit_length() - 1
    return pairwise_sum(partitions[:half]) + pairwise_sum(partitions[half:])


def reduce_partitions(
    partitions: Sequence[Partition], add: Callable[[Sequence[Partition]], Partition] = pairwise_sum
) -> Partition:
    """`add` of all the partitions. It may be given aligned runs first, and must give the same."""
    return partitions.reduce(add) if isinstance(partitions, Remote) else add(partitions)


def unzip(
    partitions: Sequence[tuple[Partition, Other]],
) -> tuple[Sequence[Partition], Sequence[Other]]:
    """The first and the second of each partition's pair, left where the partitions are."""
    if isinstance(partitions, Remote):
        first, second = (map_partitions(operator.itemgetter(at), partitions) for at in (0, 1))
        return first, second
    return [first for first, _ in partitions], [second for _, second in partitions]
