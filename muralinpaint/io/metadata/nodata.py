"""The TIFF tag that declares a no-data value."""

import numpy as np

GDAL_NODATA = 42113


def parse_nodata(text: object, dtype: np.dtype) -> float | None:
    """Returns the value of a GDAL_NODATA tag, or None if no sample of `dtype` can have it."""
    try:
        value = float(str(text).replace(",", "."))
    except ValueError:
        return None
    if dtype.kind == "f":
        # Writers round float32's extremes to too few digits, and sometimes out of range.
        limit = float(np.finfo(dtype).max)
        is_extreme = abs(abs(value) / limit - 1) < 1e-5
        with np.errstate(over="ignore"):
            return float(dtype.type(np.copysign(limit, value) if is_extreme else value))
    limits = np.iinfo(np.uint8 if dtype.kind == "b" else dtype)
    return int(value) if value.is_integer() and limits.min <= value <= limits.max else None
