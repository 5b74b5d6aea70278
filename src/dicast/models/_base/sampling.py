"""The base of the models that are fitted by MCMC, and the recorder of their draws."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np

from dicast._data.posterior import (
    CONFUSION_AXES,
    MOST_DRAWN,
    Estimate,
    LabelProbabilities,
    Posterior,
    Variable,
    kept_draws,
)
from dicast._data.ratings import PartitionedRatings
from dicast._engine import diagnostics
from dicast._engine.chain import Chain, Schedule, State, sample
from dicast._engine.run import Run
from dicast._engine.threads import in_background
from dicast._utils.arrays import Floats
from dicast._utils.errors import require_between, require_choice
from dicast._utils.partitions import map_partitions, reduce_partitions, unzip
from dicast.models._base.model import PartitionedModel
from dicast.models._priors.label_prior import (
    ClassShares,
    LabelPrior,
    MomentSums,
    has_gp,
    learns_from_features,
    mean_moments,
    observed_items,
)

_SUMMARISED_DRAWS = 400  # over all chains; the intervals come from these
_STORED_DRAWS = 40  # over all chains; `predict` averages over these
_STORED_ENTRIES = 2**22  # in those draws; each chain stores one draw regardless


def _evenly_spaced(kept: int, count: int) -> set[int]:
    """About `count` of `range(kept)`, evenly spaced back from the last, and at least that one."""
    return set(np.linspace(kept - 1, 0, max(count, 1)).astype(int).tolist())


class Recorder(ABC):
    """Accumulates one chain's draws. Labels use every sweep, and costlier summaries a thinned few.

    The raters' state must have `log_likelihood`, `accuracy` and `label_prior`, and the items' state
    `labels` and `label_probabilities`.
    """

    unjudged: ClassVar[frozenset[str]] = frozenset()
    """The traces that are reported, but have no part in the verdict on convergence."""

    def __init__(self, ratings: PartitionedRatings, schedule: Schedule, entries: int) -> None:
        """`entries` is about how many numbers a stored draw has."""
        stored = min(_STORED_DRAWS, _STORED_ENTRIES // entries)
        self._summarise_at = _evenly_spaced(schedule.kept, _SUMMARISED_DRAWS // schedule.chains)
        self._store_at = _evenly_spaced(schedule.kept, stored // schedule.chains)
        self.shape, self.per_class = ratings.shape, ratings.per_class
        self.few_raters = diagnostics.has_few_raters(ratings)
        self.rater_names = ratings.raters
        self.rater_weights = ratings.per_rater / len(ratings)
        self.sweeps = 0
        self.label_sums: Sequence[Floats] = []  # one for each block, kept where the block is
        self.traces: dict[str, list[float]] = defaultdict(list)
        self.summaries: list[dict[str, Variable]] = []
        self.draws: list[dict[str, Variable]] = []
        self.gp_moments = MomentSums(schedule.kept)

    def monitor(self, state: State[Any, Any]) -> dict[str, float]:
        """Further scalars to trace in every sweep, for the convergence diagnostics."""
        return {}

    def summarise(self, state: State[Any, Any]) -> dict[str, Variable]:
        """Further quantities of raters or items, to be reported with intervals."""
        return {}

    @abstractmethod
    def store(self, state: State[Any, Any]) -> dict[str, Variable]:
        """What `predict` needs of a draw. The first axis is the one along which draws line up."""

    def record(self, state: State[Any, Any]) -> None:
        accuracy = state.raters.accuracy
        # Averaging the conditional probabilities (Rao-Blackwellization) lowers the noise.
        self.label_sums = map_partitions(
            _add_labels, state.items, self.label_sums or [0.0] * len(state.items)
        )
        self.traces["log_likelihood"].append(state.raters.log_likelihood)
        self.traces["mean_rater_accuracy"].append((accuracy * self.rater_weights).sum())
        for name, value in self.monitor(state).items():
            self.traces[name].append(value)
        if self.sweeps in self._summarise_at:
            summary = {
                "accuracy": Variable(("rater",), accuracy),
                "share": Variable(("class",), self.class_shares(state)),
            }
            summary |= self.summarise(state)
            logs = getattr(state.raters, "log_confusion", None)
            if logs is not None and logs.size * _SUMMARISED_DRAWS <= MOST_DRAWN:
                summary["confusion"] = Variable(CONFUSION_AXES, np.exp(logs))
            self.summaries.append({name: value.single() for name, value in summary.items()})
        if self.sweeps in self._store_at:
            self.draws.append(self.store(state))
        self.gp_moments.add(state.raters.label_prior, self.sweeps)
        self.sweeps += 1

    def class_shares(self, state: State[Any, Any]) -> Floats:
        """The share of each class among the labels of this draw."""
        return (
            reduce_partitions(map_partitions(partial(_count_labels, self.shape[2]), state.items))
            / self.shape[0]
        )

    @classmethod
    def mean_labels(cls, records: Sequence[Self]) -> tuple[Sequence[Floats], int]:
        """Each block's mean label probabilities, and how many items the chains disagree on."""
        sums = (record.label_sums for record in records)
        means, disputed = unzip(
            map_partitions(partial(_mean_over_chains, records[0].sweeps), *sums)
        )
        return means, reduce_partitions(disputed)

    @classmethod
    def combine(cls, records: Sequence[Self]) -> Posterior:
        means, disputed = cls.mean_labels(records)
        ranked = map_partitions(
            partial(LabelProbabilities.of, popularity=records[0].per_class), means
        )
        return cls.posterior(records, LabelProbabilities.joined(ranked), disputed)

    @classmethod
    def posterior(
        cls, records: Sequence[Self], labels: LabelProbabilities, disputed: int
    ) -> Posterior:
        first = records[0]
        traces = {
            name: np.array([record.traces[name] for record in records], np.float64)
            for name in first.traces
        }
        drawn = {
            name: Variable(axes, np.array([[x[name].values for x in y.summaries] for y in records]))
            for name, (axes, _) in first.summaries[0].items()
        }
        reported = {
            name: Estimate.of(np.concatenate(values)).along(axes)
            for name, (axes, values) in drawn.items()
            if axes != CONFUSION_AXES
        }
        draws = [draw for record in records for draw in record.draws]
        return Posterior(
            labels=labels,
            accuracy=Estimate(*reported.pop("accuracy").values),
            class_shares=Estimate(*reported.pop("share").values),
            parameters={
                name: Variable(axes, np.concatenate([draw[name].values for draw in draws]))
                for name, (axes, _) in draws[0].items()
            }
            | mean_moments([record.gp_moments for record in records]),
            traces=traces,
            convergence=diagnostics.assess(
                traces, disputed, first.shape[0], few_raters=first.few_raters, unjudged=cls.unjudged
            ),
            reported=reported,
            draws=kept_draws(drawn),
        )


