"""The result of sampling: the draws, their summary, their warnings and their trace plot."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from dicast._engine.diagnostics import assess_draws, mixing
from dicast._utils.arrays import Flags, Floats
from dicast._utils.errors import InputError, counted, quoted, warn
from dicast._utils.inference_data import inference_data
from dicast._utils.plotting import PLAIN, SERIES, panels
from dicast.mcmc._kernels.base import BAD_METRIC, DIVERGENT, FAILURES
from dicast.mcmc._parameters import entries
from dicast.mcmc._sampler import Trace
from dicast.mcmc._target import Target

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

_MAX_PRINTED = 40
_MAX_PLOTTED = 12
_MAX_UNASKED = 50_000_000  # pointwise log likelihoods that an export computes by default
_SMALLER_STEPS = "Pass acceptance=0.99 for smaller steps"
_CAUSES = {
    "divergence": (
        "diverged, so the chains may miss a narrow part of the density. "
        f"{_SMALLER_STEPS}, or use a non-centred form of the model."
    ),
    "non-finite density": (
        "reached a density or gradient that is not finite. That region counts as impossible. If it "
        "is not, correct the function; if it lies past a bound, declare that by `lower` or `upper`."
    ),
    "metric not positive definite": (
        "reached a metric that is not positive definite. The chains cannot enter such a region. "
        "Correct the metric, or use method='nuts'."
    ),
    "implicit solve": f"had an implicit solve that did not converge. {_SMALLER_STEPS}.",
    "reversibility check": f"failed the reversibility check. {_SMALLER_STEPS}.",
}


class Samples:
    """The result of `sample`.

    `samples[name]` is the draws of a parameter or a derived quantity, as chains x draws x its own
    shape. One of its entries has a name too, such as "theta[0]".

    Attributes:
        draws: Chains x draws x parameters, on the parameters' own scale.
        names: The name of each number among the parameters. Derived quantities are not among them.
        rhat, ess: Each parameter's rank-normalized split R-hat and bulk effective sample size.
        failures: For each cause of failure, how many proposals after warm-up it rejected.
        divergences: How many of those were divergent transitions.
        converged: Whether R-hat and ESS are good, nothing diverged and the metric never failed.
        acceptance, step_size: Each chain's mean acceptance probability and step size.
        method, thin: The sampler that ran, and its transitions for each draw.
        warnings: The text of every warning.

    Example:
        >>> from dicast import mcmc
        >>> target = mcmc.Target(lambda x: -x @ x / 2, names=["mu"], gradient=lambda x: -x)
        >>> samples = mcmc.sample(target, "hmc", warmup=200, progress=False)
        >>> samples["mu"].shape, samples.divergences
        ((4, 1000), 0)
    """

    def __init__(
        self,
        target: Target,
        method: str,
        trace: Trace,
        thin: int,
        step_size: Floats,
        notices: Sequence[str] = (),
    ) -> None:
        self.names, self.method, self.thin, self.step_size = target.names, method, thin, step_size
        with np.errstate(all="ignore"):
            self.draws: Floats = np.array(target._transform.constrain(trace.positions)[0])
        self._parameters, self._derived = target._parameters, target._derive(self.draws)
        self._log_likelihood = target._log_likelihood(self.draws)
        self._trace = trace
        self.acceptance: Floats = trace.acceptance.mean(axis=1)
        self.failures = {name: int(trace.failed(code).sum()) for name, code in FAILURES.items()}
        self.divergences = self.failures["divergence"]
        failed = self.divergences + int(trace.failed(BAD_METRIC).sum())
        self.rhat, self.ess, self.converged, messages = assess_draws(self.names, self.draws, failed)
        transitions = counted(trace.acceptance.size * thin, "transition")
        rejections = [
            f"{count:,} of {transitions} had a proposal rejected because it {_CAUSES[name]}"
            for name, count in self.failures.items()
            if count
        ]
        self.warnings = [*notices, *messages, *rejections]
        if undefined := [name for name, each in self._derived.items() if np.isnan(each).any()]:
            self.warnings.append(f"The derived {quoted(undefined)} is NaN at some of the draws.")

    def __getitem__(self, name: str) -> Floats:
        arrays = self._arrays()
        if name in arrays:
            return arrays[name]
        traces = self._traces()
        if name not in traces:
            raise InputError(f"There is no parameter {name!r}. There are {quoted(arrays)}.")
        return traces[name]

    def summary(self) -> "pl.DataFrame":
        """A row for each number among the parameters, and then among the derived quantities.

        `mcse` is the Monte Carlo standard error of the mean.
        """
        import polars as pl

        traces = self._traces()
        return pl.DataFrame({"parameter": list(traces), **self._columns([*traces.values()])})

    def __repr__(self) -> str:
        traces = self._traces()
        columns = self._columns([*traces.values()][:_MAX_PRINTED])
        rows = [["", *columns]]
        for index, name in enumerate([*traces][:_MAX_PRINTED]):
            *estimates, ess, rhat = (column[index] for column in columns.values())
            texts = [_rounded(number, columns["sd"][index]) for number in estimates]
            texts += [f"{ess:,.0f}", "undefined" if math.isnan(rhat) else f"{rhat:.3f}"]
            rows.append([name, *texts])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
        if len(traces) > _MAX_PRINTED:
            lines.append(f"... and {len(traces) - _MAX_PRINTED:,} more in summary()")
        chains, draws, _ = self.draws.shape
        thinned = f" (1 in {self.thin} kept)" if self.thin > 1 else ""
        heading = (
            f"{self.method}: {counted(chains, 'chain')} of {counted(draws, 'draw')}{thinned}, "
            f"acceptance {self.acceptance.mean():.2f}, {counted(self.divergences, 'divergence')}"
        )
        return "\n".join([heading, *lines, *(f"warning: {text}" for text in self.warnings)])

    def plot_traces(self, names: Sequence[str] | None = None) -> "Figure":
        """Each chain's histogram and trace, for `names` or the first twelve parameters.

        The name of an array stands for all its entries.
        """
        chosen = [names] if isinstance(names, str) else names or self.names[:_MAX_PLOTTED]
        divergent = self._trace.failed(DIVERGENT) > 0
        traces = _by_entry({name: self[name] for name in chosen})
        return _trace_figure(traces, divergent)

    def to_arviz(
        self,
        *,
        dims: Mapping[str, str | Sequence[str]] | None = None,
        coords: Mapping[str, ArrayLike] | None = None,
        observed_data: Mapping[str, ArrayLike] | None = None,
        log_likelihood: bool | None = None,
    ) -> Any:
        """The draws and the sampler's statistics, in the form that the installed ArviZ uses.

        Args:
            dims: For an array's name, the names of its axes, such as {"theta": "school"}.
            coords: For an axis's name, a label for each position along it.
            observed_data: The data by name, to keep beside the draws.
            log_likelihood: Whether to include the pointwise log likelihood, for `arviz.loo`.
                By default it is included if the target has one, unless that is a built-in target
                and it would take over 400 MB. An array without a name is called "y".
        """
        trace, pointwise = self._trace, self._log_likelihood
        if log_likelihood and pointwise is None:
            raise InputError(
                "This Target has no pointwise log likelihood. Give it `log_likelihood`."
            )
        if log_likelihood is None and pointwise is not None:
            log_likelihood = pointwise.cost <= _MAX_UNASKED
            if not log_likelihood:
                warn(
                    f"The pointwise log likelihood, of {pointwise.cost:,} numbers, is left out. "
                    "Pass log_likelihood=True to include it, or False for no warning."
                )
        statistics = {
            "lp": trace.log_densities,
            "diverging": trace.failed(DIVERGENT) > 0,
            "acceptance_rate": trace.acceptance,
            "n_steps": trace.n_steps.astype(int),
            "step_size": np.repeat(self.step_size[:, None], self.draws.shape[1], axis=1),
        }
        if not np.isnan(trace.energies).all():
            statistics["energy"] = trace.energies
        return inference_data(
            self._arrays(),
            dims=dims,
            coords=coords,
            sample_stats=statistics,
            log_likelihood=pointwise.compute() if pointwise and log_likelihood else None,
            observed_data=observed_data,
        )

    def _arrays(self) -> dict[str, Floats]:
        return {**self._parameters.by_name(self.draws), **self._derived}

    def _traces(self) -> dict[str, Floats]:
        return _by_entry(self._arrays())

    def _columns(self, traces: Sequence[Floats]) -> dict[str, Floats]:
        """The summary of `traces`, which are the first of `_traces` or all of them."""
        pooled = np.stack(traces, axis=-1).reshape(-1, len(traces))
        with np.errstate(all="ignore"):
            known = zip(self.rhat[: len(traces)], self.ess, strict=False)
            rhat, ess = np.array([*known, *map(mixing, traces[len(self.names) :])], float).T
            mean, sd = pooled.mean(axis=0), pooled.std(axis=0)
            low, median, high = np.quantile(pooled, [0.05, 0.5, 0.95], axis=0)
        estimates = {"mean": mean, "sd": sd, "q05": low, "q50": median, "q95": high}
        return {**estimates, "mcse": sd / np.sqrt(ess), "ess": ess, "rhat": rhat}


def _by_entry(arrays: Mapping[str, Floats]) -> dict[str, Floats]:
    """Each entry of each array, as chains x draws."""
    return {
        entry: array[:, :, *index]
        for name, array in arrays.items()
        for entry, index in zip(
            entries(name, array.shape[2:]), np.ndindex(array.shape[2:]), strict=True
        )
    }


def _rounded(number: float, sd: float) -> str:
    """`number` as text, rounded to the third significant digit of `sd`."""
    if not (0 < sd < math.inf and 0 < abs(number) < math.inf):
        return f"{number:.3g}"
    decimals = 2 - math.floor(math.log10(sd))
    if -4 <= decimals <= 7:
        return f"{number:.{max(decimals, 0)}f}"
    return f"{number:.{min(max(math.floor(math.log10(abs(number))) + decimals, 0), 15)}e}"


def _trace_figure(traces: dict[str, Floats], divergent: Flags) -> "Figure":
    """A row for each trace, which is chains x draws. Black ticks mark divergences."""
    figure, axes = panels(9, 0.5 + 1.4 * len(traces), len(traces), 2, widths=(4, 1))
    marks = np.flatnonzero(divergent.any(axis=0))
    for left, right, (name, trace) in zip(axes[::2], axes[1::2], traces.items(), strict=True):
        right.sharey(left)
        edges = np.histogram_bin_edges(trace, 40).tolist()
        for chain, colour in zip(trace, cycle(SERIES)):
            left.plot(chain, color=colour, linewidth=0.5, alpha=0.7)
            right.hist(chain, edges, color=colour, histtype="step", orientation="horizontal")
        left.plot(marks, np.zeros(len(marks)), "k|", transform=left.get_xaxis_transform())
        left.set_title(name, loc="left", fontsize="medium", **PLAIN)
        left.margins(x=0)
        right.set_xticks([])
        right.tick_params(labelleft=False)
    axes[-2].set_xlabel("draw")
    return figure
