"""Converts component instances in a model's configuration to specs that a manifest can hold."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from torch import nn

from muralinpaint.config import Configurable, get_parameters
from muralinpaint.diffusion.codec import Codec
from muralinpaint.diffusion.schedule import NoiseSchedule
from muralinpaint.errors import ConfigError
from muralinpaint.registry import get_component_name

_SCALAR_TYPES = (str, int, float, type(None))


def is_json_serializable(value: object) -> bool:
    """Returns whether `value` consists only of scalars, lists, tuples and mappings."""
    if isinstance(value, Mapping):
        return all(map(is_json_serializable, value.values()))
    if isinstance(value, list | tuple):
        return all(map(is_json_serializable, value))
    return isinstance(value, _SCALAR_TYPES)


def iter_modules(value: object) -> Iterator[nn.Module]:
    """Yields the module instances in a configuration, at any depth."""
    if isinstance(value, nn.Module):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from iter_modules(item)


def _get_init_arguments(component: object) -> Mapping[str, Any]:
    """Returns the recorded arguments, or else the attributes that are named as the parameters."""
    if isinstance(component, Configurable):
        return component.init_arguments
    names = get_parameters(type(component))
    return {name: getattr(component, name) for name in names if hasattr(component, name)}


def serialize_config(value: Any, strict: bool = False) -> Any:
    """Returns `value` with a spec in place of each component instance or class.

    An unregistered class is named "module:class", for which `build` says what to register.

    Args:
        value: A configuration, or any value inside one.
        strict: Whether an argument that no spec can represent is an error, and not its type's name.

    Raises:
        ConfigError: `strict` is set, and a component has such an argument.
    """
    if isinstance(value, _SCALAR_TYPES):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {key: serialize_config(item, strict) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [serialize_config(item, strict) for item in value]
    if isinstance(value, NoiseSchedule):
        return serialize_config(asdict(value))
    if isinstance(value, type):
        return get_component_name(value)
    name = get_component_name(type(value))
    if isinstance(value, nn.Module | Configurable | Codec) or ":" not in name:
        arguments = serialize_config(_get_init_arguments(value), strict)
        return {"name": name, **arguments} if arguments else name
    if strict:
        raise ConfigError(
            f"The model cannot be saved, because a component has an argument of type "
            f"{type(value).__name__}: expected a number, string, list, dict or component."
        )
    return name


def _iter_settings(model: nn.Module) -> Iterator[tuple[str, Any]]:
    """Yields the weights' shapes, and each component's class and JSON-serializable attributes."""
    components = [*model.named_modules(), ("codec", getattr(model, "codec", None))]
    for path, component in components:
        yield path, type(component).__qualname__
        for name, value in getattr(component, "__dict__", {}).items():
            is_setting = name[0] != "_" and name not in ("init_arguments", "conditioner_specs")
            if is_setting and name != "training" and is_json_serializable(value):
                yield f"{path}.{name}", serialize_config(value)
    for name, tensor in model.state_dict().items():
        yield f"{name}.shape", tuple(tensor.shape)


def check_same_architecture(model: nn.Module, rebuilt: nn.Module) -> None:
    """Raises `ConfigError` if `rebuilt`, which is constructed from specs, differs from `model`."""
    actual, reloaded = dict(_iter_settings(model)), dict(_iter_settings(rebuilt))
    for key in (key for key in reloaded if actual.get(key) != reloaded[key]):
        raise ConfigError(
            f"The model cannot be saved, because {key} is {actual.get(key)!r} and would reload as "
            f"{reloaded[key]!r}. Pass the value to the component's constructor, and derive its "
            "class from muralinpaint.config.Configurable, which records the arguments."
        )
