"""Every way to store a TIFF's samples gives the same pixels, and missing data is an error."""

import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import pyvips
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import make_mural

import muralinpaint as mi
from muralinpaint.io import rasters
from muralinpaint.io.pictures import open_image, read_picture


@settings(max_examples=60)
@given(
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    dtype=st.sampled_from(["u1", "u2", "f2", "f4", "f8"]),
    compression=st.sampled_from([None, "zlib", "lzw", "zstd", "lzma", "packbits"]),
    segment=st.sampled_from([{}, {"rowsperstrip": 7}, {"tile": (16, 32)}, {"tile": (48, 16)}]),
    flags=st.tuples(*[st.booleans()] * 5),
)
def test_storage_does_not_change_pixels(tmp_path, size, dtype, compression, segment, flags):
    is_planar, is_big_endian, is_bigtiff, has_predictor, is_streamed = flags
    expected = np.random.default_rng(0).uniform(0, 250, (*size, 3)).astype(dtype)
    tifffile.imwrite(
        tmp_path / "in.tif",
        np.moveaxis(expected, 2, 0) if is_planar else expected,
        photometric="rgb",
        planarconfig="separate" if is_planar else "contig",
        byteorder=">" if is_big_endian else "<",
        bigtiff=is_bigtiff,
        compression=compression,
        predictor=has_predictor and compression not in (None, "packbits"),
        **segment,
    )
    with pytest.MonkeyPatch.context() as patch:
        if is_streamed:
            patch.setattr(rasters, "LAZY_THRESHOLD_PIXELS", 1)
            patch.setattr(rasters, "BAND_PIXELS", 1)
        np.testing.assert_array_equal(
            read_picture(tmp_path / "in.tif").pixels, expected, strict=True
        )


@pytest.mark.parametrize("compression", ["raw", "group3", "group4", "packbits", "tiff_lzw"])
def test_bilevel_is_widened_to_8_bits(raster_mode, mask, tmp_path, compression):
    Image.fromarray(mask[:, :85]).save(tmp_path / "in.tif", compression=compression)
    assert np.array_equal(read_picture(tmp_path / "in.tif").pixels[..., 0], 255 * mask[:, :85])


@pytest.mark.parametrize("options", [{}, {"tile": True}, {"Q": 95}])
def test_jpeg_compression_matches_libtiff(image, tmp_path, options):
    path = tmp_path / "in.tif"
    pyvips.Image.new_from_array(image).tiffsave(path, compression="jpeg", **options)
    expected = pyvips.Image.new_from_buffer(path.read_bytes(), "").numpy()
    assert np.abs(read_picture(path).pixels.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("options", [{}, {"compression": "zlib", "predictor": True}])
def test_an_image_in_one_strip_streams(enable_streaming, tmp_path, options):
    pixels = np.tile(make_mural(100, 100), (10, 10, 1))
    tifffile.imwrite(tmp_path / "in.tif", pixels, rowsperstrip=1000, **options)
    open_image(tmp_path / "in.tif")  # so that imports are not counted
    enable_streaming(band=2**14)
    tracemalloc.start()
    image = open_image(tmp_path / "in.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pixels.nbytes / 4
    assert np.array_equal(image.pixels[:, :], pixels)


def test_a_strip_that_decodes_short_is_an_error(raster_mode, image, tmp_path):
    strips = iter([zlib.compress(image[:36].tobytes()), zlib.compress(image[36:60].tobytes())])
    options = {"shape": image.shape, "dtype": "u1", "rowsperstrip": 36, "compression": "zlib"}
    tifffile.imwrite(tmp_path / "in.tif", strips, **options)
    with pytest.raises(mi.InputError, match=r"corrupt TIFF file .*strip"):
        read_picture(tmp_path / "in.tif")


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "<f4", ">f4"])
def test_a_large_deflate_strip_is_exact_and_checksummed(enable_streaming, image, tmp_path, dtype):
    enable_streaming()
    path, expected = tmp_path / "in.tif", (image * 1.01).astype(dtype)
    options = {"photometric": "rgb", "planarconfig": "separate", "rowsperstrip": 50}
    tifffile.imwrite(path, expected.transpose(2, 0, 1), compression=8, predictor=True, **options)
    assert np.array_equal(read_picture(path).pixels, expected)
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(mi.InputError, match="incorrect data check"):
        read_picture(path)


def test_an_absent_tile_is_no_data_only_where_that_is_declared(tmp_path):
    def write_sparse(**options):
        tiles = iter([np.full((16, 16), 9, np.uint8), None])
        options |= {"shape": (16, 32), "dtype": "u1", "tile": (16, 16), "compression": "zlib"}
        tifffile.imwrite(tmp_path / "in.tif", tiles, **options)
        return tmp_path / "in.tif"

    pixels = read_picture(write_sparse(extratags=[(42113, "s", 0, "255", True)])).pixels
    assert pixels[0, 15:17, 0].tolist() == [9, 255]
    with pytest.raises(mi.InputError, match="1 of 2 segments"):
        read_picture(write_sparse())


def test_an_unknown_compression_is_unsupported(image, tmp_path):
    path = tmp_path / "in.tif"
    tifffile.imwrite(path, image)
    entry = struct.pack("<HHI", 259, 3, 1)
    path.write_bytes(path.read_bytes().replace(entry + b"\1\0", entry + struct.pack("<H", 32809)))
    with pytest.raises(mi.InputError, match="compression THUNDERSCAN, which is unsupported"):
        read_picture(path)
