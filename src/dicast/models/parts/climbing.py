"""What the models that maximise an objective share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dicast import agreement
from dicast.diagnostics import Convergence
from dicast.engine.chain import Chain, State
from dicast.engine.climb import Effort, climb
from dicast.engine.run import Run
from dicast.errors import counted, require_between
from dicast.models.base import Model
from dicast.numerics.arrays import Floats
from dicast.posterior import LabelProbabilities, Posterior, Variable
from dicast.ratings import Ratings


class Learned(NamedTuple):
    labels: Floats  # item x class
    parameters: dict[str, Variable]
    reported: dict[str, Variable]


@dataclass(frozen=True, kw_only=True)
class ClimbingModel(Model):
    """A model that is fitted by EM or variational inference.

    A run's `sweeps` are its most iterations, and its `chains` the restarts of a model that has any.

    Args:
        tolerance: It has converged when an iteration gains less than this for each rating. Zero
            runs all the iterations.
    """

    restarts: ClassVar[int] = 1
    iterations: ClassVar[int] = 5000

    tolerance: float = 1e-8

    def __post_init__(self) -> None:
        require_between("tolerance", self.tolerance, 0, 1)

    def sweeps(self, run: Run) -> int:
        return run.sweeps or self.iterations

    def fit(self, ratings: Ratings, run: Run) -> Posterior:
        restarts = (run.chains or self.restarts) if self.restarts > 1 else 1
        effort = Effort(restarts, self.sweeps(run), self.tolerance * len(ratings))
        state, objectives, converged = climb(self._climber(ratings), ratings.blocks, run, effort)
        labels, parameters, reported = self._learned(state)
        stopped = (
            f"The fit had not converged after {counted(len(objectives), 'iteration')}. "
            "Allow more sweeps."
        )
        return Posterior(
            labels=LabelProbabilities.of(labels, ratings.per_class),
            accuracy=agreement.accuracy(ratings, labels),
            parameters=parameters,
            traces={"objective": np.array([objectives])},
            convergence=Convergence(
                converged, 0.0, {}, [] if converged or not self.tolerance else [stopped]
            ),
            reported=reported,
        )

    @abstractmethod
    def _climber(self, ratings: Ratings) -> Chain[Any, Any, Any]: ...

    @abstractmethod
    def _learned(self, state: State[Any, Any]) -> Learned: ...
