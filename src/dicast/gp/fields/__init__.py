"""Priors over latent values: at any points, on a grid, and along a chain."""
