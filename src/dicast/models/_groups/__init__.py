"""What the models of classes and of scores share in their treatment of groups of items."""
