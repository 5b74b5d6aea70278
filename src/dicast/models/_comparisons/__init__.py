"""The model of pairwise comparisons. docs/ranking.md states it as equations."""
