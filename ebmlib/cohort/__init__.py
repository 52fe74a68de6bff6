"""Files in, one tidy cohort out."""
