"""The trace plot."""

import numpy as np
from matplotlib.figure import Figure

from dicast.numerics.arrays import Flags, Floats


def trace_figure(traces: dict[str, Floats], diverged: Flags) -> Figure:
    """A row for each trace, which is chains x draws. Black ticks mark divergences."""
    figure = Figure(figsize=(9, 0.5 + 1.4 * len(traces)), layout="constrained")
    rows = figure.subplots(len(traces), 2, squeeze=False, sharey="row", width_ratios=[4, 1])
    marks = np.flatnonzero(diverged.any(axis=0))
    for (left, right), (name, trace) in zip(rows, traces.items(), strict=True):
        edges = np.histogram_bin_edges(trace, 40).tolist()
        for chain in trace:
            left.plot(chain, linewidth=0.5, alpha=0.7)
            right.hist(chain, edges, histtype="step", orientation="horizontal")
        left.plot(marks, np.zeros(len(marks)), "k|", transform=left.get_xaxis_transform())
        left.set_title(name, loc="left", fontsize="medium", parse_math=False)
        left.margins(x=0)
        right.set_xticks([])
    rows[-1][0].set_xlabel("draw")
    return figure
