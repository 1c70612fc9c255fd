"""Reads the `reference` guide: selects the image, aligns it, and writes its record."""

from pathlib import Path
from typing import Any

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.guides.base import Target
from muralinpaint.io.digests import compute_file_digest
from muralinpaint.io.pictures import ImageSource, get_source_path, open_image
from muralinpaint.io.rasters import Raster, find_nonzero_indices
from muralinpaint.references.alignment import Alignment, AlignmentError, align
from muralinpaint.references.image_ops import is_grayscale, transform_points
from muralinpaint.references.loader import load_reference
from muralinpaint.references.search import rank
from muralinpaint.references.tone import ToneMap, match_tone
from muralinpaint.references.warping import WarpedReference
from muralinpaint.scene import Overview

_MAX_COVERAGE_SAMPLES = 30_000
_POINTS_FORMAT = "pairs ((image x, image y), (reference x, reference y))"

type _Record = dict[str, Any]


def _compute_coverage(warped: WarpedReference, target: Target, overview: Overview) -> float:
    """Returns the fraction of the damaged pixels at which the reference is valid."""
    mask, to_image = target.image_mask, np.eye(3)
    if mask is None:
        mask, to_image = overview.scene.mask[0, 0].numpy(), np.linalg.inv(overview.from_image)
    indices = find_nonzero_indices(mask)
    if not len(indices):  # thin cracks vanish from a downscaled overview
        return 1.0
    y, x = np.divmod(indices[:: len(indices) // _MAX_COVERAGE_SAMPLES + 1], mask.shape[1])
    return float(warped.locate_points(transform_points(to_image, np.dstack([x, y])))[1].mean())


def _describe_alignment(alignment: Alignment) -> _Record:
    return {
        "method": "homography",
        "agreement": round(alignment.agreement, 3),
        "picture_to_reference": alignment.warp.homography.tolist(),
    }


def _search_directory(
    directory: Path, target: Target, overview: Overview
) -> tuple[WarpedReference | None, _Record]:
    """Selects the best image that aligns and covers some damage, or else names the best one."""
    matches = rank(overview, directory, target.files)
    path, selected, record = matches[0].path, None, {}
    for match in matches:
        if match.alignment is None:
            break
        reference = load_reference(open_image(match.path, "reference"))
        warped = WarpedReference(reference, match.alignment.warp)
        if coverage := _compute_coverage(warped, target, overview):
            path, selected = match.path, warped
            record = {**_describe_alignment(match.alignment), "coverage": coverage}
            break
    target.files.append(path)
    name = path.relative_to(directory).as_posix()
    return selected, {"name": name, "sha256": compute_file_digest(path), **record}


def _align_automatically(
    source: ImageSource, target: Target, overview: Overview
) -> tuple[WarpedReference, _Record]:
    reference, path = load_reference(open_image(source, "reference")), get_source_path(source)
    label = f"The reference {path.name}" if path else "The reference"
    try:
        alignment = align(overview, reference)
    except AlignmentError as error:
        raise InputError(
            f"{label} does not align with the image: {error}. For a similar figure or a curved "
            f"surface, pass reference_points, {_POINTS_FORMAT}; otherwise pass a photograph of "
            "this wall from before the damage."
        ) from None
    warped = WarpedReference(reference, alignment.warp)
    if not (coverage := _compute_coverage(warped, target, overview)):
        raise InputError(
            f"{label} aligns with part of the image, but not where it is damaged: pass one that "
            f"shows the damaged area, or pass reference_points, {_POINTS_FORMAT}, around it."
        )
    return warped, {**_describe_alignment(alignment), "coverage": coverage}


def _align_by_points(
    source: ImageSource, reference_points: Any, target: Target, overview: Overview
) -> tuple[WarpedReference, _Record]:
    from muralinpaint.references.control_points import align_points  # imports scipy.interpolate

    damage_mask = None
    if target.is_image(source):
        damage_mask = target.image_mask
        assert damage_mask is not None, "Target.is_image requires Target.image_mask"
    image = open_image(source, "reference")
    alignment = align_points(reference_points, target.size, image.size)
    reference = load_reference(image, alignment.reference_window, damage_mask)
    warped = WarpedReference(reference, alignment.warp)
    if not (coverage := _compute_coverage(warped, target, overview)):
        raise InputError(
            "reference_points map no damaged pixel to an intact pixel of the reference: expected "
            f"{_POINTS_FORMAT} whose image points surround the damage."
        )
    record = {"method": alignment.method, "residual": round(alignment.residual, 2)}
    return warped, {**record, "coverage": coverage}


def read_reference(source: ImageSource, target: Target) -> Raster | None:
    """Implements `Reference.read`, which documents the arguments and the result."""
    path, points = get_source_path(source), target.options.get("reference_points")
    directory = path if path and path.is_dir() else None
    if directory and points is not None:
        raise InputError(
            f"reference_points needs a single image as reference, but {directory} is a directory."
        )
    if (overview := target.overview()) is None:
        return None
    if directory:
        warped, details = _search_directory(directory, target, overview)
    elif points is None:
        warped, details = _align_automatically(source, target, overview)
    else:
        warped, details = _align_by_points(source, points, target, overview)
    record = {"name": path.name if path else None, "aligned": warped is not None, **details}
    target.record["reference"] = record
    if warped is None:
        return None
    if points is not None and target.is_image(source):
        tone = ToneMap.make_identity(color=not is_grayscale(warped.reference.rgb))
    else:
        tone = match_tone(warped, overview, verified=points is None)
    record |= {"color": tone.color, "mirrored": warped.warp.mirrored}
    return warped.make_raster(target.size, tone.apply)
