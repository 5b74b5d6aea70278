"""How idBCC's default chains converge and what they find, beside its Gibbs sampler alone.

    uv run python benchmarks/convergence.py DATA [--parts six,others,planted,samplers,llmbar]
        [--seeds 3]

DATA holds the folders crowd and pairwise. Times are CPU seconds on one thread.
"""

import argparse
import warnings
from functools import lru_cache
from itertools import combinations, product
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from common import CROWD_SETS, PAPER_SETS, cpu_timed, on_all_cores, print_table, short

import dicast
from dicast._api.comparison import score_result
from dicast._engine.diagnostics import mixing
from dicast.models import IdBCC
from dicast.models._base.pooling import DEVIATION
from dicast.models.idbcc import hamiltonian
from dicast.models.idbcc.coordinates import Space
from dicast.models.idbcc.density import Density
from dicast.models.idbcc.jumps import Jump, add_weight_prior

SAMPLERS = {
    "default": IdBCC(),
    "Gibbs alone": IdBCC(hamiltonian=False),
}
JUDGED = ("log_likelihood", "mean_rater_accuracy", "features_per_item")
RECURS = 0.9


def fit(ratings, sampler="default", **options):
    return dicast.fit(ratings, model=SAMPLERS[sampler], threads=1, progress=False, **options)


def measure(folder, sampler, seed):
    fit([[0, 0, 1], [1, 1, 1]], sampler, sweeps=20)  # loads the machine code
    result, cpu = cpu_timed(fit, folder / "labels.csv", sampler, seed=seed)
    convergence = result.summary["convergence"]
    return {
        "rhat": max(convergence["quantities"][name]["rhat"] or 1 for name in JUDGED),
        "verdict": convergence["converged"],
        "ess": convergence["quantities"]["log_likelihood"]["ess"],
        "cpu": cpu,
        "accuracy": score_result(result, folder / "truth.csv").accuracy,
        "features": result.latent_features.drop("item").to_numpy().T,
    }


def likeness(first, second):
    """For each of the first features, its best correlation with one of the second, up to sign."""
    return [max((abs(np.corrcoef(a, b)[0, 1]) for b in second), default=0) for a in first]


def distinct(features):
    """How many are not all but a copy of an earlier one."""
    return sum(likeness([one], features[:at])[0] < RECURS for at, one in enumerate(features))


def real_sets(folders, samplers, seeds):
    cases = [
        (folder, name, seed) for folder, seed, name in product(folders, range(seeds), samplers)
    ]
    found, rows = on_all_cores(measure, cases), []
    for folder, sampler in product(folders, samplers):
        runs = [found[folder, sampler, seed] for seed in range(seeds)]
        mean = {key: np.mean([run[key] for run in runs]) for key in ("ess", "cpu", "accuracy")}
        pairs = combinations([run["features"] for run in runs], 2)
        recurrence = [value for a, b in pairs for value in (*likeness(a, b), *likeness(b, a))]
        rows.append(
            [
                folder.name,
                sampler,
                " ".join(f"{run['rhat']:.2f}" for run in runs),
                sum(run["verdict"] for run in runs),
                f"{mean['cpu']:.1f}",
                f"{mean['ess'] / mean['cpu']:.1f}",
                short(mean["accuracy"], 4),
                " ".join(f"{len(run['features'])} ({distinct(run['features'])})" for run in runs),
                short(min(recurrence), 2) if recurrence else "-",
            ]
        )
    header = ["set", "sampler", "worst R-hat", "without a warning", "seconds", "ESS a second"]
    print_table([*header, "accuracy", "features (distinct)", "least recurrence"], rows)


def planted(sampler, seed):
    """Whether one chain finds just the two features, and the cover of the items' accuracy.

    Of twenty raters, one feature makes the first ten take each class for the next, and the other
    makes the last ten, who are poor, nearly perfect.
    """
    rng = np.random.default_rng(seed)
    truth, first = rng.integers(3, size=1000), np.arange(20) < 10
    members = rng.random((2, 1000)) < [[0.2], [0.3]]
    right, following = (np.eye(3)[label][:, None, :] for label in (truth, (truth + 1) % 3))
    logits = np.where(first, 2.5, 0.5)[:, None] * right
    logits += 2.0 * (members[0, :, None] & first)[..., None] * following
    logits += 3.0 * (members[1, :, None] & ~first)[..., None] * right
    result = fit(
        (logits + rng.gumbel(size=logits.shape)).argmax(axis=2), sampler, seed=seed, chains=1
    )
    found = result.latent_features.drop("item").to_numpy().T > 0.5
    agreement = [max(((one == has).mean() for one in found), default=0) for has in members]
    chance = np.exp(logits) / np.exp(logits).sum(axis=2, keepdims=True)
    true, (_, _, low, high) = (chance * right).sum(axis=2).mean(axis=1), result.items.to_numpy().T
    return len(found) == 2 and min(agreement) > 0.87, np.mean((low <= true) & (true <= high))


