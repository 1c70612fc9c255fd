"""Real files from ../shared/data, if that directory exists."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support import make_stub_pipeline

import muralinpaint as mi
from muralinpaint.io.pictures import IMAGE_SUFFIXES

DATA = Path(__file__).parents[2] / "shared/data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="needs ../shared/data")
SAMPLES = [
    path for path in sorted(DATA.glob("formats/*/*")) if path.suffix.lower() in IMAGE_SUFFIXES
]
LAB_SAMPLE = DATA / "formats/icc-cmyk/hopper.Lab.tif"


def decode_independently(path):
    """Returns (height, width, channels) from Pillow, or from tifffile where Pillow loses depth."""
    if path.suffix.startswith(".tif"):
        with tifffile.TiffFile(path) as file:
            page = file.pages[0]
            if page.bitspersample == 16 and page.compression in (1, 8, 32946):
                values = page.asarray()
                if page.colormap is not None:
                    return page.colormap.T[values]
                return np.atleast_3d(np.moveaxis(values, 0, -1) if page.axes[0] == "S" else values)
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode in ("P", "1"):
        image = image.convert("RGBA" if image.mode == "P" else "L")
    return np.atleast_3d(image)


def normalize(values):
    return values / np.iinfo(values.dtype).max


@pytest.mark.parametrize("path", sorted(set(SAMPLES) - {LAB_SAMPLE}), ids=lambda path: path.name)
def test_every_sample_keeps_its_intact_pixels_or_names_the_cause(path, tmp_path):
    model = make_stub_pipeline(lambda scene: scene.picture)[0]
    expected = decode_independently(path)
    mask = np.zeros(expected.shape[:2], bool)
    mask[: len(mask) // 4 + 1, : mask.shape[1] // 4 + 1] = True
    if mask.size == 1:
        with pytest.raises(mi.InputError, match="single pixel"):
            model(path, mask)
        return
    result = model(path, mask)
    actual = np.atleast_3d(result.image)
    saved = result.save(tmp_path / "out.tif")
    assert np.array_equal(np.atleast_3d(tifffile.imread(saved)), actual)
    channels = min(actual.shape[2], expected.shape[2])
    if actual.shape[2] == 2 and expected.shape[2] == 4:  # Pillow expands 16-bit gray with alpha
        expected = expected[..., [0, 3]]
    error = normalize(actual)[..., :channels] - normalize(expected)[..., :channels]
    if premultiplied := "RGBa" in path.name:  # Pillow divides by alpha after narrowing to 8 bits
        error *= normalize(actual)[..., 3:]
    lossy = path.suffix == ".jpg" or "jpeg" in path.name or premultiplied
    tolerance = 2 / 255 if lossy else 0 if actual.dtype == expected.dtype else 1 / 255
    assert np.abs(error[~mask]).max() <= tolerance


def test_cielab_sample_matches_pillow_and_is_saved_exactly(stub_pipeline, tmp_path):
    mask = np.zeros((128, 128), bool)
    mask[40:60, 40:60] = True
    result = stub_pipeline(LAB_SAMPLE, mask)
    expected = np.asarray(Image.open(LAB_SAMPLE).convert("RGB"))
    assert np.abs(result.image.astype(int) - expected)[~mask].mean() < 0.5
    saved = tifffile.imread(result.save(tmp_path / "out.tif"))
    assert np.array_equal(saved[~mask], tifffile.imread(LAB_SAMPLE)[~mask])


@pytest.mark.parametrize("name", ["000740", "real-167", "real-322"])
def test_real_masks_and_drawings_work_as_they_are(name):
    image, lines, mask = sorted(DATA.glob(f"line-drawings/{name}-*"))
    model, scenes = make_stub_pipeline(lambda scene: scene.picture)
    result = model(image, mask, lines=lines)
    expected = np.asarray(Image.open(mask).convert("L")) > 127
    assert result.mask.mean() == pytest.approx(expected.mean(), rel=0.15)
    assert all(0 < scene.guides["lines"].values.mean() < 0.3 for scene in scenes)


def test_a_real_inverted_mask_and_its_painted_copy_agree():
    painted, mask = sorted(DATA.glob("real-damage/detail1-*"))
    with pytest.raises(mi.InputError, match="inverted"):
        mi.restore(painted, mask)
    model = make_stub_pipeline(lambda scene: scene.picture)[0]
    from_mask, from_color = (
        model(painted, mask, damage="black"),
        model(painted, painted, mask_color="black"),
    )
    thresholded = np.array(Image.open(mask).convert("L")) < 128
    assert from_color.mask[thresholded].mean() > 0.99
    assert from_color.mask[from_mask.mask].mean() > 0.98  # including the stained boundary
    assert from_color.mask.sum() < 1.1 * from_mask.mask.sum()
    # Boundary pixels are partly black. If treated as intact, they darken the fills by 20%.
    dilated_mean = model(painted, mask, damage="black", grow=1).image[from_mask.mask, :3].mean()
    for result in (from_mask, from_color):
        assert result.image[from_mask.mask, :3].mean() > 0.93 * dilated_mean
