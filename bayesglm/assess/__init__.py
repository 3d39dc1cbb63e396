"""Summaries, criteria, cross-validation and contrasts."""
