"""How data depend on latent values. Each likelihood is one file."""
