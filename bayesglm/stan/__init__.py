"""Fragments of Stan, each a template with its data, and the program that they make."""
