"""Gathers all that a fit is given into one `Ratings`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from dicast.errors import InputError, quoted
from dicast.io import spelling
from dicast.io.families import Families, add_families
from dicast.io.gold import add_gold
from dicast.io.joining import join
from dicast.io.read import Repeats, Warn, read_ratings
from dicast.models.base import Model
from dicast.ratings import Name, Ratings


class Inputs(NamedTuple):
    """As `dicast.fit` takes them."""

    ratings: Any
    gold: Any
    selected_gold: Any
    classes: Sequence[Name] | None
    ordinal: bool
    families: Families | None
    repeats: Repeats | None

    def read(self, warn: Warn, earlier: Ratings | None = None) -> Ratings:
        declared = self.classes is not None
        ratings = read_ratings(self.ratings, warn, self.classes, self.repeats)
        if earlier is not None:
            ratings = join(earlier, ratings, declared=declared)
        for source, selected in ((self.selected_gold, True), (self.gold, False)):
            if source is not None:
                ratings = add_gold(ratings, source, warn, closed=declared, selected=selected)
        if self.families is not None:
            ratings = add_families(ratings, self.families)
        if not (self.ordinal or ratings.ordered):
            return ratings
        settled = earlier is not None and earlier.ordered and earlier.classes == ratings.classes
        if not (declared or settled) and spelling.as_numbers(ratings.classes) is None:
            raise InputError(
                f"The classes {quoted(ratings.classes)} are not numbers, so their order is not "
                "known. Declare the classes from the lowest grade to the highest."
            )
        return replace(ratings, ordered=True)


def ignored(model: Model, ratings: Ratings) -> list[str]:
    """A warning for each thing that the model was given and cannot use."""
    given = {
        "families": (ratings.family is not None, "takes no account of families"),
        "order": (ratings.ordered, "does not know near misses from far ones"),
        "probabilities": (ratings.soft is not None, "takes only the likeliest class of a rating"),
    }
    return [
        f"The model {model.name} {what}. The model auto does better."
        for ability, (there, what) in given.items()
        if there and ability not in model.takes
    ]
