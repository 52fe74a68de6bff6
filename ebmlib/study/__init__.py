"""The study file, its draft, and the cohort that it describes."""
