"""The entry point for fitting any model, with the checks that apply to all of them."""

from dataclasses import replace

from dicast._data.posterior import Posterior
from dicast._data.ratings import BaseRatings, PartitionedRatings, Ratings
from dicast._engine.run import Run
from dicast._utils.arrays import Floats
from dicast._utils.errors import quoted
from dicast.models._base.model import Model, PartitionedModel
from dicast.models._base.overlap import has_overlap
from dicast.models._priors.label_prior import has_gp, learns_from_features
from dicast.models.majority import Majority


def fit_model(model: Model, ratings: PartitionedRatings, run: Run) -> Posterior:
    """Check the ratings and fit the model. If nothing can check them, the labels are the vote."""
    if _uses_features(ratings, model):
        return _fit_with_features(model, ratings, run)
    posterior = _check_and_fit(model, ratings, run)
    if nothing_to_compare(ratings):  # a model could overturn a rating only by its prior
        return replace(posterior, labels=Majority().fit(ratings, run).labels)
    return posterior


def _check_and_fit(model: Model, ratings: PartitionedRatings, run: Run) -> Posterior:
    if isinstance(ratings, Ratings):
        model.check(ratings)
        return model.fit(ratings, run)
    if not isinstance(model, PartitionedModel):
        raise TypeError(f"The model {model.name} needs all its ratings in this process.")
    model._check_size(ratings)
    return model.fit(ratings, run)


def _uses_features(ratings: PartitionedRatings, model: Model | None) -> bool:
    return model is not None and "features" in model.takes and learns_from_features(ratings)


def _fit_with_features(model: Model, ratings: PartitionedRatings, run: Run) -> Posterior:
    # Imported late, because SciPy is slow to import.
    from threadpoolctl import threadpool_limits

    from dicast.models._priors import feature_prior

    with threadpool_limits(1):  # sums in BLAS depend on its number of threads
        posterior = _check_and_fit(model, ratings, run)
    if not has_gp(posterior):  # a neural model, which uses the features in its own way
        return posterior
    findings = posterior.findings._replace(
        features=feature_prior.describe_features(ratings, posterior)
    )
    return replace(posterior, findings=findings)


def item_priors(fitted: BaseRatings, posterior: Posterior, new: Ratings) -> Floats | None:
    """The label priors that a fit's Gaussian process gives to `new` items, for `Query.prior`."""
    if new.by_item.features is None or not has_gp(posterior):
        return None
    from dicast.models._priors import feature_prior

    return feature_prior.priors_at(fitted, posterior, new.by_item.features)


def nothing_to_compare(ratings: PartitionedRatings, model: Model | None = None) -> str | None:
    """A sentence on why these ratings cannot tell good raters from bad, if they cannot."""
    if ratings.per_class.max() == len(ratings):
        given = quoted([ratings.classes[int(ratings.per_class.argmax())]])
        return f"Every rating is {given}, so nothing can be learned about the raters."
    if len(ratings.gold_items):
        return None
    unchecked = "so nothing checks the labels. They pass through, and their confidence is a guess."
    if _uses_features(ratings, model):
        unchecked = "so only the features check the labels, and their confidence is rough."
    if len(ratings.raters) == 1:
        return f"There is only one rater, {unchecked}"
    if not has_overlap(ratings):
        return f"No item has more than one rater, {unchecked}"
    return None
