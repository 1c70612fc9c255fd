"""Retones the faded paint of a request before the fill, so that the fill continues it."""

from dataclasses import replace

import numpy as np

from muralinpaint.io.rasters import gather_values, overlay_values, to_array
from muralinpaint.restoration.guide_loader import LoadedGuides, load_guides
from muralinpaint.restoration.request import Request
from muralinpaint.restoration.results.sparse_pixels import RetonedPixels
from muralinpaint.restoration.retoning.masks import FadedMasks
from muralinpaint.restoration.retoning.retoner import retone_faded_paint
from muralinpaint.restoration.tile_source import TileSource


def _record_usage(
    guides: LoadedGuides, retoned: RetonedPixels, damaged_indices: np.ndarray
) -> LoadedGuides:
    """Records what was retoned, and which guides apply to it or to the damage."""
    retoned_count, matched_count = len(retoned.best), int(retoned.is_reference_matched.sum())
    height, width = retoned.source.size
    evidence = "reference" if matched_count else "surroundings"
    record = guides.record | {
        "faded": {
            "retoned_pixels": retoned_count,
            "retoned_share": retoned_count / (height * width),
            "matched_to": evidence if retoned_count else None,
            "reference_pixels": matched_count,
        }
    }
    unused_names = set() if len(damaged_indices) else set(guides.source.guides) - {"reference"}
    if "reference" in guides.source.guides:
        # The reader's coverage includes the faded pixels, and the record's must not.
        validity = gather_values(guides.source.guides["reference"][1], damaged_indices)[:, 3]
        coverage = np.count_nonzero(validity) / max(len(validity), 1)
        record["reference"] = record["reference"] | {"coverage": float(coverage)}
        if not coverage and not matched_count:
            unused_names.add("reference")
    return replace(guides, record=record, unused_names=frozenset(unused_names))


def retone_source(
    request: Request, source: TileSource, masks: FadedMasks, damaged_indices: np.ndarray
) -> tuple[LoadedGuides, RetonedPixels | None]:
    """Loads the guides, and retones the faded paint.

    Args:
        request: A request with the option `faded`.
        source: Its image and damage mask.
        masks: Its faded masks.
        damaged_indices: The sorted flat indices of the damage mask.

    Returns:
        The guides, whose source holds the retoned paint, and the changed pixels if there are any.
    """
    # A reference may cover the faded paint too, and must be matched in tone to the rest only.
    unreliable = masks.unreliable
    guides = load_guides(replace(request, mask=unreliable), replace(source, mask=unreliable))
    source = replace(guides.source, mask=request.mask)
    retoned = retone_faded_paint(request.image, source, masks, request.options.get("progress"))
    overlay = overlay_values(source.pixels, retoned.flat_indices, retoned.best)
    pixels = to_array(overlay) if isinstance(source.pixels, np.ndarray) else overlay
    guides = replace(guides, source=replace(source, pixels=pixels))
    return _record_usage(guides, retoned, damaged_indices), retoned if len(retoned.best) else None
