"""Computes the metrics of one uint8 result, over the whole image and over its hole."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from skimage.metrics import structural_similarity
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.errors import InputError, make_unknown_name_error
from muralinpaint.evaluation.cases import Case
from muralinpaint.evaluation.metrics import (
    compute_detail_ratio,
    compute_hole_psnr,
    compute_periodic_fraction,
)
from muralinpaint.io.geometry import Box
from muralinpaint.io.tensors import to_batch_tensor
from muralinpaint.losses.perceptual import compute_gram_matrix
from muralinpaint.losses.step import compute_masked_mean
from muralinpaint.runtime.global_state import use_float32_inference
from muralinpaint.runtime.hardware import choose_device
from muralinpaint.runtime.pooling import adaptive_average_pool

METRICS = ("psnr", "ssim", "lpips", "gram", "periodic", "detail")
_MIN_SIDE, _MAX_VGG_PIXELS = 16, 2048 * 2048
_BLOCK_SIZE, _SSIM_RADIUS = 256, 3


def _compute_psnr(result: np.ndarray, case: Case) -> dict[str, Tensor]:
    """Reads only the hole, because the error is zero elsewhere."""
    prediction, truth = (to_batch_tensor(image[case.mask][None]) for image in (result, case.truth))
    hole, hole_fraction = torch.ones_like(prediction[:, :1]), case.mask.mean()
    # Scaled so that its mean squared error is that of the whole image.
    scaled = torch.lerp(truth.double(), prediction.double(), hole_fraction**0.5)
    return {
        "hole_psnr": compute_hole_psnr(prediction, truth, hole),
        "psnr": compute_hole_psnr(scaled, truth, hole),
    }


def _compute_ssim(result: np.ndarray, case: Case) -> dict[str, np.float64]:
    """Computes scikit-image's SSIM by blocks. It skips blocks far from the hole, where it is 1."""
    size, hole_sum, deficit = case.mask.shape, np.float64(0), np.float64(0)
    for top, left in product(*(range(0, side, _BLOCK_SIZE) for side in size)):
        block = Box(top, left, top + _BLOCK_SIZE, left + _BLOCK_SIZE).expand(0, size)
        window = block.expand(2 * _SSIM_RADIUS, size)
        if not case.mask[window.slices].any():
            continue
        pair = case.truth[window.slices], result[window.slices]
        ssim_map = structural_similarity(*pair, channel_axis=-1, full=True)[1].mean(2)
        ssim_map = ssim_map[top - window.top :, left - window.left :][
            : block.size[0], : block.size[1]
        ]
        hole_sum += ssim_map[case.mask[block.slices]].sum()
        # scikit-image's mean excludes the image's border.
        rows, columns = (
            slice(max(0, _SSIM_RADIUS - start), max(0, side - _SSIM_RADIUS - start))
            for start, side in zip((top, left), size, strict=True)
        )
        deficit += (1 - ssim_map[rows, columns]).sum()
    pixel_count = np.subtract(size, 2 * _SSIM_RADIUS).prod()
    return {"hole_ssim": hole_sum / np.count_nonzero(case.mask), "ssim": 1 - deficit / pixel_count}


class Scorer:
    """Scores results by the `metrics` named. Only LPIPS and Gram need VGG-16, a 530 MB download."""

    def __init__(self, metrics: Sequence[str], cases: Sequence[Case], device: Any = None) -> None:
        for name in set(metrics) - set(METRICS):
            raise make_unknown_name_error("metric", name, METRICS)
        if not metrics:
            raise InputError(f"metrics is empty: expected at least one of {', '.join(METRICS)}.")
        needs_vgg = bool({"lpips", "gram"} & set(metrics))
        for case in cases:
            if min(case.mask.shape) < _MIN_SIDE:
                raise InputError(f"{case.name!r} is under {_MIN_SIDE} px, too small to score.")
            if needs_vgg and case.mask.size > _MAX_VGG_PIXELS:
                raise InputError(
                    f"{case.name!r} has over {_MAX_VGG_PIXELS:,} pixels, the limit for LPIPS and "
                    "Gram: crop it, or choose other metrics."
                )
        self.metrics, self.device, self.vgg = metrics, choose_device(device), None
        if needs_vgg:
            from muralinpaint.nn.vgg import LPIPS  # torchvision takes seconds to import

            self.vgg = LPIPS().to(self.device)
        self._cached_features: tuple[np.ndarray, tuple[Tensor, ...]] | None = None

    def _compute_vgg_metrics(
        self, result: Tensor, truth: np.ndarray, mask: Tensor
    ) -> dict[str, Tensor]:
        assert self.vgg is not None
        if self._cached_features is None or self._cached_features[0] is not truth:
            self._cached_features = (
                truth,
                self.vgg.extract_features(to_batch_tensor(truth).to(self.device)),
            )
        features, target_features = (
            self.vgg.extract_features(result.to(self.device)),
            self._cached_features[1],
        )
        mask, scores = mask.to(self.device), {}
        if "lpips" in self.metrics:
            maps = self.vgg.compute_distance_maps(features, target_features)
            upsampled = [F.interpolate(each, mask.shape[-2:], mode="bilinear") for each in maps]
            scores["hole_lpips"] = compute_masked_mean(torch.stack(upsampled).sum(0), mask)
            scores["lpips"] = torch.stack([each.mean() for each in maps]).sum()
        if "gram" in self.metrics:
            for name, region in (("hole_gram", mask), ("gram", torch.ones_like(mask))):
                distances = []
                for first, second in zip(features, target_features, strict=True):
                    coverage = adaptive_average_pool(region, first.shape[-2:])
                    weight = (coverage / coverage.mean()).sqrt()
                    distances.append(
                        (compute_gram_matrix(first * weight) - compute_gram_matrix(second * weight))
                        .square()
                        .sum()
                    )
                scores[name] = torch.stack(distances).mean()
        return scores

    def __call__(self, result: np.ndarray, case: Case) -> dict[str, float]:
        """`result` is 8-bit RGB, and equals the ground truth outside the case's mask."""
        scores: dict[str, Any] = {}
        with use_float32_inference():
            if "psnr" in self.metrics:
                scores |= _compute_psnr(result, case)
            if "ssim" in self.metrics:
                scores |= _compute_ssim(result, case)
            if set(self.metrics) - {"psnr", "ssim"}:  # those two need no float copy of the image
                image, mask = to_batch_tensor(result), to_batch_tensor(case.mask[..., None])
            if self.vgg is not None:
                scores |= self._compute_vgg_metrics(image, case.truth, mask)
            if "periodic" in self.metrics:
                scores["periodic"] = compute_periodic_fraction(image, mask)
            if "detail" in self.metrics:
                scores["detail"] = compute_detail_ratio(image, to_batch_tensor(case.truth), mask)
        return {name: value.item() for name, value in scores.items()}
