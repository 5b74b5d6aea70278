"""The estimators' plots. Each `band` is a posterior mean with its 90% credible interval."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dicast._data.posterior import Estimate
from dicast._utils.arrays import Floats
from dicast._utils.plotting import BLUE, GREY, INK, PLAIN, SERIES, panels, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)))
_MAX_MARKS = 2000


class Profile(NamedTuple):
    """Predictions along one column, with the others at their medians."""

    column: str
    x: Floats
    band: Estimate  # points x curves
    observed: Floats  # the column's values in the data


def profiles(
    plotted: Sequence[Profile],
    quantity: str,
    curves: Sequence[object],
    points: Floats | None = None,
) -> "Figure":
    """`points` are data to show in the first panel, as rows x (column, quantity)."""
    columns = min(len(plotted), 3)
    rows = -(-len(plotted) // columns)
    figure, axes = panels(2.0 + 3.0 * columns, 0.8 + 2.6 * rows, rows, columns)
    for each, profile in zip(axes, plotted, strict=False):
        for at, (colour, dash) in enumerate(list(zip(SERIES, _DASHES, strict=True))[: len(curves)]):
            _band(each, profile.x, Estimate(*(part[:, at] for part in profile.band)), colour)
            each.lines[-1].set_linestyle(dash)
        _rug(each, profile.observed)
        each.set_xlabel(shortened(profile.column, 40), **PLAIN)
        if each is not axes[0]:
            each.sharey(axes[0])
    for each in axes[len(plotted) :]:
        each.remove()
    if points is not None:
        axes[0].plot(*_thinned(points).T, ".", color=GREY, ms=3)
    axes[0].autoscale()
    figure.supylabel(f"{quantity}, with its 90% band", fontsize=10)
    lines = axes[0].lines[: min(len(curves), len(SERIES))]
    legend = figure.legend(
        lines, ["class"] * len(lines), loc="outside upper right", ncols=6, frameon=False
    )
    for text, name in zip(legend.texts, curves, strict=False):
        text.set(text=shortened(name), **PLAIN)
    return figure


def curve(x: Floats, band: Estimate, events: Floats, column: str) -> "Figure":
    figure, (axes,) = panels(8.0, 3.6)
    _band(axes, x, band, BLUE)
    _rug(axes, events)
    axes.set_xlabel(shortened(column, 40), **PLAIN)
    axes.set(ylabel="events a unit, with the 90% band", ylim=(0, None))
    return figure


def maps(band: Estimate, window: Floats, events: Floats, columns: Sequence[str]) -> "Figure":
    from matplotlib.colors import LogNorm

    figure, axes = panels(12.0, 4.0, 1, 3)
    scale = LogNorm(band.low.min(), band.high.max())
    titles = ("5% quantile", "mean", "95% quantile")
    for each, part, title in zip(axes, (band.low, band.mean, band.high), titles, strict=True):
        extent = window[0, 0], window[0, 1], window[1, 0], window[1, 1]
        image = each.imshow(part.T, "cividis", scale, aspect="auto", origin="lower", extent=extent)
        each.set_title(title, fontsize=10)
        each.set_xlabel(shortened(columns[0], 40), **PLAIN)
    axes[0].set_ylabel(shortened(columns[1], 40), **PLAIN)
    axes[1].plot(*_thinned(events).T, "o", color="white", mec=INK, ms=3, mew=0.5)
    figure.colorbar(image, ax=axes, label="events a unit of area")
    return figure


def volatility(sizes: Floats, band: Estimate, latent: Floats, warping: Estimate) -> "Figure":
    figure, (series, warp) = panels(11.0, 3.6, 1, 2, widths=(3.5, 1))
    steps = np.arange(1.0, len(sizes) + 1)
    series.plot(steps, sizes, ".", color=GREY, ms=2, label="distance of the return from the mean")
    _band(series, steps, band, BLUE)
    series.lines[-1].set(linewidth=0.9, label="volatility, with its 90% band")
    series.set(xlabel="step", ylim=(0, None))
    series.legend(frameon=False, loc="upper right")
    _band(warp, latent, warping, BLUE)
    warp.set(xlabel="latent value", title="the learned warping", ylim=(0, None))
    return figure


def _band(axes: "Axes", x: Floats, band: Estimate, colour: str) -> None:
    axes.fill_between(x, band.low, band.high, color=colour, alpha=0.2, linewidth=0)
    axes.plot(x, band.mean, color=colour)


def _rug(axes: "Axes", values: Floats) -> None:
    axes.vlines(
        _thinned(values), 0, 0.03, GREY, linewidth=0.6, transform=axes.get_xaxis_transform()
    )


def _thinned(values: Floats) -> Floats:
    return values[:: len(values) // _MAX_MARKS + 1]
