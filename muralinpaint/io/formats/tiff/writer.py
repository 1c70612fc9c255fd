"""Writes a TIFF by strips, with its tags and its EXIF and GPS directories."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, FileHandle, TiffWriter

from muralinpaint.io.image_data import ImageData, get_array_shape
from muralinpaint.io.metadata import exif, ifd, photoshop
from muralinpaint.io.metadata.ifd import Tag
from muralinpaint.io.metadata.model import DEFAULT_RESOLUTION, Metadata
from muralinpaint.io.metadata.nodata import GDAL_NODATA
from muralinpaint.io.rasters import BAND_STEP, Raster, get_byte_size, iter_row_bands

_MAX_CLASSIC_BYTES = 2**31
# tifffile rejects these pointer tags by code, but writes them by name.
_POINTER_NAMES = {ifd.EXIF_IFD: "ExifTag", ifd.GPS_IFD: "GPSTag"}
_PHOTOMETRICS = {1: PHOTOMETRIC.MINISBLACK, 3: PHOTOMETRIC.RGB, 4: PHOTOMETRIC.SEPARATED}


def _iter_strips(pixels: Raster, dtype: np.dtype, bit_depth: int | None) -> Iterator[bytes]:
    """Yields packed strips if `bit_depth` is set, and otherwise deflated ones."""
    for _, band in iter_row_bands(pixels):
        for top in range(0, len(band), BAND_STEP):
            strip = np.ascontiguousarray(band[top : top + BAND_STEP], dtype)
            if bit_depth:
                row_length = strip[0].size
                yield bytes(imagecodecs.packints_encode(strip, bit_depth, runlen=row_length))
                continue
            if dtype.kind != "f":
                strip = imagecodecs.delta_encode(strip, axis=1)
            yield bytes(imagecodecs.deflate_encode(strip.data, level=1))


def _write_child_ifds(writer: TiffWriter, metadata: Metadata, is_bigtiff: bool) -> list[Any]:
    """Writes the EXIF and GPS IFDs, and returns tifffile's `extratags` that point to them."""
    pointers, file = [], writer.filehandle
    for code, name in _POINTER_NAMES.items():
        if (tags := metadata.exif.get(code)) and not isinstance(tags, Tag):
            pointers.append((name, ifd.LONG, 1, file.tell(), True))
            file.write(ifd.pack_ifd(tags, file.tell(), is_bigtiff=is_bigtiff))
    return pointers


def _list_extra_tags(metadata: Metadata, nodata: float | None) -> list[Any]:
    resources = metadata.photoshop and photoshop.join_resources(metadata.iptc, metadata.photoshop)
    tags = {
        **metadata.exif,
        **metadata.geotiff,
        exif.XMP: Tag(ifd.BYTE, metadata.xmp),
        ifd.IPTC: Tag(ifd.UNDEFINED, metadata.iptc),
        exif.PHOTOSHOP: Tag(ifd.BYTE, resources),
        GDAL_NODATA: Tag(ifd.ASCII, b"" if nodata is None else f"{nodata:.17g}".encode()),
    }
    return [
        (
            code,
            tag.data_type,
            tag.value_count,
            tag.data if tag.numbers.itemsize == 1 else tag.numbers.tolist(),
            True,
        )
        for code, tag in tags.items()
        if isinstance(tag, Tag) and tag.data
    ]


def encode_tiff(file: BinaryIO, image: ImageData) -> list[str]:
    """Writes a TIFF file, and returns `not_carried` labels."""
    metadata, labels = exif.remove_maker_note(image.metadata)
    color_count = 1 if image.is_multiband else image.color_channel_count
    pixels, photometric = image.pixels, int(_PHOTOMETRICS[color_count])
    icc_profile, nodata = metadata.icc_profile, image.nodata
    if native := image.native:
        pixels, photometric = native.pixels, native.photometric
        icc_profile, nodata = native.icc_profile, native.nodata
    # Few programs read float16.
    dtype = np.dtype("<f4") if pixels.dtype == np.float16 else pixels.dtype.newbyteorder("<")
    is_bigtiff = (
        get_byte_size(pixels) // pixels.dtype.itemsize * dtype.itemsize > _MAX_CLASSIC_BYTES
    )
    extra_samples = [
        EXTRASAMPLE.UNASSALPHA if index == image.alpha_index else EXTRASAMPLE.UNSPECIFIED
        for index in range(color_count, pixels.shape[2])
    ]
    x, y = map(exif.convert_to_rational, metadata.resolution or DEFAULT_RESOLUTION)
    handle = FileHandle(file, name="image.tif")
    with TiffWriter(handle, bigtiff=is_bigtiff, byteorder="<", kind="generic") as writer:
        pointer_tags = _write_child_ifds(writer, metadata, is_bigtiff)
        writer.write(
            _iter_strips(pixels, dtype, image.bit_depth),
            shape=get_array_shape(pixels),
            dtype=dtype,
            photometric=photometric,
            planarconfig="contig" if pixels.shape[2] > 1 else None,
            extrasamples=extra_samples or None,
            rowsperstrip=BAND_STEP,
            bitspersample=image.bit_depth,
            compression=None if image.bit_depth else "zlib",
            predictor=not image.bit_depth and dtype.kind != "f",
            iccprofile=icc_profile or None,
            resolution=(x, y),
            software=False,
            metadata=None,
            extratags=pointer_tags + _list_extra_tags(metadata, nodata),
        )
    carried_fields = ("icc_profile", "xmp", "exif", "geotiff", "iptc", "photoshop")
    return labels + metadata.list_labels(carried_fields)
