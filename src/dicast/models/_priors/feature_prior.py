"""The label prior for items with features: the Gaussian process (GP) classifier of `dicast.gp`.

While the chains run, the GP learns from the items that have features and a rating or a gold label,
and all other items have the class shares. Afterwards, the functions in the second half of this file
use the moments that the chains recorded to give a prior to any item that has features. The default
model has no chains, and gets those moments from `fit_process`.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from dicast._data.findings import FeatureSummary
from dicast._data.posterior import LabelProbabilities, Posterior, Variable
from dicast._data.ratings import BaseRatings, Block, PartitionedRatings
from dicast._engine.chain import Sweep
from dicast._engine.run import Run
from dicast._utils.arrays import Codes, Flags, Floats, Integers
from dicast._utils.errors import InputError
from dicast._utils.numerics.special import log_softmax, normalised
from dicast.gp import _embedded, _inducing, _propagation
from dicast.gp._embedded import EmbeddedState, LaplaceRegression, Moments
from dicast.gp._inducing import Scaling
from dicast.gp._kernels import SquaredExponential
from dicast.gp._likelihoods import MAX_CLASSES, Categorical
from dicast.gp._points import OFFSET, PointsGP
from dicast.gp._sampler.approximation import KernelCache
from dicast.models._priors.label_prior import ITEM_PRIOR, MOMENT_AXES, ClassShares, observed_items

MOST_ROWS = 200_000
"""A chain holds a few arrays of rows x inducing points."""
_MAX_INTERVAL = 4  # most sweeps between updates of the GP, which cost far more than a sweep
_SHORTEST_WARMUP = 22  # sweeps: a warm-up of about this length updates the GP in every sweep


class GPInputs(NamedTuple):
    """The items that the GP learns from, the scaling of their features, and the inducing points."""

    item: Integers  # of each row
    centre: Floats
    factor: Floats
    inducing_points: Floats

    @classmethod
    def of(cls, ratings: PartitionedRatings) -> "GPInputs":
        assert ratings.by_item.features is not None
        item = np.flatnonzero(observed_items(ratings) & ~np.isnan(ratings.by_item.features[:, 0]))
        if len(item) > MOST_ROWS or len(ratings.classes) > MAX_CLASSES:
            raise InputError(
                f"Features can be used with up to {MOST_ROWS:,} rated items and {MAX_CLASSES} "
                f"classes, and there are {len(item):,} and {len(ratings.classes):,}. Give the "
                "features of fewer items and predict the rest, merge classes, or leave them out."
            )
        rows = ratings.by_item.features[item]
        inputs = cls(item, *Scaling.of(rows), rows[:0])
        # The inducing points are part of the model, so they do not depend on the fit's seed.
        rng = np.random.default_rng(0)
        return inputs._replace(
            inducing_points=_inducing.choose_inducing_points(inputs.scaled(rows), None, rng)
        )

    def scaled(self, features: Floats) -> Floats:
        """Standardize, then compress by asinh so that heavy tails do not dominate the distances."""
        rows = Scaling(self.centre, self.factor)(features)
        root = math.sqrt(rows.shape[1])
        return np.arcsinh(rows * root) / root

    def is_exact(self, features: Floats) -> bool:
        return (
            _inducing.match_inducing_points(self.scaled(features[self.item]), self.inducing_points)
            is not None
        )

    def gp_model(self, features: Floats) -> PointsGP:
        """`features` are those of all the items."""
        rows = self.scaled(features[self.item])
        placed = self.inducing_points, _inducing.match_inducing_points(rows, self.inducing_points)
        return PointsGP(SquaredExponential(), rows, placed, (), OFFSET)


class FeaturePriorState(NamedTuple):
    """The prior's state. Before the first update, `gp` is None and there are no rows."""

    shares: Floats
    gp: EmbeddedState | None
    log_probabilities: Floats  # row x class
    moments: Moments | None


