"""The model of pairwise comparisons. docs/ranking-method.md states it as equations."""
