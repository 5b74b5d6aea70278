"""Partitions that stay on a cluster's workers.

A shard is a range of consecutive partitions that one worker holds. `Shards.map` is lazy. When a
result is needed, all the maps that the calling thread has pending are fused into one task for each
shard, called a round. A sweep and the recording of its state therefore cost a single round.
"""

import pickle
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, count, pairwise
from typing import Any, NamedTuple, TypeVar

from dicast._distributed.tasks import Cluster, Future, Task
from dicast._distributed.worker import pickled
from dicast._utils.partitions import Partition, Remote, first_half

Other = TypeVar("Other")

_MOST_PARTITIONS = 80  # in a shard: about ten million ratings
_keys = count()


class _Layout:
    """How the partitions of one set of ratings are divided into shards."""

    def __init__(self, cluster: Cluster, partitions: int) -> None:
        self.cluster, self.partitions, self.lock = cluster, partitions, threading.Lock()
        slots = len(cluster.slots)
        shards = min(slots * -(-partitions // (slots * _MOST_PARTITIONS)), partitions)
        self.spans = list(pairwise(partitions * at // shards for at in range(shards + 1)))
        # Pending maps are kept by thread. Otherwise one chain's tasks would depend on another's,
        # and Dask could never forget them.
        self._thread = threading.local()

    @property
    def pending(self) -> "weakref.WeakValueDictionary[int, Shards[Any]]":
        return vars(self._thread).setdefault("pending", weakref.WeakValueDictionary())  # type: ignore[no-any-return]


class _PendingMap(NamedTuple):
    function: bytes
    columns: "list[Shards[Any] | list[bytes]]"  # a local column is pickled shard by shard


class Shards(Remote[Partition]):
    """A sequence of partitions on the workers, or a pending map that will compute them.

    A round's result holds one shard of each of several `Shards`, in a dictionary by their keys.
    """

    def __init__(self, layout: _Layout, pending_map: _PendingMap | None) -> None:
        self._layout, self._pending_map, self._key = layout, pending_map, next(_keys)
        self._shard_futures: list[Future] = []

    @classmethod
    def from_tasks(
        cls, cluster: Cluster, partitions: int, task: Callable[[int, int], Task]
    ) -> "Shards[Any]":
        """New partitions. The task `task(first, last)` computes the list of those in that range."""
        shards: Shards[Any] = Shards(_Layout(cluster, partitions), None)
        tasks = (task(*span) for span in shards._layout.spans)
        shards._shard_futures = cluster.spread(
            "shard", [(partial(_first_round, shards._key, make), inputs) for make, inputs in tasks]
        )
        return shards

    def map(self, function: Callable[..., Other], *columns: Sequence[Any]) -> "Shards[Other]":
        layout = self._layout
        if any(len(column) != layout.partitions for column in columns):
            raise ValueError("The columns differ in length.")
        # Pickled now, because the caller may change them before the round runs.
        arguments = [
            column
            if isinstance(column, Shards) and column._layout is layout
            else [pickled(list(column[first:last])) for first, last in layout.spans]
            for column in columns
        ]
        mapped: Shards[Other] = Shards(layout, _PendingMap(pickled(function), arguments))
        layout.pending[mapped._key] = mapped
        return mapped

    def reduce(self, add: Callable[[Sequence[Partition]], Partition]) -> Partition:
        cluster, join = self._layout.cluster, partial(_join_sums, add, len(self))
        tasks: list[Task] = [
            (partial(_shard_sums, self._key, add, first, len(self)), [future])
            for (first, _), future in zip(self._layout.spans, self._futures(), strict=True)
        ]
        sums = cluster.reduce_tree("sum", join, cluster.submit("sum", tasks))
        total: Partition = cluster.fetch([sums])[0][0, len(self)]
        return total

    def __len__(self) -> int:
        return self._layout.partitions

    def pick(self, indices: Sequence[int]) -> list[Partition]:
        return list(chain.from_iterable(self._layout.cluster.fetch(self.by_shard(indices))))

    def by_shard(self, indices: Sequence[int]) -> list[Future]:
        """For each shard that has some of the partitions `indices`, a future of their list."""
        tasks: list[Task] = []
        wanted = set(indices)
        for (first, last), future in zip(self._layout.spans, self._futures(), strict=True):
            if own := [index - first for index in range(first, last) if index in wanted]:
                tasks.append((partial(_take, self._key, own), [future]))
        return self._layout.cluster.submit("take", tasks)

    def _futures(self) -> list[Future]:
        """A future for each shard. It starts a round if this sequence is still a pending map."""
        with self._layout.lock:
            if self._pending_map is not None:
                self._start_round()
            if not self._shard_futures:
                raise ConnectionError("The cluster did not take the work")
            return self._shard_futures

    def _start_round(self) -> None:
        layout = self._layout
        plan = _plan([self, *layout.pending.values()])
        layout.pending.clear()
        # Intermediate results have lost their last reference by now, so the workers drop them.
        kept = dict(plan.outputs)
        work = partial(_run_round, plan.maps, list(kept))
        tasks: list[Task] = []
        for shard in range(len(layout.spans)):
            local = pickled([column[shard] for column in plan.local_columns])
            tasks.append((work, [local, *(futures[shard] for futures in plan.inputs)]))
        futures = layout.cluster.submit("round", tasks)
        for shards in kept.values():
            shards._shard_futures = futures


class _Map(NamedTuple):
    key: int  # of its output
    function: bytes
    columns: list[int | None]  # their keys, or None for the next local column


class _Plan(NamedTuple):
    """The work of one round."""

    maps: list[_Map]
    local_columns: list[list[bytes]]  # column x shard
    inputs: list[list[Future]]  # earlier round x shard
    outputs: "weakref.WeakValueDictionary[int, Shards[Any]]"


def _plan(wanted: list[Shards[Any]]) -> _Plan:
    """Take over the pending maps of the `wanted`, and of all that they depend on."""
    plan = _Plan([], [], [], weakref.WeakValueDictionary())
    pending_maps: dict[int, _PendingMap] = {}
    while wanted:
        if (pending_map := (shards := wanted.pop())._pending_map) is None:
            continue
        plan.outputs[shards._key], pending_maps[shards._key] = shards, pending_map
        shards._pending_map = None
        for column in pending_map.columns:
            if isinstance(column, Shards) and not column._shard_futures:
                wanted.append(column)
            elif isinstance(column, Shards) and not any(
                column._shard_futures is futures for futures in plan.inputs
            ):
                plan.inputs.append(column._shard_futures)
    for key, (function, columns) in sorted(pending_maps.items()):
        keys = [column._key if isinstance(column, Shards) else None for column in columns]
        plan.maps.append(_Map(key, function, keys))
        plan.local_columns.extend(column for column in columns if isinstance(column, list))
    return plan


_ShardValues = dict[int, list[Any]]


def _first_round(key: int, make: Callable[..., list[Any]], *inputs: Any) -> _ShardValues:
    return {key: make(*inputs)}


def _run_round(
    maps: list[_Map], kept: list[int], local: bytes, *inputs: _ShardValues
) -> _ShardValues:
    values = {key: partitions for found in inputs for key, partitions in found.items()}
    arguments = map(pickle.loads, pickle.loads(local))
    for key, function, keys in maps:
        columns = [next(arguments) if column is None else values[column] for column in keys]
        values[key] = list(map(pickle.loads(function), *columns))
    return {key: values[key] for key in kept}


def _take(key: int, indices: list[int], values: _ShardValues) -> list[Any]:
    return [values[key][index] for index in indices]


_Add = Callable[[Sequence[Any]], Any]
_Sums = dict[tuple[int, int], Any]
"""By the first and the end of their partitions. Each is a node of the tree of `pairwise_sum`, so
the total rounds as on one machine wherever the shards are cut."""


def _nodes(first: int, end: int, whole: tuple[int, int]) -> list[tuple[int, int]]:
    """The largest nodes, of the tree over the `whole`, that make up a run of partitions."""
    if whole[1] <= first or end <= whole[0]:
        return []
    if first <= whole[0] and whole[1] <= end:
        return [whole]
    return [node for half in _halves(*whole) for node in _nodes(first, end, half)]


def _halves(first: int, end: int) -> list[tuple[int, int]]:
    return list(pairwise([first, first + first_half(end - first), end]))


def _shard_sums(key: int, add: _Add, first: int, count: int, values: _ShardValues) -> _Sums:
    nodes = _nodes(first, first + len(values[key]), (0, count))
    return {(low, end): add(values[key][low - first : end - first]) for low, end in nodes}


def _join_sums(add: _Add, count: int, *neighbours: _Sums) -> _Sums:
    known = {node: value for sums in neighbours for node, value in sums.items()}

    def total(node: tuple[int, int]) -> Any:
        return known[node] if node in known else add([total(half) for half in _halves(*node)])

    return {node: total(node) for node in _nodes(min(known)[0], max(known)[1], (0, count))}
