"""Attaches the features of items and the declared families of raters to `Ratings`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from dicast._data.answers import AnyAnswers
from dicast._data.columns import ItemColumns, Name
from dicast._data.ratings import BaseRatings, Ratings
from dicast._io import matching
from dicast._io.columns import fits_pattern
from dicast._io.features import Features
from dicast._io.tables import integer_or_text, kind_of, restore
from dicast._utils.errors import InputError, counted, quoted

Families = Iterable[Iterable[Name] | str] | Mapping[Any, Iterable[Name] | str]


def attach_features(ratings: Ratings, features: Features, *, unrated: bool) -> Ratings:
    """Give items their `features`, in place of any that they had.

    Rows for items without ratings are dropped, unless `unrated` asks to add those items.
    """
    filled = ~np.isnan(features.values[:, 0])
    ids = _ids(features, ratings.items).filter(filled)
    place = matching.find_ids(ids, ratings.items)
    if (place < 0).all() and ratings.by_item.features is None:
        numbered = "" if features.ids is not None else ", where row n is for the item whose id is n"
        raise InputError(
            f"{features.source}: none of its items ({quoted(ids, 3)}) is among the rated ones"
            f"{numbered}. Give a table whose ids are spelled as in the ratings: "
            f"{quoted(ratings.items, 3)}."
        )
    if unrated and (place < 0).any():
        ratings = _with_items(ratings, ids.filter(place < 0))
        place = matching.find_ids(ids, ratings.items)
    if (kept := ratings.by_item.features) is not None:
        if np.isnan(np.delete(kept[:, 0], place[place >= 0])).all():
            kept = None
        else:
            features = align_columns(features, ratings)
    width = features.values.shape[1]
    values = np.full((len(ratings.items), width), np.nan) if kept is None else kept.copy()
    values[place[place >= 0]] = features.values[filled][place >= 0]
    return replace(ratings.with_item_columns(features=values), feature_columns=features.columns)


def align_columns(features: Features, fitted: BaseRatings) -> Features:
    """Order the columns as in a fit: by name if both have names, and otherwise by position."""
    assert fitted.by_item.features is not None
    width, wanted = features.values.shape[1], fitted.feature_columns
    if features.columns is not None and wanted is not None:
        places = {name: at for at, name in enumerate(features.columns)}
        if lacking := [name for name in wanted if name not in places]:
            raise InputError(
                f"{features.source} lacks {counted(len(lacking), 'column')} that the fit has: "
                f"{quoted(lacking)}. Give the same features as for the fit."
            )
        features = features._replace(values=features.values[:, [places[name] for name in wanted]])
    elif width != fitted.by_item.features.shape[1]:
        raise InputError(
            f"{features.source} has {counted(width, 'column')}, and the fit's features have "
            f"{fitted.by_item.features.shape[1]:,}. Give the same features as for the fit."
        )
    return features._replace(columns=None if wanted is None else list(wanted))


def same_columns(ratings: Ratings, fitted: BaseRatings) -> bool:
    if ratings.by_item.features is None or fitted.by_item.features is None:
        return False
    named = list(ratings.feature_columns or ()) == list(fitted.feature_columns or ())
    return named and ratings.by_item.features.shape[1] == fitted.by_item.features.shape[1]


def unrated_items(features: Features, fitted: BaseRatings) -> Ratings:
    """The items of `features`, with a fit's raters and classes and no ratings."""
    ids = _ids(features, ())
    code, names = matching.code_ids(ids)
    none = np.empty(0, np.int32)
    axes = restore(names, features.kind), fitted.raters, fitted.classes
    ratings = Ratings.of((none, none, none), axes).with_item_columns(position=np.argsort(code))
    values = features.values[np.argsort(code)]
    return replace(ratings.with_item_columns(features=values), feature_columns=features.columns)


def _ids(features: Features, items: Sequence[Name]) -> pl.Series:
    """The id of each row. A row's number is written as in `items`, where 7 may be "007"."""
    if features.ids is not None:
        return features.ids
    rows = len(features.values)
    texts = (str(name).strip() for name in items)
    numbered = {int(text): text for text in texts if re.fullmatch(r"\d{1,18}", text, re.ASCII)}
    if numbered and min(numbered) > 0 and max(numbered) == rows:
        raise InputError(
            f"{features.source} has {counted(rows, 'row')}, for the items 0 to {rows - 1}, but "
            f"the rated items run from {min(numbered)} to {rows}. Give a table with an item "
            "column, or put a row of NaN first."
        )
    return pl.Series([numbered.get(row, str(row)) for row in range(rows)])


def _with_items(ratings: Ratings, added: pl.Series) -> Ratings:
    """The added items come last in the output. Codes keep their order, so the rows stay sorted."""
    count, kind = len(ratings.items), kind_of(ratings.items[0])
    codes, names = matching.code_ids(pl.Series([*map(str, ratings.items), *added]))
    kind = integer_or_text(added) if kind is int else str
    unrated = ItemColumns.named(added.to_list())
    unrated = replace(unrated, position=count + np.arange(len(added)))
    present = replace(ratings.by_item, position=np.argsort(ratings.appearance))
    by_item = ItemColumns.concat([present, unrated]).take(np.argsort(codes))
    return replace(
        ratings,
        by_item=replace(by_item, name=restore(names, kind)),
        by_rating=replace(ratings.by_rating, item=codes[ratings.item]),
    )


def attach_families(ratings: AnyAnswers, families: Families) -> AnyAnswers:
    """Each family lists raters. In a name that matches no rater, `*` stands for any text."""
    if isinstance(families, str) or not isinstance(families, Iterable):
        raise InputError(f"families must be a list of lists of raters, not {families!r}.")
    names = [str(name) for name in ratings.raters]
    family, taken = np.arange(len(names), dtype=np.int32), set[int]()
    for listed in families.values() if isinstance(families, Mapping) else families:
        several = isinstance(listed, Iterable) and not isinstance(listed, str)
        wanted = [str(name) for name in (listed if several else [listed])]
        members = sorted({member for name in wanted for member in _find_raters(name, names)})
        if len(members) < 2:
            raise InputError(
                f"The family {quoted(wanted)} has fewer than two raters. List a family's raters "
                "together, or name them by a pattern such as 'gpt*'."
            )
        if twice := taken.intersection(members):
            raise InputError(
                f"{quoted(names[member] for member in sorted(twice))} cannot be in two families. "
                "Join the families, or take them out of one."
            )
        taken.update(members)
        family[members] = members[0]
    return replace(ratings, by_rater=replace(ratings.by_rater, family=family)) if taken else ratings


def _find_raters(name: str, names: list[str]) -> list[int]:
    if (code := int(matching.find_ids([name], names)[0])) >= 0:
        return [code]
    if found := [code for code, other in enumerate(names) if fits_pattern(other, name)]:
        return found
    raise InputError(f"A family names {quoted([name])}, who is not a rater: {quoted(names)}.")
