"""The fMRI study of Filippone's slides, on Haxby's data: a GP beside support vector machines.

python benchmarks/gp_fmri.py ../shared/data

The volumes are smoothed, masked and normalised without their labels. In each of four folds, a
t-test on the training volumes then reduces the voxels. The slides give no width of smoothing and no
level for the test, so those are the customary two voxels and 5%. A fold is three whole runs.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from common import on_all_cores, print_table, short
from scipy import ndimage, signal, stats
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from dicast.gp import GPClassifier

PAIRS = [
    ("bottle", "shoe"),
    ("face", "house"),
    ("face", "cat"),
    ("cat", "chair"),
    ("chair", "shoe"),
    ("bottle", "chair"),
    ("bottle", "scissors"),
]
RUNS, FOLDS = range(12), range(4)
SMOOTHING, LEVEL = 2.0, 0.05  # the full width at half maximum in voxels, and the t-test's level
SHARES = (1.0, 0.8, 0.6, 0.45, 0.25)  # of volumes answered; the slides answered 90 of 200
EFFORT = {"chains": 2, "warmup": 60, "draws": 150, "progress": False, "threads": 1}
SAMPLERS = [{}, {"latent_update": "simplified-mmala", "hyper_update": "non-centred"}]


def smoothed(voxels, places):
    """By a Gaussian filter that gives no weight to what is outside the mask."""

    def filtered(values):
        grids = np.zeros((len(values), *(places.max(axis=0) + 1)))
        grids[:, places[:, 0], places[:, 1]] = values
        sd = SMOOTHING / np.sqrt(8 * np.log(2))
        return ndimage.gaussian_filter(grids, (0, sd, sd), mode="constant")[:, *places.T]

    return filtered(voxels) / filtered(np.ones_like(voxels[:1]))


def volumes(folder, pair):
    labels, voxels = pl.read_csv(folder / "labels.csv"), np.load(folder / "X.npy").astype(float)
    run, category = labels["run"].to_numpy(), labels["y"].to_numpy()
    voxels = smoothed(voxels, pl.read_csv(folder / "voxels.csv")["i", "j"].to_numpy())
    for number in RUNS:
        flat = signal.detrend(voxels[run == number], axis=0)
        voxels[run == number] = flat / flat.std(axis=0)
    kept = np.isin(category, pair)
    return voxels[kept], (category[kept] == pair[1]).astype(int), run[kept]


def tuned_machine(kernels, labels, train, test):
    """The predictions of the kernel and C that do best in ten folds of the training volumes."""

    def predict(kernel, cost, fitted, asked):
        machine = SVC(C=cost, kernel="precomputed").fit(
            kernel[np.ix_(fitted, fitted)], labels[fitted]
        )
        return machine.predict(kernel[np.ix_(asked, fitted)])

    folds = [(train[a], train[b]) for a, b in StratifiedKFold(10).split(train, labels[train])]
    settings = [(kernel, cost) for kernel in kernels for cost in (0.1, 1, 10, 100, 1000)]
    right = [sum((predict(*each, a, b) == labels[b]).sum() for a, b in folds) for each in settings]
    return predict(*settings[np.argmax(right)], train, test)


def fold(folder, pair, number):
    """The voxels kept; and by volume, each GP's probability of the truth and each SVM's success."""
    voxels, labels, run = volumes(folder, pair)
    is_test = run * len(FOLDS) // len(RUNS) == number
    train, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
    by_class = (voxels[train][labels[train] == each] for each in (0, 1))
    voxels = voxels[:, stats.ttest_ind(*by_class).pvalue < LEVEL]
    models = (GPClassifier(**each, **EFFORT).fit(voxels[train], labels[train]) for each in SAMPLERS)
    chances = [each.predict_proba(voxels[test])[range(len(test)), labels[test]] for each in models]
    squares = euclidean_distances(voxels, squared=True) / voxels.shape[1]
    kernels = [voxels @ voxels.T / voxels.shape[1]], [np.exp(-g * squares) for g in (0.01, 0.1, 1)]
    machines = [tuned_machine(each, labels, train, test) == labels[test] for each in kernels]
    return voxels.shape[1], np.array([*chances, *machines])


if __name__ == "__main__":
    haxby = Path(sys.argv[1]) / "gaussian/haxby"
    found = on_all_cores(fold, [(haxby, pair, number) for pair in PAIRS for number in FOLDS])
    scores, answered, means = [], [], []
    for pair in PAIRS:
        counts, folds = zip(*(found[haxby, pair, number] for number in FOLDS), strict=True)
        methods = np.stack(folds, axis=1)
        accuracies, chance = (methods > 0.5).mean(axis=2), methods[0].ravel()
        means.append(accuracies.mean(axis=1))
        cells = [f"{short(each.mean())} ({short(stats.sem(each))})" for each in accuracies]
        kept = f"{min(counts)} to {max(counts)}"
        scores.append([", ".join(pair), kept, *cells, short(-np.log(chance).mean())])
        right = (chance > 0.5)[np.argsort(-np.abs(chance - 0.5))]
        answered.append(
            [", ".join(pair), *(short(right[: round(each * len(right))].mean()) for each in SHARES)]
        )
    scores.append(["mean", "", *map(short, np.mean(means, axis=0)), ""])
    names = ["GP", "GP, the slides' sampler", "linear SVM", "RBF SVM"]
    print_table(["pair", "voxels", *names, "GP's log loss"], scores)
    print_table(["GP's accuracy when it answers", *(f"{share:.0%}" for share in SHARES)], answered)
