"""Aligns a reference of the same wall to the damaged image, and verifies the alignment."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from muralinpaint.features.smooth_fill import fill_smoothly
from muralinpaint.references.image_ops import (
    compute_area_ratio,
    dilate_mask,
    downscale_image,
    make_scaling,
    transform_points,
    unpack_overview,
)
from muralinpaint.references.keypoints import (
    MAX_DETECTION_SIDE,
    InitialTransform,
    detect_keypoints,
    estimate_transforms,
)
from muralinpaint.references.loader import ReferenceImage
from muralinpaint.references.padding import exclude_padding
from muralinpaint.references.refinement import (
    LumaImage,
    correlate_details,
    extract_details,
    refine_homography,
)
from muralinpaint.references.warping import Warp
from muralinpaint.scene import Overview

MIN_AGREEMENT = 0.4
_MIN_LOCAL_AGREEMENT = 0.4
_MIN_OVERLAP_PIXELS = 1500
_MIN_BOUNDARY_PIXELS = 100
# Agreement times the square root of the overlap: a small overlap can correlate by chance.
_MIN_SIGNIFICANCE = 45.0
_MAX_ASPECT_ERROR = 0.02
_MIN_SAME_FRAMING_AGREEMENT = 0.8
_COARSE_DETECTION_SIZE = 160
_MIN_COARSE_INLIERS = 12


class AlignmentError(Exception):
    """A reference does not align. The message is the cause, as a clause without a period."""


@dataclass(frozen=True)
class Alignment:
    """A verified alignment."""

    warp: Warp
    """Its region is where the reference covers the image and correlates with it locally."""
    agreement: float
    """The correlation of the two images' detail over intact pixels, up to 1."""


