"""A stored fit of scores. docs/results.md describes the layout."""

from pathlib import Path
from typing import Any, NamedTuple

from dicast._data.groups import GroupEstimates, RaterGroups
from dicast._data.scores import ScoreColumns, ScoreEstimates, ScorePosterior, Scores
from dicast._io import netcdf
from dicast._io import stored_parts as parts

SCORES = "scores"


class StoredScores(NamedTuple):
    scores: Scores
    posterior: ScorePosterior
    about: parts.FitInfo

    def write(self, path: Path) -> None:
        with netcdf.writing(path) as file:
            parts.write_header(file, SCORES, self.about)
            parts.write_answers(file, self.scores, self.scores.by_score)
            for record in self.posterior[:3]:
                parts.write_record(file, record)

    @classmethod
    def read(cls, file: Any) -> "StoredScores":
        rows = parts.read_columns(file, ScoreColumns)
        scores = Scores(**parts.read_answers(file), by_score=rows)
        parts.check_codes(rows.item, len(scores.items))
        parts.check_codes(rows.rater, len(scores.raters))
        posterior = ScorePosterior(
            parts.require_record(file, ScoreEstimates),
            parts.read_record(file, GroupEstimates),
            parts.read_record(file, RaterGroups),
        )
        return cls(scores, posterior, parts.read_about(file))
