"""Attention weights as an HTML page and as TensorBoard plots."""
