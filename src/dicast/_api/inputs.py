"""Reads all that a fit is given, from ratings to gold and features, into one `Ratings`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Generic, NamedTuple

import numpy as np
import polars as pl

from dicast._data.answers import Answers, AnyAnswers
from dicast._data.columns import Name
from dicast._data.ratings import BaseRatings, Partitioned, PartitionedRatings, Ratings
from dicast._engine.threads import Progress
from dicast._io import matching
from dicast._io.coding.attach import (
    Families,
    align_columns,
    attach_families,
    attach_features,
    unrated_items,
)
from dicast._io.coding.attributes import attach_groups, attach_item_table
from dicast._io.coding.gold import attach_gold, known_labels, read_truth
from dicast._io.coding.joining import join
from dicast._io.coding.ratings import code_ratings
from dicast._io.detect import read_rating_table
from dicast._io.features import Features, read_features
from dicast._io.layouts.tags import TAG
from dicast._io.options import Keep, Layout, Repeats
from dicast._io.tables import Table, Warn
from dicast._utils.arrays import Codes
from dicast._utils.errors import InputError, counted, quoted
from dicast.models._base.model import Model


class Read(NamedTuple, Generic[Partitioned]):
    ratings: Partitioned
    truth: Codes | None
    description: str | None  # how the input was read, where that is worth saying


class Inputs(NamedTuple):
    """The data of a fit or a comparison, not yet read. `dicast.fit` describes the fields."""

    ratings: Any
    layout: Layout = Layout()
    classes: Sequence[Name] | None = None
    repeats: Repeats | None = None
    gold: Any = None
    selected_gold: Any = None
    ordinal: bool = False
    families: Families | None = None
    truth: Any = None
    features: Any = None
    item_table: Any = None
    group: str | Sequence[str] | None = None

    def keeping(
        self, *, described: bool = False, earlier: Answers | None = None, numbers: bool = False
    ) -> Layout:
        """The layout, with the further columns that are to be read."""
        names = [self.group] if isinstance(self.group, str) else self.group
        if names is not None and not (
            isinstance(names, Sequence) and all(isinstance(name, str) for name in names)
        ):
            raise InputError(f"group must be a column's name or a list of names, not {names!r}.")
        named = tuple(earlier.grouped_by if names is None and earlier is not None else names or ())
        tags = _tags_of(earlier) if earlier is not None and self.layout.tags else ()
        others, repeats = described or bool(named), self.repeats is not None
        return self.layout.keeping(Keep(named, others, numbers, tags, repeats))

    def with_items(self, answers: AnyAnswers, table: Table, warn: Warn) -> AnyAnswers:
        """Attach the item table, and group the items as asked, as before, or as the input does."""
        layout = self.keeping(earlier=answers)
        if self.item_table is not None:
            answers = attach_item_table(answers, self.item_table, layout, table.item_column, warn)
        names = layout.keep.named or (table.groups if self.group is None else ())
        if names and table.tags:
            names = (*names, TAG)
        return attach_groups(answers, names, _in_a_sentence(table.source))

    def announce(self, table: Table, *, progress: bool) -> str | None:
        """Say how the input was read, where that is worth saying."""
        if not table.description:
            return None
        description = f"Read {_in_a_sentence(table.source)} as {table.description}."
        Progress("", 1, shown=progress).say(description)
        return description

    def read(
        self,
        warn: Warn,
        *,
        progress: bool,
        earlier: Ratings | None = None,
        unrated: bool = True,
        described: bool = False,
    ) -> Read[Ratings]:
        """Read in this process, on top of any `earlier` ratings.

        Items that have features but no ratings are kept only if `unrated` is true. The further
        columns of the ratings are kept if the items are to be `described`.
        """
        table, ratings = self.read_ratings(warn, earlier, described=described)
        if earlier is not None and ratings is not None:
            ratings = join(earlier, ratings, declared=self.classes is not None)
        ratings = earlier if ratings is None else ratings
        assert ratings is not None
        if self.features is not None:
            features = self.features
            if not isinstance(features, Features):
                item = self.layout.item or table.item_column
                features = read_features(
                    features, warn, item, encoding=self.layout.encoding, rated=ratings.items
                )
            ratings = attach_features(ratings, features, unrated=unrated)
        if ratings.by_item.features is not None:
            _warn_of_missing_features(ratings, warn)
        return self.complete(table, ratings, warn, progress=progress, earlier=earlier)

    def read_ratings(
        self, warn: Warn, earlier: BaseRatings | None, *, described: bool
    ) -> tuple[Table, Ratings | None]:
        """Only the ratings that are given, of which there may be none beside `earlier` ones."""
        if self.ratings is None and earlier is not None:
            if self.classes is not None and list(map(str, self.classes)) != list(
                map(str, earlier.classes)
            ):
                raise InputError(
                    "Without new ratings the classes stay as they are. Leave them out."
                )
            return Table(pl.DataFrame(), {}, "The stored fit", str), None
        layout = self.keeping(described=described, earlier=earlier)
        table = read_rating_table(self.ratings, layout, self.classes, warn)
        if (
            earlier is not None
            and earlier.time_kind not in (None, table.time_kind)
            and not layout.time
        ):
            table = table._replace(time_kind=None)  # an export's dates do not fit among numbers
        return table, code_ratings(table, warn, self.classes, self.repeats)

    def complete(
        self,
        table: Table,
        ratings: Partitioned,
        warn: Warn,
        *,
        progress: bool,
        earlier: BaseRatings | None = None,
    ) -> Read[Partitioned]:
        """Add what is known of the items, raters and classes, to local or sharded `ratings`."""
        declared = self.classes is not None
        layout = self.layout.keeping(Keep(tags=table.tags))
        known = partial(known_labels, layout=layout, item_column=table.item_column, warn=warn)
        golds = (dict(table.controls) or None, True), (self.selected_gold, True), (self.gold, False)
        for source, selected in golds:
            if source is not None:
                ratings = attach_gold(
                    ratings, known(source), warn, closed=declared, selected=selected
                )
        ratings = self._with_families_and_order(ratings, earlier)
        ratings = self.with_items(ratings, table, warn)
        truth = None if self.truth is None else read_truth(ratings, known(self.truth), warn)
        return Read(ratings, truth, self.announce(table, progress=progress))

    def read_new(
        self, fitted: BaseRatings, warn: Warn, *, progress: bool, uses_features: bool
    ) -> Ratings:
        """Read items for a finished fit to label."""
        if self.ratings is None and self.features is None:
            raise InputError("There is nothing to label. Give ratings, features or both.")
        inputs = self._replace(classes=_tags_of(fitted) or None) if self.layout.tags else self
        if not uses_features and self.features is not None:
            unused = "The fit learned nothing from features, so it cannot use these."
            if self.ratings is None:
                raise InputError(f"{unused} Give ratings, or fit the model auto with features.")
            warn(f"{unused} The labels are from the ratings alone.")
        if not uses_features or self.features is None:
            new = inputs._replace(features=None).read(warn, progress=progress).ratings
            if uses_features:
                _warn_of_missing_features(new, warn)
            return new
        found = read_features(
            self.features, warn, self.layout.item, fitted.feature_columns, self.layout.encoding
        )
        found = align_columns(found, fitted)
        if self.ratings is not None:
            return inputs._replace(features=found).read(warn, progress=progress).ratings
        new = unrated_items(found, fitted)
        _warn_of_missing_features(new, warn)
        return new

    def _with_families_and_order(
        self, ratings: Partitioned, earlier: BaseRatings | None
    ) -> Partitioned:
        """The ratings with their raters' families, and with their classes marked as grades."""
        declared = self.classes is not None
        if self.families is not None:
            ratings = attach_families(ratings, self.families)
        if not (self.ordinal or ratings.ordered):
            return ratings
        inherited = earlier is not None and earlier.ordered and earlier.classes == ratings.classes
        if not (declared or inherited) and matching.as_numbers(ratings.classes) is None:
            raise InputError(
                f"The classes {quoted(ratings.classes)} are not numbers, so their order is not "
                "known. Declare the classes from the lowest grade to the highest."
            )
        return replace(ratings, ordered=True)


