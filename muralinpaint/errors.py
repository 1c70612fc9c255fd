"""The library's exceptions. Each message names the cause and, where possible, the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class MuralError(Exception):
    """The base class of every exception that the library raises deliberately."""


class InputError(MuralError, ValueError):
    """An image, mask, guide or option is invalid."""


class ConfigError(MuralError, ValueError):
    """A name, recipe or component configuration is invalid."""


class ModelError(MuralError, RuntimeError):
    """A model is untrained or corrupt, or returned an invalid output."""


class OutputError(MuralError, OSError):
    """An output cannot be written at the requested path or in the requested format."""


def make_unknown_name_error(category: str, name: str, valid: Iterable[str]) -> ConfigError:
    """Returns an error that lists the `valid` names and suggests the one nearest to `name`."""
    names = sorted(valid)
    nearest = get_close_matches(name, names, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    choices = f"choose from {', '.join(names)}" if names else "there are none to choose from"
    return ConfigError(f"Unknown {category} {name!r}{hint}: {choices}.")


def summarize_error(error: object) -> str:
    """Returns the first line of an exception's message, without its final period."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
