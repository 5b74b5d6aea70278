"""The commands for latent Gaussian models."""

import io
import math
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

import dicast
from dicast._io.options import listed
from dicast._utils.errors import InputError
from dicast.cli.options import Input
from dicast.cli.panels import (
    ARGUMENTS,
    EFFORT,
    LAYOUT,
    MAIN,
    MODEL,
    OTHER,
    OUTPUT,
)
from dicast.cli.text import warn

if TYPE_CHECKING:
    from dicast.gp._commands import Outcome

app = App(
    help="Fully Bayesian Gaussian process models of a table.",
    group=OTHER,
    group_arguments=ARGUMENTS,
    sort_key=100,
)

Numbers = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
_FILES, _RECORD = ("predictions.csv", "plot.png", "fit.nc"), "gp.json"
_KERNEL = "squared-exponential"
_MAX_SHOWN = 12


@Parameter(name="*")
@EFFORT
@dataclass(frozen=True, kw_only=True)
class Common:
    """What all these commands take.

    Args:
        out: A folder for predictions.csv, plot.png and fit.nc. Without it, predictions are printed.
        columns: The columns to use, as A,B,C or a pattern. The default is those that hold numbers.
        encoding: The encoding of the tables, such as cp1251, if it is not one that is detected.
        evidence: Also estimate the log evidence, to compare kernels by.
        seed: The same seed gives the same result.
        chains: The number of chains.
        draws: The sweeps that each chain keeps. By default the chains go on until they converge.
        max_draws: The most that they go on to. The default is 5,000 or more for four chains.
        warmup: The sweeps that each chain first spends on tuning.
        threads: The most threads to use.
        quiet: Show no progress and no summary. Warnings still appear.
    """

    out: Annotated[Path | None, MAIN] = None
    columns: Annotated[str | None, MAIN] = None
    encoding: Annotated[str | None, LAYOUT] = None
    evidence: Annotated[bool, OUTPUT] = False
    seed: int = 0
    chains: int | None = None
    draws: int | None = None
    max_draws: int | None = None
    warmup: int | None = None
    threads: int | None = None
    quiet: Annotated[bool, OUTPUT] = False

    def prepare(self, *inputs: Path | None) -> dict[str, Any]:
        """Refuse a bad output folder before the work starts. Returns the estimator's settings."""
        from dicast._io.writers.folder import check_folder

        if self.out is not None:
            check_folder(self.out, _FILES, _RECORD, filter(None, inputs))
        effort = {name: getattr(self, name) for name in ("chains", "draws", "warmup", "threads")}
        effort["max_draws"] = self.draws if self.max_draws is None else self.max_draws
        given = {name: value for name, value in effort.items() if value is not None}
        return given | {"random_state": self.seed, "progress": not self.quiet}


_DEFAULTS = Common()


@app.command(sort_key=-1)
def regress(
    table: Input,
    /,
    *,
    target: Annotated[str | None, MAIN] = None,
    predict: Annotated[Path | None, MAIN] = None,
    kernel: Annotated[str, MAIN] = _KERNEL,
    noise: Annotated[Literal["gaussian", "student-t"], MODEL] = "gaussian",
    inducing: Annotated[int | None, MODEL] = None,
    common: Common = _DEFAULTS,
) -> None:
    """Predict a number from columns of numbers.

    Args:
        table: As for classify.
        target: The column to predict. The default is one named y, target or the like.
        predict: Another table, to predict instead.
        kernel: As for classify.
        noise: Choose student-t for data with outliers.
        inducing: As for classify.
    """
    from dicast.gp import _commands

    settings = common.prepare(table, predict)
    model = dicast.gp.GPRegressor(kernel, noise=noise, inducing=inducing, **settings)
    options = _commands.TableOptions(common.columns, common.encoding, target, predict)
    _report(model, _commands.regress(model, table, options, warn), common)


@app.command(sort_key=0)
def classify(
    table: Input,
    /,
    *,
    target: Annotated[str | None, MAIN] = None,
    predict: Annotated[Path | None, MAIN] = None,
    kernel: Annotated[str, MAIN] = _KERNEL,
    inducing: Annotated[int | None, MODEL] = None,
    costs: Annotated[Numbers, MODEL] = None,
    abstain: Annotated[float | None, MODEL] = None,
    common: Common = _DEFAULTS,
) -> None:
    """Predict classes from columns of numbers.

    Args:
        table: Rows without a target, or that a column `split` marks as other than train, are
            predicted but not learned from.
        target: The column of classes. The default is one named y, label, target or the like.
        predict: Another table, to predict instead.
        kernel: squared-exponential, matern12, matern32 or matern52, each with -ard for a length
            scale a column; linear; periodic(period=12); or several with + or * between them. A
            value or a prior goes in brackets, as in matern32(amplitude=2, length=gamma(3)).
        inducing: The most inducing points. The default is exact up to 800 rows, and otherwise 200.
        costs: The cost of each decision for each true class, classes in sorted order: 0,1,5,0
            makes a missed second class cost 5.
        abstain: The cost of giving no answer, where a mistake costs 1 or as --costs says.
    """
    from dicast.gp import _commands

    model = dicast.gp.GPClassifier(kernel, inducing=inducing, **common.prepare(table, predict))
    flat = _numbers("--costs", costs)
    side = max(math.isqrt(len(flat or [])), 1)
    matrix = [flat[at : at + side] for at in range(0, len(flat), side)] if flat else None
    options = _commands.TableOptions(common.columns, common.encoding, target, predict)
    outcome = _commands.classify(model, table, options, matrix, abstain, warn)
    _report(model, _scored(outcome, "accuracy", "log_loss", "calibration_error"), common)