def _tags_of(answers: Answers) -> tuple[str, ...]:
    return next((tuple(levels) for name, levels in answers.attributes if name == TAG), ())


def _in_a_sentence(source: str) -> str:
    return re.sub("^[A-Z]", lambda letter: letter[0].lower(), source)


def _warn_of_missing_features(ratings: Ratings, warn: Warn) -> None:
    features, count = ratings.by_item.features, len(ratings.items)
    lacking = np.arange(count) if features is None else np.flatnonzero(np.isnan(features[:, 0]))
    if len(lacking):
        named = quoted((ratings.items[at] for at in lacking[:4].tolist()), 3)
        warn(
            f"There are no features for {len(lacking):,} of {counted(count, 'item')} "
            f"({named}). Such items are labelled from their ratings alone."
        )


def unused_input_warnings(model: Model, ratings: PartitionedRatings) -> list[str]:
    """A warning for each thing that the model was given and cannot use."""
    given = {
        "families": (ratings.by_rater.family is not None, "takes no account of families"),
        "order": (ratings.ordered, "does not know near misses from far ones"),
        "probabilities": (
            isinstance(ratings, Ratings) and ratings.by_rating.probabilities is not None,
            "takes only the likeliest class of a rating",
        ),
        "features": (ratings.by_item.features is not None, "makes no use of features"),
    }
    return [
        f"The model {model.name} {what}. The model auto does better."
        for kind, (present, what) in given.items()
        if present and kind not in model.takes
    ]
