"""Submits tasks to a Dask cluster and fetches their results, without waiting on a dead cluster."""

import threading
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any, TypeVar

from dicast._distributed.chains import Sampler, segment_step, sharded_step
from dicast._distributed.worker import cancellation_check, pickled, run_task
from dicast._engine.run import Run, Step
from dicast._engine.serialization import source_version
from dicast._engine.threads import Tick, run_jobs
from dicast._utils.partitions import Remote

Data = TypeVar("Data")
Outcome = TypeVar("Outcome")
Future = Any
"""Dask's handle on a task's result, which stays on a worker."""
Task = tuple[Callable[..., Any], Sequence[Future]]
"""A function, and its arguments: other tasks' results, or bytes."""

NO_WORKER_SECONDS = 30.0  # how long to wait for a worker when none is left
_FAN_IN = 8  # how many results one task combines
_MONITOR_SECONDS = 1.0


class Cluster:
    """The `Executor` of one fit or comparison on a Dask client. Closing cancels its tasks."""

    def __init__(self, client: Any) -> None:
        self._client, self._lock = client, threading.Lock()
        self._threads: dict[str, int] = client.nthreads()  # by the worker's address
        self._busy: Counter[str] = Counter()
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()
        self._closed, self._close_reason = threading.Event(), "The work was cancelled"
        threading.Thread(target=self._monitor, daemon=True).start()

    @property
    def slots(self) -> list[str]:
        """The address of each worker once for each of its threads, in round-robin order."""
        turns = [(turn, worker) for worker, n in self._threads.items() for turn in range(n)]
        return [worker for _, worker in sorted(turns)]

    def submit(self, name: str, tasks: Sequence[Task]) -> list[Future]:
        """Start the tasks. Each runs near its arguments, and runs again if its worker is lost."""
        # A function that tasks share goes to the scheduler once.
        distinct = {id(function): function for function, _ in tasks}
        pickles = {key: pickled(function) for key, function in distinct.items()}
        functions = [pickles[id(function)] for function, _ in tasks]
        inputs = [list(futures) for _, futures in tasks]
        versions = [source_version()] * len(tasks)
        start = partial(self._client.map, run_task, versions, functions, inputs)
        return self._start_tracked(lambda: start(key=f"dicast-{name}", pure=False))

    def submit_to(self, worker: str, name: str, task: Task) -> Future:
        """Start a task on `worker`, which Dask would leave idle rather than move data to it."""
        key = f"dicast-{name}-{uuid.uuid4().hex}"
        start = partial(
            self._client.submit, run_task, source_version(), pickled(task[0]), list(task[1])
        )
        (future,) = self._start_tracked(
            lambda: [start(key=key, workers=[worker], allow_other_workers=True)]
        )
        return future

    def spread(self, name: str, tasks: Sequence[Task]) -> list[Future]:
        """Start the tasks on the workers in round-robin order."""
        return [self.submit_to(slot, name, task) for slot, task in zip(cycle(self.slots), tasks)]

    def reduce_tree(self, name: str, join: Callable[..., Any], futures: list[Future]) -> Future:
        """A tree reduction: `join` adjacent results until one is left."""
        while len(futures) > 1:
            groups = (futures[first : first + _FAN_IN] for first in range(0, len(futures), _FAN_IN))
            futures = self.submit(name, [(join, group) for group in groups])
        return futures[0]

    def _send(self, value: Any) -> Future:
        """Put on the cluster a value that several tasks need."""
        return self.submit("input", [(partial(_identity, value), [])])[0]

    def call(self, name: str, function: Callable[..., Outcome], *inputs: Future) -> Outcome:
        """Run one task on the least busy worker, and wait for its outcome."""
        with self._lock:
            threads = self._threads
            worker = min(threads, key=lambda worker: self._busy[worker] / threads[worker])
            self._busy[worker] += 1
        try:
            outcome: Outcome = self.fetch([self.submit_to(worker, name, (function, inputs))])[0]
            return outcome
        finally:
            with self._lock:
                self._busy[worker] -= 1

    def fetch(self, futures: Sequence[Future]) -> list[Any]:
        """Wait for the results and bring them here. The cluster then frees them."""
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            results = self._client.gather(list(futures))
        except KilledWorker:
            raise ConnectionError(
                "Several workers died on the same task. They may need more memory"
            ) from None
        except (CancelledError, CommClosedError):
            raise self._connection_error() from None
        for future in futures:  # otherwise they would last until the next garbage collection
            future.release()
        return [result.value for result in results]

    def distribute(self, step: Step[Any], iterations: int, shared: Sequence[Any]) -> Step[Any]:
        """A step function that runs `step` here on the cluster, in one of the ways in `chains`."""
        sampler = Sampler(step, iterations, shared)
        if any(isinstance(value, Remote) for value in shared):
            return partial(sharded_step, sampler)
        sent = self._send(sampler)
        return partial(segment_step, lambda segment: self.call("chain", segment, sent), shared)

    def run_tasks(
        self,
        tasks: Sequence[Callable[[Data, Run], Outcome]],
        data: Data,
        run: Run,
        description: str,
    ) -> list[Outcome]:
        """The outcome of `task(data, run)` for each task, from one thread of some worker."""
        sent = self._send(data)

        def job(task: Callable[[Data, Run], Outcome], tick: Tick) -> Outcome:
            outcome: Outcome = self.call("task", partial(_run_cancellably, task, run), sent)
            tick()
            return outcome

        jobs = [partial(job, task) for task in tasks]
        return run_jobs(jobs, replace(run, threads=len(self.slots)), description, len(jobs))

    def close(self) -> None:
        """Cancel the remaining tasks, and refuse new ones."""
        with self._lock:
            self._closed.set()
            futures = list(self._futures)
        if self._client.status == "running":
            with suppress(OSError):
                self._client.cancel(futures)

    def _start_tracked(self, start: Callable[[], list[Future]]) -> list[Future]:
        with self._lock:
            if self._closed.is_set() or self._client.status != "running":
                raise self._connection_error()
            try:
                futures = start()
            except CancelledError:
                raise self._connection_error() from None
            self._futures.update(futures)
        return futures

    def _connection_error(self) -> ConnectionError:
        lost = "The connection to the cluster's scheduler was lost, or it dropped the work"
        return ConnectionError(self._close_reason if self._closed.is_set() else lost)

    def _monitor(self) -> None:
        """Track the workers, and give up if none is left. Dask would wait for ever."""
        seen = time.monotonic()
        while not self._closed.wait(_MONITOR_SECONDS):
            with suppress(Exception):  # whoever waits for a task learns of a lost scheduler
                if threads := self._client.nthreads():
                    self._threads, seen = threads, time.monotonic()
                elif time.monotonic() - seen > NO_WORKER_SECONDS:
                    self._close_reason = "The cluster lost all its workers, and none came back"
                    self.close()


def _identity(value: Data) -> Data:
    return value


def _run_cancellably(task: Callable[[Data, Run], Outcome], run: Run, data: Data) -> Outcome:
    return task(data, replace(run, threads=1, check_cancelled=cancellation_check()))
