"""Latent Dirichlet allocation: its samplers, and the scoring of new documents."""
