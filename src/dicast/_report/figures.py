"""Matplotlib figures of the parts of a `Report`, for `dicast.plots` and a study's report."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dicast._data.columns import Name
from dicast._data.findings import Interval
from dicast._data.report import Diagnosis, DriftRows, Heatmap, Histogram, RaterRow, Reliability
from dicast._utils.arrays import Floats
from dicast._utils.plotting import BLUE, GREY, INK, ORANGE, PLAIN, SERIES, panels, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDTH = 8.5
_MOST_TICKS = 20
_POINTS_A_TRACE = 400
_PERCENT = "{x:.0%}"


def confidence(histogram: Histogram) -> "Figure":
    figure, (axes,) = panels(_WIDTH, 2.1)
    edges, doubtful, settled, lowest = histogram
    for counts, colour, hatch, name in (
        (doubtful, ORANGE, "///", "need a look"),
        (settled, BLUE, None, "settled"),
    ):
        axes.stairs(counts, edges, fill=True, label=name, fc=colour, ec="white", hatch=hatch, lw=0)
    axes.set_xlim(min(np.floor(lowest * 10) / 10, 0.5), 1)
    axes.set(xlabel="confidence in the label", ylabel="items")
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.locator_params("y", integer=True, nbins=4)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.legend(frameon=False, loc="upper left", ncols=2)
    return figure


def raters(shown: Sequence[RaterRow], typical: Interval) -> "Figure":
    figure, (axes,) = panels(_WIDTH, 1.0 + 0.22 * len(shown))
    mean, low, high = np.array([(row.mean, row.low, row.high) for row in shown]).T
    problem, place = np.array([bool(row.problem) for row in shown]), np.arange(len(shown))
    axes.axvspan(typical.low, typical.high, color=GREY, alpha=0.1, linewidth=0)
    axes.axvline(typical.estimate, color=GREY, linestyle=":", label="typical rater")
    for part, colour, marker, name in (
        (~problem, BLUE, "o", None),
        (problem, ORANGE, "X", "problem"),
    ):
        if part.any():
            axes.hlines(place[part], low[part], high[part], colour, linewidth=2, alpha=0.5)
            axes.plot(mean[part], place[part], marker, color=colour, label=name)
    _name_rows(axes, [row.name for row in shown])
    axes.set(xlabel="accuracy, with its 90% interval", ylim=(len(shown) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.locator_params("x", steps=[1, 2, 5, 10], min_n_ticks=2, nbins=6)
    axes.grid(axis="y", color="#eceef1")
    figure.legend(frameon=False, loc="outside upper right", ncols=2)
    return figure


def roc(found: Diagnosis) -> "Figure":
    figure, (axes,) = panels(4.8, 4.6)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    for name, _, (hits, clears, *_), problem in found.raters:
        x, y, colour = 1 - clears[0], hits[0], ORANGE if problem else BLUE
        axes.plot([1 - clears[2], 1 - clears[1]], [y, y], [x, x], hits[1:], color=colour, alpha=0.4)
        axes.plot(x, y, "X" if problem else "o", color=colour)
        if len(found.raters) <= _MOST_TICKS:
            axes.annotate(
                shortened(name, 12),
                (min(x, 0.7), min(y, 0.95)),
                (5, 4),
                textcoords="offset points",
                **PLAIN,
            )
    axes.set_title(f"Finding {shortened(found.positive)}", fontsize=10, loc="left", **PLAIN)
    axes.set(xlabel="1 - specificity", ylabel="sensitivity", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_PERCENT)
    return figure


def drift(found: DriftRows) -> "Figure":
    figure, (axes,) = panels(_WIDTH, 3.0)
    axes.plot(found.overall, color=GREY, linestyle=":", label="all raters")
    for (name, _, accuracy), colour, marker in zip(found.changes, SERIES, "oXs^", strict=False):
        axes.plot(
            accuracy, color=colour, marker=marker, label=" " + shortened(name).replace("$", r"\$")
        )
    every = len(found.periods) // 8 + 1
    axes.set_xticks(range(len(found.periods))[::every], found.periods[::every], rotation=20)
    axes.set(xlabel="period", ylabel="accuracy", ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(_PERCENT)
    axes.legend(frameon=False, loc="lower left", ncols=5)
    return figure


def confusions(shown: Sequence[tuple[Name, Floats]], classes: Sequence[Name]) -> "Figure":
    columns = min(len(shown), 3)
    rows = -(-len(shown) // columns)
    figure, axes = panels(3.2 * columns + 0.8, 3.1 * rows, rows, columns)
    for each, (rater, matrix) in zip(axes, shown, strict=False):
        image = each.imshow(matrix, cmap="Blues", vmin=0, vmax=1)
        each.set_title(shortened(rater), fontsize=10, **PLAIN)
        each.set(xlabel="answer", ylabel="true class")
        if len(classes) <= _MOST_TICKS:
            _name_rows(each, classes)
            _name_columns(each, classes)
    for each in axes[len(shown) :]:
        each.remove()
    figure.colorbar(image, ax=axes[: len(shown)], format=_PERCENT, shrink=0.8)
    return figure


def shared_errors(correlations: Heatmap) -> "Figure":
    side = 2.4 + 0.17 * len(correlations.rows)
    return _heatmap(correlations, (side + 1.3, side), 1.0, "correlation of their mistakes")


def latent_features(lost: Heatmap) -> "Figure":
    size = min(4.0 + 0.3 * len(lost.columns), _WIDTH), 2.3 + 0.3 * max(len(lost.rows), 2)
    return _heatmap(lost, size, max(np.abs(lost.values).max(), 1.0), "points lost")


def reliability(groups: Reliability) -> "Figure":
    figure, (axes,) = panels(4.8, 4.0)
    claimed, realised, low, high = groups
    least = max(min(claimed.min(), low.min(), 0.5) - 0.03, -0.02)
    axes.plot([least, 1], [least, 1], color=GREY, linestyle=":", label="as promised")
    axes.vlines(claimed, np.minimum(low, realised), np.maximum(high, realised), BLUE, alpha=0.5)
    axes.plot(claimed, realised, "o", color=BLUE, label="groups of items, with 90% intervals")
    axes.set(xlabel="confidence", ylabel="share right", xlim=(least, 1.02), ylim=(least, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_PERCENT)
    axes.legend(frameon=False, loc="lower right", fontsize=9)
    return figure


def traces(by_name: Mapping[str, Floats], *, optimized: bool) -> "Figure":
    shown = list(by_name.items())[:4]
    columns = min(len(shown), 2)
    rows = -(-len(shown) // columns)
    figure, axes = panels(_WIDTH, 2.0 * rows, rows, columns)
    for each, (name, trace) in zip(axes, shown, strict=False):
        steps = np.arange(trace.shape[1])[:: trace.shape[1] // _POINTS_A_TRACE + 1]
        for chain, colour in zip(trace, SERIES, strict=False):
            each.plot(steps + 1, chain[steps], color=colour, linewidth=0.8, alpha=0.8)
        each.set_title(name.replace("_", " "), fontsize=10, color=INK, loc="left")
        each.set_xlabel("iteration" if optimized else "draw")
        each.locator_params(nbins=4)
        each.ticklabel_format(axis="y", style="plain", useOffset=False)  # the title is in its way
    for each in axes[len(shown) :]:
        each.remove()
    return figure


def _heatmap(data: Heatmap, size: tuple[float, float], limit: float, meaning: str) -> "Figure":
    """On a diverging scale from `-limit` to `limit`, with grey for NaN."""
    from matplotlib.colors import LinearSegmentedColormap

    figure, (axes,) = panels(*size)
    colours = LinearSegmentedColormap.from_list("", [BLUE, "white", ORANGE])
    grey = colours.with_extremes(bad="#e4e6ea")
    image = axes.imshow(
        data.values, cmap=grey, vmin=-limit, vmax=limit, aspect="auto", interpolation="none"
    )
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label=meaning).outline.set_visible(False)
    _name_rows(axes, data.rows)
    _name_columns(axes, data.columns)
    return figure


def _name_rows(axes: "Axes", names: Sequence[object]) -> None:
    axes.set_yticks(range(len(names)), map(shortened, names), **PLAIN)


def _name_columns(axes: "Axes", names: Sequence[object]) -> None:
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), [shortened(name, 16) for name in names], **slanted, **PLAIN)
