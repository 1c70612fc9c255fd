"""Images, configurations, stub models and reference implementations that the tests share."""

import io
import os
import socket
import subprocess
import sys

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from scipy.special import softmax
from torch.nn import functional as F

import muralinpaint as mi
from muralinpaint.damage.patches import generate_fractal_noise
from muralinpaint.diffusion.schedule import NoiseSchedule
from muralinpaint.features.smooth_fill import make_erased_scene
from muralinpaint.io.masks.loader import load_damage_mask
from muralinpaint.io.pictures import open_image
from muralinpaint.io.rasters import to_array
from muralinpaint.losses.step import Step
from muralinpaint.models.base import Inpainter
from muralinpaint.registry import build
from muralinpaint.scene import Guide, Scene, TextGuide

SWIN_CONFIG = {"name": "swin-style", "width": 8, "depths": [2, 1], "heads": [1, 2]}
CLIP_CONFIG = {
    "name": "clip-sketch",
    "pretrained": None,
    "vision": {"width": 16, "head_width": 8, "layers": 1, "image_size": 48},
}
CONDITIONER_CONFIG = {
    "name": "dcadif",
    "width": 8,
    "heads": 2,
    "sketch": {"name": "conv-sketch", "widths": [4, 8]},
    "style": SWIN_CONFIG,
}
TINY_CONFIG = {
    "unet": {"widths": [8, 32], "blocks": [1, 1], "embedding": 8},
    "conditioners": [CONDITIONER_CONFIG],
    "grain": {"width": 4},
}
TINY_PAPER_CONFIG = {
    "unet": {"widths": [8, 8, 16], "blocks": [1, 1, 1], "attention_levels": 1, "heads": 2},
    "conditioners": [{**CONDITIONER_CONFIG, "sketch": CLIP_CONFIG}],
    "schedule": {"table": "linear", "prediction": "epsilon"},
    "steps": 2,
}


def make_recipe(run=(), **overrides):
    return {
        "model": TINY_CONFIG,
        "losses": [{"name": "residual-rms"}, {"name": "image-rms"}],
        "data": {"crop": 32, "drop_duplicates": False},
        "validation": {"crop": 32, "cases": 2},
        "run": {"images": 16, "batch": 4, "warmup": 0, "precision": "float32", **dict(run)},
        **overrides,
    }


