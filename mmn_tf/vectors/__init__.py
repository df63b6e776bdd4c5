"""Pretrained word vectors: the table, its readers and its cache."""
