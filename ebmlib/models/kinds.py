"""The estimators by the name that studies and model files use, and opening a saved one."""

from os import PathLike
from pathlib import Path

from ebmlib.models.base import OrderModel
from ebmlib.models.joint import JointEventBasedModel
from ebmlib.models.model_file import read_model
from ebmlib.models.paper import EventBasedModel

MODELS: dict[str, type[EventBasedModel] | type[JointEventBasedModel]] = {
    "paper": EventBasedModel,
    "joint": JointEventBasedModel,
}


def load(path: str | PathLike[str]) -> OrderModel:
    """Open a saved model. It takes raw values, and applies its own preprocessing to them."""
    learned = read_model(Path(path))
    return MODELS[learned.kind](**learned.settings).adopt(learned)
