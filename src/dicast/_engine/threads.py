"""Runs independent jobs on threads, while the calling thread shows progress and takes Ctrl-C."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from rich import progress
from rich.console import Console

from dicast._engine.run import Run
from dicast._utils.cache import cache_root, on_compile
from dicast._utils.partitions import using_threads

Outcome = TypeVar("Outcome")
Tick = Callable[[], None]
"""A job calls this after each step to report progress. It raises when the job must stop."""

_BAR_AFTER_SECONDS = 0.5
_LINE_EVERY_SECONDS = 10.0
_announced = threading.Event()  # set once the user has been told that this process is compiling


class _StoppedError(Exception):
    """Ends a job after another has failed, or after Ctrl-C."""


def run_jobs(
    jobs: Sequence[Callable[[Tick], Outcome]], run: Run, description: str, steps: int
) -> list[Outcome]:
    """Run the jobs and return their outcomes in order. They make `steps` ticks in all.

    If there are more threads than jobs, each job gets a share of the rest for `map_partitions`.
    """
    waiting = deque(enumerate(jobs))
    outcomes: dict[int, Outcome] = {}
    failures: list[BaseException] = []
    done = [0] * len(jobs)
    stop, compiling = threading.Event(), threading.Event()

    def work() -> None:
        def tick() -> None:
            done[index] += 1
            if stop.is_set():
                raise _StoppedError

        while not stop.is_set():
            try:
                index, job = waiting.popleft()
            except IndexError:
                return
            try:
                with using_threads(run.workers // len(threads)):
                    outcomes[index] = job(tick)
            except BaseException as error:
                failures.append(error)
                stop.set()

    # Daemon threads, because one that is compiling cannot be told to stop.
    threads = [threading.Thread(target=work, daemon=True) for _ in jobs[: run.workers]]
    try:
        with Progress(description, steps, shown=run.progress) as bar, on_compile(compiling.set):
            for thread in threads:
                thread.start()
            for thread in threads:
                while thread.is_alive():
                    thread.join(0.1)
                    if compiling.is_set() and run.progress and not _announced.is_set():
                        bar.say(_compiling_notice())
                        _announced.set()
                    bar.show(sum(done))
                    if run.check_cancelled is not None:
                        run.check_cancelled()
    finally:
        stop.set()
    if failures:
        raise failures[0]
    return [outcomes[index] for index in range(len(jobs))]


def _compiling_notice() -> str:
    if cache_root() is None:
        return "Compiling. Set DICAST_CACHE_DIR to a writable folder to do this only once."
    return "Compiling for this machine. Later runs skip this step."


def in_background(work: Callable[[], Outcome], run: Run) -> Outcome:
    """Call `work` on another thread, so that compiling is announced and Ctrl-C acts at once."""
    return run_jobs([lambda tick: work()], run, "Working", 1)[0]


class Progress:
    """Progress on standard error: a bar on a terminal, and an occasional line in a log.

    It shows nothing for quick work. Only the thread that waits for the work may use it.
    """

    def __init__(self, description: str, total: int, *, shown: bool) -> None:
        self._description, self._total = description, total
        self._console = Console(stderr=True, quiet=not shown, highlight=False, soft_wrap=True)
        self._live = shown and (self._console.is_terminal or self._console.is_jupyter)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task(description, total=total)
        self._since = time.monotonic()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(message, markup=False)

    def show(self, done: int) -> None:
        waited = time.monotonic() - self._since
        if self._live and waited > _BAR_AFTER_SECONDS:
            self._bar.start()
            self._bar.update(self._task, completed=done, refresh=True)
        elif not self._live and done and waited > _LINE_EVERY_SECONDS:
            self.say(f"{self._description}: {done / self._total:.0%}")
            self._since = time.monotonic()
