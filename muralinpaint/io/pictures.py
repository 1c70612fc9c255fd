"""Image sources (paths, PIL images, arrays and tensors), all as (height, width, channels)."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from muralinpaint.errors import InputError
from muralinpaint.io.decoding import decode_image
from muralinpaint.io.files import to_path
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.rasters import to_array

if TYPE_CHECKING:
    from torch import Tensor

type ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray | Tensor

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp"),
    *(".jp2", ".j2k", ".jpf", ".jpx", ".bmp", ".gif", ".avif"),
)
"""The suffixes by which images in a directory are recognized."""
_MAX_ARRAY_CHANNELS = 4


def get_source_path(source: object) -> Path | None:
    """Returns the file that a source came from, if it is known."""
    name = getattr(source, "filename", None) if isinstance(source, Image.Image) else source
    return to_path(name).absolute() if isinstance(name, str | os.PathLike) and name else None


def _convert_array(array: np.ndarray, role: str, prefers_channels_first: bool = False) -> ImageData:
    shape = array.shape
    if array.ndim == 4 and shape[0] == 1:
        array = array[0]
    if array.ndim == 2:
        array, prefers_channels_first = array[..., None], False
    if array.ndim != 3 or not array.size or min(array.shape[::2]) > _MAX_ARRAY_CHANNELS:
        raise InputError(
            f"The {role} has shape {shape}: expected (height, width), with an optional first or "
            f"last axis of up to {_MAX_ARRAY_CHANNELS} channels."
        )
    if array.dtype.kind not in "buif":
        raise InputError(f"The {role} has dtype {array.dtype}: expected bool, integers or floats.")
    is_channels_first = array.shape[0] <= _MAX_ARRAY_CHANNELS and (
        prefers_channels_first or array.shape[2] > _MAX_ARRAY_CHANNELS
    )
    pixels = np.moveaxis(array, 0, -1) if is_channels_first else array
    return ImageData(pixels, shape, is_channels_first)


def read_picture(source: ImageSource, role: str = "image") -> ImageData:
    """Reads an image into memory.

    Args:
        source: A path, a PIL image, an array or a tensor.
        role: The input's name in error messages, such as "palette".

    Returns:
        The image as displayed. Its `pixels` are one (height, width, channels) array of the
        source's dtype, `size` is (height, width), and `alpha` is (height, width) or None.

    Raises:
        InputError: The source is missing, unsupported, too large or corrupt.
    """
    image = open_image(source, role)
    return replace(image, pixels=to_array(image.pixels))


def open_image(source: ImageSource, role: str = "image") -> ImageData:
    """Like `read_picture`, but the pixels of a large file are not held in memory.

    Where a shape allows both, arrays are channels last and tensors channels first.
    """
    if isinstance(source, str | os.PathLike):
        return decode_image(to_path(source).absolute(), role)
    if isinstance(source, Image.Image):
        from muralinpaint.io.formats.pillow import convert_pil_image

        image = convert_pil_image(source, role)
        return replace(image, pixels=to_array(image.pixels), path=get_source_path(source))
    if isinstance(source, np.ndarray):
        return _convert_array(np.asarray(source), role)
    import torch  # deferred, so that an invalid file is rejected without this slow import

    if not isinstance(source, torch.Tensor):
        type_name = type(source).__name__
        raise InputError(
            f"The {role} must be a path, a PIL image, an array or a tensor, not {type_name}."
        )
    tensor = source.float() if source.dtype == torch.bfloat16 else source
    return _convert_array(tensor.numpy(force=True), role, prefers_channels_first=True)


def find_files(directory: Path) -> list[Path]:
    """Lists the files in and below a directory, sorted. It follows links and skips hidden files."""
    if not directory.is_dir():
        raise InputError(f"The directory {directory} does not exist.")

    def warn_unreadable(error: OSError) -> None:
        warnings.warn(f"Skipping the directory {error.filename}: {error.strerror}.", stacklevel=1)

    files = []
    for root, children, names in directory.walk(on_error=warn_unreadable, follow_symlinks=True):
        ancestors = {path.resolve() for path in (root, *root.parents)}
        children[:] = [n for n in children if n[0] != "." and (root / n).resolve() not in ancestors]
        paths = [root / name for name in names if name[0] != "."]
        # A broken link is kept, so that it is reported instead of silently skipped.
        files += [path for path in paths if path.is_file() or not path.exists()]
    return sorted(files)


def find_images(directory: Path) -> list[Path]:
    """Lists the files of `find_files` with one of `IMAGE_SUFFIXES`; at least one must exist."""
    files = [path for path in find_files(directory) if path.suffix.lower() in IMAGE_SUFFIXES]
    if not files:
        raise InputError(f"The directory {directory} has no images ({', '.join(IMAGE_SUFFIXES)}).")
    return files
