"""Generates the sample mural: a coffered ceiling with a lotus, in the style of the Mogao caves."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from muralinpaint.damage.patches import generate_fractal_noise

Color = tuple[int, int, int]

OCHRE, CINNABAR, MALACHITE = (196, 148, 84), (150, 66, 46), (88, 148, 124)
AZURITE, CHALK, UMBER, INK = (58, 88, 132), (228, 214, 186), (78, 52, 42), (58, 36, 30)
CELADON, ROSE, SKY = (160, 192, 164), (206, 140, 112), (136, 162, 184)

_OVERSAMPLING = 3
_UNIT_CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 64))


class _Canvas:
    """Draws shapes whose points are complex numbers, with both parts in [-1, 1]."""

    def __init__(self, side: int, rng: np.random.Generator) -> None:
        self.image = Image.new("RGB", (side, side), CINNABAR)
        self.draw = ImageDraw.Draw(self.image)
        self.side, self.rng = side, rng

    def _to_pixel_coordinates(self, points: np.ndarray) -> list[float]:
        # Distortion and jitter keep repeated motifs from being identical.
        distortion = 0.002 * (np.sin(23 * points.imag) + 1j * np.sin(19 * points.real))
        scaled = (
            (points + distortion + complex(*self.rng.normal(0, 0.0008, 2)) + 1 + 1j) * self.side / 2
        )
        return [float(value) for point in scaled for value in (point.real, point.imag)]

    def draw_stroke(self, points: np.ndarray, color: Color = INK, width: float = 0.005) -> None:
        self.draw.line(
            self._to_pixel_coordinates(points), color, round(width * self.side / 2), "curve"
        )

    def draw_polygon(self, points: np.ndarray, color: Color, outline: bool = True) -> None:
        gain = self.rng.uniform(0.95, 1.04)
        self.draw.polygon(
            self._to_pixel_coordinates(points), tuple(round(value * gain) for value in color)
        )
        if outline:
            self.draw_stroke(np.append(points, points[:1]))

    def draw_petal(
        self, base: complex, tip: complex, width: float, colors: tuple[Color, ...]
    ) -> None:
        """Draws a pointed petal as nested bands of `colors`, the outermost first."""
        offset = np.linspace(0, 1, 24)
        edge = offset + 1j * width * np.sin(np.pi * offset**1.25) * (1 - 0.25 * offset)
        outline = np.concatenate([edge, edge[::-1].conj()])
        for band, color in enumerate(colors):
            self.draw_polygon(base + (tip - base) * outline * (1 - 0.2 * band), color, band == 0)

    def draw_flower(
        self,
        center: complex,
        radius: float,
        petal_count: int,
        colors: tuple[Color, ...],
        phase: float = 0,
    ) -> None:
        for angle in 2 * np.pi * (np.arange(petal_count) + phase) / petal_count:
            self.draw_petal(center, center + radius * np.exp(1j * angle), 2.6 / petal_count, colors)

    def draw_square(self, half_side: float, color: Color) -> None:
        offset = half_side * (np.linspace(-1, 1, 40) + 1j)
        self.draw_polygon(np.concatenate([offset * 1j**-quadrant for quadrant in range(4)]), color)


def _iter_border_points(half_side: float, count: int) -> Iterator[tuple[int, complex, complex]]:
    """Yields the index, position and normal normal of `count` points on each side of a square."""
    for quadrant in range(4):
        for index, offset in enumerate(np.linspace(-half_side, half_side, count, endpoint=False)):
            yield index, (half_side + 1j * offset) * 1j**quadrant, 1j**quadrant


def _draw_ceiling(canvas: _Canvas) -> None:
    palettes = [(CELADON, MALACHITE, UMBER), (SKY, AZURITE, INK), (CHALK, ROSE, CINNABAR)]
    green, blue, red = (palettes[i] for i in np.roll(range(3), canvas.rng.integers(3) + 1))
    for index, position, normal in _iter_border_points(0.8, 10):
        base = position + normal * (0.08j - 0.1)
        canvas.draw_petal(base, base + 0.28 * normal, 0.3, (green, blue)[index % 2])
    for corner in (1 + 1j) * 1j ** np.arange(4):
        canvas.draw_petal(0.76 * corner, 0.97 * corner, 0.26, red)
    canvas.draw_square(0.82, UMBER)
    for _, position, _ in _iter_border_points(0.785, 24):
        canvas.draw_polygon(position + 0.021 * _UNIT_CIRCLE, CHALK)
    canvas.draw_square(0.75, OCHRE)
    for index, position, normal in _iter_border_points(0.65, 6):
        fractions = np.linspace(0, 1, 30)
        stem = position + normal * (
            0.217j * fractions + 0.04 * (-1) ** index * np.sin(np.pi * fractions)
        )
        canvas.draw_stroke(stem, UMBER, 0.01)
        for sign in (-1, 1):
            canvas.draw_petal(
                stem[15], stem[15] + normal * (0.06 * sign + 0.03j), 0.3, palettes[0][:2]
            )
    for index, position, _ in _iter_border_points(0.65, 6):
        canvas.draw_flower(position, 0.082, 6, (red, blue)[index % 2], 0.5)
        canvas.draw_polygon(position + 0.018 * _UNIT_CIRCLE, OCHRE)
    canvas.draw_square(0.55, CHALK)
    canvas.draw_square(0.525, MALACHITE)
    for corner in (1 + 1j) * 1j ** np.arange(4):
        for angle in (-0.5, 0.5, 0):
            canvas.draw_petal(0.51 * corner, corner * (0.51 - 0.15 * np.exp(1j * angle)), 0.24, red)
    canvas.draw_polygon(0.49 * _UNIT_CIRCLE, CINNABAR)
    rings = ((0.48, 16, green, 0.5), (0.43, 16, blue, 0), (0.31, 8, red, 0.5), (0.22, 8, green, 0))
    for radius, petal_count, colors, phase in rings:
        canvas.draw_flower(0, radius, petal_count, colors, phase)
    canvas.draw_polygon(0.085 * _UNIT_CIRCLE, OCHRE)
    for position in (0, *(0.052 * _UNIT_CIRCLE[:-1:9])):
        canvas.draw_polygon(position + 0.014 * _UNIT_CIRCLE, CHALK)


def apply_weathering(
    color: np.ndarray, size: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Adds the stains, mottling and grain of old plaster.

    Args:
        color: RGB in [0, 255], as (3,) or (height, width, 3).
        size: The height and width.
        rng: The source of the noise.

    Returns:
        uint8 (height, width, 3).
    """
    stains, mottle, grain = (
        generate_fractal_noise(size, cell_size, 0.6, rng)[..., None] for cell_size in (140, 14, 3)
    )
    dust = np.clip(0.1 + 0.05 * stains + 0.035 * mottle, 0, 1)
    weathered = (color * (1 - dust) + np.array([200, 180, 150]) * dust) * (1 + 0.022 * grain)
    return np.asarray(weathered.clip(0, 255).round(), np.uint8)


def draw_ornament(side: int = 512, seed: int = 0) -> np.ndarray:
    """Draws the sample mural.

    Args:
        side: The height and width in pixels.
        seed: Varies the colors, the outlines and the weathering.

    Returns:
        uint8 RGB (side, side, 3).
    """
    rng = np.random.default_rng(seed)
    canvas = _Canvas(side * _OVERSAMPLING, rng)
    _draw_ceiling(canvas)
    return apply_weathering(np.asarray(canvas.image.reduce(_OVERSAMPLING)), (side, side), rng)
