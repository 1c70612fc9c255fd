"""Writes the files of this directory. Run it here, with muralinpaint 0.1.0 installed."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image

import muralinpaint as mi

assert mi.__version__ == "0.1.0"

rows, columns = np.mgrid[:64, :96]
palette = np.array([(196, 148, 84), (150, 66, 46), (88, 148, 120), (58, 88, 132)], np.uint8)
image = palette[(rows + columns // 2) // 12 % 4]
mask = np.zeros(image.shape[:2], bool)
mask[24:32, 30:44] = mask[50, 10:80] = True
for path, pixels in {"images/bands.png": image, "masks/bands.png": mask}.items():
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path)

mi.train("images", "recipe.toml", "run", progress=False).save_pretrained("model")
shutil.rmtree("run/samples")
Path("run/curves.png").unlink()

inputs = "images/bands.png", "masks/bands.png"
mi.restore(*inputs, "model", precision="float32", texture=0).save("records/smooth.png")
mi.restore(*inputs, "biharmonic", grow=1, rendering="tratteggio", stroke=2).save(
    "records/tratteggio.png", also=["layer"]
)

shutil.copytree("images", "dataset/truth")
shutil.copytree("masks", "dataset/masks")
mi.evaluate("dataset", ["biharmonic", "model"], metrics=["psnr", "ssim"]).save("evaluation")
shutil.rmtree("dataset")
Path("evaluation/blind.png").unlink()
