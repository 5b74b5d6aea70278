"""Worker agreement with aggregate."""

from dataclasses import dataclass
from typing import ClassVar

from dicast.engine.run import Run
from dicast.models.parts.weighted_vote import ConsensusVote
from dicast.numerics.arrays import Floats
from dicast.ratings import Ratings


@dataclass(frozen=True, kw_only=True)
class Wawa(ConsensusVote):
    """A second vote, in which each rater weighs as much as they agreed with the plain one.

    Args:
        ties: Whether a tied item's credit is "shared" by its leading classes, or goes to the
            "first" of them.
    """

    name: ClassVar[str] = "wawa"

    def _skills(self, ratings: Ratings, run: Run) -> Floats:
        return self._agreement(ratings)
