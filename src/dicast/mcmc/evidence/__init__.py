"""Estimates of the integral of a density."""
