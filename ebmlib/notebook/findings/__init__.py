"""Results in words. A finding carries its caveat in the same sentence."""
