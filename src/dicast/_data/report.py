"""The finished content of a report. `dicast._analysis` computes it, `dicast._report` renders it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dicast._data.columns import Name
from dicast._data.findings import Interval
from dicast._utils.arrays import Floats, Integers

SETTLED = 0.9
"""The confidence from which the report calls an item settled."""


class Verdict(NamedTuple):
    """The four cards atop the page, and what would help. The command line prints them too."""

    settled: int
    doubtful: int
    problems: int
    trust: str  # "Yes", "Mostly", "Partly" or "No"
    on_settled: str
    on_doubtful: str
    on_raters: list[str]
    on_trust: list[str]
    advice: list[str]


class RaterRow(NamedTuple):
    rank: int
    name: Name
    ratings: int
    mean: float  # the accuracy, followed by the ends of its interval
    low: float
    high: float
    difference: float  # from the typical rater's accuracy, followed by the ends of its interval
    difference_low: float
    difference_high: float
    one_answer: bool  # whether all of many ratings are the same
    problem: str  # empty if there is none


class RaterConfusions(NamedTuple):
    rater: RaterRow
    matrix: list[list[float]] | None  # true class x answer; None if there are too many classes
    mistakes: list[tuple[Name, Name, float]]  # in its place: true class, answer and probability


class PairRow(NamedTuple):
    """Two raters whose errors are correlated, with numbers of items."""

    names: list[Name]
    shared: int
    both_wrong: int
    by_chance: float


class ItemRow(NamedTuple):
    name: Name
    text: str
    label: Name
    confidence: float
    votes: list[tuple[Name, int, list[Name]]]  # an answer, its number of votes and the first voters
    few: bool  # whether there are so few voters that all can be named
    other_votes: int  # for answers that are not listed


class Histogram(NamedTuple):
    """The numbers of items by the confidence in their labels."""

    edges: Floats
    doubtful: Integers
    settled: Integers
    lowest: float


class Heatmap(NamedTuple):
    values: Floats  # row x column
    rows: Sequence[Name]
    columns: Sequence[Name]


class Reliability(NamedTuple):
    """Items with known labels, in groups of similar confidence. Each array has a value a group."""

    confidence: Floats
    accuracy: Floats
    low: Floats
    high: Floats


class GoldSummary(NamedTuple):
    """How the fit does on gold items when it is not given their labels."""

    items: int
    accuracy: float
    confidence: float
    random: bool  # whether they are a random sample
    left_out: bool  # whether they were also left out of the estimates of the raters
    reliability: Reliability


class BoardRow(NamedTuple):
    name: str
    items: int  # or comparisons, for a contestant
    gold: int
    estimate: float  # followed by the ends of its interval
    low: float
    high: float
    rank_low: int
    rank_high: int
    p_best: float


class Board(NamedTuple):
    """A leaderboard: the first groups or contestants, from the highest estimate down."""

    measure: Name | None  # the class whose share is ranked; None for a score
    rows: list[BoardRow]
    total: int
    lead: tuple[float, float, float] | None  # of the first over the second, with its interval


class Favour(NamedTuple):
    """A rater who favours a group more than the other raters do."""

    rater: Name
    group: str
    measure: Name | None
    lean: float  # followed by the ends of its interval
    low: float
    high: float


class Standings(NamedTuple):
    """What the page and the terminal say of groups."""

    columns: Sequence[str]
    boards: list[Board]
    favours: list[Favour]
    notes: list[str]  # on what the figures are, and what checks them


class EstimateRow(NamedTuple):
    """A rater or an item in a table of estimates."""

    name: Name
    answers: int
    figures: list[list[float]]  # each an estimate and the ends of its interval
    note: str  # a rater's problem or an item's text; empty if there is none


class Diagnosis(NamedTuple):
    positive: Name
    raters: list[EstimateRow]  # with sensitivity, specificity, PPV and NPV


class DriftRows(NamedTuple):
    periods: list[str]
    overall: Floats  # the accuracy of all ratings in each
    changes: list[tuple[Name, str, Floats]]  # a rater, their change in words, and their accuracies
    total: int  # how many raters changed


class Report(NamedTuple):
    """All that the page shows. Each list has a limit, so the size does not grow with the data."""

    summary: Mapping[str, Any]  # the content of summary.json
    verdict: Verdict
    standings: Standings | None
    raters_judged: bool  # False if the ratings cannot tell good raters from bad ones
    typical_accuracy: Interval
    plotted_raters: list[RaterRow]
    raters: list[RaterRow]
    problems: list[RaterRow]
    matrices: list[RaterConfusions]
    pairs: list[PairRow]
    error_correlations: Heatmap | None
    confidence: Histogram
    doubtful: list[ItemRow]
    overturned: list[ItemRow]
    overturned_count: int
    feature_effects: Heatmap | None
    feature_items: list[list[ItemRow]]  # for each latent feature, the likeliest to have it
    gold: GoldSummary | None
    traces: Mapping[str, Floats]  # each chain x draw
    optimized: bool  # whether they follow an optimizer, and not chains
    diagnosis: Diagnosis | None
    drift: DriftRows | None


class ScoreReport(NamedTuple):
    summary: Mapping[str, Any]
    standings: Standings | None
    raters: list[EstimateRow]  # empty if they cannot be judged
    disputed: list[EstimateRow]


class RankReport(NamedTuple):
    summary: Mapping[str, Any]
    board: Board
    chances: list[list[float]]  # that each of the first contestants beats each other
    raters: list[EstimateRow]
    problems: int  # how many raters have one
    next_pairs: list[tuple[Name, Name]]


AnyReport = Report | ScoreReport | RankReport