@app.command(sort_key=1)
def ordinal(
    table: Input,
    /,
    *,
    target: Annotated[str | None, MAIN] = None,
    classes: Annotated[Numbers, MAIN] = None,
    predict: Annotated[Path | None, MAIN] = None,
    kernel: Annotated[str, MODEL] = _KERNEL,
    inducing: Annotated[int | None, MODEL] = None,
    common: Common = _DEFAULTS,
) -> None:
    """Predict grades from columns of numbers.

    Args:
        table: As for classify.
        target: The column of grades.
        classes: The grades from the lowest to the highest, as A,B,C. Numbers need no list.
        predict: Another table, to predict instead.
        kernel: As for classify.
        inducing: As for classify.
    """
    from dicast.gp import _commands

    model = dicast.gp.GPOrdinalRegressor(
        kernel, inducing=inducing, **common.prepare(table, predict)
    )
    options = _commands.TableOptions(
        common.columns, common.encoding, target, predict, listed(classes) if classes else None
    )
    _report(model, _scored(_commands.ordinal(model, table, options, warn), "log_loss"), common)


@app.command(sort_key=2)
def intensity(
    table: Input,
    /,
    *,
    window: Annotated[Numbers, MAIN] = None,
    cells: Annotated[int | None, MAIN] = None,
    kernel: Annotated[str, MAIN] = _KERNEL,
    common: Common = _DEFAULTS,
) -> None:
    """Estimate the rate of events in time or in a plane.

    Args:
        table: A row for each event, with its time or its two coordinates.
        window: Where events were looked for, as LOW,HIGH or LOW,HIGH,LOW,HIGH. The default is a
            little wider than their range.
        cells: Along each axis. The default is 128 in time and 64 in a plane.
        kernel: As for classify, but in a plane only one squared exponential or Matern.
    """
    from dicast.gp import _commands

    ends = _numbers("--window", window)
    model = dicast.gp.GPIntensity(kernel, window=ends, cells=cells, **common.prepare(table))
    options = _commands.TableOptions(common.columns, common.encoding)
    _report(model, _commands.intensity(model, table, options, warn), common)


@app.command(sort_key=3)
def volatility(
    table: Input, /, *, test: Annotated[int, MAIN] = 0, common: Common = _DEFAULTS
) -> None:
    """Estimate and forecast the volatility of returns.

    Args:
        table: A column of returns, at equal steps and in the order of time.
        test: Keep so many last returns out of the fit, and forecast each from those before it.
    """
    from dicast.gp import _commands

    model = dicast.gp.GPVolatility(**common.prepare(table))
    options = _commands.TableOptions(common.columns, common.encoding)
    _report(model, _commands.volatility(model, table, options, test, warn), common)


def _numbers(option: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(each) for each in text.replace(";", ",").split(",")]
    except ValueError:
        raise InputError(
            f"{option} takes numbers with commas between them, not {text!r}."
        ) from None


def _scored(outcome: "Outcome", *names: str) -> "Outcome":
    """Add the named scores of the class probabilities on held-out rows, if there are any."""
    from dicast._analysis.scores import score

    if outcome.held_out is None:
        return outcome
    scores = score(*outcome.held_out)
    return outcome._replace(scores=outcome.scores | {name: getattr(scores, name) for name in names})


def _report(model: Any, outcome: "Outcome", common: Common) -> None:
    from dicast._io.writers.folder import write_folder
    from dicast._io.writers.tables import to_csv

    hypers, scores = model.summary().to_dicts(), outcome.scores
    lines = [outcome.description, *(_describe(row) for row in hypers[:_MAX_SHOWN])]
    about = {"settings": model._settings(), "hyperparameters": hypers, "scores": scores}
    about["converged"] = model.converged_
    if scores:
        each = (f"{name.replace('_', ' ')} {value:.3f}" for name, value in scores.items())
        lines.append(f"On rows that the fit did not see: {', '.join(each)}.")
    if common.evidence:
        found = model.log_evidence(seed=common.seed)
        about["log_evidence"] = {"value": found.value, "standard_error": found.standard_error}
        lines.append(f"Log evidence: {found.value:.2f} +/- {found.standard_error:.2g}")
    if common.out is None:
        sys.stdout.buffer.write(to_csv(outcome.predictions).encode())
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of letters that the font lacks
            model.plot().savefig(picture := io.BytesIO(), format="png", dpi=120)
        contents: tuple[Any, ...] = to_csv(outcome.predictions), picture.getvalue(), model._write
        files = dict(zip(_FILES, contents, strict=True))
        write_folder(common.out, files, _RECORD, about | {"warnings": model.warnings_})
        lines.append(f"Results are in {common.out}")
    if not common.quiet:
        print("\n".join(lines), file=sys.stdout if common.out else sys.stderr)


def _describe(row: dict[str, Any]) -> str:
    return "  {hyperparameter}: {mean:.3g} ({low:.3g} to {high:.3g})".format_map(row)
