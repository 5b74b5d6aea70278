"""What all the estimators share: sampling, diagnostics, evidence, and the stored fit."""

import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.random import Generator
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from dicast._data.posterior import Estimate
from dicast._engine.run import Run
from dicast._io import netcdf
from dicast._utils.arrays import Floats, Integers
from dicast._utils.errors import give_warnings, require_whole
from dicast._utils.inference_data import inference_data
from dicast._version import VERSION
from dicast.gp._hyperparameters import setting_text
from dicast.gp._kernels import with_params
from dicast.gp._model import LatentModel
from dicast.gp._parsing import make_kernel, read_setting
from dicast.gp._sampler import evidence, sampling
from dicast.gp._sampler.approximation import Sites
from dicast.gp._sampler.sampling import Draws, SamplerOptions
from dicast.mcmc import Evidence
from dicast.mcmc._validation import make_run

FORMAT_VERSION = 2
_PREDICTION_DRAWS = 400  # and all that a fit of format 1 kept, give or take one for each chain
_LONGEST = 100  # times the default draws of one chain, over all the chains
_PREDICTIONS_SETTLE = "Predictions usually settle much sooner than hyperparameters do."
_LATENT_STREAM = 1 << 22
# The variables in a stored fit that hold the fields of `Sites` and of `Draws`, in their order.
_SITES_KEYS = ("values", "own", "gradient", "weights", "coupling", "growth")
_DRAWS_KEYS = ("hypers", "log_likelihood", "kept_hypers", "kept_noise", "energy")


