"""Judges whether chains have converged. Every limit that a verdict depends on is named here.

`mixing` measures one quantity. Each kind of fit then has one function that gives its verdict:

    assess                    rater models that are sampled
    assess_optimizer          rater models that are optimized
    assess_labels             the default model, and `with_process` if it has features
    assess_hyperparameters    Gaussian processes
    assess_draws              `dicast.mcmc` and Gaussian mixtures
    trend_warnings            topic models
    annealing_warnings        the evidence of a Gaussian process

R-hat and the effective sample size (ESS) are tested against those of ArviZ, whose import would add
two seconds and 100 MB to every fit.

References:
    Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
    localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16(2).
"""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from dicast._data.posterior import Convergence, Mixing
from dicast._data.ratings import BaseRatings, PartitionedRatings
from dicast._utils.arrays import Floats
from dicast._utils.errors import counted, quoted

RHAT_LIMIT = 1.1
"""The largest R-hat of a converged rater model."""
STRICT_RHAT_LIMIT = 1.01
"""The largest R-hat of a converged Gaussian process, Gaussian mixture or run of `dicast.mcmc`."""
MIN_ESS = 400
"""The smallest effective sample size of those three."""
MIN_DRAWS = 20
"""With fewer draws in each chain, R-hat and ESS are undefined."""
DISPUTE_GAP = 0.5
"""An item is disputed when two chains' probabilities of some class differ by more than this."""
DISPUTED_LIMIT = 0.01
"""The largest share of disputed items in a converged fit."""
LABEL_CHANGE_LIMIT = 1e-3
"""The most that the default model's last pass may change a label's probability, on average."""
RUNAWAY_LIMIT = 1e25
"""A chain with a draw this large is taken to be on its way to infinity."""
TREND_LIMIT = 0.02
"""The most that a topic model's log probability may gain over its kept draws, for each token."""
TREND_DEVIATIONS = 3
"""A gain of up to so many standard deviations of the log probability counts as noise."""
MIN_TREND_DRAWS = 8
"""With fewer kept draws, no trend is looked for."""
MIN_EFFECTIVE_RUNS = 15
"""Annealed importance sampling needs an effective number of runs above this."""
FEW_RATERS = 2.5
"""With fewer ratings an item on average, most disagreements are ties."""

THIRD_RATER = (
    "With fewer than three raters an item, most disagreements are ties that no computing can "
    "settle. Add a third rater, or gold."
)


def mixing(trace: Floats) -> Mixing:
    """The R-hat and ESS of one quantity, from its values as chains x draws.

    Both are None if there are too few draws or all are equal. R-hat is also None if nothing varies
    within the half-chains, since it is a ratio to that variance.
    """
    if trace.shape[1] < MIN_DRAWS or not np.ptp(trace) > 0:
        return Mixing(None, None)
    found = rhat(_two_or_more(trace))
    return Mixing(found if math.isfinite(found) else None, ess(trace))


def count_disputed(label_probabilities: Sequence[Floats]) -> int:
    """The number of items on which chains differ, from each chain's items x classes array."""
    return int(np.count_nonzero(np.ptp(label_probabilities, axis=0).max(axis=1) > DISPUTE_GAP))


def assess(
    traces: Mapping[str, Floats],
    disputed: int,
    items: int,
    *,
    few_raters: bool = False,
    unjudged: Collection[str] = (),
) -> Convergence:
    """The verdict on `traces`, each chains x draws, and on how many `items` are `disputed`.

    With `few_raters` an item, more sweeps are no cure for chains that disagree. The `unjudged`
    traces are measured, and do not count.
    """
    quantities = {name: mixing(trace) for name, trace in traces.items()}
    share, chains = disputed / items, len(next(iter(traces.values())))
    judged = {name: trace for name, trace in traces.items() if name not in unjudged}
    worst, disagreement = _worst_quantity(judged, quantities)
    messages = []
    if min(trace.shape[1] for trace in traces.values()) < MIN_DRAWS:
        messages.append("There were too few sweeps to check convergence. Run more sweeps.")
    elif share > DISPUTED_LIMIT:
        cure = THIRD_RATER if few_raters else "More chains and sweeps will steady the result."
        messages.append(
            f"The chains disagree on the labels of {disputed:,} of {items:,} items. Their "
            "answers are averaged, so those items get a low confidence, and another seed may "
            f"label them differently. {cure}"
        )
    elif worst is not None and disagreement > RHAT_LIMIT:
        agreed = " They agree on nearly all labels, but" if chains > 1 else ""
        subject = "The chains disagree" if agreed else "The chain drifts"
        cure = THIRD_RATER if few_raters else "More sweeps may help."
        messages.append(
            f"{subject} on the {worst.replace('_', ' ')} ({_describe(disagreement, chains)})."
            f"{agreed or ' So'} what is said of raters and items is approximate. {cure}"
        )
    return Convergence(not messages, share, quantities, messages)


