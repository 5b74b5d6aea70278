"""Labels new items with stored draws of the raters."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dicast.engine.run import Run
from dicast.engine.threads import Tick, run_jobs
from dicast.models.idbcc.buffet import prior_odds
from dicast.models.idbcc.items import start_items, update_items
from dicast.models.idbcc.likelihood import confusions_of, odds_of, tabulate
from dicast.models.idbcc.state import NONE, Features, Plan
from dicast.numerics.arrays import Codes, Floats, Singles
from dicast.posterior import Variable
from dicast.ratings import Block, Ratings

_WARMUP, _SWEEPS = 10, 30  # over each item's label and features, for every stored draw


class Draw(NamedTuple):
    baseline: Singles  # rater x true class x answer
    effects: Singles  # feature x rater x true class x answer
    weight: Floats
    class_shares: Floats

    @classmethod
    def of(cls, baseline: Floats, features: Features, class_shares: Floats) -> "Draw":
        effects = features.effects.astype(np.float32)
        return cls(baseline.astype(np.float32), effects, features.weight, class_shares)


def pack(draws: Sequence[Draw]) -> dict[str, Variable]:
    """The draws as rectangular arrays, with all their features end to end."""
    baseline, effects, weight, shares = zip(*draws, strict=True)
    matrices = ("rater", "true_class", "answer")
    return {
        "baseline": Variable(("stored_draw", *matrices), np.array(baseline)),
        "class_shares": Variable(("stored_draw", "class"), np.array(shares)),
        "features": Variable(("stored_draw",), np.array([len(row) for row in weight], np.int32)),
        "effects": Variable(("stored_feature", *matrices), np.concatenate(effects)),
        "weight": Variable(("stored_feature",), np.concatenate(weight)),
    }


def unpack(parameters: Mapping[str, Variable]) -> list[Draw]:
    values = {name: variable.values for name, variable in parameters.items()}
    cuts = np.cumsum(values["features"])[:-1]
    effects, weight = np.split(values["effects"], cuts), np.split(values["weight"], cuts)
    return list(map(Draw, values["baseline"], effects, weight, values["class_shares"]))


def predict(draws: Sequence[Draw], ratings: Ratings, known: Codes, run: Run) -> Floats:
    jobs = [
        partial(_predict_block, draws, block, known, run, place)
        for place, block in enumerate(ratings.blocks)
    ]
    return np.concatenate(run_jobs(jobs, run, "Predicting", len(jobs) * len(draws) * _SWEEPS))


def _predict_block(
    draws: Sequence[Draw], block: Block, known: Codes, run: Run, place: int, tick: Tick
) -> Floats:
    classes = len(draws[0].class_shares)
    total = np.zeros((len(block.gold), classes))
    for number, draw in enumerate(draws):
        rng = run.stream(number, 0, place)
        baseline, effects = _for_raters(draw, known)
        features = len(effects)
        tables = tabulate(
            odds_of(baseline), odds_of(effects), draw.weight, _SWEEPS * len(block.rater)
        )
        items = start_items(rng, block, classes, features)
        log_prior = np.log(draw.class_shares)[None, :]
        for sweep in range(_SWEEPS):
            paired = sweep % features if features else NONE
            plan = Plan(prior_odds(draw.weight), np.full(features, NONE), paired)
            update_items(rng, tables, plan, block, log_prior, items)
            if sweep >= _WARMUP:
                total += items.label_probabilities
            tick()
    return np.asarray(total / total.sum(axis=1, keepdims=True))


def _for_raters(draw: Draw, known: Codes) -> tuple[Floats, Floats]:
    """The baselines and effects of the raters `known`, with the average rater for a new one."""
    baseline, effects = draw.baseline.astype(np.float64), draw.effects.astype(np.float64)
    average = np.log(confusions_of(baseline).mean(axis=0, keepdims=True))
    baseline = np.concatenate([baseline, average])
    effects = np.concatenate([effects, effects.mean(axis=1, keepdims=True)], axis=1)
    return baseline.take(known, axis=0), effects.take(known, axis=1)
