"""What figures share with tables and findings. Nothing here loads matplotlib."""

from collections.abc import Mapping
from typing import Any

from ebmlib.models.base import OrderModel

MIN_SHOWN = 3  # a summary of fewer people would describe individuals
type Labels = Mapping[Any, str] | None


def from_study(model: OrderModel, key: str) -> dict[Any, Any]:
    """Each biomarker's "label", "unit" or "region", where the model's study gave one."""
    stated = model.source_.biomarkers if model.source_ else {}
    return {name: own[key] for name, own in stated.items() if key in own}


def event_labels(model: OrderModel, labels: Labels = None) -> dict[Any, str]:
    """A label for each biomarker, and for each of the model's events, such as "MMSE ≤ 26"."""
    named = {name: str(name) for name in model.events_["biomarker"]}
    named |= from_study(model, "label") | dict(labels or {})
    return named | {
        event: f"{named[biomarker]} {condition}"
        for event, biomarker, condition in model.events_[["biomarker", "condition"]].itertuples()
        if condition
    }
