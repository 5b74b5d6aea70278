"""A finished fit."""

import copy
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from dicast.api import tables
from dicast.api.abstention import Abstention, abstain
from dicast.api.notices import Notices
from dicast.api.planning import Plan, Wishes, plan
from dicast.engine.run import Run
from dicast.errors import InputError, counted, quoted, require_between
from dicast.io import spelling
from dicast.io.csv_writer import to_csv
from dicast.io.folder import check_folder, staging, write_folder
from dicast.io.gold import read_truth
from dicast.io.read import Repeats, read_ratings
from dicast.models.parts.prediction import Query
from dicast.models.registry import make_model
from dicast.numerics.arrays import Floats
from dicast.posterior import LabelProbabilities
from dicast.ratings import UNKNOWN, Name, Ratings
from dicast.storage import StoredFit, read_fit, write_fit

Frame = Any
"""A pandas frame where the ratings came as one, and a Polars frame otherwise."""

FIT_FILE, SUMMARY_FILE = "fit.nc", "summary.json"
FILES = ("labels.csv", "raters.csv", "confusions.csv", "items.csv", "latent_features.csv", FIT_FILE)


class Result:
    """What `dicast.fit` and `dicast.load` return. docs/results.md describes every column."""

    def __init__(self, fit: StoredFit, *, pandas: bool = False) -> None:
        self._fit, self._pandas = fit, pandas

    @cached_property
    def labels(self) -> Frame:
        """Each item's label, its confidence and its class probabilities."""
        return as_frame(self._labels(), pandas=self._pandas)

    @cached_property
    def raters(self) -> Frame:
        """Each rater's accuracy with a 90% interval, and what the model adds."""
        return as_frame(self._raters(), pandas=self._pandas)

    @cached_property
    def confusions(self) -> Frame:
        """Each rater's probability of each answer for each true class, with a 90% interval."""
        return as_frame(self._confusions(), pandas=self._pandas)

    @cached_property
    def class_shares(self) -> Frame:
        """Each class's share of the items, with a 90% interval. Of two rivals, the win rate."""
        return as_frame(tables.shares_table(*self._fit[:2]), pandas=self._pandas)

    @cached_property
    def items(self) -> Frame | None:
        """Each item's difficulty and the like; None for a model without such parameters."""
        table = self._items()
        return None if table is None else as_frame(table, pandas=self._pandas)

    @cached_property
    def latent_features(self) -> Frame | None:
        """Each item's probability of each latent feature; None for a model without them."""
        table = self._latent_features()
        return None if table is None else as_frame(table, pandas=self._pandas)

    @property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json: settings, counts, convergence, features and warnings."""
        ratings, posterior, about = self._fit
        summary = copy.deepcopy(dict(about))
        summary["counts"] = {
            "ratings": len(ratings),
            **dict(zip(("items", "raters", "classes"), ratings.shape, strict=True)),
            "gold": int(np.count_nonzero(ratings.gold != UNKNOWN)),
        }
        summary["classes"] = list(ratings.classes)
        summary["ordinal"] = ratings.ordered
        summary["class_shares"] = tables.shares_table(ratings, posterior).to_dicts()
        summary["convergence"] = None
        if (found := posterior.convergence) is not None:
            chains, draws = next(iter(posterior.traces.values())).shape
            summary["convergence"] = {
                "converged": found.converged,
                "chains": chains,
                "draws": draws,
                "disputed_share": found.disputed_share,
                "quantities": {name: pair._asdict() for name, pair in found.quantities.items()},
            }
        if posterior.features is not None:
            summary["latent_features"] = tables.describe_features(ratings, posterior.features)
        return summary | copy.deepcopy(dict(posterior.findings))

    def predict(
        self, ratings: Any, *, repeats: Repeats | None = None, progress: bool = False
    ) -> Frame:
        """Label new items from their `ratings` without refitting; the columns are as in `labels`.

        A rater who was not in the fit is taken to be an average one.
        """
        fitted, _, about = self._fit
        with Notices() as notices:
            new = read_ratings(ratings, notices.add, fitted.classes, repeats or about["repeats"])
            known = spelling.find_ids(map(str, new.raters), fitted.raters)
            if strangers := [name for name, at in zip(new.raters, known, strict=True) if at < 0]:
                notices.add(
                    f"The fit has not seen {counted(len(strangers), 'rater')} "
                    f"({quoted(strangers)}), and takes such raters to be average."
                )
        new = replace(new, ordered=fitted.ordered)
        probabilities = self._predict(new, progress=progress)
        table = tables.labels_table(new, LabelProbabilities.of(probabilities, fitted.per_class))
        return as_frame(table, pandas=nw.dependencies.is_pandas_dataframe(ratings))

    def abstain(self, accuracy: float, *, truth: Any = None) -> Abstention:
        """Accept as many labels as can be expected to reach `accuracy`, and pass on the rest.

        Returns the frames `accepted` and `review`, the `promised` accuracy, and the one `realised`
        on `checked` items: those in `truth`, which takes the forms of gold, or else the fit's gold.
        """
        require_between("accuracy", accuracy, 0, 1)
        with Notices() as notices:
            known = None if truth is None else read_truth(self._fit.ratings, truth, notices.add)
        split = abstain(self._fit, accuracy, known)
        return split._replace(
            accepted=as_frame(split.accepted, pandas=self._pandas),
            review=as_frame(split.review, pandas=self._pandas),
        )

    def next(
        self,
        count: int = 100,
        *,
        raters: Iterable[Name] | None = None,
        per_rater: int | None = None,
        random_gold: int | None = None,
        disputed: int = 10,
        seed: int = 0,
    ) -> Plan:
        """What to buy next, as the frames `ratings`, `random_gold` and `disputed`.

        `ratings` has the `count` best to ask of `raters`, at most `per_rater` of each. The other
        two list so many items to label for `gold` and for `selected_gold`. See docs/next.md.
        """
        wishes = Wishes(count, raters, per_rater, random_gold, disputed, seed)
        with Notices() as notices:
            found = plan(self._fit, wishes, notices.add)
        return Plan._make(as_frame(table, pandas=self._pandas) for table in found)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store the fit, completely or not at all, so that `dicast.load(path)` opens it.

        A name with an extension, such as `fit.nc`, becomes that one file. A folder, or a name
        without an extension, gets all that `dicast fit --out` writes.
        """
        path = Path(path).expanduser()
        if path.is_dir() or not path.suffix:
            write_result(self, path)
            return
        if path.exists():
            try:
                read_fit(path)
            except InputError:
                raise InputError(
                    f"{str(path)!r} exists and is not a dicast fit. Choose another name."
                ) from None
        path.parent.mkdir(parents=True, exist_ok=True)
        with staging(path.parent) as stage:
            write_fit(stage / FIT_FILE, self._fit)
            (stage / FIT_FILE).replace(path)

    def __repr__(self) -> str:
        sizes = map(counted, self._fit.ratings.shape, ("item", "rater", "class"))
        return f"<dicast.Result: {self._fit.about['model']}, {', '.join(sizes)}>"

    def _predict(self, new: Ratings, *, progress: bool) -> Floats:
        fitted, posterior, about = self._fit
        query = Query(new, spelling.find_ids(map(str, new.raters), fitted.raters))
        model = make_model(about["model"], about["settings"])
        return model.predict(posterior, query, Run(about["seed"], progress=progress)).labels

    def _labels(self) -> pl.DataFrame:
        return tables.labels_table(self._fit.ratings, self._fit.posterior.labels)

    def _raters(self) -> pl.DataFrame:
        return tables.raters_table(self._fit.ratings, self._fit.posterior)

    def _confusions(self) -> pl.DataFrame:
        return tables.confusions_table(self._fit.ratings, self._fit.posterior)

    def _items(self) -> pl.DataFrame | None:
        return tables.items_table(self._fit.ratings, self._fit.posterior)

    def _latent_features(self) -> pl.DataFrame | None:
        features = self._fit.posterior.features
        return None if features is None else tables.membership_table(self._fit.ratings, features)


def check_result_folder(folder: Path, inputs: Sequence[Path] = ()) -> None:
    """Refuse now, before a long fit, a folder that `write_result` would refuse."""
    check_folder(folder, FILES, SUMMARY_FILE, inputs)


def write_result(result: Result, folder: Path) -> None:
    frames = (
        result._labels(),
        result._raters(),
        result._confusions(),
        result._items(),
        result._latent_features(),
    )
    texts = [None if frame is None else to_csv(frame) for frame in frames]
    contents: Sequence[Any] = [*texts, partial(write_fit, fit=result._fit)]
    write_folder(folder, dict(zip(FILES, contents, strict=True)), SUMMARY_FILE, result.summary)


def load(path: str | os.PathLike[str]) -> Result:
    """Open a stored fit: a `fit.nc`, or the folder that holds one."""
    path = Path(path).expanduser()
    return Result(read_fit(path / FIT_FILE if path.is_dir() else path))


def as_frame(table: pl.DataFrame, *, pandas: bool) -> Frame:
    if not pandas:
        return table
    # Polars' own conversion would need pyarrow.
    return nw.dependencies.get_pandas().DataFrame(
        {column.name: column.to_numpy(writable=True) for column in table}
    )
