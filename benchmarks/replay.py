"""How many ratings `dicast next` needs to reach an accuracy, beside asking at random.

    uv run python benchmarks/replay.py DATA [--sets dog,rte] [--seeds 6] [--measures quadratic]

DATA has a folder for each crowd set, with labels.csv and truth.csv. A replay starts from two random
ratings an item, adds only ratings that the set has, and refits the default model after each batch.
The truth only scores. The ranking was designed on dog, rte and bird, and not on face or web.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import print_table, read_ratings, short

from dicast._analysis.acquisition import CandidatePool, Gains, choose
from dicast._analysis.scores import score
from dicast._analysis.signals import Brier
from dicast._api.planning import rater_map_of
from dicast._engine.run import Run
from dicast._io.coding.gold import read_truth
from dicast.models import Auto


class Information(NamedTuple):
    def risk(self, probabilities):
        entropy = 0.0
        for probability in probabilities:
            entropy -= probability * np.log(np.maximum(probability, 1e-300))
        return entropy


class Accuracy(NamedTuple):
    def risk(self, probabilities):
        highest = 0.0
        for probability in probabilities:
            highest = np.maximum(highest, probability)
        return 1 - highest


MEASURES = {"quadratic": Brier(), "information": Information(), "accuracy": Accuracy()}
LEVELS = (0.5, 0.75, 0.9)  # of the way from the starting accuracy to that with all ratings
ADDED = (0.25, 0.5, 1, 1.5, 2, 3, 4.5, 7, 10, 15, 22)  # ratings an item, after each batch
RESAMPLES = 1000


class Replay:
    def __init__(self, folder):
        self.all = read_ratings(folder / "labels.csv", lambda warning: None, None, "first")
        self.truth = read_truth(self.all, folder / "truth.csv", lambda warning: None)

    def fit(self, have, seed):
        """The ratings in hand, the codes in the whole set of their raters, and their fit."""
        ratings = self.all.take_ratings(np.flatnonzero(have))
        seen = np.flatnonzero(ratings.per_rater)
        ratings = ratings.with_raters(
            ratings.by_rater.take(seen), np.cumsum(ratings.per_rater > 0) - 1
        )
        return ratings, seen, Auto().fit(ratings, Run(seed, threads=1))

    def point(self, fitted):
        ratings, _, posterior = fitted
        labels = posterior.labels.dense(len(ratings.classes))
        return len(ratings), score(labels, self.truth).accuracy

    def two_an_item(self, rng):
        shuffled = np.lexsort((rng.random(len(self.all)), self.all.item))
        have = np.zeros(len(self.all), bool)
        have[shuffled] = np.arange(len(self.all)) - self.all.start[self.all.item] < 2
        return have

    def advised(self, fitted, count, measure, rng):
        """The rows that `next` asks for, given only which ratings exist and not what they say."""
        ratings, seen, posterior = fitted
        items, raters, _ = self.all.shape
        everyone = np.arange(raters)
        code = np.argsort(np.append(seen, np.setdiff1d(everyone, seen)))  # unseen raters come last
        row = np.full((items, raters), -1)
        row[self.all.item, code[self.all.rater]] = np.arange(len(self.all))
        gains = Gains(ratings, posterior.labels, MEASURES[measure])
        pool = CandidatePool.of(
            ratings, rater_map_of(ratings, posterior, rng), gains.forecast, everyone, rng
        )
        added = choose(ratings, gains, pool.without(*np.nonzero(row < 0)), count, None, rng)
        return row[added.item, added.rater]

    def curves(self, seed, policies):
        """Policy x batch x (ratings, accuracy). All share their first and last points."""
        first = self.two_an_item(np.random.default_rng([seed, 0]))
        start, end = self.fit(first, seed), self.point(self.fit(np.ones_like(first), seed))
        totals = first.sum() + (np.array(ADDED) * len(self.all.items)).astype(int)
        curves = []
        for policy in policies:
            rng, have, fitted = np.random.default_rng([seed, 1]), first.copy(), start
            points = [self.point(start)]
            for total in totals[totals < 0.95 * len(self.all)]:
                count = total - have.sum()
                if policy == "random":
                    rows = rng.choice(np.flatnonzero(~have), count, replace=False)
                else:
                    rows = self.advised(fitted, count, policy, rng)
                assert (rows >= 0).all()
                assert not have[rows].any()
                have[rows] = True
                fitted = self.fit(have, seed)
                points.append(self.point(fitted))
            curves.append([*points, end])
        return curves


def needed(curves):
    """Policy x level: the ratings at which the seeds' mean curve first reaches the level."""
    found = []
    for ratings, accuracy in curves.mean(axis=0).transpose(0, 2, 1):
        wanted = accuracy[0] + np.array(LEVELS) * max(accuracy[-1] - accuracy[0], 0)
        ends = (accuracy >= wanted[:, None]).argmax(axis=1)
        steps = [slice(max(end - 1, 0), end + 1) for end in ends]
        pairs = zip(wanted, steps, strict=True)
        found.append([np.interp(level, accuracy[step], ratings[step]) for level, step in pairs])
    return np.array(found)


def figures(curves):
    """Policy x level x (total, added, share of random's total saved, share of its added)."""
    total = needed(curves)
    added = total - curves[0, 0, 0, 0]
    saved = (1 - each / np.maximum(each[0], 1) for each in (total, added))
    return np.stack([total, added, *saved], axis=-1)


def table_rows(name, curves, policies):
    rng = np.random.default_rng(0)
    resampled = [figures(rng.choice(curves, len(curves))) for _ in range(RESAMPLES)]
    found = np.stack([figures(curves), np.std(resampled, axis=0)], axis=-1)
    first, last = curves[:, 0, [0, -1], 1].mean(axis=0)
    for place, policy in enumerate(policies[1:], 1):
        for level, random, ours in zip(LEVELS, found[0], found[place], strict=True):
            yield [
                f"{name}, {short(first)} to {short(last)}",
                policy,
                f"{level:.0%}",
                *(f"{side[0, 0]:,.0f}" for side in (random, ours)),
                "{:.0%} ({:.0%})".format(*ours[2]),
                *("{:,.0f} ({:,.0f})".format(*side[1]) for side in (random, ours)),
                "{:.0%} ({:.0%})".format(*ours[3]),
            ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", default="dog,rte,bird,face,web")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--measures", default="quadratic", help=", ".join(MEASURES))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    policies, rows = ["random", *options.measures.split(",")], []
    for name in options.sets.split(","):
        replay = Replay(options.data / name)
        curves = np.array([replay.curves(seed, policies) for seed in range(options.seeds)])
        rows += table_rows(name, curves, policies)
        mean = curves.mean(axis=0)
        print_table(
            [f"{name}: ratings an item", *(f"{n / len(replay.truth):.2f}" for n in mean[0, :, 0])],
            [
                [policy, *map(short, each[:, 1])]
                for policy, each in zip(policies, mean, strict=True)
            ],
        )
    sides = ["random", "next", "fewer"]
    columns = [f"{kind}: {side}" for kind in ("total", "added") for side in sides]
    print_table(["set and accuracy", "measure", "level", *columns], rows)
    print(f"In brackets are standard errors. {time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()
