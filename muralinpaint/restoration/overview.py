"""Builds the overview: a downscaled view of all the damage, which guides align to."""

from dataclasses import replace

import numpy as np

from muralinpaint.features.smooth_fill import make_erased_scene
from muralinpaint.io.colour import to_rgb
from muralinpaint.io.geometry import Box
from muralinpaint.io.rasters import iter_row_bands
from muralinpaint.io.tensors import to_batch_tensor
from muralinpaint.restoration.tile_source import TileSource
from muralinpaint.scene import Overview

_MAX_SIZE = 768
_MIN_PADDING = 256
_SAMPLES_PER_PIXEL = 3


def build_overview(source: TileSource) -> Overview | None:
    """Crops the image to the padded bounding box of its damage, and downscales it.

    Args:
        source: The damaged image. Its masked pixels do not affect the result.

    Returns:
        An overview of at most 768 pixels a side, or None if the mask is empty.
    """
    from muralinpaint.references import image_ops  # imports OpenCV

    damaged_rows, damaged_columns = zip(
        *((band.any(1), band.any(0)) for _, band in iter_row_bands(source.mask)), strict=True
    )
    rows = np.flatnonzero(np.concatenate(damaged_rows))
    columns = np.flatnonzero(np.any(damaged_columns, 0))
    if not len(rows):
        return None
    damage = Box(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)
    # The box must be a large enough part of a whole-wall reference to hold many of its keypoints.
    padding = max(_MIN_PADDING, max(damage.size) // 2, max(source.mask.shape) // 4)
    box = damage.expand(padding, source.mask.shape)
    # Subsampling bounds the number of pixels that are converted to floats.
    stride = max(1, max(box.size) // (_SAMPLES_PER_PIXEL * _MAX_SIZE))
    window = (slice(box.top, box.bottom, stride), slice(box.left, box.right, stride))
    subsampled = replace(
        source, pixels=source.pixels[window], mask=source.mask[window], has_chroma_bleed=False
    )
    channels, mask = subsampled.read_tile(Box(0, 0, *subsampled.mask.shape))

    intact = 1 - mask[0, 0].numpy()
    scale = _MAX_SIZE / max(intact.shape)
    weights = image_ops.downscale_image(intact, scale)
    downscaled = [
        image_ops.downscale_image(channel * intact, scale) / np.maximum(weights, 1e-6)
        for channel in channels[0, : source.color_channel_count].numpy()
    ]
    scene = make_erased_scene(
        to_batch_tensor(to_rgb(np.dstack(downscaled))), to_batch_tensor(weights[..., None]) < 0.5
    )
    to_subsampled = np.diag([1 / stride, 1 / stride, 1]) @ image_ops.make_translation(
        -box.left, -box.top
    )
    from_image = image_ops.make_scaling(intact.shape, weights.shape) @ to_subsampled
    return Overview(scene, from_image, (source.mask.shape[0], source.mask.shape[1]))
