"""Estimates initial homographies between two images from SIFT keypoints."""

from dataclasses import dataclass

import cv2
import numpy as np

from muralinpaint.references.image_ops import (
    convert_to_luma,
    downscale_image,
    make_scaling,
    transform_points,
)

MAX_DETECTION_SIDE = 768
_MIN_DETECTION_SIZE = 16
_MAX_KEYPOINTS = 2500
_PIXELS_PER_KEYPOINT = 70
_CONTRAST_THRESHOLD = 0.005  # OpenCV's 0.04 finds too few keypoints on faded paint
_MAX_DISTANCE_RATIO = 0.9
_MAX_MATCHES = 300
_MIN_INLIERS = 4
_INLIER_THRESHOLD = 4.0
_REFLECTION = np.diag([-1.0, 1, 1])
# A descriptor is 4 x 4 cells of 8 orientation bins, in the keypoint's frame. Reflecting the image
# reverses the rows of cells and negates the orientations.
_REFLECTED_BINS = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


@dataclass(frozen=True)
class Keypoints:
    """The SIFT keypoints of one image."""

    positions: np.ndarray
    """float64 (count, 2): x and y at the image's full resolution."""
    descriptors: np.ndarray
    """uint8 (count, 128)."""


@dataclass(frozen=True)
class InitialTransform:
    """A RANSAC estimate of the homography from the overview's (x, y) to the reference's."""

    homography: np.ndarray
    inlier_count: int
    area_ratio: float
    """Reference pixels per overview pixel; negative if the reference is mirrored."""


def detect_keypoints(rgb: np.ndarray, max_side: int = MAX_DETECTION_SIDE) -> Keypoints:
    """Detects keypoints in uint8 (height, width, 3), downscaled to at most `max_side` pixels."""
    luma = downscale_image(convert_to_luma(rgb), max_side / max(rgb.shape[:2]))
    if min(luma.shape) >= _MIN_DETECTION_SIZE:
        count = min(_MAX_KEYPOINTS, luma.size // _PIXELS_PER_KEYPOINT)
        detector = cv2.SIFT.create(count, contrastThreshold=_CONTRAST_THRESHOLD)
        keypoints, descriptors = detector.detectAndCompute(luma, None)
        if keypoints:
            positions = np.array([keypoint.pt for keypoint in keypoints])
            positions = transform_points(make_scaling(luma.shape, rgb.shape), positions)
            return Keypoints(positions, descriptors.astype(np.uint8))
    return Keypoints(np.zeros((0, 2)), np.zeros((0, 128), np.uint8))


def _normalize_descriptors(descriptors: np.ndarray) -> np.ndarray:
    """RootSIFT: unit vectors whose dot product is the Hellinger kernel."""
    return np.sqrt(descriptors / descriptors.sum(1, np.float32, keepdims=True).clip(1))


def _match_keypoints(query: Keypoints, reference: Keypoints) -> tuple[np.ndarray, np.ndarray]:
    """Returns the positions of one-to-one matches that pass Lowe's ratio test, best first."""
    similarity = _normalize_descriptors(query.descriptors)
    similarity = similarity @ _normalize_descriptors(reference.descriptors).T
    rows, nearest = np.arange(len(similarity)), similarity.argmax(1)
    first = 1 - similarity[rows, nearest]
    similarity[rows, nearest] = 0
    ratios = np.sqrt(first.clip(1e-6) / (1 - similarity.max(1)).clip(1e-6))
    order = ratios.argsort(stable=True)[: np.count_nonzero(ratios < _MAX_DISTANCE_RATIO)]
    # Matches that share a position would all be inliers of a degenerate transform.
    for positions in (reference.positions[nearest], query.positions):
        order = order[np.sort(np.unique(positions[order] @ [1, 1j], return_index=True)[1])]
    order = order[:_MAX_MATCHES]
    return query.positions[order], reference.positions[nearest[order]]


def _estimate_transform(query: Keypoints, reference: Keypoints) -> InitialTransform | None:
    """Fits a similarity, or a homography if that explains clearly more matches."""
    target, source = _match_keypoints(query, reference)
    if len(source) < _MIN_INLIERS:
        return None
    # Fitted from the reference to the overview, so that the threshold is in overview pixels.
    similarity, inliers = cv2.estimateAffinePartial2D(
        source, target, ransacReprojThreshold=_INLIER_THRESHOLD
    )
    if similarity is None or (count := int(inliers.sum())) < _MIN_INLIERS:
        return None
    area_ratio = np.linalg.det(similarity[:, :2])
    if not area_ratio > 1e-8:
        return None
    transform = np.vstack([similarity, [0, 0, 1]])
    if _MIN_INLIERS < count < 0.8 * len(source):
        homography, inliers = cv2.findHomography(source, target, cv2.USAC_FAST, _INLIER_THRESHOLD)
        if homography is not None and inliers.sum() > 1.25 * count + 2:
            transform, count = homography, int(inliers.sum())
    return InitialTransform(np.linalg.pinv(transform), count, float(1 / area_ratio))


def estimate_transforms(query: Keypoints, reference: Keypoints) -> list[InitialTransform]:
    """Estimates how the overview maps to the reference, with and without a reflection.

    Args:
        query: The overview's keypoints.
        reference: The reference's keypoints.

    Returns:
        Up to two transforms, by decreasing inlier count. Both are returned only if they have
        similar counts, as for a symmetric composition.
    """
    if min(len(query.positions), len(reference.positions)) < _MIN_INLIERS:
        return []
    reflected = Keypoints(reference.positions * [-1, 1], reference.descriptors[:, _REFLECTED_BINS])
    transforms = [direct] if (direct := _estimate_transform(query, reference)) else []
    if mirrored := _estimate_transform(query, reflected):
        homography = _REFLECTION @ mirrored.homography
        transforms.append(InitialTransform(homography, mirrored.inlier_count, -mirrored.area_ratio))
    transforms.sort(key=lambda transform: -transform.inlier_count)
    return [each for each in transforms if 2 * each.inlier_count >= transforms[0].inlier_count]
