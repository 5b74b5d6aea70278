"""`Result`, a finished fit of classes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import narwhals as nw

from dicast._analysis.cross_validation import left_out_gold
from dicast._analysis.findings import Findings, Validation, validation_items
from dicast._analysis.leaderboard import good_class
from dicast._analysis.scores import PointwiseScores
from dicast._analysis.verdict import judge
from dicast._api import study_tables, tables
from dicast._api.base_result import GroupedResult
from dicast._api.claims import Check, Claim, Selection, claimed_class
from dicast._api.decisions import Abstention, Plan, PlanOptions, abstain
from dicast._api.draws import to_arviz
from dicast._api.folders import CLASS_TABLES, STUDY_TABLES, Contents
from dicast._api.groups import Groups
from dicast._api.inputs import Inputs
from dicast._api.sharded_fits import self_contained
from dicast._api.tables import Frame, as_frame
from dicast._data.columns import UNKNOWN, Name
from dicast._data.posterior import LabelProbabilities
from dicast._data.ratings import Ratings
from dicast._data.report import Report, Verdict
from dicast._data.sharded import ShardedRatings
from dicast._engine.run import Run
from dicast._io import matching
from dicast._io.coding.attach import same_columns
from dicast._io.coding.gold import read_truth
from dicast._io.options import Layout, Repeats
from dicast._io.storage import StoredFit, write_fit
from dicast._io.stored_shards import StoredShards
from dicast._io.writers.tables import AnyTable
from dicast._utils.arrays import Floats
from dicast._utils.errors import DeferredWarnings, InputError, counted, quoted, require_between
from dicast.models._base.model import Model, Query
from dicast.models._fitting import item_priors
from dicast.models._predicting import predict_labels, predict_sharded
from dicast.models._priors.label_prior import leave_one_out_priors
from dicast.models._registry import make_model


class Result(GroupedResult):
    """What `dicast.fit` and `dicast.load` return. docs/results.md describes every column.

    Each table is computed when it is first read. Intervals are central 90% intervals.

    Example:
        >>> import dicast
        >>> dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority")
        <dicast.Result: majority, 2 items, 3 raters, 2 classes>
    """

    def __init__(self, fit: StoredFit, *, pandas: bool = False, threads: int | None = None) -> None:
        self._fit, self._pandas, self._threads = fit, pandas, threads

    @cached_property
    def labels(self) -> Frame:
        """A row for each item: its label, its confidence and its class probabilities.

        Example:
            >>> import dicast
            >>> dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority").labels.columns
            ['item', 'label', 'confidence', 'p_0', 'p_1']
        """
        ratings, posterior, _ = self._with_items
        return self._frame(tables.labels_table(ratings, posterior.labels))

    @cached_property
    def raters(self) -> Frame:
        """A row for each rater: their accuracy, and its difference from the typical rater's.

        Example:
            >>> import dicast
            >>> dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority").raters.columns[:6]
            ['rater', 'ratings', 'accuracy', 'accuracy_low', 'accuracy_high', 'difference']
        """
        return self._frame(study_tables.raters(self._findings))

    @cached_property
    def confusions(self) -> Frame:
        """A row for each rater, true class and answer: its probability, with an interval.

        Example:
            >>> import dicast
            >>> dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority").confusions.shape
            (12, 6)
        """
        return self._frame(tables.confusions_table(self._findings))

    @cached_property
    def class_shares(self) -> Frame:
        """A row for each class: its share of the items. For two rivals that is the win rate.

        Example:
            >>> import dicast
            >>> dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority").class_shares.columns
            ['class', 'share', 'share_low', 'share_high']
        """
        return self._frame(tables.shares_table(*self._fit[:2]))

    @cached_property
    def items(self) -> Frame | None:
        """A row for each item: its difficulty and the like. None for a model without them.

        Example:
            >>> import dicast
            >>> dicast.fit([[0, 0, 1], [1, 1, 1]], model="glad").items.height
            2
        """
        return self._frame(tables.items_table(*self._fit[:2]))

    @cached_property
    def latent_features(self) -> Frame | None:
        """A row for each item: its probability of each latent feature. Only idbcc has them.

        Example:
            >>> import dicast
            >>> dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority").latent_features is None
            True
        """
        return self._frame(tables.membership_table(*self._fit[:2]))

    @cached_property
    def rater_pairs(self) -> Frame | None:
        """A row for each two of the busiest raters: Cohen's kappa. None for a sharded fit.

        Example:
            >>> import dicast
            >>> dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority").rater_pairs["kappa"].to_list()
            [1.0, 0.0, 0.0]
        """
        return self._frame(study_tables.rater_pairs(self._findings))

    @cached_property
    def drift(self) -> Frame | None:
        """A row for each rater and period: their accuracy, and whether it changed. It needs times.

        Example:
            >>> import dicast
            >>> rows = [{"item": 1, "rater": name, "label": "x", "week": 3} for name in "ab"]
            >>> dicast.fit(rows, time="week", model="majority").drift["period"].to_list()
            [3, 3]
        """
        return self._frame(study_tables.drift(self._findings))

    @cached_property
    def rater_tags(self) -> Frame | None:
        """A row for each rater and tag: how well they find it. None without `tags`.

        Example:
            >>> import dicast
            >>> rows = [{"item": 1, "rater": name, "label": "red;big"} for name in "ab"]
            >>> dicast.fit(rows, tags=";", progress=False).rater_tags["tag"].to_list()
            ['big', 'red', 'big', 'red']
        """
        return self._frame(study_tables.rater_tags(self._findings))

    def to_arviz(self) -> Any:
        """The draws of the raters' parameters and the class shares, for ArviZ.

        Returns:
            An `InferenceData`, or from ArviZ 1 on a `DataTree`. docs/studies.md has the names.

        Example:
            >>> import dicast
            >>> draws = dicast.fit([[0, 0, 1], [1, 1, 1]]).to_arviz()  # doctest: +SKIP
        """
        return to_arviz(self._findings, self._fit.about.model)

    def predict(
        self,
        ratings: Any = None,
        *,
        features: Any = None,
        repeats: Repeats | None = None,
        progress: bool = False,
        **layout: Any,
    ) -> Frame:
        """Label new items from their ratings, their features or both, without refitting.

        Args:
            ratings: In any form that `fit` takes. An unseen rater is taken to be an average one.
            features: As for `fit`. They need a fit that had features.
            repeats: As for `fit`. The default is what the fit used.
            progress: Whether to show progress on standard error.
            **layout: As for `fit`.

        Returns:
            A frame with a row for each new item, and the columns of `labels`.

        Example:
            >>> import dicast
            >>> result = dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority")
            >>> result.predict([[1, 1, 0]])["label"].to_list()
            [1]
        """
        fitted, _, about = self._fit
        repeats = repeats or about.repeats
        inputs = Inputs(ratings, Layout.of(layout), fitted.classes, repeats, features=features)
        uses = "features" in self._model.takes and fitted.by_item.features is not None
        with DeferredWarnings() as warnings:
            new = inputs.read_new(fitted, warnings.append, progress=progress, uses_features=uses)
            known = matching.find_ids(map(str, new.raters), fitted.raters)
            if unseen := [name for name, at in zip(new.raters, known, strict=True) if at < 0]:
                warnings.append(
                    f"The fit has not seen {counted(len(unseen), 'rater')} "
                    f"({quoted(unseen)}), and takes such raters to be average."
                )
        new = replace(new, ordered=fitted.ordered)
        table = tables.labels_table(new, self._predict(new, progress=progress))
        given = features if ratings is None else ratings
        return as_frame(table, pandas=nw.dependencies.is_pandas_dataframe(given))

    def abstain(
        self, accuracy: float, *, truth: Any = None, encoding: str | None = None
    ) -> Abstention:
        """Accept as many labels as reach an accuracy, and pass on the rest.

        With random gold the accuracy is reached in 90% of draws of that gold, and a model other
        than `auto` is fitted three more times to see to it. Without, it is only an expectation.
        docs/abstain.md explains both.

        Args:
            accuracy: The share of the accepted labels that should be right.
            truth: Labels to check that on, in any form of `gold`. The default is the fit's gold.
            encoding: That of a `truth` file, as for `fit`.

        Returns:
            The frames `accepted` and `review`, which divide the rows of `labels` and add each
            item's `text`, its `votes` and an empty `decision`; the `promised`
            accuracy, and the accuracy `realised` on so many `checked` items. The attribute
            `guaranteed` tells a bound from an expectation, and `gold_needed` is the least random
            gold that could show the accuracy, if the fit has some but too little.

        Example:
            >>> import dicast
            >>> result = dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority")
            >>> result.abstain(0.9).review["item"].to_list()
            [0]
        """
        require_between("accuracy", accuracy, 0, 1)
        scores = None if truth is None else self._score(truth, encoding)
        return abstain(self._with_items, accuracy, scores, lambda: self._left_out_gold, self._frame)

    def next(
        self,
        count: int = 100,
        *,
        raters: Iterable[Name] | None = None,
        per_rater: int | None = None,
        random_gold: int | None = None,
        disputed: int = 10,
        leader_gold: int | None = None,
        seed: int = 0,
    ) -> Plan:
        """Say which ratings and which gold labels to get next. docs/next.md explains how.

        Args:
            count: How many ratings to ask for.
            raters: Who can be asked, unseen raters too. The default is all the fit's raters.
            per_rater: The most ratings to ask of one rater.
            random_gold: How many random items to suggest for `gold`.
            disputed: How many disputed items to suggest for `selected_gold`.
            leader_gold: With groups, how many items to suggest whose gold would best separate the
                leaders. The default is 30.
            seed: The same seed gives the same plan.

        Returns:
            The frames `ratings` (item, rater and gain, the best first), `random_gold` and
            `disputed` (item, and a label to fill in). With groups, the attribute `leader_gold` is
            one more such frame.

        Example:
            >>> import dicast
            >>> result = dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority")
            >>> result.next(1, raters=[3]).ratings.select("item", "rater").rows()
            [(0, 3)]
        """
        from dicast._api.planning import plan  # it needs Numba

        options = PlanOptions(count, raters, per_rater, random_gold, disputed, seed)
        with DeferredWarnings() as warnings:
            found = plan(self._fit, options, warnings.append)
        planned = Plan._make(map(self._frame, found))
        if self._groups is not None:
            ratings = self._fit.ratings
            chosen = self._groups.gold_for_leaders(ratings.gold == UNKNOWN, leader_gold, seed)
            planned.leader_gold = self._frame(chosen)
        return planned

    def check(
        self,
        *,
        class_: Name | None = None,
        where: Selection | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
        better_than: Selection | None = None,
    ) -> Check:
        """Say whether the 90% interval of a class's share bears out one claim.

        Args:
            class_: The class. It may be left out if one plainly means success, such as "pass".
            where: The groups that the claim is about, as {"system": "new"} or "system=new". The
                default is all items.
            at_least: Claims that the share is at least this.
            at_most: Claims that the share is at most this.
            better_than: Claims that the share is higher than in this group, named as for `where`.

        Returns:
            A value that is true if the claim holds, and prints as one line. It has the fields
            `holds`, `estimate`, `low`, `high` and `verdict`.

        Example:
            >>> import dicast
            >>> result = dicast.fit([["pass"] * 3] * 90 + [["fail"] * 3] * 10, model="majority")
            >>> bool(result.check(at_least=0.7)), bool(result.check(at_least=0.95))
            (True, False)
        """
        claim, (ratings, posterior, _) = Claim(where, at_least, at_most, better_than), self._fit
        claim.validate(0, 1)
        code = claimed_class(ratings.classes, class_)
        overall = tables.shares_table(ratings, posterior).row(code)[1:]
        figure, whose = claim.of_groups(self._groups, code, overall)
        calibrated = self._groups is not None or posterior.gold_check is not None
        subject = f"the share of {quoted([ratings.classes[code]])}{whose}"
        return claim.judge(subject, figure, gold=calibrated and len(ratings.random_gold) > 0)

    def __repr__(self) -> str:
        sizes = map(counted, self._fit.ratings.shape, ("item", "rater", "class"))
        return f"<dicast.Result: {self._fit.about.model}, {', '.join(sizes)}>"

    def __getstate__(self) -> dict[str, Any]:
        if self._shards is None:
            return vars(self)
        return vars(Result(self._with_items, pandas=self._pandas, threads=self._threads))

    @property
    def _shards(self) -> StoredShards | None:
        shards = getattr(self._fit.ratings, "shards", None)
        return shards if isinstance(shards, StoredShards) else None

    @cached_property
    def _with_items(self) -> StoredFit:
        """For what needs every item, which a sharded fit has left in its files."""
        return self_contained(self._fit)

    def _store_alone(self, path: Path) -> None:
        write_fit(path, self._with_items)

    def _contents(self) -> Contents:
        store, shards = partial(write_fit, fit=self._fit), self._shards
        copy = None if shards is None else shards.copy_to
        return Contents(self._tables, store, len(self._fit.ratings), self._findings.threads, copy)

    def _labels_table(self) -> AnyTable:
        if self._shards is not None and self._shards.labels is not None:
            return self._shards.labels
        ratings, posterior, _ = self._with_items
        return tables.labels_table(ratings, posterior.labels)

    def _tables(self) -> dict[str, AnyTable | None]:
        ratings, posterior, _ = self._fit
        frames = (
            self._labels_table(),
            study_tables.raters(self._findings),
            tables.confusions_table(self._findings),
            tables.items_table(ratings, posterior),
            tables.membership_table(ratings, posterior),
        )
        own = dict(zip(CLASS_TABLES, frames, strict=True))
        own |= {name: getattr(study_tables, name)(self._findings) for name in STUDY_TABLES}
        return own | (self._groups.tables() if self._groups else {})

    def _summarize(self) -> dict[str, Any]:
        own = tables.summary(self._findings, self._fit.about) | study_tables.summary(self._findings)
        return own | ({"groups": self._groups.summary()} if self._groups else {})

    def _report(self) -> Report:
        standings = self._groups.standings() if self._groups else None
        found, gold = self._findings, self._gold_validation
        return found.to_report(self._summary, self._verdict, standings, gold)

    def _find_groups(self) -> Groups | None:
        ratings, posterior, _ = self._fit
        found, classes = (posterior.groups, posterior.rater_groups), ratings.classes
        return Groups.of(ratings, found, ratings.random_gold, classes, good_class(classes))

    def _score(self, truth: Any, encoding: str | None = None) -> PointwiseScores:
        """The labels against a `truth`, leaving out the items that the fit had as gold."""
        ratings, posterior, _ = self._with_items
        with DeferredWarnings() as warnings:
            known = read_truth(ratings, truth, warnings.append, encoding)
        return PointwiseScores.of_ranked(posterior.labels, len(ratings.classes), known)

    def _predict(
        self, new: Ratings | ShardedRatings, *, progress: bool, prior: Floats | None = None
    ) -> LabelProbabilities:
        """A `prior` is for fitted items, whose own ratings must not count twice."""
        fitted, posterior, about = self._fit
        known = matching.find_ids(map(str, new.raters), fitted.raters)
        if isinstance(new, ShardedRatings):
            return predict_sharded(self._model, posterior, new, known, fitted.per_class, about.seed)
        if not same_columns(new, fitted):
            new = replace(new.with_item_columns(features=None), feature_columns=None)
        prior = item_priors(fitted, posterior, new) if prior is None else prior
        query, run = Query(new, known, prior=prior), Run(about.seed, progress=progress)
        return predict_labels(self._model, posterior, query, fitted.per_class, run)

    @cached_property
    def _model(self) -> Model:
        return make_model(self._fit.about.model, self._fit.about.settings)

    @cached_property
    def _findings(self) -> Findings:
        ratings, posterior, about = self._fit
        positive = None if about.positive is None else ratings.classes.index(about.positive)
        return Findings(ratings, posterior, self._threads, positive)

    @cached_property
    def _verdict(self) -> Verdict:
        return judge(self._findings, self._gold_validation)

    @cached_property
    def _left_out_gold(self) -> Validation | None:
        """The random gold as fits predict it that never saw it, or the nearest that can be had."""
        ratings, posterior, about = self._fit
        checked = posterior.gold_check is not None and len(posterior.gold_check.right)
        if not checked and isinstance(ratings, Ratings):
            chains = (
                None if self._findings.optimized else len(next(iter(posterior.traces.values())))
            )
            run = Run(about.seed, chains, about.sweeps or None, threads=self._threads)
            with suppress(InputError):  # the model may be one that is not available here
                return Validation(*left_out_gold(self._model, ratings, run))
        return self._gold_validation

    @cached_property
    def _gold_validation(self) -> Validation | None:
        """The fit's own check on gold, or else its predictions with the gold labels hidden."""
        ratings, posterior, _ = self._fit
        if (check := posterior.gold_check) is not None and len(check.right):
            return Validation(check.confidence, check.right)
        if not len(items := validation_items(ratings, posterior)):
            return None
        known, priors = ratings.take_items(items), leave_one_out_priors(posterior)
        try:
            prior = None if priors is None else priors[items]
            labels = self._predict(known.without_gold(), progress=False, prior=prior)
        except InputError:
            return None
        right, random = labels.classes[:, 0] == known.gold, len(ratings.random_gold) > 0
        return Validation(labels.probabilities[:, 0], right, random, left_out=False)
