"""The models by name. A line in `models/__init__.pyi` registers one."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

from dicast import models
from dicast._utils.errors import InputError, require_choice
from dicast.models._base.model import Model


class _Registry(Mapping[str, type[Model]]):
    """Imports all the models only when one other than the default is wanted, as that is slow."""

    @cached_property
    def _kinds(self) -> dict[str, type[Model]]:
        # The package is lazy, so `dir` gives exactly the names in its stub.
        kinds = (getattr(models, name) for name in sorted(dir(models), key=str.lower))
        return {kind.name: kind for kind in kinds}

    def __getitem__(self, name: str) -> type[Model]:
        return models.Auto if name == models.Auto.name else self._kinds[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __len__(self) -> int:
        return len(self._kinds)


MODELS = _Registry()


def make_model(
    model: str | Model, settings: Mapping[str, Any] | None = None, *, paper: bool = False
) -> Model:
    """`model` itself, or the one of that name with `settings` in place of its defaults."""
    if isinstance(model, Model):
        return model
    if not (isinstance(model, str) and model in MODELS):
        require_choice("model", model, MODELS)
    kind, settings = MODELS[model], settings or {}
    names = [field.name for field in fields(kind)]
    for name in settings:
        if name not in names:
            has = f"Its settings are {', '.join(names)}" if names else "It takes none"
            raise InputError(f"The model {model} has no setting {name!r}. {has}.")
    return replace(kind.paper() if paper else kind(), **settings)


def describe(model: Model) -> str:
    """The model's name, with the settings that are not its defaults."""
    defaults = type(model)().settings()
    own = [f"{name}={value}" for name, value in model.settings().items() if value != defaults[name]]
    return f"{model.name}({', '.join(own)})" if own else model.name
