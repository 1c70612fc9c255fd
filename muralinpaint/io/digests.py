"""SHA-256 digests of files, arrays and JSON-serializable values."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from muralinpaint.errors import InputError
from muralinpaint.io.pictures import find_images, read_picture
from muralinpaint.io.rasters import to_array
from muralinpaint.io.transaction import compute_checksum


def compute_file_digest(path: Path) -> str:
    """Returns the hexadecimal SHA-256 of a file's bytes, or raises `InputError` if unreadable."""
    try:
        return compute_checksum(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _to_serializable(value: Any) -> Any:
    """Returns a JSON-serializable value that changes when `value` or the files it names change."""
    if isinstance(value, os.PathLike):
        path = Path(value)
        if not path.is_dir():
            return compute_file_digest(path)
        return {p.relative_to(path).as_posix(): compute_file_digest(p) for p in find_images(path)}
    if isinstance(value, Image.Image):
        value = to_array(read_picture(value).pixels)
    if hasattr(value, "detach"):
        value = value.float().numpy(force=True)
    if isinstance(value, np.ndarray):
        contents = hashlib.sha256(np.ascontiguousarray(value).data)
        return [value.shape, value.dtype.str, contents.hexdigest()]
    return dict(value) if isinstance(value, Mapping) else repr(value)


def compute_digest(value: Any) -> str:
    """Returns the hexadecimal SHA-256 of nested values. A path stands for its contents."""
    return hashlib.sha256(
        json.dumps(value, default=_to_serializable, sort_keys=True).encode()
    ).hexdigest()
