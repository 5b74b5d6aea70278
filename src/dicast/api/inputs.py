"""Gathers all that a fit is given into one `Ratings`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from dicast.engine.progress import Progress
from dicast.errors import InputError, quoted
from dicast.io import spelling
from dicast.io.families import Families, add_families
from dicast.io.gold import add_gold, known_labels, read_truth
from dicast.io.joining import join
from dicast.io.layout import Layout
from dicast.io.opening import open_ratings
from dicast.io.read import Repeats, code_ratings
from dicast.io.table import Warn
from dicast.models.base import Model
from dicast.numerics.arrays import Codes
from dicast.ratings import Name, Ratings


class Read(NamedTuple):
    ratings: Ratings
    truth: Codes | None
    took: str | None  # how the input was read, where that is worth saying


class Inputs(NamedTuple):
    """As `dicast.fit` and `dicast.compare` take them."""

    ratings: Any
    layout: Layout
    classes: Sequence[Name] | None
    repeats: Repeats | None
    gold: Any = None
    selected_gold: Any = None
    ordinal: bool = False
    families: Families | None = None
    truth: Any = None
    features: Any = None

    def read(self, warn: Warn, *, progress: bool, earlier: Ratings | None = None) -> Read:
        table = open_ratings(self.ratings, self.layout, self.classes, warn)
        ratings = code_ratings(table, warn, self.classes, self.repeats)
        declared = self.classes is not None
        if earlier is not None:
            ratings = join(earlier, ratings, declared=declared)
        known = partial(known_labels, layout=self.layout, item_column=table.item_column, warn=warn)
        golds = (dict(table.controls) or None, True), (self.selected_gold, True), (self.gold, False)
        for source, selected in golds:
            if source is not None:
                ratings = add_gold(ratings, known(source), warn, closed=declared, selected=selected)
        ratings = self._described(ratings, earlier)
        truth = None if self.truth is None else read_truth(ratings, known(self.truth), warn)
        source = re.sub("^[A-Z]", lambda letter: letter[0].lower(), table.source)
        took = f"Read {source} as {table.took}." if table.took else None
        if took:
            Progress("", 1, shown=progress).say(took)
        return Read(ratings, truth, took)

    def _described(self, ratings: Ratings, earlier: Ratings | None) -> Ratings:
        """With their families and the order of their classes."""
        declared = self.classes is not None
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
