"""Multi-scale patch matching and voting, started from a model's smooth estimate."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.features.filters import downsample_2x_even, pyramid_blur, upsample
from muralinpaint.restoration.synthesis.exemplars import Exemplars, PatchIndex
from muralinpaint.restoration.synthesis.patches import (
    CHANNELS,
    MEAN_WEIGHT,
    PATCH_SIZE,
    STRIDE,
    PatchGrid,
    describe_patches,
    flatten_pixels,
)
from muralinpaint.restoration.synthesis.presets import NATIVE_PRESET, LevelSettings, Preset

_COHERENCE_DISCOUNT = 0.6
"""Scales the distance of a candidate that continues a neighbor, so that lines stay whole."""
_REUSE_PENALTY = 0.15
"""For each further use of a source, which would show as a stamped pattern."""
_MEAN_SHIFT = 0.85
"""The fraction by which a copied patch moves toward its query's mean color."""
_JITTER_COUNT, _JITTER_RADIUS = 3, 2
_TONE_SIGMA = 5.6
"""In pixels. Frequencies below this stay those of the estimate."""


@dataclass(frozen=True)
class Synthesis:
    """An image, and where in the exemplars its pixels come from."""

    image: Tensor
    """RGB (1, 3, height, width)."""
    source_map: Tensor
    """(height, width): a flat index into the exemplars; negative where nothing was copied."""


