"""Figures of a posterior, its checks and its effects."""
