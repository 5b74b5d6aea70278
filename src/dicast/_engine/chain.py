"""The sweep of a rater model, and the two ways to repeat it: `sample` and `optimize`.

A sweep updates each block of items given the raters, adds up the blocks' counts, and updates the
raters given those. An iteration of EM or variational inference has the same three parts, so
samplers and optimizers both implement `Chain`.

A random stream's key is (chain, sweep, block), with sweeps and blocks counted from one. Sweep zero
stands for the initialization, and block zero for the raters.

A chain may also have `move_jointly(blocks, state, sweep, stream)`, which returns the state after a
move of raters and items together. It begins each sweep, and may pass over the blocks many times.
`stream(block)` gives it random streams of its own.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from numpy.random import Generator

from dicast._data.ratings import Block
from dicast._engine.run import Run
from dicast._engine.runner import run_chains
from dicast._utils.partitions import map_partitions, pairwise_sum, reduce_partitions, unzip

Raters = TypeVar("Raters")
Items = TypeVar("Items")
Counts = TypeVar("Counts")


class Sweep(NamedTuple):
    """A sweep's `number`, counted from zero, and how many sweeps are discarded as `warmup`."""

    number: int
    warmup: int


class Chain(Protocol[Raters, Items, Counts]):
    """An algorithm in which the blocks of items are independent given the raters' state.

    The object holds settings only. Everything that changes is in the states, which are plain
    arrays, so a block can be updated on any machine and a chain can resume from a saved state.
    """

    def start_raters(self, rng: Generator) -> Raters: ...

    def start_items(self, block: Block, rng: Generator) -> Items: ...

    def update_items(
        self, raters: Raters, block: Block, items: Items, sweep: Sweep, rng: Generator
    ) -> tuple[Items, Counts]:
        """The block's next state, and its counts: the sufficient statistics for the raters."""

    def add_counts(self, parts: Sequence[Counts]) -> Counts: ...

    def update_raters(
        self, raters: Raters, counts: Counts, sweep: Sweep, rng: Generator
    ) -> Raters: ...


class Additive:
    """Provides `add_counts` for a chain whose counts are a named tuple of sums over items."""

    def add_counts(self, parts: Sequence[Any]) -> Any:
        return pairwise_sum(parts)


class State(NamedTuple, Generic[Raters, Items]):
    """The state of one chain."""

    raters: Raters
    items: Sequence[Items]  # one for each block, in the process that holds the block


class Schedule(NamedTuple):
    """How many chains to sample, and how many sweeps each makes, warm-up included."""

    chains: int
    sweeps: int
    warmup: int

    @classmethod
    def of(cls, run: Run, chains: int, sweeps: int, warmup_share: float) -> "Schedule":
        """The schedule that `run` asks for, with the model's defaults where it has None."""
        sweeps = run.sweeps or sweeps
        return cls(run.chains or chains, sweeps, int(sweeps * warmup_share))

    @property
    def kept(self) -> int:
        return self.sweeps - self.warmup


class Recorder(Protocol[Raters, Items]):
    """Accumulates what a model reports, from the states of one chain after warm-up."""

    def record(self, state: State[Raters, Items]) -> None: ...


Record = TypeVar("Record", bound=Recorder)  # type: ignore[type-arg]


def start(
    chain: Chain[Raters, Items, Counts], blocks: Sequence[Block], run: Run, number: int
) -> State[Raters, Items]:
    """The first state of chain `number`."""
    stream = partial(run.stream, number)
    items = map_partitions(partial(_start_block, chain, stream), blocks, range(1, len(blocks) + 1))
    return State(chain.start_raters(stream(0, 0)), items)


def _start_block(
    chain: Chain[Raters, Items, Counts],
    stream: Callable[[int, int], Generator],
    block: Block,
    block_number: int,
) -> Items:
    return chain.start_items(block, stream(0, block_number))


def advance(
    chain: Chain[Raters, Items, Counts],
    blocks: Sequence[Block],
    state: State[Raters, Items],
    sweep: Sweep,
    stream: Callable[[int, int], Generator],
) -> State[Raters, Items]:
    """One sweep: update each block, add the counts, update the raters."""
    if (move := getattr(chain, "move_jointly", None)) is not None:
        state = move(blocks, state, sweep, partial(_joint_stream, stream, sweep))
    update = partial(_update_block, chain, state.raters, sweep, stream)
    items, parts = unzip(map_partitions(update, blocks, state.items, range(1, len(blocks) + 1)))
    counts = reduce_partitions(parts, chain.add_counts)
    return State(
        chain.update_raters(state.raters, counts, sweep, stream(sweep.number + 1, 0)), items
    )


