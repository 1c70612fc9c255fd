"""Color spaces and channel types: each is restored as RGB would be, and saved as it was."""

import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from support import compute_hole_rmse

import muralinpaint as mi
from muralinpaint.io.colour import read_rgb8
from muralinpaint.io.pictures import read_picture


@pytest.fixture
def write_tiff(tmp_path):
    def write(pixels, photometric="rgb", **options):
        options.setdefault("planarconfig", "contig" if np.ndim(pixels) == 3 else None)
        tifffile.imwrite(tmp_path / "in.tif", pixels, photometric=photometric, **options)
        return tmp_path / "in.tif"

    return write


def read_page(path):
    with tifffile.TiffFile(path) as file:
        return file.pages.first, file.pages.first.asarray()


@pytest.mark.parametrize(
    "extra_types",
    [(0,), (0, 0, 0), (2, 0), (0, 2)],
    ids=["extra", "three extras", "alpha then extra", "extra then alpha"],
)
@pytest.mark.parametrize("color_count", [1, 3])
def test_extra_channels_are_not_transparency(
    raster_mode, stub_pipeline, image, mask, write_tiff, tmp_path, extra_types, color_count
):
    colors = image[..., :color_count]
    planes = [np.full(mask.shape, 255 if each else 0, np.uint8) for each in extra_types]
    planes[extra_types.index(0)][60:] = 200
    # Without Photoshop's resources, three grayscale bands would be RGB.
    options = {"extrasamples": extra_types, "extratags": [(34377, "B", 4, b"8BIM", True)]}
    pixels = np.dstack([colors, *planes])
    result = stub_pipeline(
        write_tiff(pixels, "rgb" if color_count == 3 else "minisblack", **options), mask
    )
    assert np.array_equal(result.image[..., :color_count], stub_pipeline(colors, mask).image)
    assert np.array_equal(result.image[:45, :, color_count:], pixels[:45, :, color_count:])
    page, saved = read_page(result.save(tmp_path / "out.tif"))
    assert page.extrasamples == extra_types
    assert np.array_equal(saved, result.image)
    assert result.layer.shape[2] == color_count + 1
    with pytest.raises(mi.OutputError, match=r"extra channels, so use \.tif"):
        result.save(tmp_path / "out.png")


def test_alpha_before_an_extra_channel_still_hides_a_margin(stub_pipeline, mask, write_tiff):
    pixels = np.full((*mask.shape, 5), (80, 126, 138, 255, 7), np.uint8)
    pixels[:, :30, :4] = 0
    result = stub_pipeline(write_tiff(pixels, extrasamples=(2, 0)), mask)
    assert (result.image[mask] == pixels[0, -1]).all()


def test_a_float_extra_channel_keeps_its_own_range(stub_pipeline, image, mask, write_tiff):
    elevation = np.full(mask.shape, -431.5)
    elevation[60:] = -400
    result = stub_pipeline(write_tiff(np.dstack([image / 255, elevation]), extrasamples=[0]), mask)
    assert result.image[20:36, 30:52, 3] == pytest.approx(-431.5, abs=1)


def test_bands_as_gdal_tags_them_are_rgb(stub_pipeline, image, mask, write_tiff, tmp_path):
    result = stub_pipeline(write_tiff(np.dstack([image, 0 * image]), "minisblack"), mask)
    assert read_picture(tmp_path / "in.tif").extra_channels == (3, 4, 5)
    assert np.array_equal(result.image[..., :3], stub_pipeline(image, mask).image)
    page, saved = read_page(result.save(tmp_path / "out.tif"))
    assert page.photometric.name == "MINISBLACK" and np.array_equal(saved, result.image)


def test_a_fourth_sample_with_no_tag_is_alpha(image, write_tiff):
    path = write_tiff(np.dstack([image, image[..., 0]]), extrasamples=False)
    assert np.array_equal(read_picture(path).alpha, image[..., 0])


def test_premultiplied_alpha_becomes_straight(write_tiff):
    path = write_tiff(np.full((2, 2, 4), (10, 20, 51, 51), np.uint8), extrasamples=["assocalpha"])
    assert read_picture(path).pixels[0, 0].tolist() == [50, 100, 255, 51]


@pytest.mark.parametrize("bit_depth", [10, 12, 14])
def test_packed_depths_are_kept(
    raster_mode, stub_pipeline, image, mask, write_tiff, tmp_path, bit_depth
):
    image, mask, white = image[:, :87], mask[:, :87], 2**bit_depth - 1
    pixels = (image / 255 * white).round().astype(np.uint16)
    result = stub_pipeline(write_tiff(pixels, bitspersample=bit_depth), mask)
    assert np.array_equal(result.image[~mask], pixels[~mask])
    assert compute_hole_rmse(result.image / white * 255, stub_pipeline(image, mask).image, mask) < 1
    assert result.layer[mask][:, 3].min() == white
    page, saved = read_page(result.save(tmp_path / "out.tif"))
    assert page.bitspersample == bit_depth and np.array_equal(saved, result.image)
    png = read_picture(result.save(tmp_path / "out.png")).pixels
    assert np.array_equal(png >> (16 - bit_depth), result.image)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1), ("f4", 255)])
