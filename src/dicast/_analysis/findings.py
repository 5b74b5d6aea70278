"""Finds the raters and items of a fit that deserve attention, and gathers them into a `Report`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dicast._analysis.agreement import SharedErrors
from dicast._analysis.digest import LazyDigest, gives_one_answer
from dicast._analysis.grades import by_distance, grade_errors_of
from dicast._analysis.study import Study
from dicast._data import report
from dicast._data.findings import Interval
from dicast._data.label_summary import BIN_EDGES, Shortlist
from dicast._data.posterior import Estimate, GradeErrors, Posterior, feature_name
from dicast._data.ratings import BLOCK_SIZE, BaseRatings, Ratings
from dicast._data.sharded import RatingsDigest, ShardedRatings
from dicast._engine.run import Run
from dicast._utils.arrays import Flags, Floats, Integers
from dicast._utils.partitions import using_threads
from dicast.models._base.rater_statistics import Confusions

# The most that a report shows of each
_FEATURES, _FEATURE_ITEMS = 8, 6
_RATERS, _PROBLEMS, _MATRICES, _PAIRS = 500, 100, 24, 6
_PLOTTED_RATERS, _CORRELATED_RATERS = 30, 20
_ANSWERS, _VOTERS = 6, 6  # answers to an item, and voters for an answer
_MATRIX_CLASSES, _MISTAKES = 12, 5  # with more classes, a rater's commonest mistakes are listed

_FEWEST_RATINGS = 10  # a rater with fewer is not called a problem
_NEAR_CHANCE = 0.2  # a share of the way from guessing to being always right
_FAR_BEHIND = 0.1  # a gap to the typical rater's accuracy
_LIKELY_GAP, _MANY_RATINGS = 0.15, 50  # the same for an estimate, and the ratings that it needs
_RULE_LIFT = 2.0  # a rule that may be right this many times as often as chance is no problem
_FLAGS = {
    "constant": "always gives one answer",
    "inverted": "swaps the classes",
    "copy": "copies another rater",
}


class Validation(NamedTuple):
    """A fit's predictions for items whose labels are known but were hidden from it."""

    confidence: Floats
    right: Flags
    random: bool = True  # whether they are a random sample, and so speak for the other items
    left_out: bool = True  # whether they were also left out of the estimates of the raters

    def reliability(self) -> report.Reliability:
        """Accuracy by confidence. Equal confidences stay in one group, whatever their order."""
        groups = int(np.clip(len(self.right) // 15, 1, 10))
        edges = np.quantile(self.confidence, np.linspace(0, 1, groups + 1)[1:-1])
        group = np.unique(np.searchsorted(edges, self.confidence), return_inverse=True)[1]
        size, right = np.bincount(group), np.bincount(group, self.right).astype(np.float64)
        _, low, high = Estimate.of_beta(right + 0.5, size - right + 0.5)
        return report.Reliability(
            np.bincount(group, self.confidence) / size, right / size, low, high
        )

    def summary(self) -> report.GoldSummary:
        means = float(self.right.mean()), float(self.confidence.mean())
        return report.GoldSummary(
            len(self.right), *means, self.random, self.left_out, self.reliability()
        )


def validation_items(ratings: BaseRatings, posterior: Posterior) -> Integers:
    """The gold items to predict for a `Validation`: none if the fit has checked itself on gold."""
    if posterior.gold_check is not None and len(posterior.gold_check.right):
        return np.empty(0, np.int64)
    random = ratings.random_gold
    return random if len(random) else ratings.gold_items


class Findings:
    """What there is to say about a fit. Nothing is computed before it is asked for."""

    def __init__(
        self,
        ratings: Ratings | RatingsDigest,
        posterior: Posterior,
        threads: int | None = None,
        positive: int | None = None,
    ) -> None:
        self.ratings, self.posterior = ratings, posterior
        self.threads = min(Run(threads=threads).workers, 1 + len(ratings) // BLOCK_SIZE)
        self.digest = (
            LazyDigest(ratings, posterior.labels, self.threads)
            if isinstance(ratings, Ratings)
            else ratings
        )
        self.study = Study(ratings, posterior, positive, self.confusion_estimates)

    def to_report(
        self,
        summary: Mapping[str, Any],
        verdict: report.Verdict,
        standings: report.Standings | None,
        gold: Validation | None,
    ) -> report.Report:
        judged = not self.digest.uninformative
        known = np.isfinite(self._errors.correlation[:20, :20]) if judged else np.empty(0)
        enough_pairs = len(known) > 2 and known.mean() > 0.25
        # The first six matrices are open on the page, so the worst problems belong among them.
        matrices = dict.fromkeys([*self.notable_raters(6), *self.notable_raters(_MATRICES)])
        return report.Report(
            summary=summary,
            verdict=verdict,
            standings=standings,
            raters_judged=judged,
            typical_accuracy=self.typical_accuracy,
            plotted_raters=self.plotted_raters(),
            raters=self._rater_rows(self.notable_raters(_RATERS)),
            problems=self._rater_rows(list(self.problems)[:_PROBLEMS]),
            matrices=list(map(self._confusions, matrices, self._rater_rows(matrices))),
            pairs=self._pair_rows() if judged else [],
            error_correlations=self.error_correlations() if enough_pairs else None,
            confidence=self.histogram(),
            doubtful=list(map(self._item_row, self.digest.labels.doubtful)),
            overturned=list(map(self._item_row, self.digest.labels.surest_overturned.item)),
            overturned_count=int(self.digest.labels.overturned[0]),
            feature_effects=self.feature_effects(),
            feature_items=[list(map(self._item_row, x)) for x in feature_items(self.posterior)],
            gold=None if gold is None else gold.summary(),
            traces=self.posterior.traces,
            optimized=self.optimized,
            diagnosis=None if self.study.positive is None else self.diagnosis(self.study.positive),
            drift=self.study.drift_rows(),
        )

    def diagnosis(self, positive: int) -> report.Diagnosis:
        raters = self.notable_raters(_PROBLEMS)
        return self.study.diagnosis_rows(positive, raters, self.problems)

    @cached_property
    def ranking(self) -> Integers:
        """The raters, the most accurate first."""
        return np.argsort(-self.posterior.accuracy.mean, kind="stable")

    @property
    def optimized(self) -> bool:
        """Whether the traces follow an optimizer. The default model names quantities even so."""
        convergence = self.posterior.convergence
        return not (convergence and convergence.quantities) or self.posterior.difference is not None

    @cached_property
    def typical_accuracy(self) -> Interval:
        """The model's own, or else the medians of the raters' accuracies and intervals."""
        findings = self.posterior.findings
        if findings.typical_accuracy is not None:
            return findings.typical_accuracy
        return Interval._make(_median(part, self._weights) for part in self.posterior.accuracy)

    @cached_property
    def _weights(self) -> Integers:
        """Each rater's number of ratings, but none for flagged copies and constant raters."""
        ratings, flagged = self.ratings, self.posterior.findings.flagged_raters or ()
        ignored = {each.rater for each in flagged if each.flag != "inverted"}
        weights = ratings.per_rater * [name not in ignored for name in ratings.raters]
        return weights if weights.any() else ratings.per_rater

    @cached_property
    def difference(self) -> Estimate:
        """Each rater's accuracy less the typical rater's: the model's own, or else by a shift."""
        if self.posterior.difference is not None:
            return self.posterior.difference
        typical = self.typical_accuracy.estimate
        return Estimate._make(part - typical for part in self.posterior.accuracy)

    @cached_property
    def one_answer(self) -> Flags:
        """The raters who gave enough ratings to be judged, and all of them the same."""
        same = gives_one_answer(self.ratings)
        return same & (self.ratings.per_rater >= _FEWEST_RATINGS)

    @cached_property
    def grades(self) -> GradeErrors | None:
        """Each rater's distance from the true grades: the model's own, or else from the labels."""
        if self.posterior.grades is not None or not self.ratings.ordered:
            return self.posterior.grades
        return grade_errors_of(self.digest.confusions, self.ratings)

    @cached_property
    def problems(self) -> dict[int, str]:
        """What is wrong with each rater whom the evidence is clearly against, the worst first."""
        ratings, high = self.ratings, self.posterior.accuracy.high
        if self.digest.uninformative:
            return {}
        chance, lead, rule = self.digest.chance_accuracy, self.difference.high, self.one_answer
        # Where nearly all items are of one class, a good rater is hardly above chance either.
        near_chance = (lead < 0) & (high < chance + _NEAR_CHANCE * (1 - chance))
        # A rule's accuracy is its precision on one class, and for a rare class a low one is useful.
        useless_rule = rule & near_chance & (high < _RULE_LIFT * chance)
        reasons = {
            "is well behind the others": ~rule & self._well_behind(),
            "is little better than guessing": ~rule & near_chance,
            "is worse than guessing": ~rule & near_chance & (high < chance),
            "always gives one answer, and is hardly better than guessing": useless_rule,
        }
        found = {
            int(rater): reason
            for reason, holds in reasons.items()
            for rater in np.flatnonzero(holds & (ratings.per_rater >= _FEWEST_RATINGS))
        }
        codes = {name: code for code, name in enumerate(ratings.raters)}
        for entry in self.posterior.findings.flagged_raters or ():
            found[codes[entry.rater]] = _FLAGS[entry.flag]
        judged = np.flatnonzero(ratings.per_rater >= _FEWEST_RATINGS)
        if self.grades is not None:
            found = by_distance(found, self.grades, judged, self._weights, ratings.classes)
        found = self.study.problems(found, judged)
        mistakes = (1 - self.posterior.accuracy.mean) * ratings.per_rater
        return dict(sorted(found.items(), key=lambda pair: (-mistakes[pair[0]], pair[0])))

    def _well_behind(self) -> Flags:
        # A few very poor raters pull a mean down, and would hide one who is merely poor.
        others = max(_median(self.difference.low, self._weights), 0)
        gap, _, high = (part - others for part in self.difference)
        behind = high < -_FAR_BEHIND
        if self.posterior.difference is not None:
            # Without gold an interval allows that the odd one out is right, so it would name few.
            behind |= (gap < -_LIKELY_GAP) & (self.ratings.per_rater >= _MANY_RATINGS)
        return np.asarray(behind)

    def notable_raters(self, most: int) -> Integers:
        """The worst problems and the busiest raters, in the order of the ranking."""
        busiest = np.argsort(-self.ratings.per_rater, kind="stable")[:most].tolist()
        chosen = list(dict.fromkeys([*list(self.problems)[: most // 2], *busiest]))[:most]
        return self.ranking[np.isin(self.ranking, chosen)]

    def plotted_raters(self) -> list[report.RaterRow]:
        return self._rater_rows(self.notable_raters(_PLOTTED_RATERS))

    def _rater_rows(self, raters: Iterable[int]) -> list[report.RaterRow]:
        ratings, estimates = self.ratings, (*self.posterior.accuracy, *self.difference)
        rank = np.argsort(self.ranking) + 1
        columns = rank, ratings.raters, ratings.per_rater, *estimates, self.one_answer
        return [
            report.RaterRow._make([*(each[at] for each in columns), self.problems.get(at, "")])
            for at in raters
        ]

    def confusion_matrix(self, rater: int) -> Floats:
        """True class x answer."""
        if (own := self.posterior.confusions) is not None:
            return np.asarray(own.mean[rater], np.float64)
        true, answer, probability, _ = self._confusion_entries(rater)
        matrix = np.zeros((len(self.ratings.classes),) * 2)
        matrix[true, answer] = probability
        return matrix

    def _confusions(self, rater: int, row: report.RaterRow) -> report.RaterConfusions:
        classes = self.ratings.classes
        if len(classes) <= _MATRIX_CLASSES:
            return report.RaterConfusions(row, self.confusion_matrix(rater).tolist(), [])
        true, answer, probability, count = self._confusion_entries(rater)
        wrong = np.flatnonzero((true != answer) & (count >= 1))
        worst = wrong[np.argsort(-count[wrong], kind="stable")[:_MISTAKES]]
        mistakes = [(classes[true[at]], classes[answer[at]], probability[at]) for at in worst]
        return report.RaterConfusions(row, None, mistakes)

    def _confusion_entries(self, rater: int) -> tuple[Integers, Integers, Floats, Floats]:
        """The true class, the answer, its probability and its number of ratings."""
        entries = self.digest.confusions
        rows = slice(*np.searchsorted(entries.rater, [rater, rater + 1]))
        count = entries.ratings[rows]
        true, answer, own = entries.true[rows], entries.answer[rows], self.posterior.confusions
        if own is None:
            return true, answer, count / entries.row_total[rows], count
        return true, answer, own.mean[rater, true, answer], count

    def confusion_estimates(self) -> tuple[Integers, Integers, Integers, Estimate]:
        """The rater, the true class and the answer of each listed entry, and its probability."""
        if (own := self.posterior.confusions) is not None:
            rater, true, answer = np.indices(own.mean.shape).reshape(3, -1)
            return rater, true, answer, Estimate._make(np.ravel(part).astype(float) for part in own)
        entries = Confusions._make(self.digest.confusions)
        with using_threads(self.threads):
            estimate = entries.estimate()
        if self.posterior.difference is not None:  # the accuracies allow for an unknown level
            right = entries.true == entries.answer
            estimate = _widened(estimate, self.posterior.accuracy, entries.rater, right)
        return entries.rater, entries.true, entries.answer, estimate

    @cached_property
    def _errors(self) -> SharedErrors:
        return SharedErrors(self.digest.pairs)

    def error_correlations(self) -> report.Heatmap:
        """Among the raters whose errors are significantly correlated, and then the busiest."""
        compared = self.digest.pairs.raters
        correlated = [rater for pair in self._errors.significant_pairs for rater in pair]
        shown = list(dict.fromkeys([*correlated, *range(len(compared))]))[:_CORRELATED_RATERS]
        names = [self.ratings.raters[rater] for rater in compared[shown]]
        return report.Heatmap(self._errors.correlation[np.ix_(shown, shown)], names, names)

    def _pair_rows(self) -> list[report.PairRow]:
        counts = self.digest.pairs
        return [
            report.PairRow(
                [self.ratings.raters[counts.raters[each]] for each in pair],
                counts.shared[pair],
                counts.both_wrong[pair],
                self._errors.by_chance(*pair),
            )
            for pair in self._errors.significant_pairs[:_PAIRS]
        ]

    def feature_effects(self) -> report.Heatmap | None:
        """Latent feature x rater: the points of accuracy lost. None if there are no features."""
        if (features := self.posterior.features) is None or not len(features.positive):
            return None
        shown = self.notable_raters(_PLOTTED_RATERS)
        lost = -100 * features.rater_effect[shown, :_FEATURES].T
        names = [feature_name(index) for index in range(len(lost))]
        return report.Heatmap(lost, names, [self.ratings.raters[rater] for rater in shown])

    def histogram(self) -> report.Histogram:
        summary = self.digest.labels
        doubtful, settled = summary.histogram
        return report.Histogram(BIN_EDGES, doubtful, settled, summary.least_sure.value[0])

    def _item_row(self, item: int) -> report.ItemRow:
        ratings, labels = self.ratings, self.posterior.labels
        rows = ratings.rows_of(np.array([item]))
        voters = defaultdict(list)
        for rater, answer in zip(rows.rater, rows.answer, strict=True):
            voters[ratings.classes[answer]].append(ratings.raters[rater])
        votes = sorted(voters.items(), key=lambda pair: -len(pair[1]))
        return report.ItemRow(
            name=ratings.items[item],
            text=ratings.by_item.text[item] if ratings.by_item.text else "",
            label=ratings.classes[labels.classes[item][0]],
            confidence=labels.probabilities[item][0],
            votes=[(answer, len(names), names[:_VOTERS]) for answer, names in votes[:_ANSWERS]],
            few=len(rows) <= _VOTERS,
            other_votes=sum(len(names) for _, names in votes[_ANSWERS:]),
        )


def _median(values: Floats, weights: Integers) -> float:
    order = np.argsort(values, kind="stable")
    ends = weights[order].cumsum()
    middle = np.searchsorted(ends, [(ends[-1] - 1) // 2, ends[-1] // 2], side="right")
    return float(values[order[middle]].mean())


def _widened(entries: Estimate, accuracy: Estimate, rater: Integers, right: Flags) -> Estimate:
    """Confusions whose intervals also have each `rater`'s uncertainty, added on the logit scale.

    A lower accuracy lowers the entries for `right` answers, and raises the others.
    """

    def margins(estimate: Estimate) -> tuple[Floats, Floats, Floats]:
        shares = np.clip(estimate, 1e-9, 1 - 1e-9)
        middle, low, high = np.log(shares / (1 - shares))
        return middle, middle - low, high - middle

    (middle, below, above), (_, worse, better) = margins(entries), margins(accuracy)
    below = np.hypot(below, np.where(right, worse[rater], better[rater]))
    above = np.hypot(above, np.where(right, better[rater], worse[rater]))
    low, high = (1 / (1 + np.exp(-logit)) for logit in (middle - below, middle + above))
    return Estimate(entries.mean, np.minimum(low, entries.low), np.maximum(high, entries.high))


def digest_ratings(ratings: ShardedRatings, posterior: Posterior) -> RatingsDigest:
    """What a sharded fit keeps: the statistics, and the ratings of the items worth a look."""
    digest = LazyDigest(ratings, posterior.labels)
    # As in `confusion_estimates`, `_confusions` and `grades`
    counted = (
        posterior.confusions is None
        or len(ratings.classes) > _MATRIX_CLASSES
        or (ratings.ordered and posterior.grades is None)
    )
    notable = [digest.labels.doubtful, digest.labels.surest_overturned.item]
    notable += [*feature_items(posterior), validation_items(ratings, posterior)]
    return digest.finish(np.unique(np.concatenate(notable)), confusions=counted)


def feature_items(posterior: Posterior) -> list[Integers]:
    """For each of the first latent features, the items that are likeliest to have it."""
    if (features := posterior.features) is None:
        return []
    every, columns = np.arange(len(features.membership)), features.membership.T[:_FEATURES]
    return [Shortlist(every, -column, every).first(_FEATURE_ITEMS).item for column in columns]
