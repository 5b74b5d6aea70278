"""Work on data that is cut into pieces, which are in this process or on a cluster's workers.

Pieces are a sequence. What `each` makes of them stays where they are, so the same code serves both
places. Only `total`, and reading the sequence, bring anything back.
"""

import operator
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Piece = TypeVar("Piece")
Other = TypeVar("Other")

_here = threading.local()


class Remote(Sequence[Piece]):
    """Pieces that other processes hold."""

    @abstractmethod
    def each(self, function: Callable[..., Other], *columns: Sequence[Any]) -> "Remote[Other]":
        """As the function of that name. These pieces are one of the `columns`."""

    @abstractmethod
    def total(self, add: Callable[[Sequence[Piece]], Piece]) -> Piece: ...


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Let `each` use so many threads when this thread calls it."""
    before, _here.threads = getattr(_here, "threads", 1), count
    try:
        yield
    finally:
        _here.threads = before


def each(function: Callable[..., Other], *columns: Sequence[Any]) -> Sequence[Other]:
    """`function` of the first piece of every column, then of the second, and so on.

    It must leave its arguments as they are, since a worker's loss makes another repeat the call.
    """
    for column in columns:
        if isinstance(column, Remote):
            return column.each(function, *columns)
    threads = min(getattr(_here, "threads", 1), len(columns[0]))
    if threads < 2:
        return [function(*row) for row in zip(*columns, strict=True)]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, *columns))


def added(pieces: Sequence[Any]) -> Any:
    """The sum of numbers or arrays, or of tuples of them place by place.

    It goes in pairs, so that adding aligned runs of a power of two first changes no rounding.
    """
    if isinstance(pieces[0], tuple):
        return getattr(pieces[0], "_make", tuple)(map(added, zip(*pieces, strict=True)))
    if len(pieces) == 1:
        return pieces[0]
    half = 1 << (len(pieces) - 1).bit_length() - 1
    return added(pieces[:half]) + added(pieces[half:])


def total(pieces: Sequence[Piece], add: Callable[[Sequence[Piece]], Piece] = added) -> Piece:
    """`add` of all the pieces. It may be given aligned runs first, and must give the same."""
    return pieces.total(add) if isinstance(pieces, Remote) else add(pieces)


def unzipped(pieces: Sequence[tuple[Piece, Other]]) -> tuple[Sequence[Piece], Sequence[Other]]:
    if isinstance(pieces, Remote):
        return each(operator.itemgetter(0), pieces), each(operator.itemgetter(1), pieces)
    return [first for first, _ in pieces], [second for _, second in pieces]