def label_prior_for(ratings: PartitionedRatings, *, learned: bool = True) -> LabelPrior:
    """The Gaussian process prior if the items have features, and otherwise the class shares."""
    shares = ClassShares(len(ratings.classes), learned)
    if ratings.by_item.features is None or not learns_from_features(ratings):
        return shares
    # Imported late, because SciPy is slow to import.
    from dicast.models._priors.feature_prior import FeaturePrior, GPInputs

    return FeaturePrior(
        shares, GPInputs.of(ratings), ratings.by_item.features, observed_items(ratings)
    )


def _add_labels(items: Any, before: Floats | float) -> Floats:
    return np.asarray(before + items.label_probabilities)


def _count_labels(classes: int, items: Any) -> Floats:
    return np.bincount(items.labels, minlength=classes).astype(np.float64)


def _mean_over_chains(sweeps: int, *sums: Floats) -> tuple[Floats, int]:
    by_chain = [part / sweeps for part in sums]
    return np.mean(by_chain, axis=0), diagnostics.count_disputed(by_chain)


def one_draw(values: np.ndarray, *axes: str) -> Variable:
    return Variable(("stored_draw", *axes), values[None])


@dataclass(frozen=True, kw_only=True)
class SampledModel(PartitionedModel):
    """A model that is fitted by Markov chain Monte Carlo, by default with four chains.

    Args:
        class_shares: "learned" under a flat Dirichlet prior, or "equal".
        warmup: The share of each chain's sweeps that is discarded.

    Example:
        >>> from dicast.models import IRT1, base
        >>> isinstance(IRT1(warmup=0.5), base.SampledModel)
        True
    """

    length: ClassVar[int] = 1000
    recorder: ClassVar[type[Recorder]]

    class_shares: Literal["learned", "equal"] = "learned"
    warmup: float = 0.4

    def __post_init__(self) -> None:
        require_choice("class_shares", self.class_shares, ("learned", "equal"))
        require_between("warmup", self.warmup, 0, 0.99)

    def sweeps(self, run: Run) -> int:
        return self._schedule(run).sweeps

    def fit(self, ratings: PartitionedRatings, run: Run) -> Posterior:
        schedule = self._schedule(run)
        _, raters, classes = ratings.shape
        entries = max(self._confusion_entries(raters, classes), raters * classes)
        recorder = partial(self.recorder, ratings, schedule, entries)
        records = sample(self._sampler(ratings), ratings.blocks, run, schedule, recorder)
        posterior = self.recorder.combine(records)
        if not has_gp(posterior):
            return posterior
        from dicast.models._priors import feature_prior

        posterior = in_background(partial(feature_prior.with_item_priors, ratings, posterior), run)
        return feature_prior.with_unrated_labelled(ratings, posterior)

    @abstractmethod
    def _sampler(self, ratings: PartitionedRatings) -> Chain[Any, Any, Any]: ...

    def _schedule(self, run: Run) -> Schedule:
        return Schedule.of(run, 4, self.length, self.warmup)

    def _label_prior(self, ratings: PartitionedRatings) -> LabelPrior:
        learned = self.class_shares == "learned"
        if "features" not in self.takes:
            return ClassShares(len(ratings.classes), learned)
        return label_prior_for(ratings, learned=learned)
