"""Areas and scale bars, in pixels or in the units of the wall."""

import math
from dataclasses import dataclass

import numpy as np

_AREA_UNITS = ((1e6, "m²"), (100, "cm²"), (1, "mm²"))
_LENGTH_UNITS = ((1000, "m"), (10, "cm"), (1, "mm"))


def _format_quantity(value: float, units: tuple[tuple[float, str], ...]) -> str:
    factor, unit = next((each for each in units if value >= each[0]), units[-1])
    number = np.format_float_positional(value / factor, 3, fractional=False, trim="-")
    return f"{number} {unit}"


@dataclass(frozen=True)
class ReportScale:
    """Formats measurements. Without `mm_per_pixel` they are in pixels."""

    mm_per_pixel: float | None

    def format_area(self, pixel_count: int) -> str:
        """Returns an area, to three significant digits if it is physical."""
        if self.mm_per_pixel is None:
            return f"{pixel_count:,} px"
        return _format_quantity(pixel_count * self.mm_per_pixel**2, _AREA_UNITS)

    def format_length(self, pixels: float) -> str:
        """Returns a length, to three significant digits."""
        if self.mm_per_pixel is None:
            return _format_quantity(pixels, ((1, "px"),))
        return _format_quantity(pixels * self.mm_per_pixel, _LENGTH_UNITS)

    def make_bar(self, width: int) -> tuple[float, str]:
        """Returns a round length for a view `width` pixels wide: its fraction of that, and text."""
        unit = self.mm_per_pixel or 1
        limit = width * unit / 3
        power = 10.0 ** math.floor(math.log10(limit))
        pixels = max((step for step in (2, 5) if step * power <= limit), default=1) * power / unit
        return pixels / width, self.format_length(pixels * (1 + 1e-9))
