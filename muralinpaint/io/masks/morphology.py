"""Binary morphology on masks."""

import numpy as np


def dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilates a boolean (height, width) array by a disk of `radius` pixels."""
    if not mask.any():
        return mask
    dilated, row_dilated, half_width = mask.copy(), mask.copy(), 0
    # A disk is a union of horizontal segments whose width increases as dy approaches 0.
    for dy in range(radius, -1, -1):
        while (half_width + 1) ** 2 + dy**2 <= radius * (radius + 1):
            half_width += 1
            row_dilated[:, half_width:] |= mask[:, :-half_width]
            row_dilated[:, :-half_width] |= mask[:, half_width:]
        dilated[dy:] |= row_dilated[: -dy or None]
        dilated[: -dy or None] |= row_dilated[dy:]
    return dilated
