"""idBCC's effective samples a second, with and without its Hamiltonian move.

uv run --group bench python benchmarks/speed.py
"""

import time
import warnings
from functools import partial

import numpy as np
from common import SPEED_SIZE, read_ratings
from convergence import SAMPLERS
from threadpoolctl import threadpool_limits

import dicast
from dicast._engine.chain import sample
from dicast._engine.diagnostics import mixing
from dicast._engine.run import Run

WATCHED_ITEMS = 200


class Watcher:
    """Keeps a few items' label probabilities, and the log likelihood, from every sweep."""

    def __init__(self, items, labels):
        self.at, self.rows = (items, labels), []

    def record(self, state):
        probabilities = np.concatenate([items.label_probabilities for items in state.items])
        self.rows.append([state.raters.log_likelihood, *probabilities[self.at]])


def effective_samples(model, ratings, vote):
    """Bulk ESS per CPU second of the default chains, warm-up included."""
    run = Run(threads=1)
    # An item on which all agree has a probability of nearly one in every sweep.
    contested = np.flatnonzero(vote.probabilities[:, 0] < 0.7)[:WATCHED_ITEMS]
    watcher = partial(Watcher, contested, vote.classes[contested, 0])
    schedule = model._schedule(run)
    began = time.process_time()
    records = sample(model._sampler(ratings), ratings.blocks, run, schedule, watcher)
    cpu = time.process_time() - began
    traces = np.array([record.rows for record in records]).transpose(2, 0, 1)
    likelihood, *labels = (mixing(trace).ess / cpu for trace in traces)
    print(f"{schedule.chains} chains of {schedule.sweeps} sweeps: {cpu:.1f} CPU seconds")
    print(
        f"effective samples a second of {len(labels)} contested items' label probabilities: "
        f"median {np.median(labels):.1f}, least {min(labels):.2f}; "
        f"of the log likelihood: {likelihood:.2f}"
    )


def main():
    warnings.simplefilter("ignore")
    table = dicast.simulate(**SPEED_SIZE).ratings
    ratings = read_ratings(table, print)
    print(f"{len(ratings):,} ratings: {SPEED_SIZE}")
    with threadpool_limits(1):
        vote = dicast.models.Majority().fit(ratings, Run()).labels
        for name, model in SAMPLERS.items():
            print(f"{name}:")
            effective_samples(model, ratings, vote)


if __name__ == "__main__":
    main()
