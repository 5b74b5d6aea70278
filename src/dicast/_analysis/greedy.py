"""The lazy greedy selection of ratings, in compiled code.

A priority queue holds the items by what each could gain next. Gains fall as raters use up their
quotas, and an item's is computed again only when it reaches the head of the queue.

References:
    Minoux (1978). Accelerated greedy algorithms for maximizing submodular set functions.
    Optimization Techniques, Lecture Notes in Control and Information Sciences 7.
"""

from typing import NamedTuple

import numpy as np

from dicast._analysis.signals import Beliefs, gain, scratch_for, signal_of
from dicast._utils.arrays import Floats, Integers
from dicast._utils.compile import compiled_for, inner

_CONTENDERS = 32  # the most accurate raters who could take an item; the best one for it is asked
_STALE = 0.9  # an item whose gain fell below this share of its priority goes back in the queue
_NONE = -1


class Selection(NamedTuple):
    """Ratings, with what each is expected to gain."""

    item: Integers
    rater: Integers
    gain: Floats  # given the ratings of the item that were chosen before it


class _Raters(NamedTuple):
    """Who can still be asked."""

    ranked: Integers  # the most accurate first
    following: Integers  # a linked list of the ranks with quota left; its last entry is the head
    quota: Integers  # by rater: how many more they may be asked for
    source: Integers  # by rater, as in `CandidatePool`
    taken: Integers  # the sources that have rated each item, sorted by item
    taken_start: Integers  # by item
    closed_for: Integers  # by source: the latest item that was seen to be closed to it


class _Items(NamedTuple):
    """The items, by their place in the order of arrival."""

    item: Integers
    rater: Integers  # the best one for it when it was last evaluated, or _NONE
    signal: Floats  # that rater's
    before: Floats  # the sum of the signals of its selected ratings
    latest: Integers  # the index of the last of those, or _NONE
    earlier: Integers  # by selected rating: the index of the item's previous one, or _NONE


class _Queue(NamedTuple):
    """A binary heap. Of equal priorities, the earlier place comes first."""

    priority: Floats
    place: Integers


class LazyGreedy:
    """Selects up to `count` ratings of `items`, which join the queue in their order.

    `ranked`, `source` and `taken` are the fields of a `CandidatePool`.
    """

    def __init__(
        self,
        beliefs: Beliefs,
        pool: tuple[Integers, Integers, Integers],
        quota: Integers,
        items: Integers,
        count: int,
    ) -> None:
        (ranked, source, taken), size = pool, len(items)
        self.arrived = self.selected = self._queued = 0
        self._beliefs = beliefs
        self._raters = _Raters(
            ranked,
            np.append(np.arange(1, len(ranked) + 1), 0),
            quota.astype(np.int64),
            source,
            taken % len(source),
            taken.searchsorted(np.arange(len(beliefs.risk) + 1) * len(source)),
            np.full(len(source), _NONE),
        )
        rater, latest, earlier = (np.full(length, _NONE) for length in (size, size, count))
        self._items = _Items(items, rater, np.zeros(size), np.zeros(size), latest, earlier)
        self._queue = _Queue(np.empty(size), np.empty(size, np.int64))
        self._chosen = Selection(np.empty_like(earlier), np.empty_like(earlier), np.empty(count))

    def advance(self, arrivals: int, least: float) -> None:
        """Queue so many more items, and then select while a priority is at least `least`."""
        first, self.arrived = self.arrived, min(self.arrived + arrivals, len(self._items.item))
        self._queued, self.selected = compiled_for(_advance, self._beliefs.measure)(
            self._beliefs,
            self._raters,
            self._items,
            self._queue,
            self._chosen,
            scratch_for(self._beliefs),
            (first, self.arrived, self._queued, self.selected),
            least,
        )

    def selection(self) -> Selection:
        """The ratings so far, the best first."""
        order = np.argsort(-self._chosen.gain[: self.selected], kind="stable")
        return Selection._make(column[order] for column in self._chosen)


