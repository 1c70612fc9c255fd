"""The demo's comparison sheet: labeled images side by side, above an enlarged detail of each."""

from collections.abc import Mapping

import numpy as np

from muralinpaint.evaluation.example_grid import make_image_grid

_CELL_SIZE = 512


def _find_most_damaged_window(mask: np.ndarray) -> tuple[slice, slice]:
    """The window is a third of the image wide, and half as high as it is wide."""
    width = max(1, mask.shape[1] // 3)
    height = max(1, min(len(mask), width // 2))
    windows = [
        (slice(top, top + height), slice(left, left + width))
        for top in np.linspace(0, len(mask) - height, 12, dtype=int).tolist()
        for left in np.linspace(0, mask.shape[1] - width, 8, dtype=int).tolist()
    ]
    return max(windows, key=lambda window: mask[window].sum())


def make_comparison_sheet(panels: Mapping[str, np.ndarray], mask: np.ndarray) -> np.ndarray:
    """Returns a uint8 RGB sheet of uint8 RGB `panels`, which are keyed by their labels."""
    window = _find_most_damaged_window(mask)
    details = {f"{label} (detail)": pixels[window] for label, pixels in panels.items()}
    return np.asarray(make_image_grid([panels, details], _CELL_SIZE))
