"""What several rater models are built from."""
