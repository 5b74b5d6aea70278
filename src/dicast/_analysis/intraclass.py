"""The intraclass correlations of scores, with raters and items both taken as random samples.

The variance components are Henderson's moment estimates, which for a full table are those of Shrout
and Fleiss. The intervals draw each mean square from its chi-squared distribution.

References:
    Shrout and Fleiss (1979). Intraclass correlations: uses in assessing rater reliability.
    Psychological Bulletin 86(2).
"""

import numpy as np

from dicast._data.findings import Interval
from dicast._data.posterior import INTERVAL
from dicast._data.scores import ScoreColumns

_DRAWS = 4000


def intraclass_correlations(rows: ScoreColumns) -> dict[str, Interval] | None:
    """ICC(2,1), ICC(2,k) and ICC(3,1). None if too few items have several raters."""
    new = (np.diff(rows.item, prepend=-1) != 0) | (np.diff(rows.rater, prepend=-1) != 0)
    cell, item, rater = np.cumsum(new) - 1, rows.item[new], rows.rater[new]
    y = np.bincount(cell, rows.value - rows.value.mean()) / np.bincount(cell)
    per_item, per_rater = np.bincount(item), np.bincount(rater)
    n, items, raters = len(y), len(per_item), len(per_rater)
    freedom = np.array([items - 1, raters - 1, n - items - raters + 1])
    if freedom.min() < 1 or not np.ptp(y):
        return None
    y = (y - y.mean()) / y.std()
    squares = [(np.bincount(x, y) ** 2 / np.bincount(x)).sum() for x in (item, rater)] + [y @ y]
    k_item, k_rater = per_item @ per_item / n, per_rater @ per_rater / n
    expected = [
        [n - k_item, items - k_rater, items - 1],
        [raters - k_item, n - k_rater, raters - 1],
        [n - k_item, n - k_rater, n - 1],
    ]
    parts = np.linalg.lstsq(np.array(expected), np.array(squares))[0].clip([-np.inf, -np.inf, 0])
    sizes = np.array([n - k_item, n - k_rater]) / freedom[:2]
    mean_squares = np.append(parts[2] + sizes * parts[:2], parts[2]).clip(1e-12)
    ratios = freedom / np.random.default_rng(0).chisquare(freedom, (_DRAWS, 3))
    draws = mean_squares * np.vstack([np.ones(3), ratios])  # the first row is the estimate
    noise, (between, leniency) = draws[:, 2], ((draws[:, :2] - draws[:, 2:]) / sizes).T
    errors = {
        "single": leniency + noise,
        "mean": (leniency + noise) * np.mean(1 / per_item),
        "consistency": noise,
    }
    found = {name: (between / (between + x).clip(1e-12)).clip(-1, 1) for name, x in errors.items()}
    return {
        name: Interval(float(x[0]), *np.quantile(x, INTERVAL).tolist()) for name, x in found.items()
    }
