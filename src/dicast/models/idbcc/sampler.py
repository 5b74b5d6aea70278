"""idBCC's sweep: the order of its moves, and the Gibbs update of a block's labels and features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from dicast._data.columns import UNKNOWN
from dicast._data.ratings import Block
from dicast._engine.chain import State, Sweep
from dicast._utils.arrays import Floats, Integers
from dicast._utils.compile import compiled, inner
from dicast._utils.numerics.variates import VariancePrior, accept, index_at
from dicast._utils.partitions import map_partitions, reduce_partitions, unzip
from dicast.models._base import confusion
from dicast.models._base.pooling import (
    TIGHT_POPULATION,
    Baseline,
    start_baseline,
    update_pooled,
    update_separate,
)
from dicast.models._priors.label_prior import LabelPrior
from dicast.models.idbcc import buffet, hamiltonian, jumps
from dicast.models.idbcc.counts import Cells, Counts, add_counts, count_block
from dicast.models.idbcc.effects import (
    Odds,
    draw_last_interactions,
    free_entries,
    score,
    update_effects,
    update_interactions,
    with_interactions,
)
from dicast.models.idbcc.likelihood import (
    Pattern,
    Workspace,
    added_ratios,
    fill_rows,
    interacting,
    label_likelihoods,
    look_up_feature,
    one_ratio,
    pattern_of,
    prefetch_item,
    sizes,
    with_member,
    workspace_for,
)
from dicast.models.idbcc.marginal import Mixture, SortedBlock, draw_items
from dicast.models.idbcc.simd import WIDTH
from dicast.models.idbcc.state import (
    NONE,
    Features,
    Items,
    Parameters,
    Plan,
    Raters,
    Tables,
    columns_of,
    odds_of,
    tabulate,
)

_PAPER_START_VARIANCE = 5.0
_RESCALE_EVERY = 4  # sweeps: the move costs two passes over the cells
_GIBBS_FIRST = 2  # sweeps before the first Hamiltonian move, which needs a plausible start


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
    interaction_spread: float  # zero where features do not interact
    hamiltonian: bool

    def start_raters(self, rng: Generator) -> Raters:
        prior = self.variance_prior
        variance = min(prior.scale / prior.shape, 1.0) if self.pooled else _PAPER_START_VARIANCE
        baseline = start_baseline(self.raters, self.classes, pooled=self.pooled)
        empty = np.empty(0, np.int64)
        features = buffet.new_features(rng, empty, baseline.deviation.shape, variance)
        if self.interaction_spread:
            features = features._replace(interactions=np.empty((0, 0, self.raters + 1)))
        odds = odds_of(baseline.logits()), features.effects
        return Raters(
            baseline=baseline,
            features=features,
            variance=variance,
            label_prior=self.label_prior.start(),
            plan=Plan(np.empty(0), empty, NONE),
            tables=tabulate(*odds, features.weight, 0, features.interactions),
            tuning=hamiltonian.first_tuning(self.raters, self.classes),
            log_likelihood=math.nan,
            accuracy=np.full(self.raters, math.nan),
        )

    def start_items(self, block: Block, rng: Generator) -> Items:
        return start_items(rng, block, self.classes, 0)

    def move_jointly(
        self,
        blocks: Sequence[Block],
        state: State[Raters, Items],
        sweep: Sweep,
        stream: Callable[[int], Generator],
    ) -> State[Raters, Items]:
        """The Hamiltonian move, followed by a draw of every item, all under one Metropolis test."""
        raters, rng = state.raters, stream(0)
        current = Parameters(raters.baseline, raters.active_features(), raters.variance)
        most = hamiltonian.most_features(self.raters, self.classes)
        if not self.hamiltonian or sweep.number < _GIBBS_FIRST or len(current.features.size) > most:
            return state
        jump = jumps.Jump()
        if not _births_paused(sweep):
            serial = int(buffet.serial_of(sweep.number, self.items, -1, False)[0])
            choice = jumps.choose(rng, current.features, sweep, raters.tuning.best_jump)
            current, jump = jumps.prepare(rng, current, choice, self.concentration, most, serial)
        ordered = map_partitions(
            partial(_sorted_block, self.label_prior, raters.label_prior, sweep), blocks, state.items
        )
        target = hamiltonian.Target(ordered, self.items, self.variance_prior)
        proposed, log_ratio, tuning = hamiltonian.propose(
            rng, target, current, jump, raters.tuning, _adaptation_rate(sweep)
        )
        if jump != jumps.Jump() and sweep.number < sweep.warmup and not jumps.is_search(sweep):
            tuning = tuning._replace(best_jump=float(np.fmax(tuning.best_jump, log_ratio)))
        raters = raters._replace(tuning=tuning)
        if not accept(rng, log_ratio):
            return State(raters, state.items)
        features = proposed.features
        draw = partial(_draw_block, target.mixture(proposed), features.serial, stream)
        numbers = range(1, len(blocks) + 1)
        items, parts = unzip(map_partitions(draw, blocks, ordered, state.items, numbers))
        counts = reduce_partitions(parts, self.add_counts)
        if not counts.size.all():  # the density allowed a feature that no item has
            return State(raters, state.items)
        proposed = proposed._replace(features=features._replace(size=counts.size))
        # A rejection keeps the sweep's candidate, so an acceptance must have one too. Births and
        # deaths that were tried only after rejections would not leave the posterior invariant.
        proposed, plan, tables = self._prepare(rng, proposed, counts, sweep, sweep.number)
        return State(raters._replace(**proposed._asdict(), plan=plan, tables=tables), items)

    def update_items(
        self, raters: Raters, block: Block, items: Items, sweep: Sweep, rng: Generator
    ) -> tuple[Items, Counts]:
        serial, evidence = raters.features.serial, 0.0
        membership = columns_of(items.membership, items.serial, serial)
        # The paper's move needs to know which features are singletons, so it has sweeps to itself.
        if self.taylor_births and sweep.number % 2 and not _births_paused(sweep):
            probs = columns_of(items.membership_probabilities, items.serial, serial)
            items = Items(items.labels, serial, membership, items.label_probabilities, probs)
            items = buffet.replace_singletons(
                rng, raters, block, items, self.concentration, self.items, sweep.number
            )
        else:
            log_prior = self.label_prior.log_probabilities(raters.label_prior, block)
            known = block._replace(gold=items.labels) if _labels_clamped(sweep) else block
            outputs = (
                np.empty_like(items.label_probabilities),
                np.empty(membership.shape, np.float32),
            )
            items = Items(items.labels.copy(), serial, membership, *outputs)
            evidence = update_items(rng, raters.tables, raters.plan, known, log_prior, items)
        labels = self.label_prior.count(block, items.labels)
        return items, count_block(block, items, evidence, labels, rng)

    def add_counts(self, parts: Sequence[Counts]) -> Counts:
        return add_counts(parts, self.classes)

    def update_raters(self, raters: Raters, counts: Counts, sweep: Sweep, rng: Generator) -> Raters:
        features, counts = buffet.accept_or_reject(
            rng, raters, counts, self.items, self.concentration
        )
        cells = with_interactions(counts.cells, features)
        features, mistakes = update_effects(
            rng, cells, raters.baseline.logits(), features, raters.variance
        )
        if self.pooled:
            baseline = update_pooled(rng, raters.baseline, mistakes, TIGHT_POPULATION)
        else:
            baseline = update_separate(rng, raters.baseline, mistakes, raters.variance)
        current = Parameters(baseline, features, self._draw_variance(rng, baseline, features))
        if features.interactions.size:
            features = update_interactions(
                rng, cells, current.odds(), features, self.interaction_spread
            )
            current, cells = (
                current._replace(features=features),
                with_interactions(cells, features),
            )
        scores = raters.log_likelihood, raters.accuracy
        if sweep.number % _RESCALE_EVERY == 0:
            current, scores = self._rescale(rng, cells, current)
        elif self.hamiltonian:
            scores = score(cells, Odds.of(cells, *current.odds()))
        current, plan, tables = self._prepare(rng, current, counts, sweep, sweep.number + 1)
        label_prior = self.label_prior.update(raters.label_prior, counts.labels, sweep, rng)
        return Raters(*current, label_prior, plan, tables, raters.tuning, *scores)

    def _prepare(
        self, rng: Generator, current: Parameters, counts: Counts, sweep: Sweep, number: int
    ) -> tuple[Parameters, Plan, Tables]:
        """For the items' update in the sweep `number`. A new candidate joins the features."""
        features = current.features
        plan = buffet.plan_memberships(rng, features, counts)
        if not (self.taylor_births or _births_paused(sweep) or max(self.concentration) == 0):
            features, plan = buffet.propose(
                rng, features, plan, current.variance, self.items, number
            )
            if self.interaction_spread and len(features.serial) > len(current.features.serial):
                draw_last_interactions(rng, features, self.interaction_spread)
        current = current._replace(features=features)
        tables = tabulate(*current.odds(), features.weight, self.ratings, features.interactions)
        return current, plan, tables

    def _draw_variance(self, rng: Generator, baseline: Baseline, features: Features) -> float:
        count = self.raters * int(free_entries(features.positive, self.classes).sum())
        squares = float(np.square(features.effects).sum())
        if not self.pooled:
            count += baseline.deviation.size
            squares += float(np.square(baseline.deviation).sum())
        return self.variance_prior.draw(rng, count, squares)

    def _rescale(
        self, rng: Generator, cells: Cells, current: Parameters
    ) -> tuple[Parameters, tuple[float, Floats]]:
        """A Metropolis step that scales the effects together with their standard deviation.

        Without it, the many effects that no rating informs would make the variance mix slowly. Also
        returns the result of `score`.
        """
        prior, (baseline, features, variance) = self.variance_prior, current
        scores = score(cells, Odds.of(cells, *current.odds()))
        if self.pooled and not len(features.serial):
            return current, scores
        # Steps of very different sizes, because the right one depends on the amount of data.
        step = 0.02 ** rng.random() / math.sqrt(prior.shape + 9)
        factor, spread = math.exp(step * rng.standard_normal()), math.sqrt(variance)
        log_ratio = math.log(factor) + (
            prior.log_density_of_spread(spread * factor) - prior.log_density_of_spread(spread)
        )
        if not self.pooled:
            baseline = baseline._replace(deviation=baseline.deviation * factor)
        features = features._replace(effects=features.effects * factor)
        scaled = Parameters(baseline, features, variance * factor**2)
        proposed_scores = score(cells, Odds.of(cells, *scaled.odds()))
        return (
            (scaled, proposed_scores)
            if accept(rng, log_ratio + proposed_scores[0] - scores[0])
            else (current, scores)
        )


