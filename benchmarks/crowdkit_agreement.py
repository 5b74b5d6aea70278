"""How often `dicast.crowdkit` and crowd-kit give a task the same label, with default arguments.

uv run --group bench python benchmarks/crowdkit_agreement.py ../shared/data/crowd [CLASS ...]
"""

import sys
import warnings
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from common import print_table, short
from crowdkit import aggregation

from dicast import crowdkit

SETS = ("bird", "rte", "dog")


def cell(name, folder):
    data = pd.read_csv(folder / "labels.csv").rename(columns={"item": "task", "rater": "worker"})
    truth = pd.read_csv(folder / "truth.csv", index_col="item").iloc[:, 0].rename_axis("task")
    if name == "KOS" and data["label"].nunique() > 2:
        return ""
    given = (data, truth) if name == "GoldMajorityVote" else (data,)
    peer = getattr(aggregation, name)
    # Some of crowd-kit's classes fail this check of a newer scikit-learn, though they are fitted.
    with patch(f"{peer.__module__}.check_is_fitted", create=True):
        ours, theirs = (kind().fit_predict(*given) for kind in (getattr(crowdkit, name), peer))
    accuracies = (short((labels[truth.index] == truth).mean()) for labels in (ours, theirs))
    return f"{short((ours == theirs).mean())} ({', '.join(accuracies)})"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = sys.argv[2:] or [name for name in crowdkit.__all__ if hasattr(aggregation, name)]
    rows = [[name, *(cell(name, Path(sys.argv[1], each)) for each in SETS)] for name in names]
    print_table(["class", *SETS], rows)