def upsample_source_map(source_map: Tensor, source_width: int, finer_width: int) -> Tensor:
    """Doubles a map of flat indices, from a source `source_width` wide to its finer level."""
    corners = 2 * (source_map // source_width * finer_width + source_map % source_width)
    corners = torch.where(source_map >= 0, corners, -2 * finer_width)
    offsets = source_map.new_tensor([[0, 1], [finer_width, finer_width + 1]])
    return (corners[:, None, :, None] + offsets[:, None]).flatten(2).flatten(0, 1)


def _add_finest_octave(start: Synthesis, grid: PatchGrid, index: PatchIndex) -> Tensor:
    """Returns (pixels, 3): an upsampled result, plus the detail that its sources have."""
    octave = flatten_pixels(
        index.image - upsample(downsample_2x_even(index.image), 2, index.image.shape)
    )
    indices = start.source_map[grid.rows, grid.columns]
    # Of a distinctive shape, not even the detail is copied.
    is_copyable = index.get_copyable(indices - (STRIDE - 1) * (index.width + 1))
    colors = start.image[0, :, grid.rows, grid.columns].T
    return colors + octave[indices.clamp_min(0)] * is_copyable[:, None]


def _read_candidates(source_map: Tensor, grid: PatchGrid, source_width: int) -> Tensor:
    """Returns (patches, 5) candidates: the mappings at each patch's center and corners."""
    last, (height, width) = PATCH_SIZE - 2, source_map.shape
    dy, dx = grid.tops.new_tensor([[STRIDE, 1, 1, last, last], [STRIDE, 1, last, 1, last]])
    rows, columns = grid.tops[:, None] + dy - STRIDE, grid.lefts[:, None] + dx - STRIDE
    indices = source_map[rows.clamp(0, height - 1), columns.clamp(0, width - 1)]
    return indices - dy * source_width - dx


def _propagate_matches(matches: Tensor, grid: PatchGrid, source_width: int) -> Tensor:
    """Returns (patches, 5) candidates: each match, and the continuations of its neighbors'."""
    candidates = [matches]
    for dy, dx in ((0, 1), (1, 0), (0, -1), (-1, 0)):
        neighbors = grid.get_neighbors(dy, dx)
        continued = matches[neighbors] - STRIDE * (dy * source_width + dx)
        candidates.append(torch.where(neighbors >= 0, continued, -1))
    return torch.stack(candidates, 1)


def _select_matches(
    queries: Tensor,
    candidates: Tensor | None,
    index: PatchIndex,
    usage: Tensor | None,
    search_pool: bool,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """Returns the corner and the descriptor of each query's best candidate.

    `usage` counts the previous matches in each of `index.get_cells`.
    """
    count, device = len(queries), queries.device
    if search_pool or candidates is None:
        fallback = index.search_pool(queries)[:, None]
    else:
        ranks = torch.randint(len(index.pool), (count, 1), generator=generator)
        fallback = index.pool[ranks.to(device)]
    candidates = fallback if candidates is None else candidates
    jitter = torch.randint(
        -_JITTER_RADIUS, _JITTER_RADIUS + 1, (2, count, _JITTER_COUNT), generator=generator
    ).to(device)
    jittered = candidates[:, :1] + jitter[0] * index.width + jitter[1]
    corners = torch.cat([candidates, jittered, fallback], 1)
    corners = torch.where(index.get_copyable(corners), corners, fallback)
    descriptors = index.describe(corners)
    distances = (descriptors - queries[:, None]).square_().sum(2)
    distances[:, : candidates.shape[1]] *= _COHERENCE_DISCOUNT
    if usage is not None:
        distances *= 1 + _REUSE_PENALTY * (usage[index.get_cells(corners)] - 1).clamp(0, 8)
    best = distances.argmin(1)
    selected = torch.arange(count, device=device), best
    return corners[selected], descriptors[selected]


def _synthesize_level(
    features: Tensor,
    weight: Tensor,
    tone_weight: float,
    index: PatchIndex,
    start: Synthesis | None,
    settings: LevelSettings,
    generator: torch.Generator,
) -> Synthesis:
    """Matches patches where `weight` is nonzero, and blends their vote in by it."""
    grid = PatchGrid(weight)
    pixels, corners = grid.pad(features), grid.tops * grid.width + grid.lefts
    estimate = pixels[grid.pixel_indices, :3]
    weight = weight[0, :, grid.rows, grid.columns].T
    candidates = usage = None
    if start is not None:
        colors = _add_finest_octave(start, grid, index)
        pixels[grid.pixel_indices, :3] = torch.lerp(estimate, colors, weight)
        candidates = _read_candidates(start.source_map, grid, index.width)
    votes = F.normalize(grid.window**settings.window_power, 1, eps=1e-30)
    for _ in range(settings.iterations):
        queries = describe_patches(pixels, grid.width, corners)
        queries[:, CHANNELS:] *= settings.contrast_gain
        matches, descriptors = _select_matches(
            queries, candidates, index, usage, settings.search_pool, generator
        )
        usage = index.get_cells(matches).bincount(minlength=len(index.pixels) // STRIDE)
        candidates = _propagate_matches(matches, grid, index.width)
        shifts = (queries - descriptors)[:, :3] * (tone_weight * _MEAN_SHIFT / MEAN_WEIGHT)
        source_indices = grid.get_source_indices(matches, index.width)
        colors = F.embedding_bag(source_indices, index.pixels, mode="sum", per_sample_weights=votes)
        colors = colors[:, :3] + F.embedding_bag(
            grid.covering_patches, shifts, mode="sum", per_sample_weights=votes
        )
        pixels[grid.pixel_indices, :3] = torch.lerp(estimate, colors, weight)

    image = features[:, :3].clone()
    image[0, :, grid.rows, grid.columns] = pixels[grid.pixel_indices, :3].T
    source_map = grid.rows.new_full(image.shape[-2:], -1)
    nearest = source_indices.gather(1, grid.window.argmax(1, keepdim=True))[:, 0]
    source_map[grid.rows, grid.columns] = torch.where(weight[:, 0] > 0.5, nearest, -1)
    return Synthesis(image, source_map)


def synthesize(
    features: Tensor,
    weight: Tensor,
    exemplars: Exemplars,
    generator: torch.Generator,
    inherited_map: Tensor | None = None,
    preset: Preset = NATIVE_PRESET,
) -> Synthesis:
    """Rebuilds part of an estimate from patches, coarse to fine.

    Args:
        features: (1, 4, height, width), from `append_texture_energy`. Sides divide by
            `SIZE_MULTIPLE`.
        weight: (1, 1, height, width) in [0, 1]: how much of each pixel to replace.
        exemplars: The image to copy from.
        generator: A CPU generator, which determines the random candidates.
        inherited_map: Like `Synthesis.source_map`. Where it is not negative, the estimate is an
            upsampled synthesis from those pixels, and only the finest level runs.
        preset: The pyramid's settings.

    Returns:
        The result, which equals the estimate if nothing can be copied.
    """
    estimate, coarse_weight = features[:, :3], weight
    if inherited_map is not None:
        is_inherited = inherited_map >= 0
        coarse_weight = weight * ~is_inherited
        energy = exemplars.features[0, 3].flatten()[inherited_map.clamp_min(0)]
        features = torch.cat([estimate, torch.where(is_inherited, energy, features[:, 3:])], 1)
    pyramid = [[features, coarse_weight, exemplars.features, exemplars.coarse_mask]]
    while len(pyramid) < len(preset.levels) and coarse_weight.amax() > 0.1:
        pyramid.append([downsample_2x_even(tensor) for tensor in pyramid[-1]])
    pyramid[0] = [features, weight, exemplars.features, exemplars.mask]

    result = None
    for level in reversed(range(len(pyramid))):
        level_features, level_weight, source, source_mask = pyramid[level]
        start, result, width = result, None, source.shape[3]
        if start is not None:
            source_map = upsample_source_map(start.source_map, width // 2, width)
            start = Synthesis(upsample(start.image, 2, source_map.shape), source_map)
        if level == 0 and inherited_map is not None:
            start = start or Synthesis(estimate, inherited_map)
            start = Synthesis(
                torch.where(is_inherited, estimate, start.image),
                torch.where(is_inherited, inherited_map, start.source_map),
            )
        if min(source.shape[2:]) >= PATCH_SIZE and level_weight.amax() > 0.1:
            index = PatchIndex(source, source_mask, level == 0, preset.max_cornerness, generator)
            if len(index.pool):
                result = _synthesize_level(
                    level_features,
                    level_weight,
                    preset.tone_weight,
                    index,
                    start,
                    preset.levels[level],
                    generator,
                )
    if result is None:
        return Synthesis(estimate, torch.full_like(weight[0, 0], -1, dtype=torch.int64))
    blurred = pyramid_blur(torch.cat([estimate - result.image, weight], 1), _TONE_SIGMA)
    tone_error = blurred[:, :3] / blurred[:, 3:].clamp_min(0.3)
    return Synthesis(result.image + weight * preset.tone_weight * tone_error, result.source_map)
