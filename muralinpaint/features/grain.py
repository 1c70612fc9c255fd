"""Grain transfer: copies high-frequency detail into holes from similar patches of known pixels."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.features.filters import downsample_2x_even, gaussian_blur
from muralinpaint.runtime.tensor_cache import cache_per_device

GRAIN_SIGMA = 1.5
"""Grain is the residual of a Gaussian blur with this sigma, in pixels."""
STRIDE = 4
"""The spacing of output patches in pixels. Adjacent patches overlap by half."""
TIE_BREAK_CHANNELS = 8
"""The number of noise channels that break ties between equally similar patches."""

_PATCH_SIZE = 2 * STRIDE
_DESCRIPTOR_SIZE = _PATCH_SIZE // 2 + 2
"""Patches are compared at half resolution, with 2 px of context on each side."""
_ARGMAX_GROUP_SIZE = 64
_MAX_SOURCE_PATCHES = 20 * _ARGMAX_GROUP_SIZE
_COLOR_WEIGHT = 0.5
_TIE_BREAK_SCALE = 0.08
_SCORES_PER_CHUNK = 2**19
"""The number of similarity scores that fit a CPU cache."""


@cache_per_device
def _get_descriptor_kernels() -> Tensor:
    """Returns kernels for a patch's low-frequency DCT coefficients and its mean color."""
    dct_basis = np.cos(
        np.outer(range(_DESCRIPTOR_SIZE), np.arange(_DESCRIPTOR_SIZE) + 0.5)
        * math.pi
        / _DESCRIPTOR_SIZE
    )
    dct_basis /= np.linalg.norm(dct_basis, axis=1, keepdims=True)
    patterns = [
        np.outer(dct_basis[u], dct_basis[v])
        for u in range(_DESCRIPTOR_SIZE)
        for v in range(_DESCRIPTOR_SIZE - u)
    ]
    intensity_kernels = np.array(patterns[1:])[:, None].repeat(3, 1) / math.sqrt(3)
    color_kernels = _COLOR_WEIGHT * np.eye(3)[..., None, None] * patterns[0]
    kernels = torch.from_numpy(np.concatenate([intensity_kernels, color_kernels]))
    return kernels.to(torch.float32, memory_format=torch.channels_last)


@cache_per_device
def _get_random_keys() -> Tensor:
    """Returns a fixed unit vector for each source patch, which projects the tie-break noise."""
    samples = np.random.default_rng(0).standard_normal(
        (_MAX_SOURCE_PATCHES, TIE_BREAK_CHANNELS), np.float32
    )
    return F.normalize(torch.from_numpy(samples))


def _compute_descriptors(blurred: Tensor, padding: int, stride: int) -> Tensor:
    """Returns (batch, rows, columns, features) patch descriptors of a half-resolution image."""
    padded = F.pad(blurred, (padding,) * 4, mode="replicate")
    return F.conv2d(padded, _get_descriptor_kernels(blurred.device), stride=stride).movedim(1, -1)


