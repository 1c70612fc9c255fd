"""Chooses an output format that can hold an image, and encodes it."""

from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from muralinpaint.errors import OutputError, summarize_error
from muralinpaint.io.files import atomic_write, check_not_input
from muralinpaint.io.image_data import ImageData

_TIFF_SUFFIXES, _JPEG_SUFFIXES = (".tif", ".tiff"), (".jpg", ".jpeg")
_ENCODERS = {
    **dict.fromkeys(_TIFF_SUFFIXES, "tiff.writer:encode_tiff"),
    ".png": "png:encode_png",
    ".webp": "webp:encode_webp",
    **dict.fromkeys(_JPEG_SUFFIXES, "jpeg:encode_jpeg"),
}
_MAX_WEBP_SIZE, _MAX_JPEG_SIZE = 16383, 65500


def _list_suffixes(image: ImageData) -> list[str]:
    """Returns the suffixes whose format holds the image's depth, channels and size."""
    dtype, max_length, suffixes = image.pixels.dtype, max(image.size), list(_TIFF_SUFFIXES)
    if dtype.kind != "u" or dtype.itemsize > 2 or image.extra_channels:
        return suffixes
    if not image.cmyk:
        suffixes.append(".png")
    if dtype.itemsize == 1 and image.color_channel_count == 3 and max_length <= _MAX_WEBP_SIZE:
        suffixes.append(".webp")
    if dtype.itemsize == 1 and image.alpha_index is None and max_length <= _MAX_JPEG_SIZE:
        suffixes += _JPEG_SUFFIXES
    return suffixes


def choose_lossless_suffix(image: ImageData) -> str:
    """Returns a TIFF's own suffix; otherwise ".png" if PNG loses nothing, or else ".tif"."""
    source_suffix = image.path.suffix.lower() if image.path else ""
    if source_suffix in _TIFF_SUFFIXES:
        return source_suffix
    needs_tiff = image.native or image.nodata is not None or image.metadata.geotiff
    return ".png" if ".png" in _list_suffixes(image) and not needs_tiff else ".tif"


def check_destination(path: Path, image: ImageData, inputs: Iterable[Path]) -> None:
    """Raises OutputError if `path` is one of `inputs`, or its format cannot hold the pixels."""
    check_not_input(path, inputs)
    suffixes = _list_suffixes(image)
    if (suffix := path.suffix.lower()) not in suffixes:
        cause = "is not a supported output format"
        if suffix in _ENCODERS:
            height, width, channel_count = image.pixels.shape
            channels = f"{channel_count} {'CMYK ' * image.cmyk}channels of {image.pixels.dtype}"
            extras = " with alpha" * (image.alpha_index is not None)
            extras += " with extra channels" * bool(image.extra_channels)
            cause = f"cannot hold {width} x {height} pixels in {channels}{extras}"
        raise OutputError(f"Cannot write {path}: {suffix!r} {cause}, so use {', '.join(suffixes)}.")


def encode_image(path: Path, image: ImageData, format_suffix: str) -> dict[str, Any]:
    """Encodes an image into `path` and closes the file. It is neither atomic nor checked.

    Args:
        path: The file to create or truncate, usually a temporary one. After an error or a
            KeyboardInterrupt it is closed and incomplete, and the caller removes it.
        image: The image, which `check_destination` has accepted for this format.
        format_suffix: The suffix that selects the format, such as ".png".

    Returns:
        The record's output fields `intact_pixels` and `not_carried`.

    Raises:
        OutputError: The disk is full, or the encoder failed.
    """
    suffix = format_suffix.lower()
    encode = resolve_name(f"muralinpaint.io.formats.{_ENCODERS[suffix]}")
    try:
        with path.open("wb") as file:
            labels = [*image.dropped, *encode(file, image)]
    except OutputError:
        raise
    except OSError as error:
        cause = error.strerror or summarize_error(error)
        raise OutputError(f"Cannot write into {path.parent}: {cause}.") from error
    intact_pixels = "exact"
    if suffix not in _TIFF_SUFFIXES:
        labels += ["no-data value"] * (image.nodata is not None)
        if image.native:  # only CIELAB has native samples that are integers
            intact_pixels = "converted"
            labels += ["CIELAB values", *["ICC profile"] * bool(image.native.icc_profile)]
    return {
        "intact_pixels": "re-encoded" if suffix in _JPEG_SUFFIXES else intact_pixels,
        "not_carried": list(dict.fromkeys(labels)),
    }


def write_image(path: Path, image: ImageData, inputs: Iterable[Path] = ()) -> dict[str, Any]:
    """Writes `path` atomically, and returns the record's output fields."""
    check_destination(path, image, inputs)
    with atomic_write(path) as temporary_path:
        return {"name": path.name, **encode_image(temporary_path, image, path.suffix)}
