"""The methods that follow from `fit`."""

from abc import ABC, abstractmethod
from typing import Self

import pandas as pd


class Aggregator(ABC):
    labels_: pd.Series

    @abstractmethod
    def fit(self, data: pd.DataFrame) -> Self:
        """Learn from `data`, which has the columns task, worker and label."""

    def fit_predict(self, data: pd.DataFrame) -> pd.Series:
        """Fit, and return each task's label."""
        return self.fit(data).labels_


class Probabilistic(Aggregator):
    probas_: pd.DataFrame

    def fit_predict_proba(self, data: pd.DataFrame) -> pd.DataFrame:
        """Fit, and return each task's probability of each label."""
        return self.fit(data).probas_
