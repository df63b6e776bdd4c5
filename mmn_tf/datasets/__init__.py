"""Files, named data sets and in-memory records become validated examples."""
