"""The loop for models that maximise something: EM and variational inference.

An iteration has the same three parts as a sampler's sweep, so it is a `Chain` too. Sweep zero only
counts the items as they start, which gives the raters their first values.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from dicast.engine.chain import Chain, Items, State, Sweep, advance, start
from dicast.engine.run import Run
from dicast.engine.threads import Tick, run_jobs
from dicast.ratings import Block


class Scored(Protocol):
    @property
    def objective(self) -> float: ...


Raters = TypeVar("Raters", bound=Scored)


class Effort(NamedTuple):
    restarts: int
    iterations: int  # at most
    least_gain: float  # an iteration that gains less is the last; zero never stops early


class Summit(NamedTuple, Generic[Raters, Items]):
    state: State[Raters, Items]
    objectives: list[float]  # after each iteration
    converged: bool


def climb(
    chain: Chain[Raters, Items, Any], blocks: Sequence[Block], run: Run, effort: Effort
) -> Summit[Raters, Items]:
    """Run the restarts on threads, and return the one with the highest objective."""

    def restart(number: int, tick: Tick) -> Summit[Raters, Items]:
        stream = partial(run.stream, number)
        state = advance(chain, blocks, start(chain, blocks, run, number), Sweep(0, 0), stream)
        objectives: list[float] = []
        converged = False
        for index in range(effort.iterations):
            if not converged:
                state = advance(chain, blocks, state, Sweep(index + 1, 0), stream)
                objectives.append(state.raters.objective)
                converged = index > 0 and abs(objectives[-1] - objectives[-2]) < effort.least_gain
            tick()
        return Summit(state, objectives, converged)

    jobs = [partial(restart, number) for number in range(effort.restarts)]
    summits = run_jobs(jobs, run, "Fitting", effort.restarts * effort.iterations)
    return max(summits, key=lambda summit: summit.objectives[-1])