def _sample_positions(mask: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Returns (batch, row, column) indices of `count` evenly spaced True entries of each mask.

    Entries repeat if a mask has fewer than `count`.
    """
    cumulative_count = mask.flatten(1).cumsum(1)
    ranks = torch.arange(count, device=mask.device) * cumulative_count[:, -1:] // count
    flat_indices = torch.searchsorted(cumulative_count, ranks + 1).clamp_max(
        cumulative_count.shape[1] - 1
    )
    batch_indices = torch.arange(len(mask), device=mask.device)[:, None]
    return batch_indices, flat_indices // mask.shape[2], flat_indices % mask.shape[2]


def _compute_grouped_argmax(scores: Tensor) -> Tensor:
    """Returns the last axis's argmax in two stages, as torch vectorizes amax but not argmax."""
    groups = scores.view(-1, scores.shape[-1] // _ARGMAX_GROUP_SIZE, _ARGMAX_GROUP_SIZE)
    group = groups.amax(2).argmax(1)
    offset = groups[torch.arange(len(group), device=group.device), group].argmax(1)
    return (group * _ARGMAX_GROUP_SIZE + offset).view(scores.shape[:-1])


def _match_patches(
    keys: Tensor, queries: Tensor, tie_break_noise: Tensor, query_mask: Tensor
) -> Tensor:
    """Returns the nearest key's index, perturbed by noise, inside `query_mask`, and 0 outside."""
    # The nearest key maximizes q.k - |k|^2 / 2, so one product gives similarity plus noise.
    random_keys = _get_random_keys(keys.device)[: keys.shape[1]].expand(len(keys), -1, -1)
    keys = torch.cat([keys, random_keys, keys.square().sum(2, keepdim=True)], 2)
    queries = torch.cat(
        [
            queries,
            _TIE_BREAK_SCALE * tie_break_noise,
            torch.full_like(tie_break_noise[..., :1], -0.5),
        ],
        3,
    )
    if keys.device.type != "cpu":  # boolean indexing would force a host-device synchronization
        return (queries.flatten(1, 2) @ keys.mT).argmax(2).view_as(query_mask) * query_mask
    source_indices = torch.zeros_like(query_mask, dtype=torch.int64)
    for index, sample_mask in enumerate(query_mask):
        if sample_mask.any():
            chunks = queries[index][sample_mask].split(_SCORES_PER_CHUNK // keys.shape[1])
            source_indices[index][sample_mask] = torch.cat(
                [_compute_grouped_argmax(chunk @ keys[index].T) for chunk in chunks]
            )
    return source_indices


def _overlap_add(patches: Tensor, source_indices: Tensor) -> Tensor:
    """Returns the windowed overlap-add of the selected patches: four overlap in each cell."""
    # The squared windows sum to one, so overlapping uncorrelated patches keep their variance.
    window = (
        (torch.arange(_PATCH_SIZE, device=patches.device).float() + 0.5) * math.pi / _PATCH_SIZE
    ).sin()
    halves = (patches * (window * window[:, None])).view(-1, 3, 2, STRIDE, 2, STRIDE)
    quarters = halves.permute(0, 2, 4, 1, 3, 5).reshape(-1, 3 * STRIDE**2)
    batch_indices = torch.arange(len(source_indices), device=source_indices.device)[:, None, None]
    first = 4 * (source_indices + batch_indices * patches.shape[1])
    overlapping = [
        first[:, 1:, 1:],
        first[:, 1:, :-1] + 1,
        first[:, :-1, 1:] + 2,
        first[:, :-1, :-1] + 3,
    ]
    cells = F.embedding_bag(torch.stack(overlapping, 3).view(-1, 4), quarters, mode="sum")
    cells = cells.view(*overlapping[0].shape, 3, STRIDE, STRIDE)
    return cells.permute(0, 3, 1, 4, 2, 5).flatten(4, 5).flatten(2, 3)


def borrow_grain(
    estimate: Tensor,
    mask: Tensor,
    tie_break_noise: Tensor,
    source_image: Tensor | None = None,
    source_mask: Tensor | None = None,
) -> Tensor:
    """Synthesizes high-frequency detail for the holes of smooth estimates.

    Each patch of a hole copies the high-pass residual of the source patch whose low-pass content
    is most similar to its own.

    Args:
        estimate: (batch, 3, height, width) in [0, 1]. Height and width are multiples of 4.
        mask: (batch, 1, height, width), 1 in holes and 0 elsewhere.
        tie_break_noise: Standard normal noise of shape (batch, TIE_BREAK_CHANNELS,
            height / 4 + 1, width / 4 + 1). It keeps a uniform area from repeating one patch.
        source_image: (batch, 3, source height, source width) in [0, 1], to copy patches from.
            Defaults to the known pixels of `estimate`.
        source_mask: One channel, 1 where `source_image` must not be copied.

    Returns:
        A residual to add to `estimate`, with its shape. It is 0 outside `mask`, and for a sample
        that has no usable source patch.
    """
    blurred = gaussian_blur(estimate, GRAIN_SIGMA)
    source, source_blurred, source_holes = estimate, blurred, mask
    if source_image is not None:
        source, source_blurred = source_image, gaussian_blur(source_image, GRAIN_SIGMA)
        source_holes = torch.zeros_like(source_image[:, :1]) if source_mask is None else source_mask
    if min(source.shape[-2:]) < _PATCH_SIZE:
        return torch.zeros_like(estimate)
    coarse_mask = downsample_2x_even(downsample_2x_even(mask))
    query_mask = F.avg_pool2d(coarse_mask, 2, 1, padding=1)[:, 0] > 0

    # Source patches have a stride of 2 px.
    hole_fraction = F.avg_pool2d(downsample_2x_even(source_holes), _PATCH_SIZE // 2, 1)[:, 0]
    usable = hole_fraction <= (hole_fraction.amin((1, 2), keepdim=True) + 0.05).clamp_max(0.6)
    source_positions = _sample_positions(
        usable,
        min(-(-usable[0].numel() // _ARGMAX_GROUP_SIZE) * _ARGMAX_GROUP_SIZE, _MAX_SOURCE_PATCHES),
    )
    with torch.autocast(estimate.device.type, enabled=False):
        keys = _compute_descriptors(downsample_2x_even(source_blurred), 1, 1)[source_positions]
        source_indices = _match_patches(
            keys,
            _compute_descriptors(downsample_2x_even(blurred), 3, 2),
            tie_break_noise.movedim(1, -1),
            query_mask,
        )
    detail = (source - source_blurred) * (1 - source_holes)
    patches = (
        detail.unfold(2, _PATCH_SIZE, 2).unfold(3, _PATCH_SIZE, 2).movedim(1, 3)[source_positions]
    )
    return _overlap_add(patches, source_indices) * (
        mask * usable.flatten(1).any(1)[:, None, None, None]
    )
