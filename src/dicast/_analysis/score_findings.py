"""Finds the raters and items of a fit of scores that deserve attention."""

import numpy as np

from dicast._data.report import EstimateRow
from dicast._data.scores import ScoreEstimates, Scores
from dicast.models._scores.lines import weighted_median

_FEWEST_SCORES, _MANY_OUTLIERS = 10, 0.05
_FAR = 0.75  # an offset from the typical rater's, in standard deviations of the items' scores
_RATERS, _ITEMS = 200, 50


def rater_problems(scores: Scores, found: ScoreEstimates) -> list[str | None]:
    """What is clearly wrong with each rater, if anything."""
    count, (correlation, _, most) = scores.per_rater, found.correlation
    problems: list[str | None] = [None] * len(count)
    if np.isnan(correlation).any():
        return problems
    _, low, high = found.offset - weighted_median(found.offset[0], count)
    far = _FAR * np.hypot(found.score[0].std(), weighted_median(found.noise[0], count))
    reasons = {
        "scores much higher than the others": low > far,
        "scores much lower than the others": high < -far,
        "has many outliers": found.outliers > np.maximum(_MANY_OUTLIERS * count, 2),
        "hardly follows the scores": most < weighted_median(correlation, count) / 2,
        "scores the wrong way round": (most < 0) & (correlation < -0.25),
    }
    for reason, holds in reasons.items():
        for rater in np.flatnonzero(holds & (count >= _FEWEST_SCORES)):
            problems[rater] = reason
    return problems


def rater_rows(scores: Scores, found: ScoreEstimates) -> list[EstimateRow]:
    """The problems and the busiest raters, from the highest correlation down."""
    problems, count = rater_problems(scores, found), scores.per_rater
    shown = np.lexsort(np.array([-count, [problem is None for problem in problems]]))[:_RATERS]
    parts = np.array([found.offset, found.slope, found.noise, found.correlation])
    return [
        EstimateRow(scores.raters[at], count[at], parts[:, :, at].tolist(), problems[at] or "")
        for at in shown[np.argsort(-found.correlation[0, shown], kind="stable")]
    ]


def disputed_items(scores: Scores, found: ScoreEstimates) -> list[EstimateRow]:
    """The items whose scores lie furthest apart. Their range is the second figure."""
    first = np.flatnonzero(np.diff(scores.by_score.item, prepend=-1))
    low, high = (ends.reduceat(scores.by_score.value, first) for ends in (np.minimum, np.maximum))
    count, texts = np.diff(first, append=len(scores)), scores.by_item.text
    return [
        EstimateRow(
            scores.items[at],
            count[at],
            [found.score[:, at].tolist(), [high[at] - low[at], low[at], high[at]]],
            texts[at] if texts else "",
        )
        for at in np.argsort(low - high, kind="stable")[:_ITEMS]
        if high[at] > low[at]
    ]
