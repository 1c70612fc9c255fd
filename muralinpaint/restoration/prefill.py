"""Reduces the mask that a model fills, using the coarser level and the continued contours."""

from collections.abc import Collection

import torch
from torch import Tensor

from muralinpaint.features.contours import continue_contours
from muralinpaint.features.filters import pyramid_blur
from muralinpaint.features.smooth_fill import fill_smoothly
from muralinpaint.restoration.tile_batch import TileBatch


def _find_contours(batch: TileBatch) -> tuple[Tensor, Tensor] | None:
    """Returns the colors and the weights of the continued contours, where no guide applies."""
    scene, contours_by_row = batch.scene, {}
    for row in batch.large_hole_rows:
        tensors = (x[row : row + 1] for x in (scene.picture, scene.mask, batch.interior))
        if (contours := continue_contours(*tensors)) is not None:
            contours_by_row[row] = contours
    if not contours_by_row:
        return None
    colors, weight = torch.zeros_like(scene.picture), torch.zeros_like(scene.mask)
    for row, contours in contours_by_row.items():
        colors[row], weight[row] = contours.values[0], contours.valid[0]
    for name, guide in scene.guides.items():
        if batch.guide_kinds[name].aligned:
            weight *= guide.valid == 0
    return colors, weight


def prefill_holes(
    batch: TileBatch, image_count: int, model_guides: Collection[str]
) -> tuple[list[Tensor], Tensor, Tensor | None]:
    """Marks as known the inherited interior of a wide hole, and the contours that cross a hole.

    Returns:
        The model's image for each output image, the mask that is left for it to fill, and the
        weight of the contours if there are any.
    """
    scene, contours = batch.scene, _find_contours(batch)
    if batch.coarse is None and contours is None:
        return [scene.picture] * image_count, scene.mask, None
    is_known = is_guided = torch.zeros_like(scene.mask, dtype=torch.bool)
    images = [scene.picture]
    if batch.coarse is not None:
        is_known = batch.coarse.weight > 0.5
        images = [torch.where(is_known, image, scene.picture) for image in batch.coarse.images]
        for name in scene.guides.keys() & set(model_guides):
            if batch.guide_kinds[name].aligned:
                is_guided = is_guided | (is_known & (scene.guides[name].valid > 0))
    if contours is not None:
        colors, weight = contours
        opacity = torch.where(is_known, weight, weight.ceil())
        images = [image.lerp(colors, opacity) for image in images]
        is_known = is_known | (weight > 0)
    mask = scene.mask * ~is_known
    images = [fill_smoothly(image, mask) for image in images]
    if is_guided.any():
        # The model adds its own detail to its input, so it must not get the coarse level's too.
        images = [torch.where(is_guided, pyramid_blur(x, 5), x) for x in images]
        mask = torch.maximum(mask, is_guided)
    return images * (image_count // len(images)), mask, contours and contours[1]
