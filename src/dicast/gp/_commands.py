"""The work of the `dicast gp` commands: from a table to a fitted estimator and predictions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dicast._data.columns import UNKNOWN
from dicast._data.posterior import ENDS
from dicast._io import columns, matching
from dicast._io.features import BOOKKEEPING, NumericTable, flat_columns
from dicast._io.layouts.missing import MARKERS
from dicast._io.tables import Warn, is_blank
from dicast._utils.arrays import Flags, Floats
from dicast._utils.errors import InputError, counted, quoted
from dicast.gp._classifier import GPClassifier, decisions
from dicast.gp._intensity import GPIntensity
from dicast.gp._ordinal import GPOrdinalRegressor, medians
from dicast.gp._outliers import Place
from dicast.gp._regressor import GPRegressor
from dicast.gp._volatility import GPVolatility

_TARGET = {"target": ("y", "label", "target", "class grade outcome truth")}
_COORDINATES = (("x", "y"), ("x1", "x2"), ("lon", "lat"), ("longitude", "latitude"))


class Table(NumericTable):
    """Columns of numbers, and perhaps a target. Columns are identified by their indices."""

    def find(self, names: str, option: str) -> list[int]:
        if not (indices := columns.find(self.raw.header, names)):
            raise InputError(
                f"{self.raw.source} has no column {names!r}, which {option} asks for. Its "
                f"columns are {quoted(filter(None, self.raw.header), 30)}."
            )
        return indices

    def target(self, name: str | None) -> int:
        named = columns.candidates(self.raw.header, _TARGET).get("target", [])
        if len(indices := named if name is None else self.find(name, "--target")) != 1:
            listed = quoted([self.raw.header[at] for at in indices] or self.raw.header, 30)
            raise InputError(
                f"Which column of {self.raw.source} is to be predicted? Choose among {listed} "
                "with --target."
            )
        return indices[0]

    def inputs(self, names: str | None, target: int | None, warn: Warn) -> list[int]:
        """The named columns, or else all that hold numbers, except ids, folds and the like."""
        raw = self.raw
        if names is not None:
            return [at for at in self.find(names, "--columns") if at != target]
        candidates = [
            at
            for at in flat_columns(raw)
            if at != target and raw.header[at] and not is_blank(self.text(at)).all()
            if not columns.is_called(raw.header[at], BOOKKEEPING)
        ]
        numeric = [at for at in candidates if self.is_numeric(at)]
        if not numeric:
            raise InputError(f"{raw.source} has no column of numbers: {quoted(raw.header)}.")
        if words := [raw.header[at] for at in candidates if at not in numeric]:
            warn(f"Left out {quoted(words)}, which hold no numbers. Code such columns to use them.")
        return numeric

    def numbers(self, indices: list[int]) -> pl.DataFrame:
        found = {}
        for at in indices:
            name, numbers = self.raw.header[at], self.floats(at)[0]
            if name in found:
                raise InputError(f"{self.raw.source} has two columns named {name!r}. Rename one.")
            if len(bad := np.flatnonzero(~np.isfinite(numbers))):
                cell, place = self.text(at)[int(bad[0])], self.place(int(bad[0]))
                raise InputError(
                    f"{self.raw.source} has {quoted([cell]) if cell else 'no value'} at "
                    f"{place}, column {name!r}, where a number should be. Fill "
                    "it in, drop the row, or leave the column out with --columns."
                )
            found[name] = numbers
        return pl.DataFrame(found)

    def like(self, fitted: pl.DataFrame) -> pl.DataFrame:
        """The columns that were `fitted`, from this table."""
        found = self.numbers([self.find(column, "the fit")[0] for column in fitted.columns])
        found.columns = fitted.columns
        return found

    def measurements(self, at: int) -> Floats:
        """A target of numbers, with NaN where it is missing."""
        values, words = self.floats(at)
        if len(bad := np.union1d(words, np.flatnonzero(np.isinf(values)))):
            raise InputError(
                f"{self.raw.source} has {quoted([self.text(at)[int(bad[0])]])} at "
                f"{self.place(int(bad[0]))}, column {self.raw.header[at]!r}, where a number should "
                "be. Correct it or leave it empty. For classes, use `dicast gp classify`."
            )
        return values

    def held_out(self) -> Flags:
        """The rows that a column `split` marks as other than "train"."""
        if self.raw.has("split"):
            marks = self.text(self.find("split", "a split")[0]).str.to_lowercase().fill_null("")
            if (training := marks.str.starts_with("train")).any():
                return ~training.to_numpy()
        return np.zeros(len(self.rows), bool)

    def training(self, target: int, has_target: Flags) -> Flags:
        """The rows to learn from."""
        if not (training := has_target & ~self.held_out()).any():
            name = self.raw.header[target]
            raise InputError(
                f"{self.raw.source} has no row to learn from with a value of {name!r}."
            )
        return training

    def among(self, chosen: Flags) -> Place:
        """Says where a row is, given its index among the `chosen` ones."""
        return lambda row: self.place(int(np.flatnonzero(chosen)[row]))

    def ids(self) -> pl.Series:
        """The column of ids, or else the rows' numbers from 1."""
        found = columns.candidates(self.raw.header, {"id": ("id", "item")})
        if found:
            return self.text(found["id"][0]).rename("item")
        return pl.int_range(1, len(self.rows) + 1, eager=True).rename("row")


