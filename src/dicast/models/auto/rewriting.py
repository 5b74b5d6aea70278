"""Rewrites ratings part by part, wherever the parts are."""

from collections.abc import Callable
from functools import partial

from dicast.parted import Parted, Rows
from dicast.pieces import each
from dicast.ratings import Ratings


def rewritten(ratings: Ratings, change: Callable[[Ratings], Ratings], like: Ratings) -> Ratings:
    """`change` of each part of `ratings`, as a whole with the raters and all else of `like`."""
    return Parted.like(like, each(partial(_rows_after, change), ratings.parts), ratings.edges)


def _rows_after(change: Callable[[Ratings], Ratings], part: Ratings) -> Rows:
    return Rows.of(change(part))
