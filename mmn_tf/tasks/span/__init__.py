"""Span extraction: select a substring of the passage."""
