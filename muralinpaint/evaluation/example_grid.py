"""A labeled grid of images, for trials, validation samples and the demo."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from muralinpaint.io.display import encode_preview

_MAGENTA = np.array([255, 0, 255], np.uint8)


def highlight_mask(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Returns uint8 RGB `image` with magenta where the boolean `mask` is True."""
    return np.where(mask[..., None], _MAGENTA, image)


def _resize_to_fit(pixels: np.ndarray, cell_size: int) -> Image.Image:
    image = Image.fromarray(pixels)
    size = [max(1, side * cell_size // max(image.size)) for side in image.size]
    return image.resize(size, Image.Resampling.LANCZOS)


def make_image_grid(rows: Sequence[Mapping[str, np.ndarray]], cell_size: int = 256) -> Image.Image:
    """Arranges images in a grid. A row is labeled unless the row above has the same labels.

    Args:
        rows: For each row, uint8 (height, width, 3) images by label.
        cell_size: The length in pixels that each image's longer side is scaled to.

    Returns:
        An RGB image.
    """
    gap, font_size = cell_size // 40, 12 + cell_size // 64
    pitch, font = cell_size + gap, ImageFont.load_default(font_size)
    grid = Image.new(
        "RGB", (len(rows[0]) * pitch + gap, len(rows) * (pitch + 2 * font_size)), "white"
    )
    draw, top = ImageDraw.Draw(grid), 0
    for index, row in enumerate(rows):
        has_labels = index == 0 or [*row] != [*rows[index - 1]]
        top += 2 * font_size * has_labels
        cells = {label: _resize_to_fit(pixels, cell_size) for label, pixels in row.items()}
        for column, (label, cell) in enumerate(cells.items()):
            left = gap + column * pitch
            grid.paste(cell, (left, top))
            if has_labels:
                text = " ".join(label.split())[: 2 * cell_size // font_size - 2]
                draw.text((left, top - font_size // 2), text, "black", font, "ls")
        top += gap + max(cell.height for cell in cells.values())
    return grid.crop((0, 0, grid.width, top))


def render_example_grid(rows: Sequence[Mapping[str, np.ndarray]]) -> bytes:
    """Returns `make_image_grid(rows)` as a PNG."""
    return encode_preview(make_image_grid(rows), None)
