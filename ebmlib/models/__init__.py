"""The estimators: checking X, preprocessing, staging and model files."""
