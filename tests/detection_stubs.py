"""Stubs for SAM and DINOv2, and walls with known losses."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import platformdirs
import torch
from scipy import ndimage
from support import make_mural
from torch.nn import functional as F

from muralinpaint.detection import backbones

PLASTER_COLOR = (236, 228, 210)
CENTERS = [(30, 30), (120, 40), (60, 95), (140, 100)]


def make_wall(centers=CENTERS, size=(128, 176), radius=12):
    """Returns an image with a disk of plaster at each (x, y), and the mask of each disk."""
    rows, columns = np.ogrid[: size[0], : size[1]]
    losses = np.stack([np.hypot(columns - x, rows - y) <= radius for x, y in centers])
    plaster = np.random.default_rng(0).normal(PLASTER_COLOR, 2, (*size, 3))
    image = np.where(losses.any(0)[..., None], plaster, 0.7 * make_mural(*size))
    return image.astype(np.uint8), losses


def assert_covers(mask, expected, rim=3):
    """Asserts that `mask` is `expected` and at most `rim` more pixels around it."""
    assert mask[expected].mean() > 0.995
    assert ndimage.distance_transform_edt(~expected)[mask].max() <= rim


class StubSam:
    """Segments by color. Like SAM, it also offers a whole object, with the highest score."""

    config = SimpleNamespace(prompt_encoder_config=SimpleNamespace(image_size=256))

    def __init__(self, calls):
        self.calls = calls

    def get_image_embeddings(self, pixels):
        self.calls["sam"] += 1
        return [pixels]

    def __call__(self, image_embeddings, input_points, input_labels):
        self.calls["decoder"] += 1
        pixels, points = image_embeddings[0][0].cpu().numpy(), input_points[0, 0]
        is_box = input_labels[0, 0, 0] == 2
        x, y = (points[:2].mean(0) if is_box else points[0]).round().long().clamp(0, 255).tolist()
        labels, _ = ndimage.label(np.abs(pixels - pixels[:, y, x, None, None]).max(0) < 0.7)
        region = labels == labels[y, x]
        masks = points.new_tensor(np.stack([region | (not is_box), region, region]))
        scores = points.new_tensor([[[0.99, 0.8, 0.8]]])
        return SimpleNamespace(pred_masks=20 * masks[None, None] - 10, iou_scores=scores)


class StubDino:
    """Random Fourier features of each patch's mean color."""

    config = SimpleNamespace(patch_size=2)

    def __init__(self, calls):
        self.calls = calls
        self.projection = torch.randn(3, 12, generator=torch.Generator().manual_seed(0))

    def __call__(self, pixels):
        self.calls["dino"] += 1
        tokens = (F.avg_pool2d(pixels, 2).flatten(2).mT @ self.projection.to(pixels)).cos()
        return SimpleNamespace(last_hidden_state=F.pad(tokens, (0, 0, 1, 0)))


def install_stubs(monkeypatch, cache_directory):
    """Replaces both networks and empties the disk cache. Returns the count of calls to each."""
    calls = Counter()
    models = {backbones.SAM: StubSam(calls), backbones.DINO: StubDino(calls)}
    monkeypatch.setattr(backbones, "_load_model", lambda checkpoint, _: models[checkpoint])
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: cache_directory)
    return calls
