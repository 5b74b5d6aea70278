"""The settings of a simulation, and the ways of drawing answers that several models share."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.ratings import Ratings
from dicast._utils.arrays import Codes, Flags, Floats
from dicast._utils.errors import InputError, require_between, require_whole


class Assignment(NamedTuple):
    """Each item's true class, and which raters rate which items."""

    truth: Codes
    item: Codes  # of each rating
    rater: Codes  # of each rating


class Simulated(NamedTuple):
    ratings: Ratings
    truth: Codes
    positive: Flags  # of each planted feature
    membership: Flags  # item x planted feature


@dataclass(frozen=True)
class Scenario:
    """What to simulate. A model uses the settings that mean something to it."""

    items: int
    raters: int
    classes: int
    per_item: int
    accuracy: float  # of a typical rater on an ordinary item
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

    @property
    def log_odds(self) -> float:
        """Of the right answer against all the others."""
        return math.log(self.accuracy / (1 - self.accuracy))

    @property
    def skill(self) -> float:
        """The log odds of the right answer against each other one."""
        return self.log_odds + math.log(self.classes - 1)

    def assign(self, rng: Generator) -> Assignment:
        """Draw uniform true classes, and `per_item` different raters for each item."""
        truth = rng.integers(self.classes, size=self.items, dtype=np.int32)
        chosen = np.empty((self.items, self.per_item), np.int32)
        # Floyd's algorithm, for all items at once, needs no items x raters array.
        for column, top in enumerate(range(self.raters - self.per_item, self.raters)):
            pick = rng.integers(top + 1, size=self.items)
            taken = (chosen[:, :column] == pick[:, None]).any(axis=1)
            chosen[:, column] = np.where(taken, top, pick)
        chosen.sort(axis=1)
        item = np.repeat(np.arange(self.items, dtype=np.int32), self.per_item)
        return Assignment(truth, item, chosen.ravel())

    def with_answers(self, assignment: Assignment, answer: Codes) -> Simulated:
        names = range(self.items), range(self.raters), range(self.classes)
        ratings = Ratings.of((assignment.item, assignment.rater, answer), names)
        return Simulated(
            ratings, assignment.truth, np.empty(0, bool), np.empty((self.items, 0), bool)
        )

    def by_confusion(self, rng: Generator, confusion: Floats) -> Simulated:
        """Ratings from rater x true class x answer probabilities."""
        from dicast._utils.numerics.variates import draw_rows  # late, since it imports Numba

        truth, item, rater = assignment = self.assign(rng)
        return self.with_answers(assignment, draw_rows(rng, confusion[rater, truth[item]]))

    def by_chance(self, rng: Generator, assignment: Assignment, right: Floats) -> Simulated:
        """Ratings that are each right with the probability `right`, and else any other class."""
        wrong = rng.random(len(right)) >= right
        shift = wrong * rng.integers(1, self.classes, len(right))
        return self.with_answers(
            assignment, (assignment.truth[assignment.item] + shift) % self.classes
        )
