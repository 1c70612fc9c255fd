"""The classical baseline."""

import torch
from skimage.restoration import inpaint_biharmonic
from torch import Tensor

from muralinpaint.diffusion.noise import Noise
from muralinpaint.models.base import Inpainter, Sampling
from muralinpaint.scene import Scene


class Biharmonic(Inpainter):
    """scikit-image's biharmonic inpainting, which is smooth and synthesizes no detail."""

    precisions = ("float32",)

    def inpaint(self, scene: Scene, noise: Noise, sampling: Sampling) -> Tensor:
        filled = scene.picture.cpu().numpy().copy()
        for image, hole in zip(filled, scene.mask[:, 0].cpu().numpy() > 0, strict=True):
            # A tile entirely inside a hole keeps its coarse estimate.
            if not hole.all():
                image[:] = inpaint_biharmonic(image, hole, channel_axis=0)
        return torch.from_numpy(filled).to(scene.picture.device)
