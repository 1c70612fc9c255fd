"""Runs the demo: damages an image, restores it, and writes the results."""

from pathlib import Path

import numpy as np
from PIL import Image

from muralinpaint.damage.patches import Flaking, Lacunae
from muralinpaint.damage.strokes import Cracks
from muralinpaint.demo.comparison_sheet import make_comparison_sheet
from muralinpaint.demo.ornament import apply_weathering, draw_ornament
from muralinpaint.errors import InputError
from muralinpaint.io.colour import read_rgb8
from muralinpaint.io.encoding import check_destination, encode_image
from muralinpaint.io.files import to_path
from muralinpaint.io.pictures import read_picture
from muralinpaint.io.transaction import OutputTransaction
from muralinpaint.options import DEFAULT_MODEL
from muralinpaint.pipelines.api import restore

_PLASTER_COLOR = np.array([226, 214, 194])
_MIN_SIDE, _MAX_SIDE = 32, 1024


def _load_thumbnail(path: Path) -> np.ndarray:
    image = Image.fromarray(read_rgb8(path))
    image.thumbnail((_MAX_SIDE, _MAX_SIDE), Image.Resampling.LANCZOS)
    if min(image.size) < _MIN_SIDE:
        raise InputError(
            f"The image {path} is too small for a demo: expected at least {_MIN_SIDE} px a side "
            f"after downscaling to {_MAX_SIDE} px, got {image.width} x {image.height} px."
        )
    return np.asarray(image)


def _simulate_damage(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    cracks = Cracks(width=(2, 6), wander=0.2)(size, 0.05, rng)
    return cracks | Flaking((7, 14))(size, 0.04, rng) | Lacunae((26, 34))(size, 0.035, rng)


def run_demo(
    folder: str | Path,
    image: Path | None = None,
    model: str = DEFAULT_MODEL,
    seed: int = 0,
    device: str | None = None,
) -> Path:
    """Damages and restores an image, and writes each stage, the mask and a comparison sheet.

    Args:
        folder: The output directory. Its five files are written together, or not at all.
        image: The image to damage. Default: a generated ornament.
        model: A zoo name, model directory or Hub id.
        seed: Varies the ornament, the damage and the fill.
        device: Where the model runs. Default: the fastest.

    Returns:
        The sheet's path.

    Raises:
        OutputError: A destination is `image` or may not be replaced, or writing failed.
    """
    original = draw_ornament(seed=seed) if image is None else _load_thumbnail(image)
    size, rng = (original.shape[0], original.shape[1]), np.random.default_rng(seed)
    mask = _simulate_damage(size, rng)
    damaged = np.where(mask[..., None], apply_weathering(_PLASTER_COLOR, size, rng), original)
    result = restore(damaged, mask, model, seed=seed, device=device)
    panels = {
        f"Before: {mask.mean():.0%} lost": damaged,
        f"After: restored by {result.record['model']}": result.image,
        "Original, which the model never saw": original,
    }
    files = {
        "original.png": original,
        "damaged.png": damaged,
        "mask.png": mask * np.uint8(255),
        "restored.png": result.image,
        "before-and-after.png": make_comparison_sheet(panels, mask),
    }
    outputs = {to_path(folder) / name: read_picture(pixels) for name, pixels in files.items()}
    for path, output in outputs.items():
        check_destination(path, output, [to_path(image)] if image else [])
    sheet_path = to_path(folder) / "before-and-after.png"
    # A demo of 0.1.0 has no checksums, and is recognized by having every file.
    is_demo = all(path.exists() for path in outputs)
    with OutputTransaction(sheet_path, backup_unknown=is_demo).begin() as transaction:
        for path, output in outputs.items():
            encode_image(transaction.stage(path), output, path.suffix)
    return sheet_path
