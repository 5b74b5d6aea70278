"""Item-dependent Bayesian classifier combination. `state` maps its names to the paper's."""
