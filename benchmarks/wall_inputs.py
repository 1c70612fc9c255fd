"""Square walls and damage masks of any size, for the speed and memory benchmarks."""

import numpy as np

from muralinpaint.damage.strokes import Cracks
from muralinpaint.demo.ornament import draw_ornament
from muralinpaint.io.colour import read_rgb8
from muralinpaint.io.pictures import IMAGE_SUFFIXES

PATCH_SIZE = 256
_MAX_BLOCK_SIZE = 1024


def read_murals(paths=()):
    """Returns 8-bit RGB from image files and directories; with no path, a generated ornament."""
    files = [
        file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])
    ]
    murals = [read_rgb8(file) for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    if paths and not murals:
        raise SystemExit(f"Found no image in {', '.join(map(str, paths))}.")
    return murals or [draw_ornament(512)]


def make_mosaic(murals, side):
    """Returns a wall of random crops of `murals`, rotated and mirrored, at their resolution."""
    size = min(side, _MAX_BLOCK_SIZE, *(min(mural.shape[:2]) for mural in murals))
    rng, wall = np.random.default_rng(0), np.empty((side, side, 3), np.uint8)
    for top in range(0, side, size):
        for left in range(0, side, size):
            mural = murals[rng.integers(len(murals))]
            y, x = rng.integers(np.subtract(mural.shape[:2], size) + 1)
            crop = np.rot90(mural[y : y + size, x : x + size], rng.integers(4))
            block = crop[:, :: rng.choice([-1, 1])][: side - top, : side - left]
            wall[top : top + size, left : left + size] = block
    return wall


def make_crack_mask(side, coverage, patch_count=None):
    """Returns a mask with cracks over `coverage` of `patch_count` random patches, or of all."""
    rng, column_count = np.random.default_rng(0), side // PATCH_SIZE
    mask, size = np.zeros((side, side), bool), (PATCH_SIZE, PATCH_SIZE)
    for index in rng.choice(column_count**2, patch_count or column_count**2, replace=False):
        top, left = (PATCH_SIZE * cell for cell in divmod(index, column_count))
        mask[top : top + PATCH_SIZE, left : left + PATCH_SIZE] = Cracks()(size, coverage, rng)
    return mask


def make_disk_mask(side, diameter, center=0.5):
    """Returns a mask of one disk, whose x and y are the fraction `center` of `side`."""
    mask, start = np.zeros((side, side), bool), round(center * side - diameter / 2)
    offsets, span = np.arange(diameter) - (diameter - 1) / 2, slice(start, start + diameter)
    mask[span, span] = np.hypot(offsets[:, None], offsets) < diameter / 2
    return mask
