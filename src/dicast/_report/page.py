"""The report as one page of HTML, which needs no network and runs no script."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from dicast._data.report import SETTLED, AnyReport, RankReport, Report, ScoreReport
from dicast._report import charts, figures
from dicast._utils.cache import cache_root
from dicast._utils.errors import counted
from dicast._utils.percent import chance, number, percent, points
from dicast._utils.plotting import shortened

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure

_TEMPLATES: dict[type, str] = {
    Report: "labels.html",
    ScoreReport: "scores.html",
    RankReport: "ranking.html",
}


def render(report: AnyReport) -> str:
    drawn = _figures(report) if isinstance(report, Report) else ()
    images = {name: _image(draw) for name, draw in drawn}
    page = _environment().get_template(_TEMPLATES[type(report)])
    return page.render(report._asdict(), figures=images, settled_at=SETTLED)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined

    root = cache_root()
    environment = Environment(
        loader=PackageLoader("dicast", "_report"),
        bytecode_cache=FileSystemBytecodeCache(str(root)) if root else None,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= charts.GLOBALS
    environment.filters |= {
        "chance": chance,
        "counted": counted,
        "number": number,
        "short": partial(shortened, most=80),
        "shorter": shortened,
        "percent": percent,
        "points": points,
        "whole": "{:,.0f}".format,
    }
    return environment


def _figures(report: Report) -> Iterator[tuple[str, Callable[[], str]]]:
    svg: Any = _environment().get_template("charts.svg").module
    yield "confidence", partial(svg.confidence, report.confidence)
    if report.traces:
        yield "traces", partial(svg.traces, report.traces, report.optimized)
    if report.raters_judged:
        yield "raters", partial(svg.raters, report.plotted_raters, report.typical_accuracy)
    if (errors := report.error_correlations) is not None:
        yield "shared_errors", partial(svg.heatmap, errors, 1.0, "correlation of mistakes")
    if (lost := report.feature_effects) is not None:
        limit = max(float(abs(lost.values).max()), 1.0)
        yield "features", partial(svg.heatmap, lost, limit, "accuracy lost, points")
    if report.diagnosis is not None:
        yield "roc", partial(_plotted, partial(figures.roc, report.diagnosis))
    if report.drift is not None and len(report.drift.periods) > 1:
        yield "drift", partial(_plotted, partial(figures.drift, report.drift))
    if report.gold is not None:
        yield "reliability", partial(svg.reliability, report.gold.reliability)


def _image(draw: Callable[[], str]) -> str:
    """The figure as the data URL of an image, in which nothing can run or reach the page."""
    return "data:image/svg+xml;base64," + base64.b64encode(draw().encode(errors="replace")).decode()


def _plotted(draw: Callable[[], "Figure"]) -> str:
    from matplotlib import style

    # The browser sets the text, so it has every script's letters where matplotlib has not.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "dicast", "font.size": 9.5}
    buffer = io.StringIO()
    with style.context(settings, after_reset=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        draw().savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
