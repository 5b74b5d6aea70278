"""Scores a result against a truth file, which the fit itself never sees."""

from typing import Any

import numpy as np

from dicast.api.notices import Notices
from dicast.api.result import Result
from dicast.evaluate.scores import Scores, score
from dicast.io.read import add_gold
from dicast.ratings import UNKNOWN


def score_result(result: Result, truth: Any) -> Scores:
    """Scores over the items that have a truth and were not given to the fit as gold."""
    ratings, posterior, _ = result._fit
    with Notices() as notices:
        known = add_gold(ratings, truth, notices.add)
    codes = {str(name): code for code, name in enumerate(known.classes)}
    columns = [codes[str(name)] for name in ratings.classes]
    probabilities = np.zeros((len(ratings.items), len(known.classes)))
    probabilities[:, columns] = posterior.labels.dense(len(columns))
    return score(probabilities, np.where(ratings.gold == UNKNOWN, known.gold, UNKNOWN))
