"""Describes images for the reference search, and caches each file's description."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from muralinpaint.errors import OutputError
from muralinpaint.features.feature_fusion import FeatureFusion
from muralinpaint.io.colour import read_rgb8
from muralinpaint.io.digests import compute_file_digest
from muralinpaint.io.transaction import OutputTransaction
from muralinpaint.references.image_ops import downscale_image
from muralinpaint.references.keypoints import MAX_DETECTION_SIDE, Keypoints, detect_keypoints

FORMAT = 3
_BINS_PER_CHANNEL = 5
_MIN_MEAN_CHROMA = 0.01


@dataclass(frozen=True)
class ImageDescriptor:
    """An image's structure, texture and color."""

    keypoints: Keypoints
    texture: np.ndarray
    """The mean and standard deviation of each cue of `FeatureFusion`."""
    color_histogram: np.ndarray
    """A normalized RGB histogram; empty for a grayscale image."""


def describe_image(rgb: np.ndarray, region: np.ndarray | None = None) -> ImageDescriptor:
    """Computes an image's descriptor.

    Args:
        rgb: uint8 (height, width, 3).
        region: bool (height, width), the pixels whose texture and color count. None selects all.

    Returns:
        The descriptor, with keypoints in the pixels of `rgb`.
    """
    scale = MAX_DETECTION_SIDE / max(rgb.shape[:2])
    image = torch.tensor(downscale_image(rgb, scale)).permute(2, 0, 1)[None].contiguous() / 255
    weights = torch.ones_like(image[:, :1])
    if region is not None:
        weights *= torch.from_numpy(downscale_image(region.astype(np.float32), scale))
    red, green, blue = (image[0] * _BINS_PER_CHANNEL).long().clamp_max(_BINS_PER_CHANNEL - 1)
    bins = (red * _BINS_PER_CHANNEL + green) * _BINS_PER_CHANNEL + blue
    histogram = bins.flatten().bincount(weights.flatten(), _BINS_PER_CHANNEL**3)
    histogram /= weights.sum().clamp_min(1e-6)
    if (image.amax(1) - image.amin(1)).mean() < _MIN_MEAN_CHROMA:
        histogram = histogram[:0]
    texture = FeatureFusion().compute_statistics(image, weights)[0]
    return ImageDescriptor(detect_keypoints(rgb), texture.numpy(), histogram.numpy())


def load_descriptor(path: Path) -> ImageDescriptor:
    """Returns an image file's descriptor, cached per user under a hash of the file's contents.

    Raises:
        InputError: The file cannot be decoded.
    """
    name = f"{FORMAT}-{compute_file_digest(path)}.safetensors"
    cache_path = platformdirs.user_cache_path("muralinpaint") / "references" / name
    with suppress(OSError, SafetensorError, KeyError):
        arrays = load_file(cache_path)
        keypoints = Keypoints(arrays["positions"], arrays["descriptors"])
        return ImageDescriptor(keypoints, arrays["texture"], arrays["color_histogram"])
    descriptor = describe_image(read_rgb8(path, "reference"))
    arrays = {
        "positions": descriptor.keypoints.positions,
        "descriptors": descriptor.keypoints.descriptors,
        "texture": descriptor.texture,
        "color_histogram": descriptor.color_histogram,
    }
    # The search works without its cache.
    with suppress(OutputError), OutputTransaction(cache_path).begin() as transaction:
        transaction.stage(cache_path, unchecked=True).write_bytes(save(arrays))
    return descriptor
