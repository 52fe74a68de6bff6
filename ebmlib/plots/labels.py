"""What figures share with tables and findings. Nothing here loads matplotlib."""

from collections.abc import Mapping
from typing import Any

from ebmlib.models.base import OrderModel

MIN_SHOWN = 3  # a summary of fewer people would describe individuals


def event_labels(model: OrderModel, labels: Mapping[Any, str]) -> dict[Any, str]:
    """The biomarkers' `labels`, and one for each of the model's events, such as "MMSE ≤ 26"."""
    named = dict(labels)
    for event, biomarker, condition in model.events_[["biomarker", "condition"]].itertuples():
        label = str(labels.get(biomarker, biomarker))
        named[event] = f"{label} {condition}" if condition else label
    return named
