"""spaCy's tokens and their offsets, in Python and in TensorFlow operations."""
