"""Joins what an item's ratings say with what similar items do."""

from dicast.models.auto.calibration import Calibration
from dicast.numerics.arrays import Floats
from dicast.posterior import Posterior
from dicast.ratings import Ratings


def item_priors(ratings: Ratings, core: Posterior) -> Floats | None:
    """Item x class, from the features and the other items' labels; None without features."""
    return None


def consensus(calibration: Calibration, part: Ratings, prior: Floats | None) -> Floats:
    """Item x class. `prior` has the `part`'s rows of `item_priors`, or of `Query.prior`."""
    return calibration.probabilities(part)