def planted_features():
    seeds = range(100, 110)
    found = on_all_cores(planted, list(product(SAMPLERS, seeds)))
    runs = {name: np.array([found[name, seed] for seed in seeds]) for name in SAMPLERS}
    print_table(
        ["sampler", "chains that recover both, of 10", "cover of the items' accuracy"],
        [[name, int(run[:, 0].sum()), f"{run[:, 1].mean():.0%}"] for name, run in runs.items()],
    )


def llmbar(folder):
    """Each judge in each order is a rater, and the answer is which output they preferred."""
    pairs = pl.read_csv(folder / "labels.csv")
    winner = pl.when(label="left").then("left").otherwise("right").str.tail(1)
    ratings = pairs.select(
        "item", rater=pl.col("rater") + "/" + pl.col("left").str.tail(1), label=winner
    )
    truth = pl.read_csv(folder / "truth.csv").select("item", label=pl.col("winner").str.tail(1))
    subsets = pl.read_csv(folder / "items.csv")
    for name, gold in {
        "no gold": None,
        "100 gold": truth.sample(100, seed=0),
        "all gold": truth,
    }.items():
        result = fit(ratings, gold=gold, item_table=subsets)
        right = result.labels.join(truth, on="item").select(
            pl.col("label") == pl.col("label_right")
        )
        converged = result.summary["convergence"]["converged"]
        print(f"{name}: accuracy {right.mean().item():.3f}, converged {converged}")
        shares = (
            result.latent_features.join(subsets, on="item")
            .drop("item")
            .group_by("subset")
            .mean()
            .sort("subset")
        )
        rows = [
            [
                each["name"],
                each["sign"],
                short(each["share"], 2),
                short(each["support"], 2),
                ", ".join(f"{one['rater']} {one['effect']:+.2f}" for one in each["raters"][:3]),
                *(short(share, 2) for share in shares[each["name"]]),
                ", ".join(f"{one['value']} {one['correlation']:+.2f}" for one in each["goes_with"]),
            ]
            for each in result.summary["latent_features"]
        ]
        header = ["feature", "sign", "share", "support", "raters", *shares["subset"], "goes with"]
        print_table(header, rows)


def general_samplers(folder):
    """The samplers of `dicast.mcmc` on the same density, at one chain's last features."""
    fit([[0, 0, 1], [1, 1, 1]], sweeps=20)  # loads the machine code
    with mock.patch.object(hamiltonian, "propose", wraps=hamiltonian.propose) as propose:
        ours, cpu = cpu_timed(fit, folder / "labels.csv")
    _, data, start, _, tuning, _ = [x.args for x in propose.mock_calls if x.args[3] == Jump()][-1]
    informed = tuning.variances[DEVIATION] * tuning.information
    space = Space(start.features.positive, informed / (1 + informed))
    presence = np.ones(len(space.positive))
    position, point = space.to_point(start, presence)
    density, normal = Density(space, point, data.variance_prior, data.blocks), point.first_normal

    @lru_cache(1)
    def evaluate(key):
        position[:] = np.frombuffer(key)
        value = density.evaluate(presence)
        value += add_weight_prior(
            point.logit_weight, presence, space.twin, density.gradient.logit_weight
        )
        gradient = density.vector.copy()
        gradient[normal:] -= position[normal:]
        return value - position[normal:] @ position[normal:] / 2, gradient, density._counts[0]

    target = dicast.mcmc.Target(
        lambda x: evaluate(x.tobytes())[0],
        gradient=lambda x: evaluate(x.tobytes())[1],
        initial=position.copy(),
    )
    rows = [
        [
            "idBCC's sweep",
            f"{ours.summary['convergence']['quantities']['log_likelihood']['ess'] / cpu:.1f}",
        ]
    ]
    for method in ("mala", "hmc", "nuts"):
        options = {"chains": 1, "warmup": 200, "draws": 200, "progress": False}
        samples, cpu = cpu_timed(dicast.mcmc.sample, target, method, **options)
        trace = np.array([[evaluate(draw.tobytes())[2] for draw in samples.draws[0]]])
        rows.append([method, f"{(mixing(trace).ess or 0) / cpu:.1f}"])
    print_table([f"{folder.name}, {len(position):,} parameters", "ESS a second"], rows)


def main():
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", default="six,others,planted,samplers,llmbar")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    six, every = (
        [options.data / "crowd" / name for name in names] for names in (PAPER_SETS, CROWD_SETS)
    )
    parts = {
        "six": lambda: real_sets(six, SAMPLERS, options.seeds),
        "others": lambda: real_sets(every[len(six) :], ["default"], 1),
        "planted": planted_features,
        "samplers": lambda: general_samplers(options.data / "crowd" / "face"),
        "llmbar": lambda: llmbar(options.data / "pairwise" / "llmbar_pairs"),
    }
    for part in options.parts.split(","):
        parts[part]()


if __name__ == "__main__":
    main()
