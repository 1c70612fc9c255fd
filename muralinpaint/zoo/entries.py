"""The zoo: built-in and plugin models, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from muralinpaint.errors import ConfigError, MuralError, summarize_error
from muralinpaint.registry import list_components, resolve_component


@dataclass(frozen=True)
class ModelEntry:
    """Describes a model of the zoo without loading it.

    Raises:
        ConfigError: A Hub id has no `revision`, or another source has one.
    """

    source: Path | str | Callable[[], Any]
    """A model directory; a Hub id, with `revision`; or a function that returns a pipeline."""
    summary: str = ""
    """A one-line description."""
    guides: tuple[str, ...] = ()
    """The names of the guides that it can use."""
    parameters: int | None = None
    """The number of parameters."""
    licence: str | None = None
    """The license identifier of its weights."""
    origin: str | None = None
    """Where its weights come from."""
    trained: bool = True
    """Whether it can restore without being trained first."""
    revision: str | None = None
    """The branch, tag or commit of a Hub id."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "guides", tuple(self.guides))
        if isinstance(self.source, str) != bool(self.revision):
            raise ConfigError(
                f"A Hub id needs a revision, and no other source takes one: see {self.source!r}."
            )


def list_models() -> list[str]:
    """Returns the sorted names that `load` and `restore` accept, importing no plugin."""
    return list_components("models")


def get_model_entry(name: str) -> ModelEntry:
    """Returns a named model's entry. A registered function is described by its docstring."""
    component = resolve_component("models", name)
    if isinstance(component, ModelEntry):
        return component
    if hasattr(component, "run_request"):  # a pipeline, whose class is in a higher layer
        return ModelEntry(lambda: component, guides=component.guides, trained=component.trained)
    if not callable(component):
        raise ConfigError(f"The model {name!r} is not a ModelEntry, pipeline or function.")
    return ModelEntry(
        component, summarize_error(component.__doc__) + "." if component.__doc__ else ""
    )


def collect_model_entries() -> dict[str, ModelEntry | MuralError]:
    """Returns each model's entry by name, or the error that its plugin raised."""
    entries: dict[str, ModelEntry | MuralError] = {}
    for name in list_models():
        try:
            entries[name] = get_model_entry(name)
        except MuralError as error:
            entries[name] = error
    return entries
