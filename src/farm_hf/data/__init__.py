"""Attributes, vectors and splits: the one place that validates each."""
