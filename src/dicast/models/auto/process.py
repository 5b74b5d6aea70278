"""Fits the Gaussian process over the items' features, and the raters again beside it.

The process learns the class that an item's raters perceive. See docs/features-method.md.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from dicast._data.posterior import Posterior
from dicast._data.ratings import PartitionedRatings, with_gold
from dicast._engine import diagnostics
from dicast._engine.run import Run
from dicast._engine.threads import in_background
from dicast._utils.arrays import Floats
from dicast._utils.numerics.special import softmax
from dicast._utils.partitions import map_partitions
from dicast.models._priors.label_prior import leave_one_out_priors
from dicast.models.auto import features
from dicast.models.auto.matrices import Likelihood, fit_matrices
from dicast.models.auto.raters import RatersFit

_ERROR_RATE = 0.11  # of the items, on which the raters are expected to perceive a random class


def learn_from_features(
    ratings: PartitionedRatings, raters: RatersFit, posterior: Posterior, anchor: float, run: Run
) -> tuple[Posterior, RatersFit, Likelihood, Floats]:
    """The Gaussian process, the raters as they look beside it, and each item's factors."""
    from dicast.models._priors.feature_prior import fit_process, with_item_priors

    def evidence_of(likelihood: Likelihood) -> Floats:
        work = partial(likelihood.evidence, ordered=ratings.ordered)
        return np.concatenate(list(map_partitions(work, raters.blocks)))

    likelihood, assessed = raters.independent.likelihood, posterior.convergence
    evidence = evidence_of(likelihood)
    seen = with_gold(softmax(evidence), ratings.gold)
    parameters, converged = fit_process(ratings, seen, run)
    assert assessed is not None
    convergence = diagnostics.with_process(assessed, converged)
    posterior = replace(posterior, parameters=parameters, convergence=convergence)
    posterior = in_background(partial(with_item_priors, ratings, posterior), run)
    prior, item = leave_one_out_priors(posterior), posterior.parameters["gp_item"].values
    assert prior is not None

    def shared_confusion(evidence: Floats, shares: Floats) -> features.SharedConfusion:
        seen, rate = softmax(evidence[item]), _ERROR_RATE * (1 - 0.9 * raters.dependence.assurance)
        return features.fit_shared_confusion(prior[item], seen, ratings.gold[item], shares, rate)

    # Skilful features judge the raters better than the vote does, so they take its place.
    power = float(shared_confusion(evidence, likelihood.shares).power[0])
    logs = ratings.split_items(np.nan_to_num(power * np.log(prior / likelihood.shares + 1e-12)))
    blocks = [own._replace(log_prior=x) for own, x in zip(raters.blocks, logs, strict=True)]
    likelihood = fit_matrices(
        raters.weighted, blocks, raters.screening.rule, (1 - power) * anchor, run
    ).likelihood
    evidence = evidence_of(likelihood)
    shared = shared_confusion(evidence, likelihood.shares)
    posterior = replace(posterior, parameters={**posterior.parameters, **shared.parameters()})
    factors = shared.item_factors(prior, evidence, raters.weighted.per_item > 0)
    dependence = raters.dependence._replace(alone=(1 - power) * raters.dependence.alone)
    return posterior, raters._replace(dependence=dependence), likelihood, factors
