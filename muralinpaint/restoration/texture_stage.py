"""Turns a smooth estimate into paint: grain near intact paint, exemplar synthesis further in."""

import torch
from torch import Tensor

from muralinpaint.diffusion.noise import Noise
from muralinpaint.features.filters import apply_linear_ramp, gaussian_blur, grey
from muralinpaint.features.gamut import limit_gamut
from muralinpaint.features.grain import GRAIN_SIGMA
from muralinpaint.guides.correction import Correction
from muralinpaint.models.base import Inpainter
from muralinpaint.restoration.candidates import get_candidate_noise
from muralinpaint.restoration.source_atlas import build_source_atlas
from muralinpaint.restoration.synthesis.exemplars import (
    Exemplars,
    append_texture_energy,
    limit_texture_energy,
)
from muralinpaint.restoration.synthesis.patch_match import Synthesis, synthesize
from muralinpaint.restoration.synthesis.presets import get_preset
from muralinpaint.restoration.tile_batch import TileBatch
from muralinpaint.runtime.policy import Runtime
from muralinpaint.scene import Guide

_GRAIN_GAIN = 1.08
_SYNTHESIZED_GRAIN = 0.4
"""The fraction of grain that synthesized pixels get, for what overlapping patches average out."""


def _get_grain_source(batch: TileBatch) -> Guide | None:
    """Returns the user's image that replaces the wall as the source of the finest detail."""
    guides = batch.scene.guides
    return next((guides[n] for n in guides if batch.guide_kinds[n].is_texture_source), None)


def _add_grain(
    model: Inpainter,
    runtime: Runtime,
    batch: TileBatch,
    image: Tensor,
    weight: Tensor,
    noise: Noise,
) -> Tensor:
    # A finer level inherits only the interior of a hole, and adds its own grain.
    if batch.scale > 1 or (weight * batch.requested).amax() < 0.01:
        return image
    source = _get_grain_source(batch)
    if source is None and batch.coarse is not None:
        source = Guide(batch.coarse.mosaic.image, 1 - batch.coarse.mosaic.mask)
    with runtime.autocast():
        grain = model.predict_grain(image, batch.scene.mask, noise, source)
    return image if grain is None else torch.addcmul(image, grain, weight, value=_GRAIN_GAIN)


def _get_tile_exemplars(batch: TileBatch, row: int, features: Tensor) -> Exemplars:
    """Returns one sample as a source of patches, with its padding masked."""
    window, device = batch.windows[row], features.device
    rows, columns = (torch.arange(side, device=device) for side in features.shape[2:])
    is_padding = (rows[:, None] >= window.size[0]) | (columns >= window.size[1])
    indices = (rows[:, None] + window.top) * batch.image_width + columns + window.left
    mask, interior = (
        x[row, None].masked_fill(is_padding, 1) for x in (batch.scene.mask, batch.interior)
    )
    return Exemplars(features, mask, interior, indices.masked_fill(is_padding, -1)[None, None])


def _replace_grain(
    image: Tensor, weight: Tensor, source: Guide, generator: torch.Generator
) -> Tensor:
    """Replaces the finest luma detail of one sample by that of `source`."""
    missing = 1 - source.valid
    source_features = append_texture_energy(source.values, missing)
    no_indices = torch.full_like(missing, -1, dtype=torch.int64)
    exemplars = Exemplars(source_features, missing, missing, no_indices)
    features = torch.cat([image, source_features[:, 3:].median().expand_as(weight)], 1)
    textured = synthesize(features, weight, exemplars, generator).image
    change = grey(textured - image)
    return image + weight * (change - gaussian_blur(change, GRAIN_SIGMA))


def _synthesize_sample(
    batch: TileBatch,
    row: int,
    image_index: int,
    estimate: Tensor,
    weight: Tensor,
    calm_weight: Tensor | None,
    seed: int,
) -> Synthesis:
    """Rebuilds one sample's interior. The returned map holds flat indices into the image."""
    rows, generator = slice(row, row + 1), torch.Generator().manual_seed(seed)
    mask, preset = batch.scene.mask[rows], get_preset(batch.scale)
    features, atlas = append_texture_energy(estimate, mask), None
    sources = [_get_tile_exemplars(batch, row, features)]
    if (coarse := batch.coarse) is not None:
        is_inherited = (coarse.weight[row, 0] > 0.5) & (weight[0, 0] > 0)
        source_map = torch.where(is_inherited, coarse.source_maps[row, image_index], -1)
        if (source_map >= 0).any():
            atlas = build_source_atlas(source_map, batch.image_width, coarse.read_mosaic)
        surroundings = coarse.mosaic.exemplars if atlas is None else atlas.exemplars
        sources = [surroundings] if mask.all() else [surroundings, *sources]
    exemplars = Exemplars.concatenate(sources)
    if calm_weight is not None:
        features = limit_texture_energy(features, exemplars, calm_weight[rows])
    inherited_map = None if atlas is None else atlas.rows * exemplars.mask.shape[3] + atlas.columns
    result = synthesize(features, weight, exemplars, generator, inherited_map, preset)
    indices = exemplars.image_indices.flatten()[result.source_map.clamp_min(0)]
    image = result.image
    if calm_weight is not None:  # the guide has settled the hue
        image = image.lerp(estimate + grey(image - estimate), calm_weight[rows])
    if (source := _get_grain_source(batch)) is not None and source.valid[rows].any():
        image = _replace_grain(
            image, weight, Guide(source.values[rows], source.valid[rows]), generator
        )
    return Synthesis(limit_gamut(image, estimate), torch.where(result.source_map >= 0, indices, -1))


def add_texture(
    model: Inpainter, runtime: Runtime, batch: TileBatch, guided: Correction, image_index: int
) -> tuple[Tensor, Tensor | None]:
    """Returns one output image at `texture=1`, of which only the hole is meaningful.

    Returns:
        RGB like `guided.image`; and, if anything was synthesized, int64 (batch, height, width) with
        the flat image index that each pixel was copied from, or -1.
    """
    noise = get_candidate_noise(batch.noise, image_index)
    image, source_maps, mask = guided.image, None, batch.scene.mask
    grain_weight = mask if guided.grain_weight is None else mask * (1 - guided.grain_weight)
    if batch.large_hole_rows:
        # A speck of intact paint inside a hole keeps its immediate surroundings.
        weight = batch.interior * apply_linear_ramp(gaussian_blur(mask, 1.2), 0.7, 0.999)
        weight *= batch.requested * (1 - guided.structure_weight)
        image, source_maps = image.clone(), torch.full_like(mask[:, 0], -1, dtype=torch.int64)
        for row in batch.large_hole_rows:
            tensors = image[row, None], weight[row, None]
            result = _synthesize_sample(
                batch, row, image_index, *tensors, guided.flatness_weight, noise.get_seed(row)
            )
            image[row], source_maps[row] = result.image[0], result.source_map
        retained = _SYNTHESIZED_GRAIN * (1 if batch.coarse is None else 1 - batch.coarse.weight)
        grain_weight = grain_weight * (1 - weight * (1 - retained))
    return _add_grain(model, runtime, batch, image, grain_weight, noise), source_maps
