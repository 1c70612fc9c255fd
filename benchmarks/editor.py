"""The editor's latency, from releasing the pointer to the restored view on screen.

    python benchmarks/editor.py MURAL

It drives JupyterLab in Chromium with the default model and the pretrained detection models, and
needs the test extra. MURAL is tiled to each size, with plaster pasted in as losses to click on.
The peer is OpenCV's Telea on the whole image, with one stroke as its mask.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from peers import inpaint_telea
from PIL import Image
from playwright.sync_api import sync_playwright
from timing import measure_median_seconds

from muralinpaint.demo.ornament import apply_weathering
from muralinpaint.io.colour import read_rgb8
from muralinpaint.io.tables import format_markdown_table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from jupyterlab_driver import NotebookDriver, serve_jupyterlab

SIDES = (256, 2048, 10_000)
# The kernel gets an empty feature cache, so that a rerun does not measure cache hits.
CELL_SIZE = """import pathlib, platformdirs, muralinpaint as mi
platformdirs.user_cache_path = lambda _: pathlib.Path('cache').absolute()
mi.Editor('wall.tif')"""
FITTED, ACTUAL_SIZE = "Fit", "1:1"
PLASTER_COLOR = np.array([226, 214, 194])
LOSS_ANGLES = np.linspace(0, 2 * np.pi, 6, endpoint=False)
STROKE_OFFSETS = (-0.4, -0.25, -0.1, 0.05, 0.2)


def paste_losses(image, extent, rng):
    """Pastes a ring of six losses that fits a view of `extent` px, and returns their (x, y)."""
    ring = np.stack([np.cos(LOSS_ANGLES), np.sin(LOSS_ANGLES)], 1)
    centers, radius = (len(image) / 2 + 0.35 * extent * ring).astype(int), extent // 16
    dy, dx = np.ogrid[-radius:radius, -radius:radius]
    for x, y in centers:
        outline = radius * (0.8 + 0.2 * np.sin(3 * np.arctan2(dy, dx) + rng.uniform(0, 6)))
        loss = np.hypot(dx, dy) < outline
        window = image[y - radius : y + radius, x - radius : x + radius]
        window[loss] = apply_weathering(PLASTER_COLOR, loss.shape, rng)[loss]
    return centers


def measure_view(driver, center, extent, loss_centers):
    """Returns the seconds of the slowest stroke, the first click and the slowest further click."""
    driver.click_button("Outline")
    first_click, *further_clicks = (driver.drag(point) for point in loss_centers)
    assert "Previewed" in driver.get_status(), driver.get_status()
    driver.click_button("Brush")
    strokes = [
        driver.drag(*(center + extent * np.array([(-0.49, offset), (0.49, offset + 0.25)])))
        for offset in STROKE_OFFSETS
    ]
    assert "Previewed" in driver.get_status(), driver.get_status()
    for _ in range(len(loss_centers) + len(strokes)):
        driver.click_button("Undo")
    return max(strokes), first_click, max(further_clicks)


def measure_size(browser, mural, side):
    """Returns a table row for each zoom."""
    padding = [(0, max(0, side - length)) for length in mural.shape[:2]]
    image, rng = np.pad(mural[:side, :side], [*padding, (0, 0)], "wrap"), np.random.default_rng(0)
    extents = {FITTED: side} | ({ACTUAL_SIZE: 500} if side > 500 else {})
    loss_centers = {zoom: paste_losses(image, extent, rng) for zoom, extent in extents.items()}
    mask = np.zeros((side, side), bool)
    mask[100:118, 50:220] = True
    telea_seconds, rows = measure_median_seconds(lambda: inpaint_telea(image, mask)), []
    with tempfile.TemporaryDirectory() as directory:
        Image.fromarray(image).save(Path(directory, "wall.tif"))
        with serve_jupyterlab(Path(directory), [CELL_SIZE]) as url:
            driver = NotebookDriver(browser, url)
            driver.open_editor()
            driver.click_button("Restored")
            driver.drag((9, 9), (20, 20))  # warms up the model
            for zoom, extent in extents.items():
                driver.click_button(zoom)
                seconds = measure_view(driver, side / 2, extent, loss_centers[zoom])
                milliseconds = (f"{1000 * value:.0f}" for value in (*seconds, telea_seconds))
                rows.append([f"{side**2 / 1e6:.3g}", zoom, *milliseconds])
            driver.page.close()
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mural", type=Path, help="a photograph of a mural")
    parser.add_argument("--sides", type=int, nargs="+", default=SIDES, help="image sides in px")
    arguments = parser.parse_args()
    mural = read_rgb8(arguments.mural)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        rows = [row for side in arguments.sides for row in measure_size(browser, mural, side)]
    header = ["megapixels", "zoom", "stroke, ms", "first click, ms", "further click, ms"]
    print(format_markdown_table([*header, "Telea, ms"], rows))


if __name__ == "__main__":
    main()
