"""Builds the initial model of a run, from a recipe and any pretrained weights."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from torch import Tensor, nn

from muralinpaint.errors import ConfigError, make_unknown_name_error
from muralinpaint.models.diffusion import DiffusionInpainter
from muralinpaint.nn.layers import Encoder
from muralinpaint.nn.unet import ResidualBlock
from muralinpaint.pipelines.base import Pipeline
from muralinpaint.registry import resolve_component
from muralinpaint.training.recipe import Recipe
from muralinpaint.zoo.digests import compute_code_digest, compute_weights_digest
from muralinpaint.zoo.manifest import Manifest
from muralinpaint.zoo.weights import load_weights


@dataclass(frozen=True)
class InitialModel:
    """A new model instance, so that training never modifies the source pipeline."""

    model: DiffusionInpainter
    manifest: Manifest
    trained_guides: tuple[str, ...]
    """The guides that earlier runs trained."""
    digests: dict[str, str]
    """Of the inherited weights and of each plugin's code. A resumed run must have the same."""


def check_fine_tunable(pipeline: Pipeline) -> None:
    """Raises `ConfigError` unless the recipes "fine-tune" and "adapt" suit the model."""
    pipeline.check_ready()
    if not isinstance(pipeline.model, DiffusionInpainter):
        raise ConfigError(f"The model {pipeline.name!r} has nothing to train.")
    if not pipeline.learns or pipeline.model.defaults.steps != 1:
        raise ConfigError(
            f"The model {pipeline.name!r} is not a compact one-step model: train it with a recipe."
        )


def _get_weights_without_blocks(
    trained: nn.Module, blocks: tuple[str, ...], model: nn.Module
) -> dict[str, Tensor]:
    """Returns the state dict of `trained` without `blocks`. Later blocks are renumbered."""
    trained = copy.deepcopy(trained) if blocks else trained
    residual_blocks = {k: v for k, v in trained.named_modules() if isinstance(v, ResidualBlock)}
    if blocks and not residual_blocks:
        raise ConfigError("The key 'without_blocks' needs a trained UNet in 'start_from'.")
    stages = {}
    for name in dict.fromkeys(blocks):
        if name not in residual_blocks:
            raise make_unknown_name_error("'without_blocks' entry", name, residual_blocks)
        stage_name = name.rpartition(".")[0]
        stages[stage_name] = stage = cast(nn.ModuleList, trained.get_submodule(stage_name))
        del stage[list(stage).index(residual_blocks[name])]
    modules = dict(model.named_modules())
    for stage_name, stage in stages.items():
        if stage_name not in modules or len(list(modules[stage_name].children())) != len(stage):
            raise ConfigError(
                f"The key 'without_blocks' leaves {len(stage)} in {stage_name}: "
                "give that count in the model's 'blocks'."
            )
    return trained.state_dict()


def build_initial_model(
    recipe: Recipe, source_pipeline: Pipeline | None, added_conditioners: Sequence[object] = ()
) -> InitialModel:
    """Builds the recipe's model, and loads the weights that `source_pipeline` has for it.

    `added_conditioners` correspond to the last of `recipe.add_conditioners`. The weights of each
    that is an instance are loaded too.
    """
    inherited_config = source_pipeline.manifest.config if source_pipeline else {}
    if recipe.inherit is not None:
        inherited_config = {
            component: inherited_config[component]
            for component in recipe.inherit
            if component in inherited_config
        }
    kind = recipe.pipeline or (source_pipeline.kind if source_pipeline else "dcadif")
    pipeline: Pipeline = resolve_component("pipelines", kind)(
        **{**inherited_config, **(recipe.model or {})}
    )
    pipeline.model = pipeline.build_model(recipe.run.seed)
    for spec in recipe.add_conditioners:
        pipeline = pipeline.with_conditioner(spec)
    model = pipeline.model
    if not isinstance(model, DiffusionInpainter):
        raise ConfigError(f"The pipeline {kind!r} has nothing to train.")
    for index, added in enumerate(added_conditioners, -len(added_conditioners)):
        if isinstance(added, nn.Module):
            load_weights(cast(nn.ModuleList, model.conditioners)[index], added.state_dict())
    if source_pipeline and not source_pipeline.manifest.runs:
        inherited = inherited_config.keys() - (recipe.model or {}).keys()
        entries = source_pipeline.get_instance_weights().items()
        load_weights(model, {k: v for k, v in entries if k.split(".")[0] in inherited}, True)
    trained = (
        source_pipeline.model if source_pipeline and source_pipeline.manifest.runs else nn.Module()
    )
    weights = _get_weights_without_blocks(trained, recipe.without_blocks, model)
    if recipe.inherit is not None:
        components = {key.split(".")[0] for key in weights}
        for component in set(recipe.inherit) - components:
            raise make_unknown_name_error("'inherit' entry", component, components)
        weights = {
            key: value for key, value in weights.items() if key.split(".")[0] in recipe.inherit
        }
    load_weights(model, weights, allow_new=True)
    for name, module in model.named_modules():
        has_weights = any(key.startswith(f"{name}.") for key in weights)
        if isinstance(module, Encoder) and not has_weights:
            module.fetch_pretrained()
    source_manifest = source_pipeline.manifest if source_pipeline else Manifest(kind)
    runs = source_manifest.runs
    if recipe.inherit is not None and "conditioners" not in recipe.inherit:
        runs = tuple({**run, "guides": []} for run in runs)
    manifest = replace(
        pipeline.manifest, runs=runs, licence=recipe.licence or source_manifest.licence
    )
    trained_guides = {
        *pipeline.innate_guides,
        *(name for run in runs for name in run.get("guides", ())),
    }
    digests = {
        f"the code of {plugin}": compute_code_digest(resolve_component(*plugin.split("/", 1)))
        for plugin in manifest.plugins
    }
    digests["the starting weights"] = compute_weights_digest(weights)
    return InitialModel(
        model, manifest, tuple(name for name in model.guides if name in trained_guides), digests
    )
