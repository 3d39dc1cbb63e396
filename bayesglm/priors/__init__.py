"""Priors: as users state them, as distributions, and matched to a model's parameters."""