def _joint_stream(stream: Callable[..., Generator], sweep: Sweep, block: int) -> Generator:
    return stream(sweep.number + 1, block, 1)


def _update_block(
    chain: Chain[Raters, Items, Counts],
    raters: Raters,
    sweep: Sweep,
    stream: Callable[[int, int], Generator],
    block: Block,
    items: Items,
    block_number: int,
) -> tuple[Items, Counts]:
    return chain.update_items(raters, block, items, sweep, stream(sweep.number + 1, block_number))


def sample(
    chain: Chain[Raters, Items, Counts],
    blocks: Sequence[Block],
    run: Run,
    schedule: Schedule,
    recorder: Callable[[], Record],
) -> list[Record]:
    """Run the chains, each with a new recorder that sees every state after warm-up."""
    records = [recorder() for _ in range(schedule.chains)]
    shared = [blocks]
    if run.cluster is not None or run.checkpoint is not None:
        shared += _common_attributes(records[0], recorder())
    step = partial(_sampling_step, chain, blocks, run, schedule)
    states: list[tuple[Any, Record]] = [(None, record) for record in records]
    ends = run_chains(step, states, schedule.sweeps, run, "Sampling", shared)
    return [record for _, record in ends]


def _common_attributes(record: object, other: object) -> list[Any]:
    """The objects that all recorders refer to, such as the raters' names. They are never saved."""
    same = [value for name, value in vars(record).items() if value is getattr(other, name)]
    return [value for value in same if not isinstance(value, int | float | str | None)]


def _sampling_step(
    chain: Chain[Raters, Items, Counts],
    blocks: Sequence[Block],
    run: Run,
    schedule: Schedule,
    number: int,
    done: int,
    current: tuple[State[Raters, Items] | None, Record],
) -> tuple[int, tuple[State[Raters, Items] | None, Record]]:
    """One sweep. After the last one only the recorder is kept, since the state may be large."""
    state, recorder = current
    state = state or start(chain, blocks, run, number)
    state = advance(chain, blocks, state, Sweep(done, schedule.warmup), partial(run.stream, number))
    if done >= schedule.warmup:
        recorder.record(state)
    return done + 1, (state if done + 1 < schedule.sweeps else None, recorder)


class Scored(Protocol):
    """The raters' state in an optimizer, which knows the value of the objective."""

    @property
    def objective(self) -> float: ...


ScoredRaters = TypeVar("ScoredRaters", bound=Scored)


class OptimizerLimits(NamedTuple):
    """How many restarts an optimizer makes, and when each one stops."""

    restarts: int
    iterations: int  # at most
    min_gain: float  # an iteration that gains less is the last; zero never stops early


class Optimum(NamedTuple, Generic[ScoredRaters, Items]):
    """Where one restart has got to."""

    state: State[ScoredRaters, Items]
    objectives: list[float]  # after each iteration
    converged: bool


def optimize(
    chain: Chain[ScoredRaters, Items, Any],
    blocks: Sequence[Block],
    run: Run,
    limits: OptimizerLimits,
) -> Optimum[ScoredRaters, Items]:
    """Run the restarts, and return the one with the highest objective."""
    step = partial(_optimizing_step, chain, blocks, run, limits)
    starts: list[Any] = [None] * limits.restarts
    optima: list[Optimum[ScoredRaters, Items]] = run_chains(
        step, starts, limits.iterations, run, "Fitting", [blocks]
    )
    return max(optima, key=lambda optimum: optimum.objectives[-1])


def _optimizing_step(
    chain: Chain[ScoredRaters, Items, Any],
    blocks: Sequence[Block],
    run: Run,
    limits: OptimizerLimits,
    number: int,
    done: int,
    current: Optimum[ScoredRaters, Items] | None,
) -> tuple[int, Optimum[ScoredRaters, Items]]:
    """One iteration. A restart that has converged finishes early."""
    stream = partial(run.stream, number)
    if current is None:  # a first sweep counts the initial items, to give the raters their values
        first = advance(chain, blocks, start(chain, blocks, run, number), Sweep(0, 0), stream)
        current = Optimum(first, [], converged=False)
    state = advance(chain, blocks, current.state, Sweep(done + 1, 0), stream)
    objectives = current.objectives
    objectives.append(state.raters.objective)
    converged = done > 0 and abs(objectives[-1] - objectives[-2]) < limits.min_gain
    return limits.iterations if converged else done + 1, Optimum(state, objectives, converged)
