"""Gives each answer in some runs an id, a system and a question."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from dicast._io.logs.runs import Run, Sample, numbered, unused
from dicast._io.tables import Warn
from dicast._utils.errors import counted


class Item(NamedTuple):
    id: str
    system: str
    question: str
    sample: Sample
    run: Run


def items_of(runs: Sequence[Run], warn: Warn) -> list[Item]:
    """Earlier runs are named first, so that a later one changes no id."""
    items: list[Item] = []
    asked: dict[str, set[str]] = {}  # of each system
    questions: dict[str, str] = {}  # by their content
    names: set[str] = set()
    renamed = []
    for run in _merged(sorted(runs, key=lambda run: (not run.time, run.time)), warn):
        ids = {sample.id for sample in run.samples}
        systems = (numbered(run.system, number) for number in count(1))
        system = next(name for name in systems if ids.isdisjoint(asked.setdefault(name, set())))
        asked[system] |= ids
        if system != run.system:
            renamed.append(f"{system!r} from {run.source}")
        for sample in run.samples:
            if (content := sample.content or sample.id) not in questions:
                questions[content] = unused(sample.id, names)
                names.add(questions[content])
            name = f"{system}/{sample.id}" if system else sample.id
            name += f"@{sample.epoch}" if sample.epoch != 1 else ""
            items.append(Item(name, system, questions[content], sample, run))
    if renamed:
        warn(
            "A system has several runs of the same samples, and each later run is a system of its "
            f"own: {', '.join(renamed[:5])}{', ...' if renamed[5:] else ''}. To pool the runs of "
            "a model, give --group model (group= in Python)."
        )
    return items


def _merged(runs: Sequence[Run], warn: Warn) -> list[Run]:
    """Join the files that hold one run: a copy, the run scored again, or a retry of it."""
    found: dict[object, tuple[Run, dict[tuple[str, int], Sample]]] = {}
    again = []
    for number, run in enumerate(runs):
        _, samples = found.setdefault((run.system, run.id) if run.id else number, (run, {}))
        for sample in run.samples:
            if earlier := samples.get((sample.id, sample.epoch)):
                again.append(run.source)
                if sample.failed and not earlier.failed:
                    continue
                if earlier.answer == sample.answer and not earlier.failed:
                    sample = sample._replace(scores={**earlier.scores, **sample.scores})
            samples[sample.id, sample.epoch] = sample
    if again:
        warn(
            f"Met {counted(len(again), 'sample')} of one run again, the first in {again[0]}. "
            "Each counts once, with the scores of the later file where they differ."
        )
    return [run._replace(samples=[*samples.values()]) for run, samples in found.values()]
