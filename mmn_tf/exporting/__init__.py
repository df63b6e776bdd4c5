"""SavedModel signatures and in-graph batching."""
