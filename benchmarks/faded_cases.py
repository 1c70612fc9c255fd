"""Cases for benchmarks/faded.py: simulated fading and staining of known paint."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from detection_cases import MURALS
from scipy import ndimage

from muralinpaint.damage.patches import generate_fractal_noise
from muralinpaint.evaluation.cases import Case
from muralinpaint.io.colour import read_rgb8
from muralinpaint.registry import build

SIDE = 256
LUMA = np.array([0.299, 0.587, 0.114])
VEILS = {"plaster": (214, 198, 170), "white": (250, 250, 250), "gray": (150, 150, 150)}


def apply_veil(image, strength, rng):
    color = np.array(list(VEILS.values()))[rng.integers(len(VEILS))] + rng.uniform(-5, 5, 3)
    return image + strength * (color - image)


def desaturate(image, strength, rng):
    return image + np.minimum(1.3 * strength, 0.9) * ((image @ LUMA)[..., None] - image)


def darken(image, strength, rng):
    return image * (1 - strength)


def apply_stain(image, strength, rng):
    return image * (1 - strength * rng.permuted([0.2, 0.6, 1.0]))


def bleach(image, strength, rng):
    """Desaturation, a gamma curve and a veil together, which is not an affine map."""
    image = 255 * (desaturate(image, strength / 2, rng) / 255) ** (1 - strength / 2)
    return apply_veil(image, 0.7 * strength, rng)


EFFECTS = (apply_veil, desaturate, darken, apply_stain, bleach)


@dataclass(frozen=True)
class Fading:
    """One kind of simulated fading.

    Attributes:
        effects: The color changes, of which a case takes one.
        strength: The range of their strength.
        variation: The relative standard deviation of the strength within a region.
        softness: The range of the width, in pixels, over which it rises from the edge.
        margin: The range of the distance by which the mask is drawn too large.
        is_irregular: Whether that distance varies along the edge, as in a hand-drawn mask.
        blur: The sigma of a blur that spreads it across the mask's edge.
        noise: The standard deviation of added noise, in 8-bit units.
        is_mixed: Whether each region takes its own effect and strength.
    """

    effects: tuple = EFFECTS
    strength: tuple = (0.35, 0.65)
    variation: float = 0
    softness: tuple = (0, 0)
    margin: tuple = (0, 0)
    is_irregular: bool = False
    blur: float = 0
    noise: float = 0
    is_mixed: bool = False

    def simulate(self, truth, mask, rng):
        """Returns the faded uint8 image, and the mask that a user would draw."""
        profile = mask.astype(float)
        if width := rng.uniform(*self.softness):
            profile = np.minimum(ndimage.distance_transform_edt(mask) / width, 1)
        profile = ndimage.gaussian_filter(profile, self.blur)
        field = generate_fractal_noise(mask.shape, rng.uniform(40, 100), 0.4, rng)
        profile *= (1 + self.variation * field / field.std()).clip(0.2)
        labels, count = ndimage.label(mask) if self.is_mixed else (np.ones(mask.shape), 1)
        image = truth.astype(float)
        for label in range(1, count + 1):
            strength = np.minimum(rng.uniform(*self.strength) * profile * (labels == label), 0.88)
            image = self.effects[rng.integers(len(self.effects))](image, strength[..., None], rng)
        image += self.noise * rng.standard_normal(image.shape) * mask[..., None]
        margin = rng.uniform(*self.margin)
        if self.is_irregular:
            margin = margin * (1 + 0.6 * generate_fractal_noise(mask.shape, 40, 0.3, rng)).clip(0)
        drawn = ndimage.distance_transform_edt(~mask) <= margin
        return image.round().clip(0, 255).astype(np.uint8), drawn


FADINGS = {
    "veil": Fading((apply_veil,)),
    "faint veil": Fading((apply_veil,), (0.12, 0.25)),
    "dense veil": Fading((apply_veil,), (0.7, 0.85)),
    "desaturation": Fading((desaturate,)),
    "darkening": Fading((darken,)),
    "colored stain": Fading((apply_stain,)),
    "bleaching": Fading((bleach,)),
    "another kind in each region": Fading(is_mixed=True),
    "uneven strength": Fading(variation=0.25),
    "soft edge": Fading(softness=(3, 12)),
    "edge blurred past the mask": Fading(blur=2),
    "noise": Fading(noise=4),
    "mask 2-6 px too large": Fading(margin=(2, 6)),
    "irregular mask": Fading(margin=(2, 6), is_irregular=True),
    "uneven, soft, noisy, mask too large": Fading(
        variation=0.2, softness=(2, 8), margin=(1, 4), is_irregular=True, noise=2
    ),
    "not faded": Fading(strength=(0, 0)),
}


def make_validation_cases(data: Path, crops_per_mural=4):
    """Returns crops of the validation murals with simulated masks, for tuning."""
    rng, cases = np.random.default_rng(0), []
    for name in MURALS:
        mural = read_rgb8(next((data / "train").glob(f"{name}.*")))
        for index in range(crops_per_mural):
            top, left = (rng.integers(side - SIDE + 1) for side in mural.shape[:2])
            zoom = 1 + index % 2
            mask = build("masks", "lacunae")((SIDE // zoom,) * 2, rng.uniform(0.06, 0.25), rng)
            mask = ndimage.zoom(mask.astype(float), zoom, order=1) > 0.5
            if index % 4 == 2:
                mask |= build("masks", "scratches")((SIDE, SIDE), 0.08, rng)
            cases.append(Case(f"{name}-{index}", name, mural[top:, left:][:SIDE, :SIDE], mask))
    return cases
