"""Cases for benchmarks/detection.py: real plaster pasted into murals, and simulated clicks."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from muralinpaint.damage.traced import TracedDamage
from muralinpaint.io.colour import read_rgb8

SIDE = 512
MURALS = [
    *(f"dunhuang/{number}" for number in ("002", "005", "007", "018", "021", "030", "040")),
    *("ajanta/006", "ajanta/010"),
]
# Bare plaster in real-damage, as (left, top, right, bottom). The boxes are model-labelled.
PLASTER = {
    "tuning": [
        ("fragments/152259_5198cf0.jpg", (490, 70, 640, 220)),
        ("san-sebastiano-invidia.jpg", (610, 180, 830, 310)),
        ("fragments/108532_d2d313c.jpg", (540, 20, 690, 200)),
        ("dunhuang.png", (0, 292, 62, 340)),
    ],
    "test": [
        ("fragments/152270_93900a7.jpg", (70, 200, 270, 390)),
        ("fragments/150420_af8e636.jpg", (30, 15, 170, 85)),
        ("fragments/06-ajanta-jataka-cave17_de47d79.jpg", (490, 660, 610, 715)),
        ("fragments/07-egypt-nebamun-hunt_129e595.jpg", (1620, 890, 1750, 970)),
    ],
}
_QUILT_STEP, _QUILT_OVERLAP = 32, 8


class Case(NamedTuple):
    name: str
    image: np.ndarray
    ground_truth: np.ndarray
    plaster: list[tuple[int, int]]
    paint: list[tuple[int, int]]


def simulate_clicks(ground_truth, rng, count=3):
    """Returns random clicks on damage, weighted by squared depth, and on paint 8 px from it."""
    depth = ndimage.distance_transform_edt(np.pad(ground_truth, 1))[1:-1, 1:-1]
    # Nobody clicks on the boundary of a loss.
    weights = depth**2 * (depth >= 0.7 * ndimage.maximum_filter(depth, 15))
    rows, columns = np.indices(depth.shape)
    clicks = []
    for class_weights in (weights, 1.0 * (ndimage.distance_transform_edt(~ground_truth) > 8)):
        clicks.append([])
        while len(clicks[-1]) < count and class_weights.any():
            index = rng.choice(depth.size, p=class_weights.ravel() / class_weights.sum())
            y, x = divmod(int(index), depth.shape[1])
            clicks[-1].append((x, y))
            class_weights = class_weights * (np.hypot(rows - y, columns - x) > 48)
    return clicks


def quilt_texture(source, size, rng):
    """Covers `size` with feathered random crops of `source`, so that it has no period."""
    side = _QUILT_STEP + _QUILT_OVERLAP
    ramp = np.minimum(np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5, _QUILT_OVERLAP)
    weight = np.outer(ramp, ramp)[..., None]
    total = np.zeros((size[0] + side, size[1] + side, 4))
    for top in range(0, size[0], _QUILT_STEP):
        for left in range(0, size[1], _QUILT_STEP):
            y, x = rng.integers(np.subtract(source.shape[:2], side) + 1)
            crop = np.dstack([source[y : y + side, x : x + side], np.ones((side, side))])
            total[top : top + side, left : left + side] += weight * crop
    total = total[: size[0], : size[1]]
    return total[..., :3] / total[..., 3:]


def paste_plaster(mural, plaster, mask, rng):
    """Composites with a soft edge, then lights the whole wall unevenly and saves it as JPEG."""
    alpha = ndimage.gaussian_filter(mask.astype(float), 0.6)[..., None]
    composite = alpha * quilt_texture(plaster, mask.shape, rng) + (1 - alpha) * mural
    gains = Image.fromarray(rng.uniform(0.8, 1.1, (3, 3)).astype(np.float32))
    composite *= np.asarray(gains.resize(mask.shape[::-1], Image.Resampling.BICUBIC))[..., None]
    file = io.BytesIO()
    Image.fromarray(composite.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=90)
    return np.asarray(Image.open(file))


def make_pasted_cases(data_directory: Path, split: str) -> Iterator[Case]:
    """Yields each mural with each plaster. The splits share no plaster, damage map or seed."""
    split_index = list(PLASTER).index(split)
    simulator = TracedDamage(data_directory / "train-masks", zoom=(1.0, 2.0))
    simulator.maps = simulator.maps[split_index::2]
    for mural_index, name in enumerate(MURALS):
        mural = read_rgb8(next((data_directory / "train").glob(f"{name}.*")))
        for plaster_index, (file_name, (left, top, right, bottom)) in enumerate(PLASTER[split]):
            rng = np.random.default_rng([split_index, mural_index, plaster_index])
            plaster = read_rgb8(data_directory / "real-damage" / file_name)[top:bottom, left:right]
            y, x = rng.integers(np.maximum(np.subtract(mural.shape[:2], SIDE), 0) + 1)
            crop = mural[y : y + SIDE, x : x + SIDE]
            mask = simulator(crop.shape[:2], rng.uniform(0.05, 0.2), rng)
            image = paste_plaster(crop, plaster, mask, rng)
            yield Case(f"{name}-{plaster_index}", image, mask, *simulate_clicks(mask, rng))


def load_labeled_cases(directory: Path, pattern: str = "*") -> Iterator[Case]:
    """Yields the images of a set with `images` and `masks`, with clicks where there is damage."""
    for index, path in enumerate(sorted((directory / "images").glob(pattern))):
        mask = np.asarray(Image.open(directory / "masks" / f"{path.stem}.png").convert("L")) > 127
        clicks = simulate_clicks(mask, np.random.default_rng(index)) if mask.any() else ([], [])
        yield Case(path.stem, read_rgb8(path), mask, *clicks)


# Regions of real-damage/dunhuang.png, as polygons x, y, x, y... They are model-labelled.
DUNHUANG_LOSSES = [
    "0 268 50 265 68 295 77 310 62 338 0 350",
    "0 232 28 240 25 262 0 252",
    "130 365 148 343 176 355 150 377",
    "135 397 175 395 187 420 155 430 135 418",
    "262 395 280 378 315 385 300 425 278 440 283 410",
    "318 395 355 398 365 380 382 380 372 418 315 422",
    "358 460 378 455 403 485 398 502 370 485",
    "463 445 485 445 500 470 485 500 452 485",
]
DUNHUANG_INTACT = [
    "203 165 240 140 280 133 320 160 345 200 347 235 315 262 265 272 228 245 215 210 202 188",
    "108 110 150 55 215 15 290 2 380 15 450 60 480 115 385 210 375 130 340 95 290 85 220 105 "
    "193 145 200 200 225 260 200 280 150 255 110 190",
    "340 295 385 220 505 115 505 205 430 295",
]


def draw_polygon(text: str) -> np.ndarray:
    canvas = Image.new("1", (SIDE, SIDE))
    ImageDraw.Draw(canvas).polygon([*map(int, text.split())], 1)
    return np.array(canvas)
