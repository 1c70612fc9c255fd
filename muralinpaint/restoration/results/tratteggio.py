"""Tratteggio: layers of short, tapered, nearly vertical strokes that average to the fill.

Each layer has one stroke in each cell of a staggered grid. A stroke's shape is a hash of the seed
and its cell, so it is the same for every mask and in every chunk. Lengths are in stroke widths.
"""

import numpy as np

from muralinpaint.restoration.results.sparse_pixels import SparsePixels, iter_chunks

_LAYER_COUNT = 6
_CELL_WIDTH, _CELL_HEIGHT = 3.3, 11
_MIN_LENGTH = 6
_MAX_SHIFT, _MAX_SLANT, _MAX_BEND = 0.6, 0.45, 0.25
"""Horizontal displacements, at the tips, that keep a stroke within its cell."""
_OPACITY = 0.85
_PICKUP, _MAX_PICKUP = 0.7, 0.06
"""How far a stroke carries the color at its center, limited so that it smears no contour."""
_HUES = np.array([[0.95, 0.85, 0.25], [0.1, -0.5, -0.45], [-1.05, -0.35, 0.2]], np.float32)
"""Offsets toward yellow, red and blue, which sum to zero."""
_HUE_STRENGTH = 0.115
_PIXELS_PER_WIDTH, _MAX_DEFAULT_WIDTH = 700, 8


def choose_stroke_width(size: tuple[int, ...]) -> int:
    """Returns a width in pixels that shows close up, and merges in a view of the whole image."""
    return min(max(1, round(max(size) / _PIXELS_PER_WIDTH)), _MAX_DEFAULT_WIDTH)


def _hash_to_uniform(keys: np.ndarray, salt: int) -> np.ndarray:
    """Returns (8, keys) independent values in (0, 1), from the bytes of a 64-bit hash."""
    mixed = keys.astype(np.uint64) + np.uint64((salt + 1) * 0xD1B54A32D192ED03 % 2**64)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed *= np.uint64(multiplier)
        mixed ^= mixed >> np.uint64(31)
    return (mixed.astype("<u8").view(np.uint8).reshape(-1, 8).T + np.float32(0.5)) / 256


def _paint_layer(
    canvas: np.ndarray,
    fill: SparsePixels,
    rgb: np.ndarray,
    chunk: slice,
    width: int,
    layer: int,
    seed: int,
) -> None:
    """Blends one layer of strokes into `canvas`, which holds the pixels of `chunk`."""
    rows, columns = np.divmod(fill.flat_indices[chunk], fill.source.size[1])
    salt = 2 * (seed * _LAYER_COUNT + layer)
    lanes, x = np.divmod(columns / (width * _CELL_WIDTH) + layer * 0.382, 1)
    cells, y = np.divmod(rows / (width * _CELL_HEIGHT) + _hash_to_uniform(lanes, salt)[0], 1)
    uniform = _hash_to_uniform(lanes * 2**24 + cells, salt + 1)
    length = _MIN_LENGTH + (_CELL_HEIGHT - _MIN_LENGTH) * uniform[0]
    dy = (y - 0.5) * _CELL_HEIGHT - (_CELL_HEIGHT - length) * (uniform[1] - 0.5)
    along, (shift, slant, bend) = 2 * dy / length, 2 * uniform[2:5] - 1
    dx = (x - 0.5) * _CELL_WIDTH - _MAX_SHIFT * shift
    distance = np.abs(dx - _MAX_SLANT * slant * along - _MAX_BEND * bend * (along**2 - 0.5))
    # The brush lands at the top, and lifts toward the bottom.
    half_width = (0.35 + 0.2 * uniform[5]) * np.sqrt((1 - along**2).clip(0)) * (1 - 0.25 * along)
    coverage = np.minimum(width * (half_width - distance) + 0.5, 2 * width * half_width).clip(0, 1)
    painted = np.flatnonzero(coverage)

    indices = chunk.start + painted
    centers = np.rint(rows - dy * width) * fill.source.size[1] + np.rint(columns - dx * width)
    centers = centers[painted].astype(np.int64)
    sources = np.searchsorted(fill.flat_indices, centers).clip(0, len(rgb) - 1)
    is_same_region = (fill.flat_indices[sources] == centers) & (
        fill.region_labels[sources] == fill.region_labels[indices]
    )
    pickup = is_same_region[:, None] * (rgb[sources] - rgb[indices])
    colors = rgb[indices] + _PICKUP * pickup.clip(-_MAX_PICKUP, _MAX_PICKUP)
    # Clipped strokes would average to another color.
    headroom = np.minimum(colors, 1 - colors) / np.abs(_HUES).max(0)
    strength = np.minimum(_HUE_STRENGTH * (0.7 + 0.6 * uniform[6, painted, None]), headroom)
    colors += strength * _HUES[(uniform[7, painted] * len(_HUES)).astype(int)]
    canvas[painted] += _OPACITY * coverage[painted, None] * (colors - canvas[painted])


def render_tratteggio(fill: SparsePixels, rgb: np.ndarray, width: int, seed: int) -> np.ndarray:
    """Hatches a fill.

    Args:
        fill: The replaced pixels.
        rgb: Their (pixels, 3) colors in [0, 1].
        width: The width of a stroke in pixels.
        seed: Selects the strokes' shapes.

    Returns:
        The hatched colors, like `rgb`.
    """
    canvas = rgb.copy()
    for chunk in iter_chunks(len(rgb)):
        for layer in range(_LAYER_COUNT):
            _paint_layer(canvas[chunk], fill, rgb, chunk, width, layer, seed)
    return canvas
