"""The report's plots. Each function takes a `Result` and returns a matplotlib `Figure`.

Save one with `dicast.plots.raters(result).savefig("raters.png")`. None of them touches pyplot.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from dicast._analysis.findings import Validation
from dicast._api.claims import find_class
from dicast._api.result import Result
from dicast._data.columns import Name
from dicast._io import matching
from dicast._report import figures
from dicast._utils.errors import InputError, quoted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "confidence",
    "confusions",
    "latent_features",
    "raters",
    "reliability",
    "roc",
    "shared_errors",
    "traces",
]


def confidence(result: Result) -> "Figure":
    """A histogram of the confidence in the labels.

    Example:
        >>> import dicast
        >>> result = dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority")
        >>> figure = dicast.plots.confidence(result)
    """
    return figures.confidence(result._findings.histogram())


def raters(result: Result) -> "Figure":
    """Raters ranked by accuracy, with intervals: of many, the worst problems and the busiest.

    Example:
        >>> import dicast
        >>> result = dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority")
        >>> figure = dicast.plots.raters(result)
    """
    return figures.raters(result._findings.plotted_raters(), result._findings.typical_accuracy)


def confusions(result: Result, raters: Iterable[Name] | None = None) -> "Figure":
    """Raters' confusion matrices, each true class x answer.

    Args:
        result: The fit.
        raters: Their names. The default is up to nine: the worst problems and the busiest.

    Example:
        >>> import dicast
        >>> result = dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority")
        >>> figure = dicast.plots.confusions(result, raters=[0, 2])
    """
    found = result._findings
    if raters is None:
        raters = [found.ratings.raters[code] for code in found.notable_raters(9)]
    names = [raters] if isinstance(raters, str) else [str(name) for name in raters]
    codes = matching.find_ids(names, found.ratings.raters)
    if not names or (codes < 0).any():
        unknown = [name for name, code in zip(names, codes, strict=True) if code < 0]
        raise InputError(
            f"No rater is called {quoted(unknown or [''])}. Name some of "
            f"{quoted(found.ratings.raters)}."
        )
    shown = [(found.ratings.raters[code], found.confusion_matrix(code)) for code in codes]
    return figures.confusions(shown, found.ratings.classes)


def roc(result: Result, positive: Name | None = None) -> "Figure":
    """Each rater's sensitivity against one less their specificity, with intervals.

    Args:
        result: The fit.
        positive: The class to be found. The default is the fit's, or else the last.

    Example:
        >>> import dicast
        >>> result = dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority", positive=1)
        >>> figure = dicast.plots.roc(result)
    """
    found, classes = result._findings, result._fit.ratings.classes
    code = found.study.positive if positive is None else find_class(classes, positive, "positive")
    return figures.roc(found.diagnosis(len(classes) - 1 if code is None else code))


def shared_errors(result: Result) -> "Figure":
    """The correlation of each two raters' mistakes; grey where they share too few items.

    Example:
        >>> import dicast
        >>> result = dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority")
        >>> figure = dicast.plots.shared_errors(result)
    """
    return figures.shared_errors(result._findings.error_correlations())


def latent_features(result: Result) -> "Figure":
    """The accuracy that each rater loses on items with each latent feature.

    Example:
        >>> import dicast
        >>> made = dicast.simulate(items=600, raters=12, classes=3, per_item=12, strength=3)
        >>> result = dicast.fit(made.ratings, model="idbcc", chains=1, sweeps=300)
        >>> figure = dicast.plots.latent_features(result)
    """
    if (effects := result._findings.feature_effects()) is None:
        raise InputError("This fit has no latent features. The model idbcc looks for them.")
    return figures.latent_features(effects)


def reliability(result: Result, truth: Any = None, *, encoding: str | None = None) -> "Figure":
    """The share of right labels against their confidence.

    Args:
        result: The fit.
        truth: True labels, in any form that `gold` takes. The default is the fit's gold.
        encoding: That of a `truth` file, as for `fit`.

    Example:
        >>> import dicast
        >>> result = dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority")
        >>> figure = dicast.plots.reliability(result, truth={0: 0, 1: 1})
    """
    if truth is not None:
        scores = result._score(truth, encoding)
        return figures.reliability(Validation(scores.confidence, scores.right > 0).reliability())
    if (gold := result._gold_validation) is None:
        raise InputError("This fit has no gold to check its confidence on. Pass a truth.")
    return figures.reliability(gold.reliability())


def traces(result: Result) -> "Figure":
    """Trace plots of the chains, or the objective at each iteration.

    Example:
        >>> import dicast
        >>> result = dicast.fit([[0, 0, 1], [1, 1, 1]], model="dawid-skene")
        >>> figure = dicast.plots.traces(result)
    """
    if not result._fit.posterior.traces:
        raise InputError("This fit's model makes no iterations, so it has no traces.")
    return figures.traces(result._fit.posterior.traces, optimized=result._findings.optimized)
