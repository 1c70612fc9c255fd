"""Dabs or washes of color on a transparent layer."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.errors import InputError
from muralinpaint.features.filters import (
    apply_linear_ramp,
    compute_gradients,
    dilate,
    gaussian_blur,
    masked_blur,
    pyramid_blur,
)
from muralinpaint.features.membrane import FIXED_WEIGHT, solve_membrane
from muralinpaint.guides.base import Example, GuideKind, Target
from muralinpaint.guides.correction import Correction, CorrectionContext
from muralinpaint.io.colour import Levels, to_rgb
from muralinpaint.io.pictures import open_image
from muralinpaint.io.rasters import Raster, compute_min_max, map_rasters, subsample_raster
from muralinpaint.io.scaling import check_proportions, resize_channel
from muralinpaint.io.tensors import to_uint8_array
from muralinpaint.scene import Guide

_DABS_PER_HOLE = 3
_DAB_WEIGHT = 0.05
_EDGE_CONTRAST = 0.04
"""The gradient of the estimate, per pixel, that halves the spread of a color."""


def make_dabs(
    truth: np.ndarray, mask: np.ndarray, rng: np.random.Generator, min_depth: float = 8
) -> np.ndarray:
    """Returns uint8 RGBA with three discs of the true mean color in each hole that is deep enough.

    The discs lie at the k-means centers of the hole's pixels, and their radius is half its depth.

    Args:
        truth: uint8 (height, width, 3).
        mask: bool (height, width).
        rng: Initializes k-means.
        min_depth: A hole gets dabs only if it is deeper than this, in pixels.
    """
    from scipy import ndimage
    from scipy.cluster.vq import kmeans2

    layer = np.zeros((*mask.shape, 4), np.uint8)
    depth, labels = ndimage.distance_transform_edt(mask), ndimage.label(mask)[0]
    for label in np.unique(labels[depth > min_depth]):
        points = np.argwhere(labels == label)
        radius = depth[*points.T].max() / 2
        subsample = points[:: len(points) // 2000 + 1].astype(float)
        for center in kmeans2(subsample, _DABS_PER_HOLE, minit="++", rng=rng)[0]:
            distances = np.hypot(*(points - center).T)
            rows, columns = points[distances <= max(radius, distances.min())].T
            layer[rows, columns] = (*truth[rows, columns].mean(0).round(), 255)
    return layer


class Colors(GuideKind):
    """Colors painted on a transparent layer. Its values are premultiplied RGBA.

    Each dab spreads until it meets a drawn line, an edge, another dab or intact paint.
    """

    needs_training = False
    correction_order = 30

    def read(self, source: Any, target: Target) -> Raster | None:
        layer = open_image(source, "colors guide")
        check_proportions(layer.size, target.size, "colors guide")
        if (alpha := layer.alpha) is None:
            raise InputError(
                "The colors guide has no alpha channel, so its dabs cannot be told from its "
                "background: export the layer alone with transparency, as PNG or TIFF. "
                "Pass a photograph as `reference`."
            )
        max_alpha = compute_min_max(alpha)[1]
        if max_alpha == 0:
            return None
        dtype = layer.pixels.dtype
        if dtype.kind == "u" and dtype.itemsize <= 2:
            levels = Levels(0, np.iinfo(dtype).max)
        else:
            levels = Levels.of(np.append(subsample_raster(layer.color_channels, 2048), max_alpha))

        def premultiply(colors: np.ndarray, opacity: np.ndarray) -> np.ndarray:
            opacity = levels.to_unit(opacity)[..., None]
            rgba = np.dstack([to_rgb(levels.to_unit(colors)) * opacity, opacity])
            return (255 * rgba).round().astype(np.uint8)

        rgba = map_rasters(premultiply, layer.color_channels, alpha)
        if layer.size == target.size:
            return rgba
        planes = (map_rasters(lambda pixels, i=i: pixels[..., i], rgba) for i in range(4))
        scaled = (resize_channel(plane, target.size, Image.Resampling.BILINEAR) for plane in planes)
        return map_rasters(lambda *channels: np.dstack(channels), *scaled)

    def guide(self, values: Tensor) -> Guide:
        opacity = values[:, 3:]
        return Guide((values[:, :3] / opacity.clamp_min(1e-6)).clamp_max(1), opacity)

    def downsample(self, values: Tensor, factor: int) -> Tensor:
        # A dab smaller than a coarse pixel keeps its opacity.
        opacity = F.max_pool2d(values[:, 3:], factor, ceil_mode=True)
        colors = self.guide(super().downsample(values, factor)).values
        return torch.cat([colors * opacity, opacity], 1)

    def correct(self, estimate: Tensor, context: CorrectionContext) -> Correction:
        hole, guide = context.scene.mask, self.guide(context.values)
        ink = apply_linear_ramp(context.scene.guide("lines", 1).values, 0.1, 0.5)
        opacity = guide.valid * hole * (1 - ink)
        if not opacity.any():
            return Correction(estimate, opacity)
        # A dab's antialiased edge has the strength of its center.
        strength = dilate(opacity, 3)
        coverage = opacity / strength.clamp_min(1e-6)
        # A coarser level has already applied a translucent wash.
        strength = torch.lerp(strength, strength**8, context.inherited)
        blurred = masked_blur(estimate, 1.001 - dilate(ink, 1), 2.0)
        gradient = torch.hypot(*compute_gradients(blurred)).amax(1, keepdim=True)
        conductance = (1 - ink) / (1 + (gradient / _EDGE_CONTRAST) ** 2)
        # A dab states a mean color, so the estimate keeps its shading under it. The smaller
        # the dab, the more each of its pixels must weigh to hold that mean.
        mean_color = masked_blur(estimate, coverage, 8)
        density = pyramid_blur(coverage, 6).clamp_min(0.02)
        change = solve_membrane(
            (guide.values - mean_color) * strength * coverage.ceil(),
            _DAB_WEIGHT * (coverage / density) ** 2 + FIXED_WEIGHT * (1 - hole),
            conductance,
            torch.zeros_like(estimate),
        )
        return Correction(
            estimate + change,
            0.5 * gaussian_blur(opacity, 1.5),
            flatness_weight=(8 * pyramid_blur(opacity, 8)).clamp_max(1),
        )

    def oracle(self, truth: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return make_dabs(truth, mask, np.random.default_rng(0))

    def simulate(self, example: Example) -> Tensor:
        truth = to_uint8_array(example.truth[0])
        layer = make_dabs(truth, example.mask[0, 0].numpy() > 0, example.rng, min_depth=3)
        return torch.from_numpy(layer).permute(2, 0, 1)[None] / 255