def _sorted_block(
    prior: LabelPrior, state: Any, sweep: Sweep, block: Block, items: Items
) -> SortedBlock:
    known = block._replace(gold=items.labels) if _labels_clamped(sweep) else block
    return SortedBlock.of(known, prior.log_probabilities(state, block))


def _draw_block(
    mixture: Mixture,
    serial: Integers,
    stream: Callable[[int], Generator],
    block: Block,
    ordered: SortedBlock,
    items: Items,
    number: int,
) -> tuple[Items, Counts]:
    rng = stream(number)
    items = draw_items(rng, mixture, serial, ordered, items)
    return items, count_block(block, items, 0.0, np.zeros(0), rng)


def _adaptation_rate(sweep: Sweep) -> float:
    """The weight of this sweep in the Hamiltonian move's tuning, which ends with the warm-up."""
    if sweep.number == _GIBBS_FIRST:
        return 1.0
    if sweep.number < sweep.warmup:
        return 0.15 if sweep.number < 0.6 * sweep.warmup else 0.06
    return 0.0


def _births_paused(sweep: Sweep) -> bool:
    """The baseline is learned first, or features would be spent on explaining it."""
    return sweep.number < min(10, sweep.warmup // 8)


def _labels_clamped(sweep: Sweep) -> bool:
    """Labels stay at the vote until features have had time to appear.

    Otherwise the hard items tend to gather in one class, which no later move undoes.
    """
    return sweep.number < sweep.warmup // 4


def start_items(rng: Generator, block: Block, classes: int, features: int) -> Items:
    """Start with the likeliest initial labels, and with no item having a feature."""
    labels = confusion.Items.first(rng, block, classes).labels
    chosen = (labels[:, None] == np.arange(classes)).astype(np.float64)
    shape = (len(labels), features)
    return Items(
        labels, np.arange(features), np.zeros(shape, bool), chosen, np.zeros(shape, np.float32)
    )


def update_items(
    rng: Generator, tables: Tables, plan: Plan, block: Block, log_prior: Floats, items: Items
) -> float:
    """Update `items` in place.

    Returns the sum over items of `log(1 + odds)`, where `odds` are those of having the candidate
    feature. That feature is updated last, so the sum is conditional on the others' new values.
    """
    order = np.lexsort((tables.bit == 0, np.arange(len(plan.odds)) == plan.candidate))
    work, order = workspace_for(tables, block), order[order != plan.paired]
    return _update_items(rng, work, plan, order, np.exp(log_prior), items)


@compiled
def _update_items(
    rng: Generator, work: Workspace, plan: Plan, order: Integers, prior: Floats, items: Items
) -> float:
    evidence, pending = 0.0, 1.0  # `pending` is a product whose log is yet to be added
    # Most memberships stay as they are, so one uniform variate decides when the next change comes.
    staying, limit = 1.0, 1.0 - rng.random()
    upcoming = pattern_of(work, items.membership[0]) if items.labels.size else Pattern(0, 0)
    for item in range(items.labels.size):
        has, pattern = items.membership[item], upcoming
        if item + 1 < items.labels.size:
            upcoming = pattern_of(work, items.membership[item + 1])
            prefetch_item(work, item + 1, items.labels[item + 1], upcoming)
        own_prior = prior[item if len(prior) > 1 else 0]
        label, pattern = _update_label(rng, work, plan, own_prior, items, item, pattern)
        members = vector = NONE  # what `work` holds is valid until a membership changes
        for step in range(order.size):
            feature = np.uint64(order[step])
            bit, lane = work.tables.bit[feature], work.tables.lane[feature]
            if bit and not pattern.rare:
                ratio = look_up_feature(work, item, label, pattern.combination, bit)
            else:
                if members == NONE:
                    members = fill_rows(work, item, label, has, pattern)
                if has[feature] or interacting(work):
                    ratio = one_ratio(work, item, label, members, order[step], has[feature])
                else:
                    if vector != lane // WIDTH:
                        vector = lane // WIDTH
                        added_ratios(work, item, label, vector)
                    ratio = work.values[lane % WIDTH]
            odds = ratio * plan.odds[feature]
            probability = odds / (1.0 + odds)
            if plan.pinned[feature] == work.block.first + item:
                probability = 1.0
            items.membership_probabilities[item, feature] = probability
            if order[step] == plan.candidate:
                if pending > 1e10:
                    evidence, pending = evidence + math.log(pending), 1.0
                pending *= 1.0 + ratio * plan.candidate_odds
            staying *= probability if has[feature] else 1.0 - probability
            if staying < limit:
                pattern = with_member(pattern, bit, 1 - 2 * int(has[feature]))
                has[feature], members, vector = not has[feature], NONE, NONE
                staying, limit = 1.0, 1.0 - rng.random()
    return evidence + math.log(pending)


@inner
def _update_label(
    rng: Generator,
    work: Workspace,
    plan: Plan,
    prior: Floats,
    items: Items,
    item: int,
    pattern: Pattern,
) -> tuple[int, Pattern]:
    """Draw the label jointly with the membership of the paired feature.

    "The vote is right" and "a feature misled the raters" are two modes that no change of the label
    alone, or of the feature alone, connects when an item has many ratings.
    """
    (classes, width), gold, weights = sizes(work), work.block.gold[item], work.values
    free = plan.paired != NONE and plan.pinned[plan.paired] != work.block.first + item
    paired, odds = (plan.paired, plan.odds[plan.paired]) if free else (NONE, 0.0)
    if free:
        pattern = with_member(
            pattern, work.tables.bit[paired], -int(items.membership[item, paired])
        )
    label_likelihoods(work, item, items.membership[item], pattern, paired)
    total, with_feature = 0.0, 0.0
    for label in range(classes):
        share = prior[label] if gold == UNKNOWN or gold == label else 0.0  # noqa: SIM109
        weights[width + label] *= share * odds
        weights[label] = weights[label] * share + weights[width + label]
        total += weights[label]
        with_feature += weights[width + label]
    scale = 1.0 / total
    for label in range(classes):
        items.label_probabilities[item, label] = weights[label] * scale
    items.labels[item] = chosen = index_at(weights, classes, rng.random() * total)
    if plan.paired != NONE:
        has = rng.random() * weights[chosen] < weights[width + chosen]
        items.membership[item, plan.paired] = has or not free
        items.membership_probabilities[item, plan.paired] = with_feature * scale if free else 1.0
        pattern = with_member(pattern, work.tables.bit[plan.paired], int(has & free))
    return chosen, pattern
