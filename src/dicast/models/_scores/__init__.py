"""The model of answers that are numbers. docs/scores-method.md states it as equations."""
