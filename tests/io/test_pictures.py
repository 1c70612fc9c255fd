"""Images, masks and guides from every supported source type, dtype and format."""

import multiprocessing
import os

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageCms, ImageOps
from support import compute_hole_rmse, make_mural, make_stub_pipeline

import muralinpaint as mi
from muralinpaint.io import pictures


def test_every_kind_of_source_gives_the_same_pixels(image, mask, input_paths):
    expected = mi.restore(image, mask).image
    assert np.array_equal(mi.restore(*input_paths).image, expected)
    assert np.array_equal(mi.restore(*map(str, input_paths)).image, expected)
    assert np.array_equal(mi.restore(*map(Image.open, input_paths)).image, expected)
    tensor, hole = torch.from_numpy(image).permute(2, 0, 1), torch.from_numpy(mask)
    assert np.array_equal(mi.restore(tensor, hole).image, expected.transpose(2, 0, 1))
    batched = mi.restore(tensor[None], hole[None, None].float()).image
    assert np.array_equal(batched, expected.transpose(2, 0, 1)[None])
    flipped = np.asfortranarray(image[::-1])[::-1]
    assert np.array_equal(mi.restore(flipped, mask).image, expected)


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        ("u2", 0, 65535),
        (">u2", 0, 65535),
        ("u2", 0, 4095),
        ("f4", 0, 1),
        ("f8", 0, 255),
        ("f4", -1, 1),
    ],
)
def test_depth_and_range_do_not_change_the_fill(image, mask, dtype, black, white):
    image[0, :2] = [[0], [255]]
    scaled = (black + image / 255 * (white - black)).astype(dtype)
    restored = mi.restore(scaled, mask, texture=0).image.astype(float)
    expected = mi.restore(image, mask, texture=0).image
    assert compute_hole_rmse((restored - black) / (white - black) * 255, expected, mask) < 1


def test_an_outlier_does_not_set_the_range_of_a_float_image(image, mask):
    with_outlier = image / 255
    with_outlier[70, 2] = -9999
    assert (
        compute_hole_rmse(
            *(mi.restore(p, mask, texture=0).image for p in (with_outlier, image / 255)), mask
        )
        < 0.01
    )


@pytest.mark.parametrize("nodata", [-9999, -3.4e38, 3.4e38])
def test_a_nodata_margin_does_not_set_the_range_of_a_float_image(image, mask, nodata):
    normalized = (image / 255).astype(np.float32)
    with_nodata = np.where(np.arange(72)[:, None, None] > 62, np.float32(nodata), normalized)
    first, second = (
        mi.restore(p, mask, "biharmonic").image[mask] for p in (with_nodata, normalized)
    )
    assert np.abs(first - second).mean() < 1e-3


def test_a_transparent_margin_is_not_used_as_context(mask):
    fragment = np.full((*mask.shape, 4), (80, 126, 138, 255), np.uint8)
    fragment[:, :35] = 0
    restored = mi.restore(fragment, mask, "biharmonic").image
    assert (restored[mask] == fragment[0, -1]).all()
    assert np.array_equal(restored[~mask], fragment[~mask])


def test_a_name_that_is_not_utf_8_is_read_and_written(input_paths, tmp_path, mask):
    directory = tmp_path / os.fsdecode("敦煌".encode("gbk"))
    saved = mi.restore(*input_paths, "biharmonic").save(directory / "wall.tif")
    assert mi.restore(saved, mask, "biharmonic").image.shape == (72, 88, 3)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_reading_in_a_forked_worker_raises_an_error_that_suggests_spawn(input_paths):
    pictures.read_picture(input_paths[0])
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        pytest.raises(mi.MuralError, match="spawn"),
    ):
        pool.apply_async(pictures.read_picture, [input_paths[0]]).get(30)


def test_a_16_bit_fill_has_more_than_8_bits(image, mask):
    assert (mi.restore(image * np.uint16(257), mask).image[mask] % 257).any()


def test_changing_the_source_later_does_not_change_the_result(image, mask):
    original = image.copy()
    result = mi.restore(image, mask, "biharmonic")
    image[:] = 0
    assert np.array_equal(result.image[~mask], original[~mask])


def test_an_empty_mask_changes_nothing(model, image, mask):
    result = model(image, np.zeros(mask.shape, np.uint8))
    assert np.array_equal(result.image, image)
    assert result.record["replaced_pixels"] == result.record["tiles"] == 0


def test_pixels_erased_to_transparency_are_restored_opaque(image, mask):
    erased = np.dstack([image, ~mask * np.uint8(255)])
    assert (mi.restore(erased, mask, "biharmonic").image[..., 3] == 255).all()


def test_cmyk_restoration_matches_rgb(image, mask, tmp_path):
    Image.fromarray(image).convert("CMYK").save(tmp_path / "print.tif")
    mi.restore(tmp_path / "print.tif", mask, texture=0).save(tmp_path / "out.tif")
    saved = Image.open(tmp_path / "out.tif")
    assert saved.mode == "CMYK"
    expected = mi.restore(image, mask, texture=0).image
    assert compute_hole_rmse(np.asarray(saved.convert("RGB")), expected, mask) < 1


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_tiff_keeps_its_depth(image, mask, tmp_path, dtype, channels):
    white = 1 if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max
    pixels = (np.dstack([image, image])[..., :channels].squeeze() / 255 * white).astype(dtype)
    tifffile.imwrite(tmp_path / "in.tif", pixels, photometric="rgb" if channels > 1 else None)
    result = mi.restore(tmp_path / "in.tif", mask, "biharmonic")
    saved = tifffile.imread(result.save(tmp_path / "out.TIFF"))
    assert saved.dtype == dtype
    assert np.array_equal(saved, result.image)
    assert np.array_equal(saved[~mask], pixels[~mask])


