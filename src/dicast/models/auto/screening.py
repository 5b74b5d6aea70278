"""Decides, before any fit, whose ratings count and how much: copies, constant raters, families."""

from typing import NamedTuple

import numpy as np

from dicast.models.auto.pairs import Pairs
from dicast.numerics.arrays import Codes, Flags, Floats
from dicast.ratings import UNKNOWN, Ratings

IGNORED = -1
_OVERRULED = 4  # times, before one answer to everything is more than a run of easy items
_COPY_OVERLAP = 0.9  # of the ratings of the one who has fewer
_COPY_DIFFERENCES = 0.05  # as a share of those that the two have with other raters
_COPY_EVIDENCE = 10.0  # differences that would have been expected


class Roster(NamedTuple):
    """The *voices*: raters who count, each standing for their copies too."""

    voice: Codes  # of each rater, or IGNORED
    speaker: Codes  # the rater whom each voice is named after

    def for_raters(self, known: Codes) -> "Roster":
        """For other ratings, whose raters have the codes `known`. A new one is a further voice."""
        new, voice = np.flatnonzero(known < 0), self.voice[known]
        voice[new] = len(self.speaker) + np.arange(len(new))
        speaker = np.zeros(len(self.speaker) + len(new), np.int32)
        for rater in (
            np.flatnonzero(voice != IGNORED),
            np.flatnonzero(np.isin(known, self.speaker)),
        ):
            speaker[voice[rater]] = rater  # the second pass prefers the original to its copies
        return Roster(voice, speaker)

    def merge(self, ratings: Ratings) -> Ratings:
        """The ratings of the voices. Where copies rated the same item, one of them is kept."""
        voice = self.voice[ratings.rater]
        rank = np.where(self.speaker[voice] == ratings.rater, -1, ratings.rater)
        rows = np.flatnonzero(voice != IGNORED)
        cell = ratings.item[rows].astype(np.int64) * len(self.speaker) + voice[rows]
        if len(np.unique(voice[rows])) < len(np.unique(ratings.rater[rows])):
            order = np.lexsort((rank[rows], cell))
            rows, cell = rows[order], cell[order]
            rows = rows[rank[rows] == rank[rows][np.searchsorted(cell, cell)]]
        family = None if ratings.family is None else ratings.family[self.speaker]
        names = [ratings.raters[rater] for rater in self.speaker]
        return ratings.keeping(rows, voice[rows], names, family)


def screen(ratings: Ratings, rng: np.random.Generator) -> Roster:
    """Voices are numbered by their ratings, not their names, so adding a copy changes nothing."""
    votes = ratings.votes()
    counted = ~_constant(ratings, votes)
    content = (ratings.item * 2654435761.0 + ratings.answer * 40503.0) % 1000003.0
    order = np.lexsort((np.bincount(ratings.rater, content**2), -ratings.per_rater))
    order = order[counted[order]] if counted.any() else order
    speakers = order.astype(np.int32)
    place = np.full(len(counted), IGNORED, np.int32)
    place[order] = np.arange(len(order))
    original = _originals(Roster(place, speakers).merge(ratings), rng)
    kept, voice = np.unique(original, return_inverse=True)
    return Roster(np.append(voice, IGNORED)[place].astype(np.int32), speakers[kept])


def _constant(ratings: Ratings, votes: Floats) -> Flags:
    """Raters who keep to one answer although others outvote it."""
    highest = np.zeros(len(ratings.raters), np.int32)
    np.maximum.at(highest, ratings.rater, ratings.answer)
    varied = np.bincount(ratings.rater, ratings.answer != highest[ratings.rater]) > 0
    outvoted = votes[ratings.item, ratings.answer] - 1 < votes.max(axis=1)[ratings.item] * (
        votes.argmax(axis=1)[ratings.item] != ratings.answer
    )
    gold = ratings.gold[ratings.item]
    overruled = np.where(gold == UNKNOWN, outvoted, gold != ratings.answer)
    return np.asarray(~varied & (np.bincount(ratings.rater, overruled) >= _OVERRULED))


def _originals(ratings: Ratings, rng: np.random.Generator) -> Codes:
    """For each rater, the first one whom they copy, or else themselves."""
    pairs, original = Pairs.of(ratings, rng), np.arange(len(ratings.raters), dtype=np.int32)
    differences = pairs.total(ratings.answer[pairs.rows[0]] != ratings.answer[pairs.rows[1]])
    # Others are those with whom a rater does differ, so that many copies cannot hide each other.
    apart = differences > 0
    rate = pairs.by_rater(differences) / np.maximum(pairs.by_rater(pairs.shared * apart), 1)
    expected = pairs.shared * rate[pairs.raters].min(axis=0)
    copies = (
        (pairs.shared >= _COPY_OVERLAP * pairs.rated[pairs.raters].min(axis=0))
        & (expected >= _COPY_EVIDENCE)
        & (differences <= _COPY_DIFFERENCES * expected)
    )
    for first, second in pairs.raters.T[copies]:
        if original[first] == first and original[second] == second:
            original[second] = first
    return original


def family_weights(ratings: Ratings) -> Floats:
    """Each rater's share of a family's one vote, on the items that they rated."""
    if ratings.family is None:
        return np.ones(len(ratings.raters))
    cell = ratings.item.astype(np.int64) * len(ratings.raters) + ratings.family[ratings.rater]
    _, place, size = np.unique(cell, return_inverse=True, return_counts=True)
    shares = np.bincount(ratings.rater, 1 / size[place]) / ratings.per_rater
    return np.where(np.bincount(ratings.family)[ratings.family] > 1, shares, 1.0)
