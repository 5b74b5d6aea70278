"""A column is declared once, and every operation on its group carries it along."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pytest
from support import fit_quietly

import dicast
from dicast._data.columns import Column, ItemColumns, RatingColumns
from dicast._data.ratings import Ratings
from dicast._data.sharded import RatingsDigest, rewrite_partitions
from dicast._io import storage, stored_parts


@dataclass(frozen=True, eq=False)
class WithWeight(ItemColumns):
    weight: Annotated[np.ndarray | None, Column("item_weight", missing=np.nan)] = None


@pytest.fixture
def ratings():
    codes = np.array([[2, 0, 0, 1, 2], [0, 1, 0, 0, 1], [1, 1, 0, 0, 1]])
    plain = Ratings.of(codes, (["a", "b", "c"], ["ann", "bo"], ["no", "yes"]))
    return plain.with_item_columns(
        position=np.array([1, 2, 0]),
        selected=np.array([False, False, True]),
        guess=np.array([[0, 1], [0, 1], [1, 0]], np.int32),
        guess_probability=np.array([[1, 0], [0.5, 0.5], [1, 0]]),
        text=["A", "B", "C"],
        features=np.array([[1.0], [2.0], [3.0]]),
        gold_score=np.array([0.5, np.nan, 2.0]),
        attribute=np.array([[0], [1], [0]], np.int32),
    )


def test_taking_items_keeps_every_column(ratings):
    taken = ratings.take_items(np.array([0, 2]))
    assert {name for name, _, _ in taken.by_item.present()} == set(ItemColumns.specs())
    assert (taken.items, taken.by_item.text) == (["a", "c"], ["A", "C"])
    assert taken.by_item.selected.tolist() == [False, True]
    assert taken.appearance.tolist() == [1, 0]
    assert (taken.item.tolist(), taken.answer.tolist()) == ([0, 0, 1, 1], [0, 1, 1, 1])


def test_concat_fills_in_what_one_side_lacks_and_coalesce_skips_it(ratings):
    old = ratings.starting_at(None).by_item
    new = replace(ItemColumns.named(["b", "z"]), gold=np.array([1, -1], np.int32))
    both = ItemColumns.concat([old, new])
    assert both.text == ["A", "B", "C", "", ""]
    merged = both.coalesce(np.array([0, 1, 2, 1, 3]))
    assert (merged.name, merged.text) == (["a", "b", "c", "z"], ["A", "B", "C", ""])
    assert merged.gold.tolist() == [-1, 1, -1, -1]
    np.testing.assert_equal(merged.features[:, 0], [1, 2, 3, np.nan])
    with pytest.raises(ValueError, match="every group"):
        ItemColumns.concat([ratings.by_item, new])


def test_sorting_keeps_each_ratings_probabilities():
    codes = np.array([[1, 0], [0, 0], [0, 1]])
    rows = RatingColumns(*codes, np.array([[0.9, 0.1], [0.2, 0.8]], np.float32)).sorted((2, 1, 2))
    assert rows.answer.tolist() == rows.probabilities.argmax(axis=1).tolist() == [1, 0]


def test_a_new_column_needs_only_its_declaration(ratings_file, tmp_path, monkeypatch):
    fit = fit_quietly(ratings_file, model="majority")._fit
    weight = np.arange(len(fit.ratings.items), dtype=float)
    ratings = replace(fit.ratings, by_item=WithWeight(**vars(fit.ratings.by_item), weight=weight))
    assert ratings.take_items(np.array([1])).by_item.weight.tolist() == [1]
    assert ratings.partition(1, 2).by_item.weight.tolist() == [1]

    storage.write_fit(tmp_path / "fit.nc", fit._replace(ratings=ratings))
    monkeypatch.setattr(stored_parts, "ItemColumns", WithWeight)
    np.testing.assert_equal(dicast.load(tmp_path)._fit.ratings.by_item.weight, weight)


def test_ratings_that_are_elsewhere_cannot_be_read_as_if_they_were_here(ratings):
    sharded = rewrite_partitions(ratings, lambda partition: partition)
    assert (len(sharded), sharded.per_item.tolist()) == (5, [2, 1, 2])
    assert sharded.take_items(np.array([2])).rater.tolist() == [0, 1]
    for kind in (type(sharded), RatingsDigest):
        assert not issubclass(kind, Ratings)
        assert not any(hasattr(kind, name) for name in ("item", "rater", "answer", "start"))
    assert not hasattr(RatingsDigest, "partitions")