class TableOptions(NamedTuple):
    """What the user asked a command to read. Events and returns have no target."""

    columns: str | None
    encoding: str | None
    target: str | None = None
    predict: Any = None  # another table, to predict instead of the fitted one
    classes: Sequence[str] | None = None


class Outcome(NamedTuple):
    """What a command reports. Scores are on rows that the fit did not see."""

    predictions: pl.DataFrame
    description: str
    scores: dict[str, float]
    held_out: tuple[Floats, np.ndarray] | None = None  # probabilities and true classes, to score


class _Prediction(NamedTuple):
    ids: pl.Series
    classes: pl.Series
    probabilities: Floats
    truth: np.ndarray  # UNKNOWN for a row that is not to be scored
    description: str

    def outcome(self, fields: dict[str, Any], scores: dict[str, float]) -> Outcome:
        by_class = zip((f"p_{name}" for name in self.classes), self.probabilities.T, strict=True)
        table = pl.DataFrame({self.ids.name: self.ids, **fields, **dict(by_class)})
        held_out = (self.probabilities, self.truth) if (self.truth != UNKNOWN).any() else None
        return Outcome(table, self.description, scores, held_out)


def classify(
    model: GPClassifier,
    source: Any,
    options: TableOptions,
    costs: Any,
    abstain: float | None,
    warn: Warn,
) -> Outcome:
    def check_costs(classes: list[str]) -> None:
        decisions(np.empty((0, len(classes))), costs, abstain)

    found = _fit_and_predict(model, source, options, check_costs, warn)
    best, confidence = found.probabilities.argmax(axis=1), found.probabilities.max(axis=1)
    fields = {"label": found.classes.gather(best), "confidence": confidence}
    if costs is not None or abstain is not None:
        decided = decisions(found.probabilities, costs, abstain)
        fields["decision"] = found.classes.extend_constant(None, 1).gather(decided)
    return found.outcome(fields, {})


def ordinal(model: GPOrdinalRegressor, source: Any, options: TableOptions, warn: Warn) -> Outcome:
    def declare(classes: list[str]) -> None:
        if options.classes is None and matching.as_numbers(classes) is None:
            raise InputError(
                f"The grades {quoted(classes)} are not numbers, so their order is not known. Give "
                "--classes from the lowest grade to the highest."
            )
        model.set_params(classes=classes, sort_classes=False)

    found = _fit_and_predict(model, source, options, declare, warn)
    grades, median = model._grades(), medians(found.probabilities)
    errors = np.abs(grades[median] - grades[found.truth])[found.truth != UNKNOWN]
    fields = {"label": found.classes.gather(median), "expected_grade": found.probabilities @ grades}
    return found.outcome(fields, {"absolute_error": float(errors.mean())} if len(errors) else {})


def _fit_and_predict(
    model: Any,
    source: Any,
    options: TableOptions,
    on_classes: Callable[[list[str]], None],
    warn: Warn,
) -> _Prediction:
    """`on_classes` is called once the classes are known, before the slow fit."""
    table = Table.open(source, warn, options.encoding)
    target = table.target(options.target)
    rows, labels = (
        table.numbers(table.inputs(options.columns, target, warn)),
        _labels(table, target),
    )
    training, name = table.training(target, ~is_blank(labels).to_numpy()), table.raw.header[target]
    classes = list(options.classes or matching.merge_labels(labels.filter(training))[0])
    if options.classes is None and len(classes) > max(20, 0.6 * training.sum()):
        raise InputError(
            f"The column {name!r} has {len(classes):,} different values, "
            "which look like measurements. Group them into classes, or choose another --target."
        )
    codes = matching.find_labels(labels.fill_null(""), classes)
    if len(unknown := labels.filter(training & (codes < 0))):
        raise InputError(f"The column {name!r} has {quoted(unknown[:1])}, which --classes lacks.")
    on_classes(classes)
    new, new_rows, truth = table, rows, np.where(training, UNKNOWN, codes)
    if options.predict is not None:
        new = Table.open(options.predict, warn, options.encoding)
        new_rows, truth = new.like(rows), np.full(len(new.rows), UNKNOWN)
        if name in new.raw.header:
            given = _labels(new, new.raw.header.index(name))
            truth = matching.find_labels(given.fill_null(""), classes)
    known = np.array(classes, object)[codes[training]]
    model._fit_table(rows.filter(training), known, table.among(training))
    # The classifier sorts its classes as text, which may not be the order here.
    fitted = model.classes_.tolist()
    order = matching.find_labels(pl.Series(classes), fitted)
    description = _describe_fit(name, rows.filter(training))
    truth = np.append(order, UNKNOWN)[truth]
    return _Prediction(
        new.ids(), pl.Series(fitted), model.predict_proba(new_rows), truth, description
    )