def make_mural(height, width, seed=0):
    """Returns uint8 RGB: wavy color bands with dark outlines and Gaussian noise."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:height, :width]
    phase = (rows * 0.8 + columns * 0.5 + 6 * np.sin(columns / 17 + seed)) / 14
    colors = rng.uniform(70, 220, (5, 3))[phase.astype(int) % 5]
    colors[phase % 1 < 0.12] *= 0.35
    return (colors + rng.normal(0, 4, (height, width, 1))).clip(0, 255).astype(np.uint8)


def compress_as_jpeg(image, quality=85):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return Image.open(file)


def load_mask_array(source, size, damage=None, **options):
    image = open_image(np.zeros(size, np.uint8))
    return to_array(load_damage_mask(image, source, {"damage": damage, **options}))


def compute_hole_rmse(first, second, mask):
    return np.sqrt(np.square(first[mask].astype(float) - second[mask]).mean())


def make_fractal_image(side, seed=0):
    """Returns uint8 RGB fractal noise, which has detail at every scale and never repeats."""
    rng = np.random.default_rng(seed)
    layers = [
        sum(generate_fractal_noise((side, side), cell, 0.6, rng) for cell in (9, 30))
        for _ in range(4)
    ]
    return (
        (128 + 26 * layers[3][..., None] + 10 * np.dstack(layers[:3])).clip(0, 255).astype(np.uint8)
    )


def simulate_photograph(image, angle=7, zoom=1.15, noise_std=8):
    grayscale = Image.fromarray(image).convert("L")
    grayscale = grayscale.resize(
        [round(side * zoom) for side in grayscale.size], Image.Resampling.BICUBIC
    )
    values = 30 + 0.75 * np.asarray(grayscale.rotate(angle, Image.Resampling.BICUBIC, expand=True))
    return (
        (values + np.random.default_rng(0).normal(0, noise_std, values.shape))
        .clip(0, 255)
        .astype(np.uint8)
    )


def make_random_scene(batch=2, side=32, guides=None):
    truth = torch.rand(batch, 3, side, side, generator=torch.Generator().manual_seed(0))
    mask = torch.zeros(batch, 1, side, side)
    mask[..., 8:20, 10:24] = 1
    return make_erased_scene(truth, mask, guides), truth


def make_loss_step(estimate=None, truth=None, level=0.2, guides=None):
    """Returns a step with errors of 3 and -4 in a hole of two pixels, and of 100 outside it."""
    mask = torch.zeros(1, 1, 32, 32)
    mask[0, 0, 0, :2] = 1
    error = torch.full((1, 3, 32, 32), 100.0)
    error[..., 0, :2] = torch.tensor([3.0, -4.0])
    zero = torch.zeros_like(error)
    estimate, truth = (error / 10, zero) if estimate is None else (estimate, truth)
    scene, timestep = Scene(truth, mask, guides or {}), torch.tensor([round(1000 * level) - 1])
    return Step(
        scene, truth, estimate, zero, 2 * error, zero, error, mask, timestep, NoiseSchedule()
    )


def compute_vgg_features(path, image):
    weights, features = load_file(path), []
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    x = (image - mean) / std
    for stage in ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)):
        for i in stage:
            x = F.conv2d(
                x, weights[f"features.{i}.weight"], weights[f"features.{i}.bias"], 1, 1
            ).relu()
        features.append(x)
        x = F.max_pool2d(x, 2)
    return features


def make_stub_pipeline(fill_function):
    """Returns a pipeline whose model is `fill_function(scene)`, and the list of its inputs."""
    scenes = []

    class Model(Inpainter):
        guides = ("lines", "style", "reference")
        multiple = 16

        def inpaint(self, scene, noise, sampling):
            scenes.append(scene)
            return fill_function(scene)

    class Custom(mi.Pipeline):
        kind, learns, innate_guides = "custom", False, Model.guides
        architecture = staticmethod(lambda: Model)

    pipeline = Custom()
    pipeline.model = Model()
    return pipeline, scenes


def run_cli_distributed(*arguments):
    """Runs the command under torchrun, on the CPU."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launch = ["--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    return subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, "-m", "muralinpaint", *arguments],
        env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )


def to_tokens(features):
    return features[0].flatten(1).T.numpy()


def apply_linear(layer, x):
    return x @ layer.weight.detach().numpy().T + (
        0 if layer.bias is None else layer.bias.detach().numpy()
    )


def compute_multi_head_attention(q, k, v, heads, bias=0):
    q, k, v = (np.stack(np.split(x, heads, 1)) for x in (q, k, v))
    return np.concatenate(softmax(q @ k.swapaxes(1, 2) / np.sqrt(q.shape[2]) + bias, -1) @ v, 1)


def compute_residual_attention(module, x, context):
    q, k, v = (
        apply_linear(module.query, x),
        apply_linear(module.key, context),
        apply_linear(module.value, context),
    )
    return x + apply_linear(module.project, compute_multi_head_attention(q, k, v, module.heads))


def make_square_mask(size=96, margin=16):
    mask = torch.zeros(1, 1, size, size)
    mask[..., margin:-margin, margin:-margin] = 1
    return mask


def make_prompt_guide(text):
    return TextGuide.from_texts([text])


def make_reference_guide(batch=1):
    return Guide(torch.rand(batch, 1, 32, 32), torch.ones(batch, 1, 32, 32))


def run_training(image_directory, recipe, output, **options):
    return mi.train(image_directory, recipe, output, progress=False, **options)


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            (directory / name).write_bytes(content)
        else:
            Image.fromarray(np.asarray(content)).save(directory / name)
    return directory


def make_flaking_mask(size, seed=0, coverage=0.15):
    return build("masks", "flaking")(size, coverage, np.random.default_rng(seed))
