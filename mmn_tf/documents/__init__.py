"""Answers questions from files: text extraction, BM25 retrieval and the ranking of answers."""
