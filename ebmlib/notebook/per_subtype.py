"""Tables and diagrams of a model's one order, or of each of its subtypes."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from ebmlib.models.base import OrderModel
from ebmlib.models.subtype import Subtype


def stacked(model: OrderModel, table: Callable[[Subtype], pd.DataFrame]) -> pd.DataFrame:
    """The `table` of the one order, or those of several under an outer index, `subtype`."""
    tables = dict(enumerate(map(table, model.subtypes_), 1))
    if len(tables) == 1:
        return tables[1]
    joined = pd.concat(tables, names=["subtype"])
    return joined if any(tables[1].index.names) else joined.droplevel(-1)


def titled(model: OrderModel, title: str = "") -> dict[str, Subtype]:
    """The one order under `title`, or each subtype with its number and share added to that."""
    if len(model.subtypes_) == 1:
        return {title: model.subtypes_[0]}
    opening = f"{title}, subtype" if title else "Subtype"
    return {
        f"{opening} {number} ({subtype.share_:.0%})": subtype
        for number, subtype in enumerate(model.subtypes_, 1)
    }


def shares(model: Any) -> pd.DataFrame:
    """Each subtype's share with its 90% interval, and how far two random halves agree on it."""
    table = pd.DataFrame(
        [(subtype.share_, *subtype.share_interval_) for subtype in model.subtypes_],
        model.agreement_.index,
        ["share", "share_low", "share_high"],
    )
    return table.join(model.agreement_.add_prefix("halves_"))
