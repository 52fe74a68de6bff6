"""What happened to subjects later: endpoints, their prediction, hazards, and change in stage."""

from ebmlib.outcomes.endpoint import MIN_EVENTS, Endpoint, conversion, endpoints, follow_up_counts
from ebmlib.outcomes.prediction import (
    PATIENTS,
    accuracy,
    best_threshold,
    by_threshold,
    conversion_table,
    thresholds,
    thresholds_of,
)

__all__ = [
    "MIN_EVENTS",
    "PATIENTS",
    "Endpoint",
    "accuracy",
    "best_threshold",
    "by_threshold",
    "conversion",
    "conversion_table",
    "endpoints",
    "follow_up_counts",
    "thresholds",
    "thresholds_of",
]