def _compute_local_agreement(details: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns the correlation of (height, width, 2) within about 24 px, extended into holes."""
    first, second = cv2.split(details)
    planes = [first * second * weights, (first * first + second * second) / 2 * weights, weights]
    sums = cv2.GaussianBlur(downscale_image(cv2.merge(planes), 1 / 4), (0, 0), 3)
    totals, count = torch.from_numpy(sums).permute(2, 0, 1)[None].split(2, 1)
    # The constant makes two flat areas agree, whatever their grain.
    covariance, variance = fill_smoothly(totals / count.clamp_min(1e-4), count < 0.3)[0] + 0.15
    return cv2.resize((covariance / variance).numpy(), weights.shape[::-1])


def _has_edge_along_mask(luma: np.ndarray, intact: np.ndarray, valid: np.ndarray) -> bool:
    """Returns whether `luma` has an edge along the mask's boundary, as the damaged image has."""
    boundary = dilate_mask(~intact, 1) & dilate_mask(intact, 1) & valid
    surroundings = dilate_mask(~intact, 6) & ~dilate_mask(~intact, 2) & valid
    if min(np.count_nonzero(boundary), np.count_nonzero(surroundings)) < _MIN_BOUNDARY_PIXELS:
        return False
    dx, dy = (cv2.Sobel(luma, -1, order, 1 - order, ksize=1, scale=0.5) for order in (1, 0))
    gradient = cv2.magnitude(dx, dy)
    return bool(gradient[boundary].mean() > 2 * gradient[surroundings].mean() + 0.005)


def _refine_and_verify(
    overview: Overview, reference: ReferenceImage, initial: InitialTransform
) -> Alignment:
    rgb, intact = unpack_overview(overview)
    image = LumaImage.from_rgb(rgb, intact)
    reference = reference.downscale(abs(initial.area_ratio) ** -0.5)
    homography = reference.from_source @ initial.homography
    moving = exclude_padding(image, LumaImage.from_rgb(reference.rgb, reference.valid), homography)
    homography = refine_homography(image, moving, homography)

    warped = moving.warp(homography, intact.shape)
    details, weights = extract_details(image, warped)
    overlap = int(np.count_nonzero(weights))
    agreement = correlate_details(details, weights)
    min_agreement = max(MIN_AGREEMENT, _MIN_SIGNIFICANCE / max(overlap, 1) ** 0.5)
    if overlap >= _MIN_OVERLAP_PIXELS and not agreement >= min_agreement:
        raise AlignmentError(
            f"its detail has a correlation of {agreement:.2f} with the intact pixels, "
            f"expected at least {min(min_agreement, 1):.2f}"
        )
    region = _compute_local_agreement(details, weights) > _MIN_LOCAL_AGREEMENT
    # The reference's frame is left out of `region`, because it is exact at any resolution.
    size, flags = intact.shape[::-1], cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    region &= cv2.warpPerspective(1 - moving.weights, homography, size, flags=flags) == 0
    valid = region & (warped.weights > 0)
    if (matching := np.count_nonzero(valid & intact)) < _MIN_OVERLAP_PIXELS:
        raise AlignmentError(
            f"it matches {matching} intact pixels, expected at least {_MIN_OVERLAP_PIXELS}"
        )
    if _has_edge_along_mask(warped.values, intact, valid):
        raise AlignmentError("it has an edge along the mask's boundary, so it shows the damage too")

    homography = np.linalg.inv(reference.from_source) @ homography @ overview.from_image
    moments = cv2.moments(valid.view(np.uint8))
    center = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    center = transform_points(np.linalg.inv(overview.from_image), center)
    area_ratio = compute_area_ratio(homography, center)
    warp = Warp(homography / homography[2, 2], area_ratio, overview.from_image, region)
    return Alignment(warp, agreement)


def select_alignment(
    overview: Overview, reference: ReferenceImage, transforms: Sequence[InitialTransform]
) -> Alignment:
    """Refines and verifies each initial transform, and returns the one that agrees best.

    Raises:
        AlignmentError: None of `transforms` passes. It gives the cause for the first.
    """
    alignments, errors = [], []
    for transform in transforms:
        try:
            alignments.append(_refine_and_verify(overview, reference, transform))
        except AlignmentError as error:
            errors.append(error)
    if not alignments:
        raise errors[0] if errors else AlignmentError("too few of its keypoints match the image's")
    # On a symmetric composition, a reflection must be measurably better.
    return max(alignments, key=lambda each: each.agreement - 0.01 * each.warp.mirrored)


def _estimate_same_framing(
    overview: Overview, reference: ReferenceImage
) -> InitialTransform | None:
    """Returns the plain resize between the two images, if their thumbnails correlate under it.

    Keypoints cannot tell the repeats of a pattern apart, and a smooth wall may have none.
    """
    homography = make_scaling(overview.size, reference.rgb.shape)
    if abs(homography[0, 0] / homography[1, 1] - 1) > _MAX_ASPECT_ERROR:
        return None
    homography = homography @ np.linalg.inv(overview.from_image)
    area_ratio = float(np.linalg.det(homography))
    rgb, intact = unpack_overview(overview)
    image = LumaImage.from_rgb(rgb, intact).downscale(_COARSE_DETECTION_SIZE / max(rgb.shape))
    to_overview = make_scaling(image.values.shape, rgb.shape)
    reference = reference.downscale(area_ratio**-0.5 / to_overview[0, 0])
    warped = LumaImage.from_rgb(reference.rgb, reference.valid).warp(
        reference.from_source @ homography @ to_overview, image.values.shape
    )
    if correlate_details(*extract_details(image, warped)) < MIN_AGREEMENT:
        return None
    return InitialTransform(homography, 0, area_ratio)


def align(overview: Overview, reference: ReferenceImage) -> Alignment:
    """Aligns a reference that shows the same wall before the damage.

    Args:
        overview: The damaged image.
        reference: A photograph at any rotation and scale. It may be mirrored, oblique or partial.

    Returns:
        The verified alignment.

    Raises:
        AlignmentError: The reference shows another wall, too little of this one, or the damage.
    """
    rgb = unpack_overview(overview)[0]
    # Keypoint detection dominates the run time, so the cheaper estimates come first.
    if same_framing := _estimate_same_framing(overview, reference):
        with suppress(AlignmentError):
            alignment = select_alignment(overview, reference, [same_framing])
            if alignment.agreement >= _MIN_SAME_FRAMING_AGREEMENT:
                return alignment

    def estimate_at_size(max_side: int) -> list[InitialTransform]:
        query = detect_keypoints(rgb, max_side)
        return estimate_transforms(query, detect_keypoints(reference.rgb, max_side))

    transforms = estimate_at_size(_COARSE_DETECTION_SIZE)
    if transforms and transforms[0].inlier_count >= _MIN_COARSE_INLIERS:
        with suppress(AlignmentError):
            return select_alignment(overview, reference, transforms)
    return select_alignment(overview, reference, estimate_at_size(MAX_DETECTION_SIDE))
