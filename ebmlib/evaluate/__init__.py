"""Refitting a model: the bootstrap, cross-validation and comparisons."""