def has_few_raters(ratings: BaseRatings) -> bool:
    rated = len(ratings.items)  # a digest has no unrated items
    if isinstance(ratings, PartitionedRatings):
        rated = int(np.count_nonzero(ratings.per_item))
    return len(ratings) < FEW_RATERS * rated


def assess_optimizer(converged: bool, iterations: int, tolerance: float) -> Convergence:
    """The verdict on an optimizer. Zero `tolerance` asks for all iterations, and never warns."""
    message = (
        f"The fit had not converged after {counted(iterations, 'iteration')}. Allow more sweeps."
    )
    return Convergence(converged, 0.0, {}, [] if converged or not tolerance else [message])


def assess_labels(change: float, traces: Mapping[str, Floats]) -> Convergence:
    """The verdict on EM whose last pass changed the labels' probabilities so much on average."""
    passes = next(iter(traces.values())).shape[1]
    verdict = assess_optimizer(change < LABEL_CHANGE_LIMIT, passes, LABEL_CHANGE_LIMIT)
    return verdict._replace(quantities=dict.fromkeys(traces, Mixing(None, None)))


def with_process(verdict: Convergence, converged: bool) -> Convergence:
    """The default model's `verdict`, joined with that on the optimizer of its Gaussian process."""
    if converged:
        return verdict
    message = (
        "The Gaussian process over the features had not converged, so what they add to the labels "
        "is approximate. Compare the labels with those of a fit without features."
    )
    return verdict._replace(converged=False, warnings=[*verdict.warnings, message])


def assess_hyperparameters(traces: Mapping[str, Floats]) -> Convergence:
    """The verdict of `assess_draws` on a Gaussian process's `traces`, each chains x draws."""
    draws = np.stack(list(traces.values()), axis=-1)
    # They are in the data's units, in which a huge number is no sign of a runaway chain.
    draws = draws / np.abs(draws).max(axis=(0, 1)).clip(1e-300)
    rhats, sizes, converged, messages = assess_draws(tuple(traces), draws, 0)
    quantities = {
        name: Mixing._make(None if math.isnan(each) else float(each) for each in found)
        for name, *found in zip(traces, rhats, sizes, strict=True)
    }
    return Convergence(converged, 0.0, quantities, messages)


def shortfall(verdict: Convergence, chains: int) -> float:
    """About how many times longer the chains must be for `assess_draws` to pass them.

    Once chains have reached their distribution, R-hat² - 1 is about the number of half-chains over
    the ESS. Chance often makes it more, so this aims at half as much ESS again as is needed.
    """
    sizes = [each.ess or 1.0 for each in verdict.quantities.values()]
    by_chance = 2 * chains / (STRICT_RHAT_LIMIT**2 - 1)  # the ESS at which R-hat is near its limit
    return 1.5 * max(MIN_ESS, by_chance) / min(sizes)


def assess_draws(
    names: tuple[str, ...], draws: Floats, failures: int
) -> tuple[Floats, Floats, bool, list[str]]:
    """Each parameter's R-hat and ESS, whether the chains converged, and any warning.

    `draws` is chains x draws x parameters. One of the `failures`, such as a divergent transition,
    rules out convergence. The caller knows their causes, and warns about them.
    """
    with np.errstate(all="ignore"):
        rhats, sizes = np.array([mixing(draws[..., i]) for i in range(len(names))], float).T
    messages = mixing_warnings(names, draws, rhats, sizes)
    return rhats, sizes, not (messages or failures), messages


def mixing_warnings(names: tuple[str, ...], draws: Floats, rhat: Floats, ess: Floats) -> list[str]:
    """At most one message, for the gravest sign that the draws do not represent the density.

    `draws` is chains x draws x parameters. `rhat` and `ess` are NaN where they are undefined.
    """

    def worst(scores: Floats, limit: float) -> str:
        return quoted(names[index] for index in np.argsort(-scores) if scores[index] > limit)

    if not np.all(np.abs(draws) < RUNAWAY_LIMIT):
        return ["The chains ran off toward infinity. Check that the density has a finite integral."]
    if draws.shape[1] >= MIN_DRAWS and np.any(np.all(draws == draws[:, :1], axis=(1, 2))):
        return ["A chain never moved. Check the density and its gradient, or try another method."]
    scores = np.array([_disagreement(draws[..., index], value) for index, value in enumerate(rhat)])
    if np.isnan(scores + ess).any():
        return ["There were too few distinct draws to check convergence. Ask for more draws."]
    if (largest := scores.max()) > STRICT_RHAT_LIMIT:
        subject = "The chains disagree on" if len(draws) > 1 else "The chain drifts in"
        reason = f"R-hat up to {largest:.3f}, where {STRICT_RHAT_LIMIT} is good"
        if math.isinf(largest):
            reason = _describe(largest, len(draws))
        advice = "Ask for more draws."
        if largest > RHAT_LIMIT:
            advice = (
                "Do not rely on these draws. Ask for more warmup and draws; if that does not help, "
                "the density may have several modes or no finite integral."
            )
        return [f"{subject} {worst(scores, STRICT_RHAT_LIMIT)} ({reason}). {advice}"]
    if ess.min() < MIN_ESS:
        return [
            f"The effective sample size is as low as {ess.min():.0f} for "
            f"{worst(-ess, -MIN_ESS)}, where {MIN_ESS} is enough. Ask for more draws."
        ]
    return []


