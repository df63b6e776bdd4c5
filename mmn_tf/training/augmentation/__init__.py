"""Changes to the training data that are not in the papers. All are off by default."""
