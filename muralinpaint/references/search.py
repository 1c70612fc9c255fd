"""Ranks the images of a directory as references for a damaged image."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from muralinpaint.errors import InputError, summarize_error
from muralinpaint.io.files import is_same_file, is_saved_result
from muralinpaint.io.pictures import find_images, open_image
from muralinpaint.references.alignment import (
    MIN_AGREEMENT,
    Alignment,
    AlignmentError,
    select_alignment,
)
from muralinpaint.references.image_ops import dilate_mask, unpack_overview
from muralinpaint.references.index import ImageDescriptor, describe_image, load_descriptor
from muralinpaint.references.keypoints import estimate_transforms
from muralinpaint.references.loader import load_reference
from muralinpaint.runtime.global_state import use_float32_inference
from muralinpaint.scene import Overview

_CONTEXT_RADIUS = 24
_MAX_ALIGNMENT_ATTEMPTS = 5
# No other photograph correlates this well: the file is a copy of the image, or a restoration of it.
_COPY_AGREEMENT = 0.998


@dataclass(frozen=True)
class Match:
    """How well one image serves as a reference. Scores are in [0, 1]."""

    path: Path
    structure: float
    """The correlation of its aligned detail with the intact pixels; 0 if it does not align."""
    texture: float
    colour: float | None
    """None if either image is grayscale."""
    alignment: Alignment | None = field(default=None, repr=False, compare=False)

    @property
    def aligned(self) -> bool:
        """Whether it shows the same wall, and so can guide a fill."""
        return self.alignment is not None

    @property
    def score(self) -> float:
        """The sort key of the ranking. An image that aligns outranks all that do not."""
        if self.structure > _COPY_AGREEMENT:
            return 0.8 * MIN_AGREEMENT
        appearance = self.texture if self.colour is None else (self.texture + self.colour) / 2
        return 0.8 * self.structure + 0.2 * appearance


def _compare_appearance(path: Path, query: ImageDescriptor, candidate: ImageDescriptor) -> Match:
    texture = float(np.exp(-np.abs(query.texture - candidate.texture).sum()))
    if not (len(query.color_histogram) and len(candidate.color_histogram)):
        return Match(path, 0, texture, None)
    color = np.sqrt(query.color_histogram * candidate.color_histogram).sum()
    return Match(path, 0, texture, float(color))


@use_float32_inference()
def rank(overview: Overview, directory: Path, excluded_paths: list[Path]) -> list[Match]:
    """Scores the images in and below a directory. Unreadable files are skipped with a warning.

    Args:
        overview: The damaged image.
        directory: The directory to search. Results that this library saved there are skipped.
        excluded_paths: Other files to skip, such as the request's inputs.

    Returns:
        One match per image, by decreasing score.

    Raises:
        InputError: `directory` does not exist, or has no other readable image.
    """
    rgb, intact = unpack_overview(overview)
    context = dilate_mask(~intact, _CONTEXT_RADIUS) & intact
    query = describe_image(rgb, context)
    matches, transforms = {}, {}
    for path in find_images(directory):
        if is_saved_result(path) or any(
            is_same_file(path, excluded) for excluded in excluded_paths
        ):
            continue
        try:
            candidate = load_descriptor(path)
        except (InputError, OSError) as error:
            warnings.warn(f"Skipped a reference: {summarize_error(error)}.", stacklevel=1)
            continue
        matches[path] = _compare_appearance(path, query, candidate)
        if estimates := estimate_transforms(query.keypoints, candidate.keypoints):
            transforms[path] = estimates
    if not matches:
        raise InputError(f"The reference directory {directory} has no other readable image.")
    by_inliers = sorted(transforms, key=lambda path: -transforms[path][0].inlier_count)
    for path in by_inliers[:_MAX_ALIGNMENT_ATTEMPTS]:
        reference = load_reference(open_image(path, "reference"))
        with suppress(AlignmentError):
            alignment = select_alignment(overview, reference, transforms[path])
            matches[path] = replace(
                matches[path], structure=alignment.agreement, alignment=alignment
            )
    return sorted(matches.values(), key=lambda match: -match.score)
