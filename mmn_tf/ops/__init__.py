"""Kernels for each backend, and backend selection. Layers call these and contain no device check."""
