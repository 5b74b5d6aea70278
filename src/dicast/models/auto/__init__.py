"""The default model: pooled raters, and a stage that makes their probabilities honest."""
