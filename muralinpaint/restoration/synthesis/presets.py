"""The settings of exemplar synthesis, which depend on how wide the hole is."""

from dataclasses import dataclass

SIZE_MULTIPLE = 4
"""A tile's sides must divide by this, for a pyramid of three levels."""


@dataclass(frozen=True)
class LevelSettings:
    """One level of the pyramid inside a tile."""

    iterations: int
    contrast_gain: float = 2.0
    """Scales a query's contrast, which turns a gradient between two colors into an edge."""
    window_power: float = 2
    """Narrows the voting window. Averaging the overlapping patches would blur them."""
    search_pool: bool = True
    """Whether to search a sample of all patches, as well as near the current matches."""


@dataclass(frozen=True)
class Preset:
    """The settings for one level of the image's coarse-to-fine pyramid."""

    levels: tuple[LevelSettings, ...]
    """Finest first. Each has half the resolution of the one before."""
    tone_weight: float
    """1 keeps the estimate's low frequencies, and 0 lets the patches keep their own colors."""
    max_cornerness: float
    """Relative to the median patch. An eye, a finger or a character is far above the median."""


def _make_levels(*iterations: int) -> tuple[LevelSettings, ...]:
    finest, *coarser = iterations
    return LevelSettings(finest, 1.6, 6, search_pool=False), *map(LevelSettings, coarser)


NATIVE_PRESET = Preset(_make_levels(1, 2, 2), 1.0, 2.0)
_WIDE_PRESET = Preset(_make_levels(3, 4, 4), 0.6, 1.8)
_WIDEST_PRESET = Preset(_make_levels(3, 4, 4), 0.5, 1.5)


def get_preset(scale: int) -> Preset:
    """Returns the preset for an image that is downsampled by `scale`.

    The wider a hole, the less its estimated tones are worth, and the larger a shape that one patch
    could repeat. A coarse level is small, so it can afford more iterations.
    """
    return NATIVE_PRESET if scale < 4 else _WIDE_PRESET if scale == 4 else _WIDEST_PRESET