def _describe_fit(target: str, rows: pl.DataFrame) -> str:
    return (
        f"Fitted {target!r} on {counted(len(rows), 'row')} of "
        f"{counted(rows.width, 'column')}: {quoted(rows.columns, 8)}."
    )


def regress(model: GPRegressor, source: Any, options: TableOptions, warn: Warn) -> Outcome:
    table = Table.open(source, warn, options.encoding)
    target = table.target(options.target)
    rows, name = (
        table.numbers(table.inputs(options.columns, target, warn)),
        table.raw.header[target],
    )
    values = table.measurements(target)
    training = table.training(target, ~np.isnan(values))
    new, new_rows, truth = table, rows, np.where(training, np.nan, values)
    if options.predict is not None:
        new = Table.open(options.predict, warn, options.encoding)
        new_rows, truth = new.like(rows), np.full(len(new.rows), np.nan)
        if name in new.raw.header:
            truth = new.measurements(new.raw.header.index(name))
    rows = rows.filter(training)
    model._fit_table(rows, pl.Series(name, values[training]), table.among(training))
    band, latent = model.predict_band(new_rows), model.predict_latent(new_rows)
    fields = dict(zip((f"prediction{end}" for end in ENDS), band, strict=True))
    fields |= {"latent_low": latent.low, "latent_high": latent.high}
    scores = {}
    if (known := ~np.isnan(truth)).any():
        truth, (mean, low, high) = truth[known], (part[known] for part in band)
        densities = model.log_predictive_density(new_rows.filter(known), truth)
        scores = {
            "absolute_error": float(np.abs(mean - truth).mean()),
            "log_density": float(densities.mean()),
            "coverage": float(np.mean((low <= truth) & (truth <= high))),
        }
    predictions = pl.DataFrame(fields).insert_column(0, new.ids())
    return Outcome(predictions, _describe_fit(name, rows), scores)


def _labels(table: Table, at: int) -> pl.Series:
    """The target as text. Among numbers, markers such as NA mean that it is missing."""
    text = table.text(at).fill_null("")
    marked = text.str.to_lowercase().is_in(list(MARKERS))
    numeric = matching.as_numbers(text.filter(~marked & (text != "")).unique()) is not None
    return text.set(marked, "") if numeric else text


def intensity(model: GPIntensity, source: Any, options: TableOptions, warn: Warn) -> Outcome:
    table = Table.open(source, warn, options.encoding)
    indices = table.inputs(options.columns, None, warn)
    if options.columns is None and len(indices) > 2:
        names = [table.raw.header[at].lower() for at in indices]
        pair = next((each for each in _COORDINATES if set(each) <= set(names)), ())
        indices = [indices[names.index(name)] for name in pair] or indices
    if len(indices) > 2:
        listed = quoted((table.raw.header[at] for at in indices), 30)
        raise InputError(
            f"Choose the events' time or two coordinates among {listed} with --columns."
        )
    events = table.numbers(indices)
    model._fit_table(events, table.place)
    centres = np.meshgrid(*model.centres_, indexing="ij")
    names = [f"at_{name}" for name in events.columns] + [f"intensity{end}" for end in ENDS]
    found = dict(zip(names, map(np.ravel, (*centres, *model.intensity_)), strict=True))
    spans = (
        f"{name!r} from {low:.6g} to {high:.6g}"
        for name, (low, high) in zip(events.columns, model.window_, strict=True)
    )
    description = f"Fitted {counted(len(events), 'event')}, with {' and '.join(spans)}."
    return Outcome(pl.DataFrame(found), description, {})


def volatility(
    model: GPVolatility, source: Any, options: TableOptions, test: int, warn: Warn
) -> Outcome:
    table = Table.open(source, warn, options.encoding)
    indices = table.inputs(options.columns, None, lambda _: None)
    if len(indices) > 1:
        listed = quoted((table.raw.header[at] for at in indices), 30)
        raise InputError(f"Choose the returns among {listed} with --columns.")
    returns = table.numbers(indices)
    if not 0 <= test < len(returns):
        raise InputError(
            f"--test must be from 0 to under the {len(returns):,} returns, not {test}."
        )
    is_later = np.arange(len(returns)) >= len(returns) - test
    model._fit_table(returns.filter(~is_later), table.place)
    later = model._filtered(returns.to_numpy()[is_later, 0], table.among(is_later))
    fitted = dict(zip((f"volatility{end}" for end in ENDS), model.volatility_, strict=True))
    forecast = {"forecast": later.volatility, "log_density": [*later.log_density, None]}
    parts = pl.DataFrame(fitted), pl.DataFrame(forecast, schema=dict.fromkeys(forecast, pl.Float64))
    found = pl.concat(parts, how="diagonal").with_row_index("row", 1)
    description = f"Fitted {counted(len(returns) - test, 'return')} in {returns.columns[0]!r}."
    scores = {"log_likelihood": float(later.log_density.sum())} if test else {}
    return Outcome(found, description, scores)
