"""Fits any model, with the checks that hold for all of them."""

from dataclasses import replace

from dicast.engine.run import Run
from dicast.errors import quoted
from dicast.models.base import Model
from dicast.models.majority import Majority
from dicast.pieces import each
from dicast.posterior import Posterior
from dicast.ratings import UNKNOWN, Ratings


def fit_model(model: Model, ratings: Ratings, run: Run) -> Posterior:
    model.check(ratings)
    posterior = model.fit(ratings, run)
    if nothing_to_compare(ratings):  # a model could overturn a rating only by its prior
        return replace(posterior, labels=Majority().fit(ratings, run).labels)
    return posterior


def nothing_to_compare(ratings: Ratings) -> str | None:
    """Why these ratings cannot tell good raters from bad ones, if they cannot."""
    if ratings.per_class.max() == len(ratings):
        given = quoted([ratings.classes[int(ratings.per_class.argmax())]])
        return f"Every rating is {given}, so nothing can be learned about the raters."
    if (ratings.gold != UNKNOWN).any():
        return None
    unchecked = "so nothing checks the labels. They pass through, and their confidence is a guess."
    if len(ratings.raters) == 1:
        return f"There is only one rater, {unchecked}"
    if not any(each(_has_overlap, ratings.parts)):
        return f"No item has more than one rater, {unchecked}"
    return None


def _has_overlap(part: Ratings) -> bool:
    return bool(((part.item[1:] == part.item[:-1]) & (part.rater[1:] != part.rater[:-1])).any())
