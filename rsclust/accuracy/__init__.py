"""Confusion matrices, estimators, cluster matching and sample design."""
