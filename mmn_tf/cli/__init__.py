"""The `mmn` command: flag parsing and printing. TensorFlow is imported only after the input is validated."""