def test_float64_is_saved_losslessly(image, mask, tmp_path):
    result = mi.restore(image / 255, mask, "biharmonic")
    assert np.array_equal(tifffile.imread(result.save(tmp_path / "out.tif")), result.image)


@pytest.mark.parametrize(("dtype", "suffix"), [("u1", "png"), ("u2", "png"), ("u1", "webp")])
def test_other_formats_are_lossless(image, mask, tmp_path, dtype, suffix):
    pixels = np.dstack([image, image[..., 0] // 128 * 255]).astype(dtype)
    result = mi.restore(pixels, mask, "biharmonic")
    path = result.save(tmp_path / f"壁画 [1].{suffix}")
    assert np.array_equal(pictures.read_picture(path).pixels, result.image)


@pytest.mark.parametrize(
    ("dtype", "name"), [("u2", "a.jpg"), ("f4", "a.png"), ("u2", "a.webp"), ("u1", "a.xyz")]
)
def test_a_save_that_would_lose_depth_is_an_error(image, mask, tmp_path, dtype, name):
    with pytest.raises(mi.OutputError, match=r"use \.tif"):
        mi.restore(image.astype(dtype), mask, "biharmonic").save(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_match_the_image_as_displayed(image, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(image).save(tmp_path / "in.png", exif=exif)
    displayed = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "in.png")))
    mask = np.zeros(displayed.shape[:2], bool)
    mask[3:9, 5:20] = True
    expected = mi.restore(displayed, mask, "biharmonic").image
    for source in (tmp_path / "in.png", Image.open(tmp_path / "in.png")):
        saved = Image.open(mi.restore(source, mask, "biharmonic").save(tmp_path / "out.png"))
        assert np.array_equal(ImageOps.exif_transpose(saved), expected)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_the_profile_and_resolution_are_kept(image, mask, tmp_path, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(image).save(tmp_path / f"in.{suffix}", icc_profile=profile, dpi=(600, 600))
    result = mi.restore(tmp_path / f"in.{suffix}", mask, "biharmonic")
    saved = Image.open(result.save(tmp_path / f"out.{suffix}"))
    assert saved.info["icc_profile"] == profile
    assert list(map(float, saved.info["dpi"])) == pytest.approx([600, 600], abs=0.1)


def test_a_file_that_changed_is_read_again(input_paths, image, mask):
    mi.restore(*input_paths, "biharmonic")
    Image.fromarray(~image).save(input_paths[0])
    assert np.array_equal(mi.restore(*input_paths, "biharmonic").image[~mask], ~image[~mask])


def test_a_drawing_is_valid_near_its_strokes_and_is_cropped_with_the_tile():
    mask, drawing = np.zeros((600, 600), bool), np.full((600, 600), 255, np.uint8)
    mask[400:440, 300:380], drawing[420, 300:320] = True, 0
    pipeline, scenes = make_stub_pipeline(lambda scene: scene.picture)
    pipeline(make_mural(600, 600), mask, lines=drawing)
    lines, hole = scenes[0].guides["lines"], scenes[0].mask > 0
    assert lines.values[hole].sum() == 20
    assert lines.valid[hole].sum() == 17 * 28


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"image": "nowhere.png"}, "does not exist"),
        ({"image": "."}, "is a directory"),
        ({"image": [[1]]}, "not list"),
        ({"image": np.zeros((72, 88, 9), np.uint8)}, "shape"),
        ({"image": np.zeros((72, 88), np.int64)}, "int64"),
        ({"image": np.full((72, 88), np.nan)}, "NaN"),
        ({"lines": np.ones((72, 88)), "guides": {"lines": np.ones((72, 88))}}, "twice"),
        ({"lines": np.ones((72, 88)), "model": "biharmonic"}, "these can: dcadif-small"),
        ({"guides": {"line": 1}}, "did you mean 'lines'"),
        ({"steps": 4, "model": "biharmonic"}, "does not support the option 'steps'"),
        ({"model": "dcadif-smal"}, "did you mean 'dcadif-small'"),
        ({"model": "no/such"}, "not a local directory"),
        ({"sead": 1}, "did you mean 'seed'"),
        ({"steps": 0}, "'steps'"),
        ({"steps": 5000}, "at most 1000"),
        ({"seed": -1}, "'seed'"),
        ({"scheduler": "euler", "steps": 2}, "ddim"),
        ({"scheduler": "dpm++"}, "2 or more"),
        ({"image": "~nobody.png"}, "does not exist"),
        ({"image": "a" * 300}, "does not exist"),
        ({"device": "abacus"}, "device 'abacus'"),
        ({"precision": "int4"}, "'precision'"),
    ],
)
def test_bad_input_names_its_cause(image, mask, overrides, cause):
    with pytest.raises(mi.MuralError, match=cause) as exc_info:
        mi.restore(**{"image": image, "mask": mask, **overrides})
    assert "\n" not in str(exc_info.value)
