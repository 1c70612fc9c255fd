"""Files of every layout give the same result in memory and streamed."""

import resource
import signal
import struct
import tempfile
import tracemalloc
import zlib
from contextlib import contextmanager

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageFilter, ImageOps
from support import (
    compute_hole_rmse,
    make_fractal_image,
    make_mural,
    make_stub_pipeline,
    simulate_photograph,
)

import muralinpaint as mi
from muralinpaint.io.pictures import read_picture

LAYOUTS = {
    "bigtiff": {"bigtiff": True},
    "tiled": {"tile": (32, 32), "compression": "zlib"},
    "planar": {"planarconfig": "separate"},
    "big-endian": {"byteorder": ">", "compression": "zlib", "predictor": True},
    "one strip": {"rowsperstrip": 10**6, "compression": "zlib"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("suffix", ["TIF", "png"])
def test_tiff_layouts(raster_mode, stub_pipeline, mask, tmp_path, layout, suffix):
    pixels = np.random.default_rng(0).integers(2**16, size=(*mask.shape, 3), dtype=np.uint16)
    stored = pixels.transpose(2, 0, 1) if layout == "planar" else pixels
    tifffile.imwrite(tmp_path / "壁.TIF", stored, photometric="rgb", **LAYOUTS[layout])
    result = stub_pipeline(tmp_path / "壁.TIF", mask)
    assert np.array_equal(result.image[~mask], pixels[~mask])
    assert np.array_equal(
        read_picture(result.save(tmp_path / f"out.{suffix}")).pixels, result.image
    )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg"])
def test_every_exif_orientation_is_saved_as_displayed(
    raster_mode, stub_pipeline, image, tmp_path, orientation, suffix
):
    exif, path = Image.Exif(), tmp_path / f"in.{suffix}"
    exif[0x0112] = orientation
    save_options = {"quality": 100, "subsampling": 0} if suffix == "jpg" else {"lossless": True}
    Image.fromarray(image).save(path, exif=exif, **save_options)
    oriented = Image.fromarray(image)
    oriented.getexif()[0x0112] = orientation
    displayed = np.asarray(ImageOps.exif_transpose(oriented))
    mask = np.zeros(displayed.shape[:2], bool)
    mask[3:9, 5:20] = True
    saved = ImageOps.exif_transpose(
        Image.open(stub_pipeline(path, mask).save(tmp_path / f"out.{suffix}"))
    )
    assert compute_hole_rmse(np.asarray(saved), displayed, ~mask) <= (3 if suffix == "jpg" else 0)


def blur_mask(mask):
    return Image.fromarray(mask).convert("L").filter(ImageFilter.GaussianBlur(1))


MASK_FORMS = {
    "soft": lambda image, mask: (blur_mask(mask), {}),
    "smaller": lambda image, mask: (Image.fromarray(mask[::2, ::2]), {"grow": 5}),
    "larger": lambda image, mask: (blur_mask(mask).resize((300, 300)), {}),
    "black": lambda image, mask: (
        ImageOps.invert(blur_mask(mask)).convert("RGB"),
        {"damage": "black"},
    ),
    "layer": lambda image, mask: (Image.fromarray(np.dstack([image, blur_mask(mask)])), {}),
    "painted": lambda image, mask: (
        Image.fromarray(np.where(mask[..., None], np.uint8([0, 255, 0]), image)),
        {"mask_color": "lime", "protect": np.tri(192, dtype=bool)},
    ),
}


@pytest.fixture
def large_hole_inputs(tmp_path):
    """An image, its path, and a mask with a hole that is too wide for one small tile."""
    image, mask = make_fractal_image(192), np.zeros((192, 192), bool)
    mask[40:150, 50:170] = mask[170:173, 5:120] = True
    Image.fromarray(image).save(tmp_path / "wall.png")
    return image, tmp_path / "wall.png", mask


@pytest.mark.parametrize("mask_form", MASK_FORMS)
def test_streaming_changes_no_mask_and_no_fill(
    enable_streaming, stub_pipeline, large_hole_inputs, tmp_path, mask_form
):
    image, path, mask = large_hole_inputs
    mask_image, options = MASK_FORMS[mask_form](image, mask)
    mask_image.save(tmp_path / "mask.png")
    in_memory = stub_pipeline(path, tmp_path / "mask.png", tile=128, **options)
    enable_streaming()
    streamed = stub_pipeline(path, tmp_path / "mask.png", tile=128, **options)
    assert not isinstance(streamed.sparse_pixels.source.pixels, np.ndarray)
    assert np.array_equal(streamed.mask, in_memory.mask)
    assert np.array_equal(streamed.image, in_memory.image)


@pytest.mark.parametrize(("guide", "size"), [("lines", 96), ("lines", 400), ("reference", 0)])
def test_streaming_changes_no_guide(enable_streaming, large_hole_inputs, tmp_path, guide, size):
    image, path, mask = large_hole_inputs
    mask[40:150, 100:170] = False
    drawing = Image.fromarray(image).convert("L").filter(ImageFilter.CONTOUR)
    source = drawing.resize((size, size)) if size else Image.fromarray(simulate_photograph(image))
    source.save(tmp_path / "guide.png")
    model, scenes = make_stub_pipeline(lambda scene: scene.picture)
    model(path, mask, tile=128, guides={guide: tmp_path / "guide.png"})
    in_memory = scenes.copy()
    enable_streaming()
    model(path, mask, tile=128, guides={guide: tmp_path / "guide.png"})
    for first, second in zip(in_memory, scenes[len(in_memory) :], strict=True):
        assert (first.guides[guide].values - second.guides[guide].values).abs().mean() < 0.01
    assert any(scene.guides[guide].values.any() for scene in in_memory)


def test_a_large_file_is_never_fully_loaded(enable_streaming, stub_pipeline, tmp_path):
    pixels, mask = np.tile(make_mural(200, 200), (10, 10, 1)), np.zeros((2000, 2000), bool)
    mask[100:110, 100:110] = mask[1900:1910, 1500:1510] = True
    tifffile.imwrite(tmp_path / "wall.tif", pixels)
    Image.fromarray(mask).save(tmp_path / "mask.png")
    stub_pipeline(pixels[:200, :200], mask[:200, :200])  # so that imports are not counted
    enable_streaming(band=2**16)
    tracemalloc.start()
    stub_pipeline(tmp_path / "wall.tif", tmp_path / "mask.png").save(tmp_path / "out.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mask.nbytes
    assert np.array_equal(tifffile.imread(tmp_path / "out.tif")[~mask], pixels[~mask])


def test_a_result_is_unaffected_by_later_changes_to_its_source(
    enable_streaming, stub_pipeline, input_paths, mask
):
    enable_streaming()
    expected, first = stub_pipeline(*input_paths).image, stub_pipeline(*input_paths)
    Image.fromarray(~expected).save(input_paths[0])
    for result, pixels in (
        (first, expected),
        (stub_pipeline(*input_paths), ~expected),
        (first, expected),
    ):
        saved = np.asarray(Image.open(result.save(input_paths[0].with_name("out.png"))))
        assert np.array_equal(saved[~mask], pixels[~mask])


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_a_truncated_large_file_is_an_error(enable_streaming, image, mask, tmp_path, suffix):
    enable_streaming()
    data = pyvips.Image.new_from_array(image).write_to_buffer(f".{suffix}")
    (tmp_path / "cut").write_bytes(data[: len(data) * 9 // 10])
    with pytest.raises(mi.InputError, match="truncated or corrupt"):
        mi.restore(tmp_path / "cut", mask)


def test_missing_tiles_and_jpeg_data_are_errors_but_padding_is_not(raster_mode, image, tmp_path):
    path = tmp_path / "file"
    tifffile.imwrite(path, image, tile=(32, 32))
    tiled, jpeg = path.read_bytes(), pyvips.Image.new_from_array(image).jpegsave_buffer(Q=95)
    for data in (tiled[: len(tiled) * 3 // 4], jpeg[: len(jpeg) // 2] + jpeg[-2:]):
        path.write_bytes(data)
        with pytest.raises(mi.InputError, match="truncated or corrupt"):
            read_picture(path)
    scan = jpeg.index(b"\xff\xda")
    path.write_bytes(jpeg[:scan] + bytes(5) + jpeg[scan:])
    assert compute_hole_rmse(read_picture(path).pixels, image, image[..., 0] >= 0) < 5


def test_a_pil_image_keeps_its_resolution_and_exif(stub_pipeline, image, mask, tmp_path):
    exif = Image.Exif()
    exif[0x013B] = "A. Photographer"
    Image.fromarray(image).save(tmp_path / "in.jpg", exif=exif, dpi=(300, 300))
    saved = Image.open(
        stub_pipeline(Image.open(tmp_path / "in.jpg"), mask).save(tmp_path / "out.png")
    )
    assert saved.info["dpi"] == pytest.approx((300, 300), abs=0.1)
    assert saved.getexif()[0x013B] == "A. Photographer"


def test_a_header_above_the_pixel_limit_is_rejected_before_decoding(tmp_path, mask):
    def encode_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 100_001, 100_000, 8, 0, 0, 0, 0)
    chunks = map(encode_chunk, (header, b"IDAT" + zlib.compress(b"\0"), b"IEND"))
    (tmp_path / "vast.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    with pytest.raises(mi.InputError, match="10,000,000,000 pixels"):
        mi.restore(tmp_path / "vast.png", mask)


@contextmanager
def limit_file_size(size):
    """Writes past `size` bytes fail, as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg"])
def test_a_full_disk_preserves_the_previous_output(stub_pipeline, image, mask, tmp_path, suffix):
    result = stub_pipeline(image, mask)
    path = result.save(tmp_path / f"out.{suffix}")
    before = path.read_bytes()
    with pytest.raises(mi.OutputError, match="File too large"), limit_file_size(1000):
        result.save(path)
    assert (sorted(tmp_path.iterdir()), path.read_bytes()) == (
        [path, tmp_path / f"{path.name}.record.json"],
        before,
    )


def test_a_full_temporary_directory_is_named_in_the_error(enable_streaming, input_paths):
    enable_streaming()
    with pytest.raises(mi.OutputError, match="set TMPDIR") as exc_info, limit_file_size(1000):
        mi.restore(*input_paths)
    assert tempfile.gettempdir() in str(exc_info.value)


def test_the_default_output_is_lossless_and_new(run_cli, image, mask, input_paths):
    Image.fromarray(image).save("wall.JPG")
    tifffile.imwrite("pages.tiff", np.stack([image, image]), photometric="rgb")
    for _ in range(2):
        assert (
            "wall-restored"
            in run_cli("restore", "wall.JPG", input_paths[1], "--model", "biharmonic")[1]
        )
    for name in ("wall-restored.png", "wall-restored-2.png"):
        assert np.array_equal(
            np.asarray(Image.open(name))[~mask], np.asarray(Image.open("wall.JPG"))[~mask]
        )
    stdout = run_cli("restore", "pages.tiff", input_paths[1], "--model", "biharmonic")[1]
    assert "pages-restored.tiff" in stdout
    assert "pages after the first" in stdout
