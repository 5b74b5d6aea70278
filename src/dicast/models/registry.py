"""The models by name."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from dicast.errors import InputError, require_choice
from dicast.models.base import Model
from dicast.models.idbcc.model import IdBCC
from dicast.models.majority import Majority

MODELS: dict[str, type[Model]] = {
    "auto": IdBCC,
    "idbcc": IdBCC,
    "majority": Majority,
}


def make_model(
    model: str | Model, settings: Mapping[str, Any] | None = None, *, paper: bool = False
) -> Model:
    """`model` itself, or the one of that name with `settings` in place of its defaults."""
    if isinstance(model, Model):
        return model
    require_choice("model", model, MODELS)
    kind, settings = MODELS[model], settings or {}
    names = [field.name for field in fields(kind)]
    for name in settings:
        if name not in names:
            has = f"Its settings are {', '.join(names)}" if names else "It takes none"
            raise InputError(f"The model {model} has no setting {name!r}. {has}.")
    return replace(kind.paper() if paper else kind(), **settings)
