"""The settings of a run: its seed, its length, and where it runs and is saved.

The engine knows checkpoints and clusters only through the protocols here. `checkpoint.Checkpoint`
and the Dask cluster in `dicast._distributed` implement them.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from dicast._utils import limits
from dicast._utils.errors import InputError, require_whole

State = TypeVar("State")
Data = TypeVar("Data")
Outcome = TypeVar("Outcome")

Step = Callable[[int, int, State], tuple[int, State]]
"""`done, state = step(chain, done, state)` advances one chain, as `runner.run_chains` explains."""

ChainState = tuple[int, Any]
"""How many iterations a chain has finished, and its state after them."""


class StageStore(Protocol):
    """Saves the chains of one call of `run_chains`."""

    def restore(self, chain: int) -> ChainState | None:
        """The chain as it was last saved, or None if it starts afresh."""

    def save_if_due(self, chain: int, current: ChainState, *, finished: bool) -> None:
        """Called after every step. The store decides how often to write."""


class ChainStore(Protocol):
    """Saves the chains of a fit, which may call `run_chains` several times."""

    def next_stage(self, shared: Sequence[Any]) -> StageStore:
        """The store for the next call, whose states may refer to the `shared` objects."""


class Executor(Protocol):
    """Runs work in other processes."""

    def distribute(self, step: Step[State], iterations: int, shared: Sequence[Any]) -> Step[State]:
        """A step function that reaches the same states as `step`, but does its work elsewhere."""

    def run_tasks(
        self,
        tasks: Sequence[Callable[[Data, "Run"], Outcome]],
        data: Data,
        run: "Run",
        description: str,
    ) -> list[Outcome]:
        """The outcome of `task(data, run)` for each task. `data` is sent only once."""


@dataclass(frozen=True)
class Run:
    """How to run a fit, whichever model is fitted.

    Attributes:
        seed: Determines every random stream.
        chains, sweeps: How many chains, and how long. None leaves the choice to the model.
        threads: At most so many threads. None means one for each core.
        progress: Whether to show progress on standard error.
        cluster: Where the chains run, if not in this process.
        checkpoint: Where the chains are saved as they run.
        check_cancelled: Called regularly while jobs run. It stops them by raising an exception.
    """

    seed: int = 0
    chains: int | None = None
    sweeps: int | None = None
    threads: int | None = None
    progress: bool = False
    cluster: Executor | None = None
    checkpoint: ChainStore | None = None
    check_cancelled: Callable[[], None] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process leaves out the cluster, the checkpoint and the progress."""
        return Run, (self.seed, self.chains, self.sweeps, self.threads)

    def __post_init__(self) -> None:
        require_whole("seed", self.seed, 0)
        for name in ("chains", "sweeps", "threads"):
            if getattr(self, name) is not None:
                require_whole(name, getattr(self, name), 1)
        for name, most in (("chains", limits.CHAINS), ("sweeps", limits.SWEEPS)):
            if (getattr(self, name) or 0) > most:
                raise InputError(
                    f"{name} is {getattr(self, name):,}, past the limit of {most:,}. Give fewer, "
                    "or leave the choice to the model."
                )

    def stream(self, *key: int) -> np.random.Generator:
        """The random stream named `key`, which depends on nothing but the seed and the key."""
        return np.random.Generator(
            np.random.SFC64(np.random.SeedSequence(self.seed, spawn_key=key))
        )

    @property
    def workers(self) -> int:
        """The number of threads: as asked, or one for each core that the process may use."""
        if self.threads is not None:
            return self.threads
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
