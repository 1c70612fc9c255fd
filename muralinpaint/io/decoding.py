"""Identifies a file's format by its signature, and decodes it to upright pixels."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import BinaryIO

from muralinpaint.errors import InputError, MuralError, summarize_error
from muralinpaint.io.formats.base import UnsupportedError
from muralinpaint.io.image_data import ImageData, apply_orientation

_SIGNATURE_SIZE = 256
# A format's name, its signature, and its decoder in `formats`, if it has one. The first match wins.
_FORMATS: tuple[tuple[str, bytes, str | None], ...] = (
    ("PNG", rb"\x89PNG", "png:decode_png"),
    ("JPEG", rb"\xff\xd8", "jpeg:decode_jpeg"),
    ("camera raw", rb"II\*\0....CR|II(RO|RS|U\0)|MMOR|FUJIFILMCCD|FOVb|....ftypcrx", None),
    ("TIFF", rb"II[*+]\0|MM\0[*+]", "tiff.reader:decode_tiff"),
    ("WebP", rb"RIFF....WEBP", "webp:decode_webp"),
    ("JPEG 2000", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", "jpeg2000:decode_jpeg2000"),
    ("BMP", rb"BM.{13}\0\0\0", "bmp:decode_bmp"),
    ("GIF", rb"GIF8[79]a", "vips:decode_gif"),
    ("AVIF", rb"....ftyp(....){0,6}avi[fs]", "vips:decode_avif"),
    ("HEIC", rb"....ftyp(he[iv].|m[is]f1)", None),
    ("video", rb"....ftyp|\x1a\x45\xdf\xa3|RIFF....AVI", None),
    ("JPEG XL", rb"\xff\x0a|\0\0\0\x0cJXL ", None),
    ("JPEG XR", rb"II\xbc", None),
    ("Photoshop", rb"8BPS", None),
    ("GIMP", rb"gimp xcf", None),
    ("PDF", rb"%PDF", None),
    ("PostScript", rb"%!PS|\xc5\xd0\xd3\xc6", None),
    ("SVG", rb".*<svg", None),
    ("OpenEXR", rb"\x76\x2f\x31\x01", None),
    ("Radiance HDR", rb"#\?(RADIANCE|RGBE)", None),
    ("Netpbm", rb"P[1-7Ff]\s", None),
    ("NumPy", rb"\x93NUMPY", None),
    ("ZIP", rb"PK\x03\x04", None),
)


def _find_decoder(signature: bytes) -> tuple[str, Callable[[BinaryIO], ImageData]]:
    for name, pattern, decoder in _FORMATS:
        if re.match(pattern, signature, re.S):
            if decoder is None:
                raise UnsupportedError(
                    f"is in an unsupported format, {name}: convert it to TIFF or PNG"
                )
            return name, resolve_name(f"muralinpaint.io.formats.{decoder}")
    if not signature:
        raise UnsupportedError("is empty")
    names = ", ".join(name for name, _, decoder in _FORMATS if decoder)
    raise UnsupportedError(f"is in an unsupported format or is not an image: expected {names}")


def _decode_file(file: BinaryIO, description: str) -> ImageData:
    format_name, decode = _find_decoder(file.read(_SIGNATURE_SIZE))
    try:
        return decode(file)
    except MuralError, UnsupportedError, OSError:
        raise
    except MemoryError as error:
        raise InputError(f"{description} needs more memory than is free.") from error
    except NotImplementedError as error:
        raise UnsupportedError(
            f"uses an unsupported {format_name} feature ({summarize_error(error)})"
        ) from error
    except Exception as error:  # each codec has its own error type
        raise InputError(
            f"{description} is a truncated or corrupt {format_name} file "
            f"({summarize_error(error)})."
        ) from error


def decode_image(path: Path, role: str) -> ImageData:
    """Decodes the whole file, so that any error is raised now. Large images are cached on disk.

    Args:
        path: The image file. Its suffix is ignored.
        role: The input's name in error messages, such as "mask".

    Returns:
        The image as displayed, after its EXIF orientation is applied.

    Raises:
        InputError: The file is missing, unsupported, too large, truncated or corrupt.
    """
    description = f"The {role} {path}"
    if not os.path.isfile(path):  # noqa: PTH113 - pathlib raises on a name that is too long
        cause = "is a directory, not a file" if os.path.isdir(path) else "does not exist"  # noqa: PTH112
        raise InputError(f"{description} {cause}.")
    try:
        with path.open("rb", buffering=0) as file:
            image = apply_orientation(_decode_file(file, description))
    except MuralError:
        raise
    except UnsupportedError as error:
        raise InputError(f"{description} {error}.") from None
    except OSError as error:
        raise InputError(f"{description} cannot be opened: {error.strerror}.") from error
    return replace(image, path=path, dropped=tuple(dict.fromkeys(image.dropped)))
