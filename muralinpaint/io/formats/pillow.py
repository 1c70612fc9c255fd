"""A caller's PIL image, with the metadata that Pillow has kept of its file."""

import struct
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from muralinpaint.errors import InputError, summarize_error
from muralinpaint.io.formats.base import LATER_PAGES_LABEL
from muralinpaint.io.image_data import ImageData, apply_orientation, get_array_shape
from muralinpaint.io.metadata import exif, ifd, photoshop
from muralinpaint.io.metadata.model import Metadata, PngChunk
from muralinpaint.io.metadata.nodata import GDAL_NODATA, parse_nodata

_ORIENTATION = 274
_CONVERTED_MODES = ("P", "PA", "RGBa", "RGBX", "YCbCr", "HSV", "LAB")
_PNG_FIXED_POINT = 100_000


def _restore_bytes(value: Any) -> Any:
    """Pillow reads tag text as Latin-1, and would write what is not ASCII as question marks."""
    if isinstance(value, dict):
        return {code: _restore_bytes(each) for code, each in value.items()}
    is_non_ascii = isinstance(value, str) and not value.isascii()
    return value.encode("latin-1", "replace") if is_non_ascii else value


def _read_tiff_tags(image: Image.Image) -> tuple[Metadata, list[str]]:
    source, tags = image.getexif(), Image.Exif()
    for code in source.keys() & exif.CARRIED_CODES - {ifd.IPTC}:
        is_pointer = code in (ifd.EXIF_IFD, ifd.GPS_IFD)
        with suppress(ValueError):  # Pillow reads values on demand, and the file may be closed
            tags[code] = _restore_bytes(source.get_ifd(code) if is_pointer else source[code])
    try:
        metadata, labels = exif.parse_exif(tags.tobytes())
    except struct.error, TypeError, ValueError:  # a tag has a type that Pillow cannot write
        return Metadata(), ["EXIF"]
    unread_codes = source.keys() - tags.keys() - ({ifd.IPTC} if metadata.iptc else set())
    labels += exif.convert_tags({}, sorted(unread_codes))[1]
    metadata, maker_note_labels = exif.remove_maker_note(metadata)
    return metadata, labels + maker_note_labels


def _list_png_color_chunks(info: dict[Any, Any]) -> list[PngChunk]:
    chunks = [(b"sRGB", bytes([info["srgb"]]))] if "srgb" in info else []
    for chunk_type, key in ((b"gAMA", "gamma"), (b"cHRM", "chromaticity")):
        if key in info:
            values = np.multiply(info[key], _PNG_FIXED_POINT).round()
            chunks.append((chunk_type, np.array(values, ">u4").tobytes()))
    return chunks


def _read_metadata(image: Image.Image) -> tuple[Metadata, list[str]]:
    info = image.info
    if image.format == "TIFF":
        metadata, labels = _read_tiff_tags(image)
    else:
        metadata, labels = exif.parse_exif(info.get("exif") or b"")
    resolution = tuple(map(float, info.get("dpi") or ()))
    blocks = {key: info[key] for key in ("icc_profile", "xmp") if isinstance(info.get(key), bytes)}
    metadata = replace(metadata, orientation=image.getexif().get(_ORIENTATION, 1), **blocks)
    if len(resolution) == 2 and all(1 < value < np.inf for value in resolution):
        metadata = replace(metadata, resolution=resolution)
    texts, is_animated = dict[str, str](), False
    with suppress(ValueError):  # both may need the file, which may be closed
        texts, is_animated = getattr(image, "text", {}), getattr(image, "is_animated", False)
    metadata = replace(
        metadata,
        png_color=tuple(_list_png_color_chunks(info)),
        png_text=tuple(
            (b"iTXt", key.encode("latin-1") + bytes(5) + text.encode())
            for key, text in texts.items()
            if key != "XML:com.adobe.xmp"
        ),
    )
    if segments := [data for name, data in getattr(image, "applist", ()) if name == "APP13"]:
        data = b"".join(each.removeprefix(photoshop.JPEG_PREFIX) for each in segments)
        iptc, resources = photoshop.split_resources(data)
        metadata = replace(metadata, iptc=iptc, photoshop=resources)
    if image.mode == "LAB":
        metadata, labels = replace(metadata, icc_profile=b""), [*labels, "CIELAB values"]
    labels += ["comment"] * bool(info.get("comment"))
    return metadata, labels + [LATER_PAGES_LABEL] * is_animated


def convert_pil_image(image: Image.Image, role: str) -> ImageData:
    """Returns a PIL image's upright pixels and metadata.

    Raises:
        InputError: The image is closed, or its file cannot be decoded.
    """
    try:
        image.load()
        converted = image
        if image.mode in _CONVERTED_MODES:
            converted = image.convert("RGBA" if image.has_transparency_data else "RGB")
        pixels = np.atleast_3d(np.asarray(converted))
        metadata, dropped = _read_metadata(image)
    except (OSError, ValueError, AssertionError) as error:  # the last two if its file is closed
        raise InputError(
            f"The {role} is closed or cannot be decoded: {summarize_error(error)}."
        ) from error
    if not pixels.size:
        raise InputError(f"The {role} has size {image.size}: expected at least one pixel.")
    if image.mode == "I" and pixels.min() >= 0 and pixels.max() < 2**16:
        pixels = pixels.astype(np.uint16)
    nodata_text = image.getexif().get(GDAL_NODATA) if converted is image else None
    return apply_orientation(
        ImageData(
            pixels,
            get_array_shape(pixels),
            cmyk=image.mode == "CMYK",
            metadata=metadata,
            dropped=tuple(dropped),
            nodata=parse_nodata(nodata_text, pixels.dtype),
        )
    )