def test_min_is_white_is_not_a_negative(
    stub_pipeline, image, mask, write_tiff, tmp_path, dtype, white
):
    stored = ((1 - image[..., 0] / 255) * white).astype(dtype)
    result = stub_pipeline(write_tiff(stored, "miniswhite"), mask)
    path = result.save(tmp_path / "out.tif")
    expected = stub_pipeline(image[..., 0], mask).image
    assert np.abs(read_rgb8(path)[..., 0].astype(int) - expected).max() <= 1
    page, saved = read_page(path)
    if page.photometric.name == "MINISBLACK":
        saved = white - saved
    assert np.array_equal(saved[~mask], stored[~mask])


@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"planarconfig": "separate"}])
def test_ycbcr_is_converted(raster_mode, image, write_tiff, options):
    samples = np.asarray(Image.fromarray(image).convert("YCbCr"))
    samples = np.moveaxis(samples, 2, 0) if "planarconfig" in options else samples
    pixels = read_picture(write_tiff(samples, "ycbcr", **options)).pixels
    assert np.abs(pixels.astype(int) - image).max() <= 3


def test_ycbcr_uses_its_reference_black_and_white(write_tiff):
    path = write_tiff(np.uint8([[[16, 128, 128], [235, 128, 128], [81, 90, 240]]]), "ycbcr")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[532].overwrite((16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1))
    expected = [[0, 0, 0], [255, 255, 255], [255, 0, 0]]
    assert np.abs(read_picture(path).pixels[0].astype(int) - expected).max() <= 1


@pytest.mark.parametrize("factors", [(2, 2), (2, 1), (4, 2)])
def test_subsampled_ycbcr_matches_libtiff(raster_mode, write_tiff, factors):

    (across, down), (height, width) = factors, (37, 43)
    shape = -(-height // down), -(-width // across), across * down + 2
    blocks = np.random.default_rng(0).integers(60, 200, shape, np.uint8)
    strips = (zlib.compress(blocks[i : i + 8 // down]) for i in range(0, len(blocks), 8 // down))
    options = {"shape": (height, width, 3), "dtype": "u1", "rowsperstrip": 8, "compression": "zlib"}
    path = write_tiff(strips, "ycbcr", **options)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[530].overwrite(factors)
    expected = imagecodecs.tiff_decode(path.read_bytes(), asrgb=True)[..., :3]
    assert np.abs(read_picture(path).pixels.astype(int) - expected).max() <= 2


@pytest.mark.parametrize(
    ("photometric", "dtype", "sample"),
    [
        ("cielab", "u1", (128, 40, 256 - 30)),
        ("cielab", "u2", (32896, 40 * 256, 65536 - 30 * 256)),
        ("cielab", "i2", (32896 - 65536, 40 * 256, -30 * 256)),
        ("icclab", "u1", (128, 168, 98)),
        ("icclab", "u2", (32896, 168 * 257, 98 * 257)),
        ("cielab", "f4", (50.2, 40, -30)),
    ],
)
def test_lab_is_seen_as_srgb(write_tiff, photometric, dtype, sample):
    actual = read_rgb8(write_tiff(np.full((2, 2, 3), sample, dtype), photometric))[0, 0]
    expected = Image.new("LAB", (1, 1), (128, 168, 98)).convert("RGB").getpixel((0, 0))
    assert np.abs(actual.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("orientation", [1, 6])
def test_lab_is_saved_as_lab(
    raster_mode, stub_pipeline, image, mask, write_tiff, tmp_path, orientation
):
    samples = np.array(Image.fromarray(image).convert("LAB"))
    samples[70] = (128, 128, 127)  # outside sRGB
    stored = samples if orientation == 1 else np.rot90(samples)
    result = stub_pipeline(
        write_tiff(stored, "cielab", extratags=[(274, "H", 1, orientation)]), mask
    )
    page, saved = read_page(result.save(tmp_path / "out.tif"))
    assert page.photometric.name == "CIELAB" and np.array_equal(saved[~mask], samples[~mask])
    assert result.record["output"]["intact_pixels"] == "exact"
    assert (
        compute_hole_rmse(read_rgb8(tmp_path / "out.tif"), stub_pipeline(image, mask).image, mask)
        < 1.5
    )
    assert np.array_equal(Image.open(result.save(tmp_path / "out.png")), result.image)
    assert result.record["output"]["intact_pixels"] == "converted"
    assert result.record["output"]["not_carried"] == ["CIELAB values"]


def test_a_palette_is_expanded_and_its_no_data_index_is_transparent(write_tiff):
    colormap = np.zeros((3, 256), np.uint16)
    colormap[:, 1] = np.multiply((200, 100, 50), 257)
    tags = [(42113, "s", 0, "0", True)]
    path = write_tiff(np.uint8([[0, 1, 2]]), "palette", colormap=colormap, extratags=tags)
    assert read_picture(path).pixels.tolist() == [
        [[0, 0, 0, 0], [200, 100, 50, 255], [0, 0, 0, 255]]
    ]


def test_an_unknown_color_space_is_unsupported(image, write_tiff):
    with pytest.raises(mi.InputError, match="ITULAB, which is unsupported"):
        read_picture(write_tiff(image, "itulab"))
