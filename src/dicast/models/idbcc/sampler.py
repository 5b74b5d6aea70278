"""idBCC as a `Chain`: the order in which its moves are made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast.engine.chain import Sweep
from dicast.models.idbcc import buffet, taylor
from dicast.models.idbcc.baseline import Baseline, start_baseline, update_pooled, update_separate
from dicast.models.idbcc.counts import Cells, Counts, add_counts, count_block
from dicast.models.idbcc.effects import free_entries, score, update_effects
from dicast.models.idbcc.items import start_items, update_items
from dicast.models.idbcc.likelihood import odds_of, tabulate
from dicast.models.idbcc.state import NONE, Features, Items, Plan, Raters, columns_of
from dicast.models.label_prior import LabelPrior
from dicast.numerics.arrays import Floats
from dicast.numerics.variates import VariancePrior, accept
from dicast.ratings import Block

_PAPER_START_VARIANCE = 5.0


class _Scored(NamedTuple):
    """The raters' parameters, with what follows from them."""

    baseline: Baseline
    features: Features
    variance: float
    baseline_odds: Floats
    feature_odds: Floats
    log_likelihood: float
    accuracy: Floats

    @classmethod
    def of(cls, cells: Cells, baseline: Baseline, features: Features, variance: float) -> "_Scored":
        odds = odds_of(baseline.logits()), odds_of(features.effects)
        return cls(baseline, features, variance, *odds, *score(cells, *odds))


@dataclass(frozen=True)
class Sampler:
    items: int
    raters: int
    classes: int
    ratings: int
    label_prior: LabelPrior
    concentration: buffet.Concentration
    variance_prior: VariancePrior
    pooled: bool
    taylor_births: bool

    def start_raters(self, rng: Generator) -> Raters:
        prior = self.variance_prior
        variance = min(prior.scale / prior.shape, 1.0) if self.pooled else _PAPER_START_VARIANCE
        baseline = start_baseline(self.raters, self.classes, pooled=self.pooled)
        nobody = np.empty(0, np.int64)
        features = buffet.new_features(rng, nobody, baseline.deviation.shape, variance)
        return Raters(
            baseline=baseline,
            features=features,
            variance=variance,
            label_prior=self.label_prior.start(),
            plan=Plan(np.empty(0), nobody, NONE),
            tables=tabulate(odds_of(baseline.logits()), features.effects, np.empty(0), 0),
            log_likelihood=math.nan,
            accuracy=np.full(self.raters, math.nan),
        )

    def start_items(self, block: Block, rng: Generator) -> Items:
        return start_items(rng, block, self.classes, 0)

    def update_items(
        self, raters: Raters, block: Block, items: Items, sweep: Sweep, rng: Generator
    ) -> tuple[Items, Counts]:
        serial, evidence = raters.features.serial, 0.0
        items = Items(
            items.labels.copy(),
            serial,
            columns_of(items.membership, items.serial, serial),
            items.label_probabilities.copy(),
            columns_of(items.membership_probabilities, items.serial, serial),
        )
        # The paper's move needs to know which features are singletons, so it has sweeps to itself.
        if self.taylor_births and sweep.number % 2 and not _births_held(sweep):
            items = taylor.replace_singletons(
                rng, raters, block, items, self.concentration, self.items, sweep.number
            )
        else:
            log_prior = self.label_prior.log_probabilities(raters.label_prior, block)
            known = block._replace(gold=items.labels) if _labels_held(sweep) else block
            evidence = update_items(rng, raters.tables, raters.plan, known, log_prior, items)
        labels = self.label_prior.count(block, items.labels)
        return items, count_block(block, items, evidence, labels, rng)

    def add_counts(self, parts: Sequence[Counts]) -> Counts:
        return add_counts(parts, self.classes)

    def update_raters(self, raters: Raters, counts: Counts, sweep: Sweep, rng: Generator) -> Raters:
        features, counts = buffet.settle(rng, raters, counts, self.items, self.concentration)
        features, mistakes = update_effects(
            rng, counts.cells, raters.baseline.logits(), features, raters.variance
        )
        if self.pooled:
            baseline = update_pooled(rng, raters.baseline, mistakes)
        else:
            baseline = update_separate(rng, raters.baseline, mistakes, raters.variance)
        now = self._update_variance(rng, counts.cells, baseline, features)
        features, odds = now.features, now.feature_odds
        plan = buffet.plan_memberships(rng, features, counts)
        if not (self.taylor_births or _births_held(sweep) or max(self.concentration) == 0):
            features, plan = buffet.propose(
                rng, features, plan, now.variance, self.items, sweep.number + 1
            )
            odds = np.concatenate([odds, odds_of(features.effects[len(odds) :])])
        return Raters(
            baseline=now.baseline,
            features=features,
            variance=now.variance,
            label_prior=self.label_prior.update(raters.label_prior, counts.labels, rng),
            plan=plan,
            tables=tabulate(now.baseline_odds, odds, features.weight, self.ratings),
            log_likelihood=now.log_likelihood,
            accuracy=now.accuracy,
        )

    def _update_variance(
        self, rng: Generator, cells: Cells, baseline: Baseline, features: Features
    ) -> _Scored:
        """Draw the variance given the effects, and then try scaling both together.

        The second step frees the variance from the many effects that no rating bears on.
        """
        prior = self.variance_prior
        count = self.raters * int(free_entries(features.positive, self.classes).sum())
        squares = float(np.square(features.effects).sum())
        if not self.pooled:
            count += baseline.deviation.size
            squares += float(np.square(baseline.deviation).sum())
        now = _Scored.of(cells, baseline, features, prior.draw(rng, count, squares))
        if not count:
            return now
        # Steps of very different sizes, because the right one depends on the amount of data.
        stretch = math.exp(
            rng.standard_normal() * 0.02 ** rng.random() / math.sqrt(prior.shape + 9)
        )
        spread = math.sqrt(now.variance)
        log_ratio = math.log(stretch) + (
            prior.log_density_of_spread(spread * stretch) - prior.log_density_of_spread(spread)
        )
        if not self.pooled:
            baseline = baseline._replace(deviation=baseline.deviation * stretch)
        features = features._replace(effects=features.effects * stretch)
        scaled = _Scored.of(cells, baseline, features, now.variance * stretch**2)
        log_ratio += scaled.log_likelihood - now.log_likelihood
        return scaled if accept(rng, log_ratio) else now


def _births_held(sweep: Sweep) -> bool:
    """The baseline settles first, or features would be spent on what it has yet to learn."""
    return sweep.number < min(10, sweep.warmup // 8)


def _labels_held(sweep: Sweep) -> bool:
    """Labels stay at the vote until features have had time to appear.

    Otherwise the hard items gather in one class, and no later move gets them out again.
    """
    return sweep.number < sweep.warmup // 4
