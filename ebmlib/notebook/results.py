"""The three files that stand for a subgroup's result."""

import pandas as pd

from ebmlib.files import to_csv, write_text
from ebmlib.models.base import OrderModel
from ebmlib.notebook import per_subtype
from ebmlib.notebook.labels import event_labels
from ebmlib.notebook.page import Page


def order_table(model: OrderModel, labels: dict[str, str]) -> pd.DataFrame:
    table = per_subtype.stacked(model, lambda own: own.summary_.reset_index().set_index("position"))
    table = table.drop(columns="n_outlying")
    table.insert(1, "label", table["biomarker"].map(event_labels(model, labels)))
    return table


def save(page: Page, model: OrderModel, labels: dict[str, str], stages: pd.DataFrame) -> None:
    page.write_table(order_table(model, labels).assign(model=model.kind), "order.csv")
    model.save(page.folder / "model.json")
    if not (page.folder / ".gitignore").exists():
        write_text(page.folder / ".gitignore", "stages.csv\n")
    write_text(page.folder / "stages.csv", to_csv(stages))
