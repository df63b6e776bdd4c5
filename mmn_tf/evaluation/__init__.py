"""Metrics, breakdowns, the papers' scores, charts and result tables."""
