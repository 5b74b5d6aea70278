"""A stored fit of comparisons. docs/results.md describes the layout."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from dicast._data.comparisons import (
    Comparisons,
    Pairs,
    RankEstimates,
    RankPosterior,
    VerdictColumns,
)
from dicast._io import netcdf
from dicast._io import stored_parts as parts

COMPARISONS = "comparisons"


class StoredComparisons(NamedTuple):
    data: Comparisons
    posterior: RankPosterior
    about: parts.FitInfo

    def write(self, path: Path) -> None:
        data, posterior, about = self
        with netcdf.writing(path) as file:
            parts.write_header(file, COMPARISONS, about)
            file.attrs["controls"] = json.dumps(list(data.controls))
            file.attrs["convergence"] = json.dumps(posterior.convergence._asdict())
            file.attrs["traces"] = json.dumps(list(posterior.traces))
            parts.write_answers(file, data, data.by_verdict)
            parts.write_names(file, "contestant", data.contestants)
            parts.write_record(file, data.pairs)
            parts.write_record(file, posterior.estimates)
            for name, trace in posterior.traces.items():
                netcdf.add_array(file, f"trace_{name}", ("chain", "draw"), trace)

    @classmethod
    def read(cls, file: Any) -> "StoredComparisons":
        rows, pairs = parts.read_columns(file, VerdictColumns), parts.require_record(file, Pairs)
        data = Comparisons(
            **parts.read_answers(file),
            by_verdict=rows,
            pairs=pairs,
            contestants=parts.read_names(file, "contestant"),
            controls=json.loads(file.attrs["controls"]),
        )
        codes = rows.pair, rows.rater, pairs.first, pairs.second, pairs.item
        sizes = len(pairs.item), len(data.raters), *[len(data.contestants)] * 2, len(data.items)
        for code, size in zip(codes, sizes, strict=True):
            parts.check_codes(code, size)
        traces = {name: file[f"trace_{name}"][...] for name in json.loads(file.attrs["traces"])}
        estimates = parts.require_record(file, RankEstimates)
        posterior = RankPosterior(estimates, parts.read_convergence(file), traces)
        return cls(data, posterior, parts.read_about(file))
