"""What can be sampled: users' functions, and the built-in models."""
