"""From examples to model inputs: the token cache, length bucketing, preprocessors and collation."""
