"""Training recipes: TOML files that are validated before training starts."""

import json
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from muralinpaint.config import (
    Fraction,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    validate_and_call,
)
from muralinpaint.errors import ConfigError, make_unknown_name_error, summarize_error
from muralinpaint.io.files import to_path
from muralinpaint.options import Polarity
from muralinpaint.registry import Spec

type RecipeSource = str | os.PathLike[str] | Mapping[str, Any]
"""A TOML file, a bundled recipe's name, or a dict."""

RECIPE_FORMAT: Literal[2] = 2
BUNDLED_RECIPE_DIRECTORY = Path(__file__).parent / "recipes"
_FORMAT_1_PATH = BUNDLED_RECIPE_DIRECTORY / "format-1.json"
"""The bundled recipes of release 0.1.0 that have since been changed or removed."""
_MAX_EXTENDS_DEPTH = 16

Coverage = Annotated[float, Field(gt=0, le=0.9)]


@dataclass(frozen=True)
class DataConfig:
    """The [data] section: which images are used, and how crops are sampled from them."""

    crop: PositiveInt = 96
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.5, 1.0)
    coverage: tuple[Coverage, Coverage] = (0.08, 0.42)
    weights: dict[str, PositiveFloat] | None = None
    guides: dict[str, Fraction] | None = None
    turn: bool = True
    recolour: bool = True
    repaint: Fraction = 0
    reuse: PositiveInt = 1
    damage: Polarity | None = None
    drop_duplicates: bool = True
    painting: str | None = None


@dataclass(frozen=True)
class ValidationConfig:
    """The [validation] section: which images are held out, and how they are scored."""

    pictures: tuple[str, ...] = ()
    cases: PositiveInt = 64
    crop: PositiveInt = 256
    every: PositiveInt = 32_000
    lpips_weight: NonNegativeFloat = 0
    guides: tuple[str, ...] | None = None
    beat_start: bool = False


@dataclass(frozen=True)
class RunConfig:
    """The [run] section: the optimizer and the budget. Intervals are counted in images."""

    images: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    batch: PositiveInt = 16
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: PositiveFloat = 1e-3
    final_rate: Fraction = 0
    warmup: NonNegativeFloat = 3200
    weight_decay: NonNegativeFloat = 0.03
    ema_half_life: PositiveFloat = 8000
    pure_noise: Fraction = 0.8
    grain: bool = True
    precision: Literal["float32", "bfloat16"] | None = None
    compile: bool = False
    workers: Annotated[int, Field(ge=0)] | None = None
    checkpoint_every: PositiveInt = 8000
    log_with: tuple[str, ...] = ()
    seed: Annotated[int, Field(ge=0)] = 0


@dataclass(frozen=True)
class Recipe:
    """A run's whole configuration, apart from its images. docs/training.md describes each key."""

    losses: tuple[dict[str, Any], ...]
    masks: tuple[dict[str, Any], ...] = (
        {"name": "cracks"},
        {"name": "flaking"},
        {"name": "lacunae"},
    )
    without_losses: tuple[str, ...] = ()
    pipeline: str | None = None
    model: dict[str, Any] | None = None
    start_from: str | None = None
    inherit: tuple[str, ...] | None = None
    without_blocks: tuple[str, ...] = ()
    add_conditioners: tuple[Spec, ...] = ()
    frozen: tuple[str, ...] = ()
    licence: str | None = None
    data: DataConfig = DataConfig()
    validation: ValidationConfig = ValidationConfig()
    run: RunConfig = RunConfig()
    format: Literal[1, 2] = RECIPE_FORMAT


_SECTIONS = {"data": DataConfig, "validation": ValidationConfig, "run": RunConfig}


def _merge_tables(parent: Mapping[str, Any], child: Mapping[str, Any]) -> dict[str, Any]:
    """Merges top-level tables key by key. Any other value of `child` replaces its parent's."""
    table = dict(parent)
    for key, value in child.items():
        are_tables = isinstance(value, Mapping) and isinstance(table.get(key), Mapping)
        if value != {} or are_tables or key not in _SECTIONS:
            table[key] = {**table[key], **value} if are_tables else value
    return table


def _read_table(
    source: Any, recipe_format: int, base_directory: Path = Path(), depth: int = 0
) -> dict[str, Any]:
    """Returns a recipe's table, merged into the tables that it extends."""
    bundled = {path.stem: path for path in BUNDLED_RECIPE_DIRECTORY.glob("*.toml")}
    format_1_tables, name = json.loads(_FORMAT_1_PATH.read_bytes()), str(source)
    if isinstance(source, Mapping):
        table = dict(source)
    elif name in format_1_tables and (recipe_format == 1 or name not in bundled):
        table, recipe_format = format_1_tables[name], 1
    else:
        path = bundled.get(name, base_directory / to_path(name))
        if not path.suffix and not path.is_file():
            raise make_unknown_name_error("recipe", name, bundled)
        try:
            table, base_directory = tomllib.loads(path.read_text("utf-8-sig")), path.parent
        except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
            raise ConfigError(
                f"Cannot read the recipe {path}: {summarize_error(error)}."
            ) from error
    if "extends" not in table:
        return table
    if depth > _MAX_EXTENDS_DEPTH:
        raise ConfigError(f"The recipe {source} extends itself.")
    recipe_format = table.get("format", recipe_format)
    parent = _read_table(table.pop("extends"), recipe_format, base_directory, depth + 1)
    return _merge_tables(parent, table)


def read_recipe(
    source: RecipeSource,
    overrides: Mapping[str, Any] | None = None,
    default_format: int = RECIPE_FORMAT,
) -> Recipe:
    """Reads and validates a recipe.

    Args:
        source: A TOML file, a bundled recipe's name, or a dict.
        overrides: A table that is merged into the recipe, as a child recipe would be.
        default_format: The format of a recipe that states none. In format 1, a bundled recipe's
            name refers to its contents in release 0.1.0.

    Returns:
        The recipe, with `extends` and `without_losses` resolved.

    Raises:
        ConfigError: The file is unreadable, a key is unknown, or a value is invalid.
    """
    table = {"format": default_format, **_read_table(source, default_format)}
    table = _merge_tables(table, overrides or {})
    for key in table:
        sections = [name for name, section in _SECTIONS.items() if key in section.__annotations__]
        if sections and key not in Recipe.__annotations__:
            raise ConfigError(f"The recipe's key {key!r} belongs under [{sections[0]}].")
    for name, section in _SECTIONS.items():
        if isinstance(table.get(name), Mapping):
            for key in table[name].keys() & Recipe.__annotations__ - section.__annotations__.keys():
                raise ConfigError(f"The recipe's key {key!r} belongs above [{name}], at the top.")
            table[name] = validate_and_call(section, table[name], f"[{name}]")
    recipe = validate_and_call(Recipe, table, "recipe", ["extends"])
    loss_names = [str(loss.get("name")) for loss in recipe.losses]
    for name in set(recipe.without_losses) - set(loss_names):
        raise make_unknown_name_error("'without_losses' entry", name, loss_names)
    losses = tuple(loss for loss in recipe.losses if loss.get("name") not in recipe.without_losses)
    recipe = replace(recipe, losses=losses, without_losses=())
    if not recipe.losses or not recipe.masks:
        raise ConfigError("A recipe needs at least one loss and one mask simulator.")
    if not recipe.run.images and not recipe.run.minutes:
        raise ConfigError("A recipe needs a budget: set images or minutes under [run].")
    return recipe
