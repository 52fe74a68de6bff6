"""An ADNI download in, one row per visit out."""
