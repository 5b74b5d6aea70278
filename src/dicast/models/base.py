"""What every rater model offers."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from dicast.engine.run import Run
from dicast.errors import InputError, require_between, require_whole
from dicast.numerics.arrays import Codes, Flags, Floats
from dicast.posterior import Posterior
from dicast.ratings import Ratings


@dataclass(frozen=True)
class Scenario:
    """What to simulate. A model uses the settings that mean something to it."""

    items: int
    raters: int
    classes: int
    per_item: int
    accuracy: float  # of the median rater, on an item with no latent feature
    latent_features: int
    strength: float  # the standard deviation of the half-normal effects

    def __post_init__(self) -> None:
        least = {"items": 1, "raters": 1, "classes": 2, "per_item": 1, "latent_features": 0}
        for name, number in least.items():
            require_whole(name, getattr(self, name), number)
        if self.per_item > self.raters:
            raise InputError(
                f"{self.per_item} ratings per item need at least as many raters, not {self.raters}."
            )
        require_between("accuracy", self.accuracy, 0.001, 0.999)
        require_between("strength", self.strength, 0, 10)

    def assign(self, rng: Generator) -> tuple[Codes, Codes]:
        """The item and the rater of each rating: `per_item` different raters, chosen uniformly."""
        chosen = np.empty((self.items, self.per_item), np.int32)
        # Floyd's algorithm, for all items at once, needs no items x raters array.
        for column, top in enumerate(range(self.raters - self.per_item, self.raters)):
            pick = rng.integers(top + 1, size=self.items)
            taken = (chosen[:, :column] == pick[:, None]).any(axis=1)
            chosen[:, column] = np.where(taken, top, pick)
        chosen.sort(axis=1)
        return np.repeat(np.arange(self.items, dtype=np.int32), self.per_item), chosen.ravel()

    def ratings(self, item: Codes, rater: Codes, answer: Codes) -> Ratings:
        return Ratings.of(
            (item, rater, answer), (range(self.items), range(self.raters), range(self.classes))
        )


class Simulated(NamedTuple):
    ratings: Ratings
    truth: Codes
    positive: Flags  # of each planted feature
    membership: Flags  # item x planted feature


@dataclass(frozen=True)
class Model(ABC):
    """A rater model's settings. Its methods work on codes; `dicast.fit` is the way to call them."""

    name: ClassVar[str]

    @abstractmethod
    def fit(self, ratings: Ratings, run: Run) -> Posterior:
        """Learn from `ratings`, taking their gold labels as true."""

    @abstractmethod
    def predict(self, posterior: Posterior, ratings: Ratings, known: Codes, run: Run) -> Floats:
        """Items x classes probabilities for new items, without learning from them.

        `known` gives each rater of `ratings` their code in the fit, or -1 for a new one.
        """

    def settings(self) -> dict[str, Any]:
        """The settings as values that JSON can hold."""
        return {name: np.asarray(value).tolist() for name, value in asdict(self).items()}

    def sweeps(self, run: Run) -> int | None:
        """The length of each chain in `run`, or None for a model that samples nothing."""
        return None

    @classmethod
    def paper(cls) -> Self:
        """The model with the settings that the idBCC paper used."""
        return cls()

    def simulate(self, scenario: Scenario, rng: Generator) -> Simulated:
        raise InputError(f"The model {self.name} does not generate ratings. Simulate from idbcc.")
