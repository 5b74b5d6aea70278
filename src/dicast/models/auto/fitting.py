"""Fits the default model: its stages in order, from screening the raters to the statements."""

from dataclasses import replace
from functools import partial

import numpy as np

from dicast._data.findings import DependenceSummary, ModelFindings
from dicast._data.groups import Grouping
from dicast._data.posterior import NO_LABELS, Estimate, Posterior
from dicast._data.ratings import PartitionedRatings
from dicast._engine.diagnostics import assess_labels
from dicast._engine.run import Run
from dicast._engine.threads import in_background
from dicast._utils.arrays import Floats
from dicast.models._priors.label_prior import learns_from_features
from dicast.models.auto import storage
from dicast.models.auto.gold import learn_from_gold
from dicast.models.auto.groups import GroupTerms
from dicast.models.auto.matrices import Likelihood, MatrixFit
from dicast.models.auto.process import learn_from_features
from dicast.models.auto.raters import RatersFit, copy_warnings, fit_raters, flags
from dicast.models.auto.regression import Constants
from dicast.models.auto.statements import draw_statements

_GOLD, _TRUTHS, _GROUPS = (2, 0), (3, 0), (3, 1)  # the keys of random streams

NO_GOLD = (
    "A mistake that all raters share looks like the truth, and no fit can see it. The confidence "
    "allows for a typical amount of that. Gold labels for 100 random items would measure it."
)
ALIKE = (
    "These raters cannot be told apart, so they may be one judge that was sampled several times, "
    "and the intervals allow for that. If they are, declare them as a family."
)


def fit(ratings: PartitionedRatings, constants: Constants, run: Run) -> Posterior:
    raters = fit_raters(ratings, run)
    matrices = raters.anchored(constants, run)
    return conclude(ratings, raters, matrices, constants, run)


def conclude(
    ratings: PartitionedRatings,
    raters: RatersFit,
    matrices: MatrixFit,
    constants: Constants,
    run: Run,
) -> Posterior:
    """The stages that features and random gold have a part in."""
    names = "log_likelihood", "mean_rater_accuracy"
    traces = dict(zip(names, np.array(matrices.traces).T[:, None], strict=True))
    convergence = assess_labels(matrices.change, traces)
    posterior = Posterior(NO_LABELS, Estimate(*np.empty((3, 0))), {}, traces, convergence)
    likelihood, factors = matrices.likelihood, None
    if learns_from_features(ratings):
        anchor = constants.anchor(raters.dependence.correlation)
        posterior, raters, likelihood, factors = learn_from_features(
            ratings, raters, posterior, anchor, run
        )
    work = partial(_label, ratings, raters, likelihood, constants, posterior, factors, run)
    return in_background(work, run)


def _label(
    ratings: PartitionedRatings,
    raters: RatersFit,
    likelihood: Likelihood,
    constants: Constants,
    posterior: Posterior,
    factors: Floats | None,
    run: Run,
) -> Posterior:
    say = raters.say()
    classifier = raters.classifier(constants, likelihood, say)
    grouping = Grouping.of(ratings)
    terms = (
        None if grouping is None else GroupTerms.of(grouping, ratings, raters.blocks, classifier)
    )
    learned = learn_from_gold(
        ratings, raters, classifier, constants, factors, terms, run.stream(*_GOLD)
    )
    own_say = raters.weights_in_typical(say)
    parts = [None] * len(raters.blocks) if factors is None else ratings.split_items(factors)
    group = None if grouping is None else grouping.group
    said = draw_statements(
        ratings, raters.blocks, learned.classifier, parts, own_say, group, run.stream(*_TRUTHS)
    )
    if grouping is not None:
        from dicast.models.auto.group_statements import with_groups

        posterior = with_groups(posterior, ratings, grouping, said.truths, run.stream(*_GROUPS))

    dependence, per_item = raters.dependence, classifier.consensus.rater_scale**-2
    summary = DependenceSummary(
        correlation=dependence.correlation,
        raters_per_item=len(ratings) / ratings.rated_items,
        effective_raters=max(
            float(per_item / classifier.consensus.divisor(np.array(per_item))), 1.0
        ),
        trust_in_differences=1 - constants.anchor(dependence.correlation),
    )
    flagged = flags(ratings, raters)
    alike = 0.25 <= dependence.alone < 1 and ratings.by_rater.family is None
    findings = ModelFindings(
        dependence=summary,
        flagged_raters=flagged,
        caveat=None if len(learned.check.right) else NO_GOLD,
        typical_accuracy=said.typical_accuracy,
        wrong=said.wrong[0],
        wrong_settled=said.wrong[1],
        wrong_doubtful=said.wrong[2],
        gold_forecast=learned.forecast,
        advice=[ALIKE] * (alike and not len(learned.check.right)),
    )
    stored = storage.Fitted(raters.screening, raters.permutations, learned.classifier).parameters()
    return replace(
        posterior,
        labels=said.labels,
        accuracy=said.accuracy,
        difference=said.difference,
        confusions=said.confusions,
        class_shares=said.class_shares,
        parameters={**posterior.parameters, **stored},
        grades=said.grades,
        draws=said.draws,
        gold_check=learned.check,
        findings=findings,
        warnings=copy_warnings(flagged) + learned.warnings,
    )