class LatentGaussian(BaseEstimator, ABC):  # type: ignore[misc]
    """The base of the estimators. A subclass builds its model from the arrays in `_data` alone."""

    _names: ClassVar[tuple[str, ...]] = ()  # attributes that hold the user's names, to be stored
    _priors: ClassVar[tuple[str, ...]] = ()  # settings that may be priors, and are stored as text

    chains: int
    draws: int | None
    max_draws: int | None
    warmup: int
    random_state: Any
    threads: int | None
    progress: bool

    @abstractmethod
    def _model(self) -> LatentModel: ...

    @abstractmethod
    def _latent_draws(self, table: Any, chosen: Integers, rng: Generator) -> Floats:
        """A joint draw of the latent function at new inputs, for each `chosen` kept draw."""

    @abstractmethod
    def _observed(self) -> "Observed": ...

    def set_params(self, **params: Any) -> Self:
        """Change settings. A name such as `kernel__length` changes one of the kernel's.

        The estimator then gets a new kernel, and the old one stays as it was.
        """
        keys = [key for key in params if key.startswith("kernel__") and hasattr(self, "kernel")]
        nested = {key.removeprefix("kernel__"): params.pop(key) for key in keys}
        super().set_params(**params)
        if nested:
            super().set_params(kernel=with_params(make_kernel(self.kernel), nested))
        return self

    def _options(self) -> SamplerOptions:
        draws = self._default_draws() if self.draws is None else self.draws
        options = SamplerOptions(self.chains, self.warmup, draws)
        for name, least in (("chains", 1), ("draws", 1), ("warmup", 0)):
            require_whole(name, getattr(options, name), least)
        if self.max_draws is not None:
            require_whole("max_draws", self.max_draws, draws)
            return options._replace(max_draws=self.max_draws)
        if draws != self._default_draws():
            return options
        return options._replace(max_draws=_LONGEST * draws // self.chains)

    def _default_draws(self) -> int:
        return 200

    def _run(self) -> Run:
        return make_run(self.random_state, threads=self.threads, progress=self.progress)

    def _fit(self, data: dict[str, np.ndarray], run: Run, notices: list[str]) -> Self:
        options, self._data, self._seed = self._options(), data, int(run.seed)
        # Chains take the cores, and LAPACK on several threads would round differently.
        with threadpool_limits(1):
            self._summarize(sampling.sample(self._model(), options, run), notices)
        if not self.converged_ and (made := self._draws.hypers.shape[1]) > options.draws:
            why = "Raise max_draws to let them go on."
            if made < options.max_draws:
                why = f"They mix too slowly to converge within max_draws={options.max_draws:,}."
            stopped = f"The chains stopped at {made:,} draws each. {why} {_PREDICTIONS_SETTLE}"
            self.warnings_.insert(len(notices), stopped)
            notices.append(stopped)
        give_warnings(self.warnings_)
        return self

    def _summarize(self, draws: Draws, notices: list[str]) -> None:
        """Set the fitted attributes from `draws`, after sampling or loading."""
        self._draws, self._notices, model = draws, notices, self._model()
        self.hyperparameters_ = self._in_data_units(sampling.traces_of(model, draws))
        verdict = sampling.assess(model, draws)
        self._mixing, self.converged_ = verdict.quantities, verdict.converged
        self.warnings_ = notices + verdict.warnings

    def _in_data_units(self, draws: dict[str, Floats]) -> dict[str, Floats]:
        return draws

    def _columns(self) -> list[str]:
        return list(map(str, getattr(self, "feature_names_in_", range(self.n_features_in_))))

    def _kept(
        self, model: LatentModel, chosen: Integers | None = None
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """The kernel's parameters, the likelihood's and the whitened values of kept draws.

        By default they are the ones that predictions use.
        """
        if chosen is None:
            chosen = self._thinned(_PREDICTION_DRAWS + len(self._draws.hypers))
        for at in chosen.tolist():
            yield *model.split(self._draws.kept_hypers[at]), self._draws.kept_whitened[at]

    def _thinned(self, most: int) -> Integers:
        """The indices of up to so many kept draws, evenly spaced."""
        kept = len(self._draws.kept_hypers)
        return np.linspace(0, kept, min(most, kept), endpoint=False).astype(np.int64)

    def sample_latent(self, X: Any, draws: int = 100, *, seed: int = 0) -> Floats:  # noqa: N803
        """Draws of the latent function at the rows of X, as draws x rows.

        Each draw is one whole function, under its own draw of the hyperparameters. The estimator's
        `predict_latent` says what the function is.
        """
        check_is_fitted(self)
        require_whole("draws", draws, 1)
        rng = Run(seed).stream(_LATENT_STREAM)
        chosen = np.resize(rng.permutation(len(self._draws.kept_hypers)), draws)
        return self._latent_draws(X, chosen, rng)

    def summary(self) -> Any:
        """A Polars frame with each hyperparameter's mean, 90% interval, ESS and R-hat."""
        check_is_fitted(self)
        rows = [
            (name, *map(float, Estimate.of(draws.ravel())), *reversed(self._mixing[name]))
            for name, draws in self.hyperparameters_.items()
        ]
        schema = dict.fromkeys(("mean", "low", "high", "ess", "rhat"), pl.Float64)
        return pl.DataFrame(rows, {"hyperparameter": pl.String, **schema}, orient="row")

    def to_arviz(self) -> Any:
        """The draws as ArviZ's `InferenceData`, for `az.summary`, `az.loo` and the like.

        `posterior` has the hyperparameters. `sample_stats` has the `energy` for `az.bfmi`, if the
        latent values move by HMC, which a regressor's do not. `log_likelihood` has a term for each
        observation given its latent value, in the up to 1,000 draws for which those were kept.
        """
        check_is_fitted(self)
        model, draws, observed = self._model(), self._draws, self._observed()
        with threadpool_limits(1):
            terms = [
                model.likelihood.pointwise(model.process.cov_factor(kernel).times(whitened), params)
                for kernel, params, whitened in self._kept(model, np.arange(len(draws.kept_hypers)))
            ]
        pointwise = np.reshape(terms, (len(draws.hypers), -1, len(observed.values)))
        found = inference_data(
            self.hyperparameters_,
            dims={observed.name: [observed.axis]},
            sample_stats=None if np.isnan(draws.energy).all() else {"energy": draws.energy},
            log_likelihood={observed.name: pointwise - math.log(observed.unit)},
            observed_data={observed.name: observed.values},
        )
        found.log_likelihood["draw"] = draws.thin * np.arange(pointwise.shape[1])
        return found

    def log_evidence(self, runs: int = 400, *, seed: int = 0) -> Evidence:
        """The log probability of the data with all else integrated out, to compare kernels by.

        `dicast.mcmc.bayes_factor` takes two such results.

        Args:
            runs: The number of annealing runs. Four times as many halve the standard error.
            seed: The seed of those runs.
        """
        check_is_fitted(self)
        require_whole("runs", runs, 16)
        run = Run(seed, threads=self.threads, progress=self.progress)
        with threadpool_limits(1):
            found = evidence.log_evidence(self._model(), self._draws, runs, run)
        give_warnings(found.warnings)
        return replace(found, value=found.value + self._log_jacobian())

    def _log_jacobian(self) -> float:
        """The log Jacobian from the data as the model sees them to the data as they were given."""
        return 0.0

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store the fit and its data atomically, in a file that `dicast.gp.load` opens."""
        check_is_fitted(self)
        netcdf.replace_fit(Path(path).expanduser(), self._write, read_fit)

    def _settings(self) -> dict[str, Any]:
        settings = self.get_params(deep=False) | {"random_state": self._seed}
        settings |= {name: setting_text(settings[name]) for name in self._priors if settings[name]}
        return {
            name: str(value) if name == "kernel" else np.asarray(value).tolist()
            for name, value in settings.items()
        }

    def _write(self, path: Path) -> None:
        names = [name for name in (*self._names, "feature_names_in_") if hasattr(self, name)]
        about = {
            "dicast_version": VERSION,
            "estimator": type(self).__name__,
            "settings": self._settings(),
            "columns": self.n_features_in_,
            "names": {name: list(map(_storable, getattr(self, name).tolist())) for name in names},
            "notices": self._notices,
            "thin": self._draws.thin,
        }
        groups = {
            "data": self._data,
            "sites": dict(zip(_SITES_KEYS, self._draws.sites, strict=True)),
            "draws": dict(zip(_DRAWS_KEYS, self._draws[:-2], strict=True)),
        }
        with netcdf.writing(path) as file:
            file.attrs[netcdf.GP_VERSION] = FORMAT_VERSION
            file.attrs["about"] = json.dumps(about)
            for group, arrays in groups.items():
                for name, values in arrays.items():
                    axes = {f"{group}_{name}_{at}": size for at, size in enumerate(values.shape)}
                    file.dimensions.update(axes)
                    checksum = {"fletcher32": True} if values.size else {}
                    file.create_variable(f"{group}_{name}", tuple(axes), data=values, **checksum)

    @classmethod
    def _restore(cls, stored: "StoredFit") -> Self:
        about, settings = stored.about, dict(stored.about["settings"])
        settings |= {name: read_setting(settings[name]) for name in cls._priors if settings[name]}
        fitted = cls(**settings)
        for name in about["names"].keys() & {*cls._names, "feature_names_in_"}:
            has_text = any(isinstance(each, str) for each in about["names"][name])
            setattr(fitted, name, np.array(about["names"][name], object if has_text else None))
        fitted.n_features_in_, fitted._seed = about["columns"], fitted.random_state
        fitted._data = dict(stored.data)
        fitted._summarize(stored.draws, about["notices"])
        return fitted

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_draws")


class Observed(NamedTuple):
    """The data that the likelihood has a term for, as the user gave them."""

    name: str
    axis: str
    values: np.ndarray
    unit: float = 1.0  # by which the model's own were divided


class StoredFit(NamedTuple):
    """The contents of a stored fit: a netCDF-4 file of arrays and JSON that runs no code."""

    about: Mapping[str, Any]  # the estimator's class, settings and names
    data: Mapping[str, np.ndarray]
    draws: Draws


def read_fit(path: Path) -> StoredFit:
    with netcdf.reading(path, netcdf.GP_VERSION, FORMAT_VERSION) as file:
        arrays = {name: variable[...] for name, variable in file.variables.items()}
        sites = Sites._make(arrays[f"sites_{key}"] for key in _SITES_KEYS)
        about, log_likelihood = json.loads(file.attrs["about"]), arrays["draws_log_likelihood"]
        # Format 1 has neither of these.
        arrays.setdefault("draws_energy", np.full(log_likelihood.shape, np.nan))
        thin = (
            about["thin"] if "thin" in about else math.ceil(log_likelihood.size / _PREDICTION_DRAWS)
        )
        draws = Draws._make([*(arrays[f"draws_{key}"] for key in _DRAWS_KEYS), thin, sites])
        data = {key[5:]: values for key, values in arrays.items() if key.startswith("data_")}
        return StoredFit(about, data, draws)


def as_columns(table: Any) -> Any:
    """A series or a flat list as a table of one column."""
    if hasattr(table, "to_frame"):
        return table.to_frame()
    return np.reshape(table, (-1, 1)) if np.ndim(table) == 1 else table


def _storable(name: object) -> object:
    return name if isinstance(name, str | int | float) else str(name)