@dataclass(frozen=True, eq=False)
class FeaturePrior:
    class_shares: ClassShares
    inputs: GPInputs
    features: Floats
    observed: Flags  # item

    def start(self) -> FeaturePriorState:
        none = np.empty((0, self.class_shares.classes))
        return FeaturePriorState(self.class_shares.start(), None, none, None)

    def log_probabilities(self, state: FeaturePriorState, block: Block) -> Floats:
        logs, item = self.class_shares.log_probabilities(state.shares, block), self.inputs.item
        if state.gp is None:
            return logs
        logs = np.repeat(logs, len(block.gold), axis=0)
        rows = slice(*np.searchsorted(item, [block.first, block.first + len(block.gold)]))
        logs[item[rows] - block.first] = state.log_probabilities[rows]
        return logs

    def count(self, block: Block, labels: Codes) -> Floats:
        """The block's labels in a vector of all items, so that the blocks' sum has every label."""
        placed = np.zeros(len(self.observed))
        placed[block.first : block.first + len(labels)] = labels
        return placed

    def update(
        self, state: FeaturePriorState, counts: Floats, sweep: Sweep, rng: Generator
    ) -> FeaturePriorState:
        labels, classes = counts.astype(np.int64), self.class_shares.classes
        totals = np.bincount(labels[self.observed], minlength=classes).astype(np.float64)
        shares = self.class_shares.update(state.shares, totals, sweep, rng)
        interval = min(max(round((sweep.warmup / _SHORTEST_WARMUP) ** 0.5), 1), _MAX_INTERVAL)
        if sweep.number % interval:
            return state._replace(shares=shares)
        likelihood = Categorical(labels[self.inputs.item], classes)
        before = state.gp, self._caches.pop(_key(state.gp), None)
        warmup_progress = sweep.number / sweep.warmup if sweep.warmup else 1.0
        gp, now = _embedded.step(self._gp_model, likelihood, before, warmup_progress, rng)
        self._caches[_key(gp)] = now.cache
        logs = log_softmax(likelihood.logits(now.values))
        return FeaturePriorState(shares, gp, logs, Moments.at(now))

    @cached_property
    def _gp_model(self) -> PointsGP:
        return self.inputs.gp_model(self.features)

    @cached_property
    def _caches(self) -> dict[bytes, KernelCache]:
        """Each chain's latest kernel factors. A missing one is recomputed, to the same bits."""
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the caches."""
        return FeaturePrior, (self.class_shares, self.inputs, self.features, self.observed)


def _key(gp: EmbeddedState | None) -> bytes:
    return b"" if gp is None else gp.kernel_params.tobytes() + gp.whitened[0].tobytes()


_STORED_INPUTS = {
    "gp_item": ("gp_row",),
    "gp_centre": ("column",),
    "gp_factor": ("column",),
    "gp_anchors": ("gp_anchor", "gp_column"),
}
"""The stored name and the axes of each field of `GPInputs`, in order."""


def fit_process(
    ratings: PartitionedRatings, likelihood: Floats, run: Run
) -> tuple[dict[str, Variable], bool]:
    """The moments as the chains would record them, and whether they converged, without sampling.

    This needs a fixed `likelihood` of the labels, as item x class.
    """
    assert ratings.by_item.features is not None
    inputs = GPInputs.of(ratings)
    with threadpool_limits(1):
        process = inputs.gp_model(ratings.by_item.features)
        solution = _propagation.fit(process, likelihood[inputs.item], run)
    stored = {
        f"gp_{name}": Variable(("gp_stretch", *axes), values[None]).single()
        for (name, axes), values in zip(MOMENT_AXES.items(), solution.moments, strict=True)
    }
    return stored, solution.converged


def with_item_priors(ratings: PartitionedRatings, posterior: Posterior) -> Posterior:
    """With each item's class probabilities given the features and the other items' ratings."""
    assert ratings.by_item.features is not None
    inputs = GPInputs.of(ratings)
    parameters = dict(posterior.parameters)
    for (name, axes), values in zip(_STORED_INPUTS.items(), inputs, strict=True):
        parameters[name] = Variable(axes, values)
    others = ratings.by_item.features.copy()
    others[inputs.item] = np.nan
    prior = _priors(ratings.by_item.features, parameters, others, leave_one_out=True)
    parameters[ITEM_PRIOR] = Variable(("item", "class"), prior).single()
    return replace(posterior, parameters=parameters)


def priors_at(fitted: BaseRatings, posterior: Posterior, features: Floats) -> Floats:
    """New item x class, with a row of NaN for one that has no `features`."""
    assert fitted.by_item.features is not None
    return _priors(fitted.by_item.features, posterior.parameters, features, leave_one_out=False)


def _priors(
    fitted: Floats, stored: Mapping[str, Variable], new: Floats, *, leave_one_out: bool
) -> Floats:
    inputs = GPInputs._make(stored[name].values for name in _STORED_INPUTS)
    segments, _, outputs = stored["gp_values"].values.shape
    known = np.flatnonzero(~np.isnan(new[:, 0]))
    rows, prior = inputs.scaled(new[known]), np.zeros((len(new), outputs + 1))
    with threadpool_limits(1):
        for regression in _regressions(inputs, fitted, stored):
            if len(known):
                prior[known] += regression.at(rows) / segments
            if leave_one_out:
                prior[inputs.item] += regression.left_out() / segments
    prior[~prior.any(axis=1)] = np.nan
    return prior


def _regressions(
    inputs: GPInputs, features: Floats, stored: Mapping[str, Variable]
) -> Iterator[LaplaceRegression]:
    gp_model = inputs.gp_model(features)
    parts = (stored[f"gp_{name}"].values.astype(np.float64) for name in MOMENT_AXES)
    return (LaplaceRegression(gp_model, Moments(*segment)) for segment in zip(*parts, strict=True))


def with_unrated_labelled(ratings: PartitionedRatings, posterior: Posterior) -> Posterior:
    """Label the unrated items from their features; the chains gave them the class shares."""
    prior = posterior.parameters[ITEM_PRIOR].values.astype(np.float64)
    item = np.flatnonzero(~observed_items(ratings) & ~np.isnan(prior[:, 0]))
    classes, probs = posterior.labels.classes.copy(), posterior.labels.probabilities.copy()
    classes[item], probs[item] = LabelProbabilities.of(normalised(prior[item]), ratings.per_class)
    return replace(posterior, labels=LabelProbabilities(classes, probs))


def describe_features(ratings: PartitionedRatings, posterior: Posterior) -> FeatureSummary:
    """For the summary and the report. docs/features.md explains each entry."""
    assert ratings.by_item.features is not None
    stored, (items, _, classes) = posterior.parameters, ratings.shape
    item, label = stored["gp_item"].values, posterior.labels.classes[:, 0]
    has_features = ~np.isnan(ratings.by_item.features[:, 0])
    unrated = posterior.labels.probabilities[has_features & ~observed_items(ratings), 0]
    inputs = GPInputs._make(stored[name].values for name in _STORED_INPUTS)
    amplitude, length = np.exp(stored["gp_logs"].values.mean(axis=0)).tolist()
    return FeatureSummary(
        columns=ratings.by_item.features.shape[1],
        items=int(has_features.sum()),
        without=items - int(has_features.sum()),
        unrated=len(unrated),
        unrated_confidence=float(unrated.mean()) if len(unrated) else None,
        agreement=float(np.mean(stored[ITEM_PRIOR].values[item].argmax(axis=1) == label[item])),
        baseline=float(np.bincount(label[item], minlength=classes).max() / len(item)),
        anchors=len(inputs.inducing_points),
        exact=inputs.is_exact(ratings.by_item.features),
        amplitude=amplitude,
        length=length,
    )