def trend_warnings(log_probabilities: Floats, tokens: int) -> list[str]:
    """A message if a topic model's log probability was still rising over its kept draws."""
    if len(log_probabilities) < MIN_TREND_DRAWS:
        return []
    early, late = np.array_split(log_probabilities, 2)
    rise = late.mean() - early.mean()
    if rise <= max(TREND_LIMIT * tokens, TREND_DEVIATIONS * late.std()):
        return []
    return [
        f"The topics were still improving while they were averaged, by {rise / tokens:.2g} in log "
        "probability a word. Ask for more sweeps."
    ]


def annealing_warnings(runs: int, error: float) -> list[str]:
    """A message if few `runs` carry a log evidence whose standard error is `error`."""
    if (effective := runs / (1 + runs * error**2)) > MIN_EFFECTIVE_RUNS:
        return []
    return [
        f"The evidence rests on about {effective:.0f} of {runs:,} runs, so it may be too low "
        "and its error too small. Ask for more runs."
    ]


def _worst_quantity(
    traces: Mapping[str, Floats], quantities: Mapping[str, Mixing]
) -> tuple[str | None, float]:
    """The quantity on which the chains disagree most, and by how much. None if none can tell."""
    scores = [(name, _disagreement(traces[name], quantities[name].rhat)) for name in traces]
    known = [(name, score) for name, score in scores if not math.isnan(score)]
    return max(known, key=lambda pair: pair[1]) if known else (None, math.nan)


def _disagreement(trace: Floats, rhat: float | None) -> float:
    """What is compared with a limit: R-hat, infinity for stuck chains, or NaN if nothing is known.

    Chains that are each stuck at their own value have no R-hat, and yet have not converged.
    """
    if rhat is not None and not math.isnan(rhat):
        return rhat
    varies = trace.shape[1] >= MIN_DRAWS and np.ptp(trace) > 0
    stuck = varies and np.ptp(_two_or_more(trace).mean(axis=1)) > np.std(trace)
    return math.inf if stuck else math.nan


def _describe(disagreement: float, chains: int) -> str:
    if math.isfinite(disagreement):
        return f"R-hat {disagreement:.2f}, where up to {RHAT_LIMIT} is good"
    stuck = "they are stuck at different values" if chains > 1 else "it sticks at each value"
    return f"R-hat is undefined, since {stuck}"


def _two_or_more(trace: Floats) -> Floats:
    """R-hat compares chains. The two halves of a single chain can still show that it drifts."""
    half = trace.shape[1] // 2
    return trace if len(trace) > 1 else trace[0, : 2 * half].reshape(2, half)


def rhat(trace: Floats) -> float:
    """The rank-normalized split R-hat of chains x draws: the larger of the bulk and folded ones."""
    halves = _halves(trace)
    found = []
    for values in (halves, np.abs(halves - np.median(halves))):
        within, pooled = _variances(_normal_scores(values))
        found.append(math.sqrt(pooled / within) if within > 1e-20 else math.nan)
    return max(found)


def ess(trace: Floats) -> float:
    """The bulk effective sample size of chains x draws."""
    scores = _normal_scores(_halves(trace))
    (within, pooled), draws = _variances(scores), scores.shape[1]
    if not pooled:
        return float(scores.size)
    spectrum = np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * draws)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2)[:, :draws].mean(axis=0) / draws
    correlation = np.append(1.0, 1 - (within - covariance[1:]) / pooled)
    # Geyer's initial monotone sequence: add pairs of lags while positive, and let none rise.
    pairs = correlation[: (draws - 1) // 2 * 2].reshape(-1, 2).sum(axis=1)
    count = int(np.append(pairs[:-1] <= 0, True).argmax())
    time = 2 * np.minimum.accumulate(pairs[:count]).sum() - 1 + max(correlation[2 * count], 0)
    return float(scores.size / max(time, 1 / math.log10(scores.size)))


def _halves(trace: Floats) -> Floats:
    half = trace.shape[1] // 2
    return np.concatenate([trace[:, :half], trace[:, -half:]])


def _normal_scores(values: Floats) -> Floats:
    from scipy.special import ndtri

    _, index, ties = np.unique(values.ravel(), return_inverse=True, return_counts=True)
    rank = ties.cumsum() - (ties - 1) / 2
    return np.asarray(ndtri((rank - 3 / 8) / (values.size + 1 / 4))[index].reshape(values.shape))


def _variances(chains: Floats) -> tuple[float, float]:
    """The variance within the chains, and the pooled variance, which adds that between them."""
    within, draws = float(chains.var(axis=1, ddof=1).mean()), chains.shape[1]
    return within, within * (draws - 1) / draws + float(chains.mean(axis=1).var(ddof=1))
