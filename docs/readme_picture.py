"""Writes the README's image of a restored large loss: python docs/readme_picture.py"""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont

import muralinpaint as mi
from muralinpaint.demo.ornament import draw_ornament

ground_truth = draw_ornament(512)
rows, columns = np.mgrid[:512, :512] - np.array([350, 130])[:, None, None]
angles = np.arctan2(rows, columns)
radii = 44 + 8 * np.sin(3 * angles + 1) + 5 * np.sin(7 * angles) + 2 * np.sin(17 * angles)
mask = np.hypot(rows, 0.8 * columns) < radii
damaged = np.where(mask[..., None], np.uint8([232, 226, 212]), ground_truth)

blind = mi.restore(damaged, mask, samples=4)
# The ornament is symmetric under a half turn, so its opposite corner serves as the reference.
points = [((x, y), (511 - x, 511 - y)) for x in (60, 200) for y in (280, 420)]
guided = mi.restore(damaged, mask, reference=damaged, reference_points=points)
panels = {
    "A loss 120 px wide": damaged,
    "Restored from the opposite corner": guided.image,
    "Restored with no guide": blind.image,
    "Its expected error, 0 to 50 of 255": colormaps["inferno"](blind.uncertainty / 50, bytes=True),
}
sheet = Image.new("RGB", (4 * 408 - 8, 432), "white")
for index, (label, pixels) in enumerate(panels.items()):
    crop = Image.fromarray(pixels[238:462, 18:242, :3])
    sheet.paste(crop.resize((400, 400), Image.Resampling.BICUBIC), (408 * index, 32))
    ImageDraw.Draw(sheet).text((408 * index, 4), label, "black", ImageFont.load_default(21))
sheet.save(Path(__file__).with_name("result.jpg"), quality=88)
