"""Reads comparisons: tables of pairs, and rankings of several contestants."""
