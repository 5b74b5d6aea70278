"""Gathers idBCC's draws as the chains run, and makes the posterior of them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dicast import diagnostics
from dicast.engine.chain import Schedule, State
from dicast.models.idbcc import matching
from dicast.models.idbcc.likelihood import confusions_of
from dicast.models.idbcc.prediction import Draw, pack
from dicast.models.idbcc.state import Features, Items, Raters, columns_of
from dicast.posterior import Estimate, LabelProbabilities, Posterior
from dicast.ratings import Ratings

_SUMMARISED_DRAWS = 400  # over all chains, for raters' accuracy and for the features
_STORED_DRAWS = 40  # over all chains, for prediction
_STORED_ENTRIES = 2**22  # in those draws' baselines; each chain stores one draw regardless


def _spaced(kept: int, count: int) -> set[int]:
    """About `count` of `range(kept)`, evenly spaced back from the last, and at least that one."""
    return set(np.linspace(kept - 1, 0, max(count, 1)).astype(int).tolist())


class Recorder:
    """One chain's record. Labels use every sweep, and costlier summaries a thinned few."""

    def __init__(self, ratings: Ratings, schedule: Schedule) -> None:
        items, raters, classes = ratings.shape
        stored = min(_STORED_DRAWS, _STORED_ENTRIES // (raters * classes**2))
        self._summarise_at = _spaced(schedule.kept, _SUMMARISED_DRAWS // schedule.chains)
        self._store_at = _spaced(schedule.kept, stored // schedule.chains)
        self._rater_weights = ratings.per_rater / len(ratings)
        self.sweeps = 0
        self.label_sum = np.zeros((items, classes))
        self.traces: dict[str, list[float]] = defaultdict(list)
        self.accuracy: list[np.ndarray] = []
        self.tracks: list[matching.Track] = []
        self.draws: list[Draw] = []

    def record(self, state: State[Raters, Items]) -> None:
        raters, features = state.raters, state.raters.settled_features()
        # Probabilities, not the labels drawn from them: less noise, and no zeros.
        self.label_sum += np.concatenate([items.label_probabilities for items in state.items])
        self.traces["log_likelihood"].append(raters.log_likelihood)
        self.traces["mean_rater_accuracy"].append((raters.accuracy * self._rater_weights).sum())
        self.traces["number_of_features"].append(len(features.size))
        self.traces["features_per_item"].append(features.size.sum() / len(self.label_sum))
        if self.sweeps in self._summarise_at:
            self.accuracy.append(raters.accuracy.astype(np.float32))
            matching.merge(self.tracks, self._sightings(state, features))
        if self.sweeps in self._store_at:
            self.draws.append(Draw.of(raters.baseline.logits(), features, raters.label_prior))
        self.sweeps += 1

    def _sightings(self, state: State[Raters, Items], features: Features) -> list[matching.Track]:
        membership = np.concatenate(
            [
                columns_of(items.membership_probabilities, items.serial, features.serial)
                for items in state.items
            ]
        )
        items, classes = self.label_sum.shape
        labels = np.concatenate([block.labels for block in state.items])
        weights = self._rater_weights, np.bincount(labels, minlength=classes) / items
        shares = features.size / items
        # A feature is judged on an item that is average in the other features.
        average = state.raters.baseline.logits() + np.einsum(
            "k,kmtj->mtj", shares, features.effects
        )
        sightings = []
        for index, (share, effects) in enumerate(zip(shares, features.effects, strict=True)):
            if min(share, 1 - share) * items >= matching.LEAST_ITEMS:
                without = average - share * effects
                change = confusions_of(without + effects) - confusions_of(without)
                positive = bool(features.positive[index])
                sightings.append(
                    matching.Track.seen(positive, membership[:, index], share, change, weights)
                )
        return sightings


def combine(records: Sequence[Recorder], ratings: Ratings) -> Posterior:
    by_chain = [record.label_sum / record.sweeps for record in records]
    traces = {
        name: np.array([record.traces[name] for record in records], np.float64)
        for name in records[0].traces
    }
    accuracy = np.array([draw for record in records for draw in record.accuracy])
    tracks: list[matching.Track] = []
    for record in records:
        matching.merge(tracks, record.tracks)
    return Posterior(
        labels=LabelProbabilities.of(np.mean(by_chain, axis=0), ratings.per_class),
        accuracy=Estimate.of(accuracy),
        parameters=pack([draw for record in records for draw in record.draws]),
        traces=traces,
        convergence=diagnostics.assess(traces, by_chain),
        features=matching.describe(tracks, len(accuracy), ratings.shape),
    )
