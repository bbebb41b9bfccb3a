"""Decisions that meet a stated gap: a new last layer for a model, and `FaRMClassifier`."""