def _advance(
    beliefs: Beliefs,
    raters: _Raters,
    items: _Items,
    queue: _Queue,
    chosen: Selection,
    scratch: Floats,
    progress: tuple[int, int, int, int],
    least: float,
) -> tuple[int, int]:
    """Returns the length of the queue and the number of selected ratings."""
    arrival, last, queued, selected = progress
    while selected < chosen.item.size:
        if arrival < last:
            place, priority = arrival, np.inf
            arrival += 1
        elif queued and queue.priority[0] >= least:
            place, priority = queue.place[0], queue.priority[0]
            queued -= 1
            _insert(queue, _sink_head(queue, queued), queue.priority[queued], queue.place[queued])
        else:
            break
        while True:
            if items.rater[place] == _NONE or not raters.quota[items.rater[place]]:
                _evaluate(beliefs, raters, items, chosen, place, scratch)
            item, rater = items.item[place], items.rater[place]
            if rater == _NONE:
                break
            gained = gain(beliefs.risk[item], items.before[place], items.signal[place])
            # Requeueing after every small fall would take quadratic time as raters fill up.
            if gained < priority * _STALE:
                _insert(queue, queued, gained, place)
                queued += 1
                break
            chosen.item[selected], chosen.rater[selected] = item, rater
            chosen.gain[selected], items.earlier[selected] = gained, items.latest[place]
            items.latest[place], items.rater[place] = selected, _NONE
            items.before[place] += items.signal[place]
            raters.quota[rater] -= 1
            selected, priority = selected + 1, np.inf  # so that it is evaluated and requeued
    return queued, selected


@inner
def _evaluate(
    beliefs: Beliefs, raters: _Raters, items: _Items, chosen: Selection, place: int, scratch: Floats
) -> None:
    """Find the best rater for an item, among the most accurate who could take it."""
    item, asked = items.item[place], items.latest[place]
    for row in range(raters.taken_start[item], raters.taken_start[item + 1]):
        raters.closed_for[raters.taken[row]] = item
    while asked != _NONE:
        raters.closed_for[raters.source[chosen.rater[asked]]] = item
        asked = items.earlier[asked]
    items.rater[place], items.signal[place] = _NONE, -1.0
    # Where mistakes are even, a less accurate rater is a noisier copy of a more accurate one.
    wanted = _CONTENDERS if len(beliefs.confusion) else 1
    previous = end = raters.ranked.size
    while wanted and raters.following[previous] != end:
        rank = raters.following[previous]
        rater = raters.ranked[rank]
        if not raters.quota[rater]:
            raters.following[previous] = raters.following[rank]
            continue
        previous = rank
        if raters.closed_for[raters.source[rater]] != item:
            wanted -= 1
            signal = signal_of(beliefs, item, rater, scratch)
            if signal > items.signal[place]:
                items.rater[place], items.signal[place] = rater, signal


@inner
def _sink_head(queue: _Queue, size: int) -> int:
    """Drop the head of a heap. Returns the leaf that is vacant once the others have moved up."""
    priority, place, at = queue.priority, queue.place, 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += _precedes(priority[child + 1], place[child + 1], priority[child], place[child])
        priority[at], place[at], at = priority[child], place[child], child
    return at


@inner
def _insert(queue: _Queue, at: int, priority: float, place: int) -> None:
    """Fill the vacant leaf `at`, and move its entry up to where it belongs."""
    while at:
        parent = (at - 1) >> 1
        if not _precedes(priority, place, queue.priority[parent], queue.place[parent]):
            break
        queue.priority[at], queue.place[at] = queue.priority[parent], queue.place[parent]
        at = parent
    queue.priority[at], queue.place[at] = priority, place


@inner
def _precedes(priority: float, place: int, other_priority: float, other_place: int) -> bool:
    return (priority > other_priority) | ((priority == other_priority) & (place < other_place))
