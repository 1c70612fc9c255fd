"""Validates arguments against a callable's annotations, and records a constructor's arguments."""

import inspect
import reprlib
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Annotated, Any, Self, get_type_hints, is_typeddict

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from muralinpaint.errors import ConfigError, make_unknown_name_error

PositiveInt = Annotated[int, Field(gt=0)]
PositiveFloat = Annotated[float, Field(gt=0)]
NonNegativeFloat = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]


@cache
def _make_schema(factory: Callable[..., Any]) -> type[BaseModel]:
    fields: dict[str, Any]
    if is_typeddict(factory):
        hints = get_type_hints(factory, include_extras=True)
        fields = {name: (hint, None) for name, hint in hints.items()}
    else:
        fields = {
            name: (
                Any if parameter.annotation is parameter.empty else parameter.annotation,
                ... if parameter.default is parameter.empty else parameter.default,
            )
            for name, parameter in inspect.signature(factory, eval_str=True).parameters.items()
            if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        }
    settings = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    return create_model("Options", __config__=settings, **fields)


def validate_options(
    factory: Callable[..., Any],
    options: Mapping[str, Any],
    location: str,
    siblings: Iterable[str] = (),
) -> dict[str, Any]:
    """Returns `options`, converted to the types that `factory` is annotated with.

    Args:
        factory: A function, a class or a `TypedDict`.
        options: Keyword arguments for it.
        location: What error messages call the owner of the options, such as "unet".
        siblings: Other keys that the caller accepts, to suggest for an unknown key.

    Raises:
        ConfigError: A key is unknown or missing, or a value is invalid.
    """
    schema = _make_schema(factory)
    for key in options:
        if key not in schema.model_fields:
            raise make_unknown_name_error(
                f"{location} option", key, [*schema.model_fields, *siblings]
            )
    # An array or a NumPy scalar stands for its numbers, unless the option takes any value.
    arrays = [key for key in options if schema.model_fields[key].annotation is not Any]
    lists = {key: options[key].tolist() for key in arrays if hasattr(options[key], "tolist")}
    try:
        validated = schema.model_validate({**options, **lists})
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        # A union reports one message for each of its members.
        messages = dict.fromkeys(e["msg"] for e in error.errors() if e["loc"][0] == key)
        reason = ", or ".join(message[0].lower() + message[1:] for message in messages)
        reason = reason.replace(", or input should be", ", or")
        actual = f", got {reprlib.repr(options[key])}" if key in options else ""
        raise ConfigError(f"Invalid {location} option {key!r}: {reason}{actual}.") from None
    return {key: getattr(validated, key) for key in options}


def validate_and_call[Built](
    factory: Callable[..., Built],
    options: Mapping[str, Any],
    location: str,
    siblings: Iterable[str] = (),
) -> Built:
    """Returns `factory(**options)`, after `validate_options` with the same arguments."""
    return factory(**validate_options(factory, options, location, siblings))


def get_parameters(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Returns the parameters of `factory` by name, except `*args` and `**kwargs`."""
    parameters = inspect.signature(factory, annotation_format=Format.STRING).parameters
    return {n: p for n, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


class Configurable:
    """A mixin that records the constructor's arguments, so that an instance can be serialized."""

    init_arguments: dict[str, Any]
    """The arguments that were passed to the constructor, by name."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        arguments = dict(zip(get_parameters(cls), args, strict=False)) | kwargs
        # `copy` passes no arguments. A plugin's annotations may not be resolvable at run time.
        if arguments and cls.__module__.startswith("muralinpaint."):
            validate_options(cls, arguments, cls.__name__)
        vars(instance)["init_arguments"] = arguments
        return instance
