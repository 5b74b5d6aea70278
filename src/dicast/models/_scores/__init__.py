"""The model of answers that are numbers. docs/scores.md states it as equations."""
