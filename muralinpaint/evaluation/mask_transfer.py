"""Moves pieces of an image's damage mask onto intact pixels, which have a ground truth."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from muralinpaint.errors import InputError
from muralinpaint.evaluation.cases import Case
from muralinpaint.features.smooth_fill import fill_smoothly
from muralinpaint.io.geometry import Box
from muralinpaint.io.tensors import to_batch_tensor, to_uint8_array

_CONTEXT_PIXELS, _DAMAGE_CLEARANCE = 48, 2
_DEFAULT_SIDE, _MAX_SIDE = 128, 768
_MAX_ATTEMPTS = 24
_UNIFORM_WINDOW = 15
_MIN_RETAINED_FRACTION = 0.35


@dataclass(frozen=True, eq=False)
class TransferredMask:
    """A boolean `mask` of the size of `box`, which overlaps no real damage."""

    box: Box
    mask: np.ndarray

    def make_case(self, rgb: np.ndarray, damage: np.ndarray, name: str) -> Case:
        """Returns the mask with its context as a case, in which real damage is `unknown`."""
        window = self.box.expand(_CONTEXT_PIXELS, damage.shape)
        mask, unknown = np.zeros(window.size, bool), damage[window.slices]
        top, left = self.box.top - window.top, self.box.left - window.left
        mask[top : top + self.box.size[0], left : left + self.box.size[1]] = self.mask
        smooth = fill_smoothly(
            to_batch_tensor(rgb[window.slices]), to_batch_tensor(unknown[..., None])
        )
        truth = to_uint8_array(smooth[0])
        depth = compute_hole_depth(mask)
        kind = "thin" if depth <= 4 else "medium" if depth <= 16 else "wide"
        return Case(name, name, truth, mask, kind, unknown=unknown)


def compute_hole_depth(mask: np.ndarray) -> float:
    """Returns the largest distance in pixels from a masked pixel to an intact one."""
    stride = max(mask.shape) // 2048 + 1
    return stride * float(ndimage.distance_transform_edt(mask[::stride, ::stride]).max())


def _make_centered_box(center: np.ndarray, size: np.ndarray, bounds: tuple[int, ...]) -> Box:
    top, left = np.clip(center - size // 2, 0, np.subtract(bounds, size)).tolist()
    return Box(top, left, top + int(size[0]), left + int(size[1]))


def _choose_source_box(damage: np.ndarray, center: np.ndarray) -> Box:
    """Returns a box around `center`, enlarged until it is under 45% damaged."""
    max_size = np.minimum(_MAX_SIDE, np.maximum(1, np.array(damage.shape) // 2))
    side = min(_DEFAULT_SIDE, max(16, min(damage.shape) // 4))
    while True:
        box = _make_centered_box(center, np.minimum(side, max_size), damage.shape)
        if side >= max_size.max() or damage[box.slices].mean() < 0.45:
            return box
        side = side * 3 // 2


def _find_uniform_pixels(rgb: np.ndarray) -> np.ndarray:
    """Marks uniform margins and transparent areas, which any model would fill perfectly."""
    green = rgb[..., 1]
    return (
        ndimage.maximum_filter(green, _UNIFORM_WINDOW)
        - ndimage.minimum_filter(green, _UNIFORM_WINDOW)
        < 2
    )


def transfer_masks(
    rgb: np.ndarray, damage: np.ndarray, count: int, seed: int
) -> list[TransferredMask]:
    """Returns up to `count` masks, each copied from around a uniformly sampled damaged pixel.

    Each is moved near its source, onto intact pixels that no other mask covers.
    """
    rng, row_counts = np.random.default_rng(seed), np.count_nonzero(damage, 1)
    if not row_counts.any():
        raise InputError("The mask marks no damage, so it has no shapes to move onto intact paint.")
    transfers, occupied = list[TransferredMask](), damage.copy()
    for _ in range(6 * count):
        row = rng.choice(len(damage), p=row_counts / row_counts.sum())
        center = np.array([row, rng.choice(np.flatnonzero(damage[row]))])
        y_step, x_step = rng.choice((-1, 1), 2)
        source_mask = damage[_choose_source_box(damage, center).slices][::y_step, ::x_step]
        size = np.array(source_mask.shape)
        offsets = (rng.uniform(-2.5, 2.5, (_MAX_ATTEMPTS, 2)) * size).astype(int)
        boxes = [_make_centered_box(center + offset, size, damage.shape) for offset in offsets]
        free_counts = [np.count_nonzero(source_mask & ~occupied[box.slices]) for box in boxes]
        # The first that is nearly the best, because the best is always the same corner.
        box = next(
            box
            for box, free_count in zip(boxes, free_counts, strict=True)
            if free_count >= 0.9 * max(free_counts)
        )
        occupied[box.slices] |= _find_uniform_pixels(rgb[box.slices])
        mask = source_mask & ~occupied[box.slices]
        mask &= ~ndimage.binary_dilation(damage[box.slices], iterations=_DAMAGE_CLEARANCE)
        # A small fragment would be easier to fill than the original region.
        if mask.sum() >= _MIN_RETAINED_FRACTION * source_mask.sum():
            occupied[box.slices] |= mask
            transfers.append(TransferredMask(box, mask))
        if len(transfers) == count:
            break
    if not transfers:
        raise InputError("The image has too little intact paint to move pieces of its mask onto.")
    return transfers
