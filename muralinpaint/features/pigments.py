"""The pigment names with which training crops are captioned."""

import numpy as np

PIGMENTS = {
    "azurite blue": ("blue", (62, 92, 148)),
    "indigo": ("dark blue", (40, 48, 84)),
    "pale blue": ("light blue", (142, 170, 196)),
    "turquoise": ("blue-green", (92, 168, 168)),
    "malachite green": ("green", (72, 138, 100)),
    "pale green": ("light green", (160, 186, 152)),
    "dark green": ("deep green", (42, 74, 48)),
    "olive": ("olive green", (112, 110, 58)),
    "cinnabar red": ("red", (182, 54, 42)),
    "red ochre": ("reddish brown", (134, 70, 50)),
    "red lead": ("orange", (206, 120, 62)),
    "yellow ochre": ("yellow", (194, 156, 76)),
    "rose": ("pink", (208, 148, 140)),
    "purple": ("violet", (108, 66, 122)),
    "raw sienna": ("brown", (132, 98, 62)),
    "burnt umber": ("dark brown", (74, 52, 38)),
    "buff": ("beige", (182, 160, 130)),
    "chalk white": ("white", (228, 220, 204)),
    "ash grey": ("grey", (130, 126, 122)),
    "carbon black": ("black", (26, 24, 24)),
}
"""Each name's common synonym, and its typical sRGB in a mural (this project's own estimate)."""

_MIN_SECOND_PIGMENT_FRACTION = 0.2
_MAX_PIXELS = 400


def find_dominant_pigments(colors: np.ndarray) -> list[str]:
    """Names the dominant pigments of (pixel_count, 3) RGB in [0, 1].

    Returns:
        The name nearest in CIELAB to the most pixels, and the second if it has 20% of them.
    """
    from skimage.color import rgb2lab

    palette_rgb: np.ndarray = np.array([rgb for _, rgb in PIGMENTS.values()])
    palette: np.ndarray = rgb2lab(palette_rgb / 255)
    lab: np.ndarray = rgb2lab(colors[:: len(colors) // _MAX_PIXELS + 1])
    nearest: np.ndarray = np.square(lab[:, None] - palette).sum(2).argmin(1)
    fractions: np.ndarray = np.bincount(nearest, minlength=len(palette)) / len(lab)
    first, second = np.argsort(-fractions, kind="stable")[:2]
    indices = (first, second) if fractions[second] >= _MIN_SECOND_PIGMENT_FRACTION else (first,)
    return [list(PIGMENTS)[index] for index in indices]


def make_caption(colors: np.ndarray, use_synonyms: bool = False) -> str:
    """Returns, for example, "azurite blue and red lead", or in synonyms "blue and orange"."""
    names = find_dominant_pigments(colors)
    return " and ".join(PIGMENTS[name][0] if use_synonyms else name for name in names)
