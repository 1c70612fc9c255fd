"""Streaming pixels through libvips, the codec for PNG, JPEG, WebP, GIF and AVIF."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from io import RawIOBase
from threading import Event
from typing import Any, BinaryIO

import numpy as np
import pyvips

from muralinpaint.errors import summarize_error
from muralinpaint.io import rasters
from muralinpaint.io.files import check_not_forked
from muralinpaint.io.formats.base import LATER_PAGES_LABEL, check_size
from muralinpaint.io.image_data import ImageData, get_array_shape
from muralinpaint.io.metadata.exif import parse_exif
from muralinpaint.io.metadata.model import DEFAULT_RESOLUTION
from muralinpaint.io.rasters import (
    Raster,
    cache_raster,
    iter_row_bands,
    lazily,
    open_backing_file,
    to_array,
)

_MM_PER_INCH = 25.4


def _open_image(file: BinaryIO | RawIOBase, loader: str, **options: Any) -> pyvips.Image:
    """Reads a header. The pixels can then be read once, from top to bottom."""
    check_not_forked()
    # By descriptor: libvips caches by name, takes [brackets] for options, and needs UTF-8.
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    source = pyvips.Source.new_from_descriptor(file.fileno())
    return pyvips.Operation.call(f"{loader}_source", source, access="sequential", **options)


def _read_pixels(image: pyvips.Image) -> Raster:
    region, dtype = pyvips.Region.new(image), pyvips.vimage.FORMAT_TO_TYPESTR[image.format]

    def read_rows(rows: slice, _: slice) -> np.ndarray:
        data = region.fetch(0, rows.start, image.width, rows.stop - rows.start)
        return np.frombuffer(data, dtype).reshape(-1, image.width, image.bands)

    return cache_raster(lazily((image.height, image.width, image.bands), dtype, read_rows))


def decode_with_vips(
    file: BinaryIO, loader: str, fail_on: str = "error", exif_block: bytes = b""
) -> ImageData:
    """Decodes a file with its ICC profile, XMP, EXIF and resolution.

    Args:
        file: An unbuffered file, whose position libvips moves.
        loader: The libvips operation, such as "pngload".
        fail_on: The least severe problem that stops decoding.
        exif_block: The file's EXIF, if libvips may miss it.

    Raises:
        ValueError: libvips failed.
        UnsupportedError: The image is too large.
    """
    try:
        image = _open_image(file, loader, fail_on=fail_on)
        check_size((image.height, image.width, image.bands))
        pixels = _read_pixels(image)
    except pyvips.Error as error:
        raise ValueError(error.detail or error.message) from None

    def get_field(name: str, default: Any = b"") -> Any:
        return image.get(name) if image.get_typeof(name) else default

    metadata, dropped = parse_exif(exif_block or get_field("exif-data"))
    resolution = (image.xres * _MM_PER_INCH, image.yres * _MM_PER_INCH)
    is_default = (image.xres, image.yres) == (1, 1) or np.allclose(resolution, 72, atol=0.02)
    metadata = replace(
        metadata,
        resolution=metadata.resolution if is_default or min(resolution) <= 0 else resolution,
        icc_profile=get_field("icc-profile-data") or metadata.icc_profile,
        xmp=get_field("xmp-data").rstrip(b"\0") or metadata.xmp,
    )
    dropped += [LATER_PAGES_LABEL] * (get_field("n-pages", 1) > 1)
    return ImageData(
        pixels,
        get_array_shape(pixels),
        cmyk=image.interpretation == "cmyk",
        metadata=metadata,
        dropped=tuple(dropped),
    )


def decode_gif(file: BinaryIO) -> ImageData:
    """Decodes the first frame of a GIF file."""
    return decode_with_vips(file, "gifload", "truncated")


def decode_avif(file: BinaryIO) -> ImageData:
    """Decodes an AVIF file. libheif applies its rotation, which overrides EXIF's."""
    image = decode_with_vips(file, "heifload")
    return replace(image, metadata=replace(image.metadata, orientation=1))


def _convert_to_vips(pixels: Raster) -> pyvips.Image:
    dtype = pixels.dtype.newbyteorder("=")
    if pixels.shape[0] * pixels.shape[1] <= rasters.LAZY_THRESHOLD_PIXELS or isinstance(
        pixels, np.ndarray
    ):
        return pyvips.Image.new_from_array(np.ascontiguousarray(to_array(pixels), dtype))
    import tifffile

    # Passed as a TIFF, which libvips streams: it would map a raw file into memory whole.
    strips = (row.astype(dtype).tobytes() for _, band in iter_row_bands(pixels) for row in band)
    with open_backing_file(pixels) as file:
        tifffile.imwrite(
            tifffile.FileHandle(file, name="pixels.tif"),
            strips,
            shape=get_array_shape(pixels),
            dtype=dtype,
            photometric="minisblack",
            rowsperstrip=1,
            bigtiff=True,
            planarconfig="contig" if pixels.shape[2] > 1 else None,
        )
    # Unbuffered, since closing a buffer would move the position that libvips shares.
    with file.detach() as unbuffered:
        return _open_image(unbuffered, "tiffload", unlimited=True)


def _get_interpretation(image: ImageData) -> str:
    is_16_bit = image.pixels.dtype.itemsize == 2
    if image.color_channel_count == 1:
        return "grey16" if is_16_bit else "b-w"
    return "cmyk" if image.cmyk else "rgb16" if is_16_bit else "srgb"


def encode_with_vips(
    image: ImageData, write: Callable[[bytes], object], saver: str, **options: Any
) -> None:
    """Encodes pixels and resolution, with no other metadata.

    libvips gets a callback and no file descriptor, which it would close only on garbage
    collection. It runs in a thread because pyvips's callbacks swallow a KeyboardInterrupt.

    Args:
        image: An 8-bit or 16-bit image.
        write: Receives the encoded bytes in order.
        saver: The libvips operation, such as "pngsave".
        options: The operation's options.

    Raises:
        OSError: `write` or libvips failed.
    """
    check_not_forked()
    xres, yres = np.divide(image.metadata.resolution or DEFAULT_RESOLUTION, _MM_PER_INCH).tolist()
    interpretation = _get_interpretation(image)
    source = _convert_to_vips(image.pixels).copy(
        interpretation=interpretation, xres=xres, yres=yres
    )
    cancelled, write_errors = Event(), list[OSError]()

    def write_data(data: bytes) -> int:
        if cancelled.is_set():
            return -1
        try:
            write(data)
        except OSError as error:
            write_errors.append(error)
            return -1
        return len(data)

    target = pyvips.TargetCustom()
    target.on_write(write_data)
    save = getattr(source, f"{saver}_target")
    with ThreadPoolExecutor(1) as executor:
        try:
            executor.submit(save, target, keep="none", **options).result()
        except pyvips.Error as error:
            write_errors.append(OSError(summarize_error(error.detail or error.message)))
        except BaseException:
            cancelled.set()
            source.set_kill(True)
            raise
    if write_errors:
        raise write_errors[0]


def make_inserting_writer(file: BinaryIO, offset: int, data: bytes) -> Callable[[bytes], None]:
    """Returns a function that writes to the empty `file`, and inserts `data` at `offset`."""

    def write(chunk: bytes) -> None:
        split = offset - file.tell()
        file.write(chunk[:split] + data + chunk[split:] if 0 < split <= len(chunk) else chunk)

    return write
