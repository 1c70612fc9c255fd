"""Finds a TIFF's full-resolution image, and decodes it with its tags."""

import logging
import re
from contextvars import ContextVar
from dataclasses import replace
from itertools import islice
from typing import BinaryIO

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from muralinpaint.io.formats.base import LATER_PAGES_LABEL, UnsupportedError, convert_raster
from muralinpaint.io.formats.tiff.photometric import check_color_space, convert_samples
from muralinpaint.io.formats.tiff.segments import read_samples
from muralinpaint.io.image_data import ImageData, get_array_shape
from muralinpaint.io.metadata import exif
from muralinpaint.io.metadata.ifd import IfdReader
from muralinpaint.io.metadata.model import Metadata
from muralinpaint.io.metadata.nodata import GDAL_NODATA, parse_nodata

_MAX_SCANNED_PAGES = 64
_RAW_PHOTOMETRICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_DATA_LOSS_MESSAGE = re.compile(r"truncated \w+|<TiffTag.fromfile>.*|invalid (page )?offset.*")

_is_decoding = ContextVar("is_decoding_tiff", default=False)


def _filter_log_record(record: logging.LogRecord) -> bool:
    """tifffile pads a short segment or skips a required tag or page, and only logs it: that raises.

    Its other messages are about harmless tags, so they are dropped.
    """
    if not _is_decoding.get():
        return True
    if record.levelno >= logging.ERROR and (match := _DATA_LOSS_MESSAGE.search(str(record.msg))):
        raise ValueError(match[0])
    return False


tifffile.logger().addFilter(_filter_log_record)


def _list_pages(tiff: TiffFile) -> tuple[list[TiffPage], bool]:
    """Returns the first pages with their SubIFDs, and whether none of them is malformed."""
    pages = []
    try:
        for page in islice(tiff.pages, _MAX_SCANNED_PAGES):
            pages.append(page.aspage())
            pages += [child.aspage() for child in islice(page.pages or (), _MAX_SCANNED_PAGES)]
    except ValueError:
        return pages, False
    return pages, True


def _is_reduced_version(page: TiffPage, other: TiffPage) -> bool:
    """Whether `page` is smaller than `other`, and is flagged as reduced or has its proportions."""
    scale = page.imagewidth / other.imagewidth
    rounding_error = 1 + other.imagelength / other.imagewidth
    is_proportional = abs(other.imagelength * scale - page.imagelength) <= rounding_error
    return scale < 1 and (page.is_reduced or (scale <= 0.51 and is_proportional))


def _select_page(pages: list[TiffPage]) -> tuple[TiffPage, TiffPage | None, list[str]]:
    """Returns the image, its transparency mask if any, and `not_carried` labels for the rest."""
    if any(page.photometric in _RAW_PHOTOMETRICS for page in pages):
        raise UnsupportedError(
            "is a camera raw file, which is unsupported: develop it to a 16-bit RGB TIFF"
        )
    images = [page for page in pages if page.imagewidth and page.imagelength and not page.is_mask]
    if not images:
        raise ValueError("it has no image directory")
    main = images[0]
    for page in images:
        # Only the first page can be a preview without the flag.
        if _is_reduced_version(main, page) and (main.is_reduced or main is images[0]):
            main = page
    masks = [page for page in pages if page.is_mask and page.shape == main.shaped[2:4]]
    labels = [
        "pyramid levels or previews"
        if page.is_reduced or _is_reduced_version(page, main)
        else LATER_PAGES_LABEL
        for page in images
        if page is not main
    ]
    return main, next(iter(masks), None), labels


def _read_metadata(file: BinaryIO, page: TiffPage, first: TiffPage) -> tuple[Metadata, list[str]]:
    reader = IfdReader(file)
    metadata, labels = exif.convert_tags(*reader.read_ifd(page.offset, exif.CARRIED_CODES))
    if page is not first:  # a preview's IFD describes the whole file, but for sizes and positions
        shared, shared_labels = exif.convert_tags(
            *reader.read_ifd(first.offset, exif.CARRIED_CODES)
        )
        labels += shared_labels + ["GeoTIFF"] * bool(shared.geotiff and not metadata.geotiff)
        metadata = replace(
            metadata,
            orientation=metadata.orientation if 274 in page.tags else shared.orientation,
            exif={**shared.exif, **metadata.exif},
            **{
                name: getattr(metadata, name) or getattr(shared, name)
                for name in ("icc_profile", "xmp", "iptc", "photoshop")
            },
        )
    metadata, maker_note_labels = exif.remove_maker_note(metadata)
    return metadata, labels + maker_note_labels


def _append_alpha(image: ImageData, mask_page: TiffPage) -> ImageData:
    """Makes alpha of a transparency mask, which is how GDAL marks no data in a JPEG TIFF."""
    opaque = np.array(image.opaque_value).astype(image.pixels.dtype)
    pixels = convert_raster(
        lambda values, mask: np.dstack([values, (mask != 0) * opaque]),
        image.pixels,
        read_samples(mask_page, allows_sparse=True),
    )
    return replace(image, pixels=pixels, shape=get_array_shape(pixels))


def decode_tiff(file: BinaryIO) -> ImageData:
    """Decodes a TIFF or BigTIFF file."""
    file.seek(0)
    with _is_decoding.set(True), TiffFile(file, name="image.tif") as tiff:
        pages, is_complete = _list_pages(tiff)
        page, mask_page, dropped = _select_page(pages)
        if page.is_reduced and not is_complete:
            raise ValueError("only its preview is readable")
        check_color_space(page)
        metadata, labels = _read_metadata(file, page, pages[0])
        nodata_text = page.tags.valueof(GDAL_NODATA)
        samples = read_samples(page, nodata_text is not None or bool(metadata.geotiff))
        image = convert_samples(samples, page, metadata, parse_nodata(nodata_text, samples.dtype))
        if mask_page and image.alpha_index is None and image.native is None:
            image = _append_alpha(image, mask_page)
        elif mask_page:
            dropped.append("transparency mask")
    return replace(image, dropped=(*dropped, *labels))
