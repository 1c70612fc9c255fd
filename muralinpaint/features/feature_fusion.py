"""FEDR's feature fusion: four edge and texture cues in one batched extractor (the paper's table 1).

Every step is differentiable, so the same code computes the control image and the matching loss.
Every cue is scaled by a constant, so that overlapping tiles are consistent.
"""

import math
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muralinpaint.config import Configurable, Fraction, NonNegativeFloat, PositiveFloat
from muralinpaint.features.filters import compute_gradients, gaussian_blur, get_neighbors, grey
from muralinpaint.features.line_art import get_max_neighbor

CUES = ("gabor", "hog", "lbp", "canny")
HOG_BINS, HOG_CELL = 9, 8

_GABOR_ANGLES = 4
_BIN_SHARPNESS = 120.0
_NMS_SOFTNESS = 0.002
_LBP_SOFTNESS = 0.002
_FULL_SCALE = {"gabor": 0.008, "hog": 0.06, "canny": 0.06}


def _compute_magnitude(first: Tensor, second: Tensor) -> Tensor:
    """Returns the Euclidean norm of two components, with a finite gradient at zero."""
    return (first * first + second * second + 1e-12).sqrt()


def compute_gabor_energy(grayscale: Tensor, frequency: float) -> Tensor:
    """Returns the magnitude of one-octave Gabor filters, averaged over four orientations.

    Args:
        grayscale: (batch, 1, height, width) in [0, 1]. The result has the same shape.
        frequency: The filters' center frequency, in cycles per pixel.
    """
    sigma = 3 * math.sqrt(math.log(2) / 2) / math.pi / frequency
    radius = math.ceil(3 * sigma)
    offsets = torch.arange(-radius, radius + 1).to(grayscale)
    envelope = (-0.5 * (offsets / sigma) ** 2).exp() / (sigma * math.sqrt(2 * math.pi))
    angles = torch.arange(_GABOR_ANGLES).to(grayscale)[:, None, None] * math.pi / _GABOR_ANGLES
    phases = 2 * math.pi * frequency * (offsets * angles.cos() + offsets[:, None] * angles.sin())
    kernels = torch.cat([phases.cos(), phases.sin()]) * envelope * envelope[:, None]
    with torch.autocast(grayscale.device.type, enabled=False):
        responses = F.conv2d(F.pad(grayscale, (radius,) * 4, mode="replicate"), kernels[:, None])
    return _compute_magnitude(*responses.chunk(2, 1)).mean(1, keepdim=True)


def compute_orientation_votes(grayscale: Tensor) -> Tensor:
    """Soft-assigns each pixel's gradient magnitude to nine orientation bins over 180 degrees.

    Args:
        grayscale: (batch, 1, height, width) in [0, 1].

    Returns:
        (batch, 9, height, width), which sums over the bins to the gradient magnitude.
    """
    dy, dx = compute_gradients(grayscale)
    magnitude = _compute_magnitude(dy, dx)
    doubled_angles = (
        (torch.arange(HOG_BINS).to(grayscale)[:, None, None] + 0.5) * 2 * math.pi / HOG_BINS
    )
    # cos 2(angle - bin), without an arctangent, whose gradient is unbounded in flat regions.
    similarity = (dx * dx - dy * dy) * doubled_angles.cos() + 2 * dy * dx * doubled_angles.sin()
    return magnitude * (_BIN_SHARPNESS * similarity / (magnitude * magnitude + 1e-8)).softmax(1)


def compute_cell_histograms(votes: Tensor) -> Tensor:
    """Returns the L2-normalized HOG histogram of each 8 px cell: (batch, 9, rows, columns)."""
    return F.normalize(F.avg_pool2d(votes, HOG_CELL, ceil_mode=True), dim=1, eps=1e-5)


def compute_binary_pattern(grayscale: Tensor) -> Tensor:
    """Returns the 8-neighbor local binary pattern in [0, 1], with a sigmoid for each comparison."""
    code = torch.zeros_like(grayscale)
    diagonal = math.sqrt(0.5)
    offsets = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))
    differences = {
        offset: neighbor - grayscale
        for offset, neighbor in get_neighbors(grayscale).items()
        if any(offset)
    }
    for bit, (dy, dx) in enumerate(offsets):
        difference = differences[dy, dx]
        if dy and dx:  # bilinear interpolation at the point on the unit circle
            difference = diagonal * diagonal * difference + diagonal * (1 - diagonal) * (
                differences[dy, 0] + differences[0, dx]
            )
        code = code + (difference / _LBP_SOFTNESS).sigmoid() * 2**bit / 255
    return code


def compute_suppressed_gradient(grayscale: Tensor) -> Tensor:
    """Returns the gradient magnitude after Canny's non-maximum suppression, in a soft form."""
    dy, dx = compute_gradients(grayscale)
    magnitude = _compute_magnitude(dy, dx)
    margin = magnitude - get_max_neighbor(magnitude, dy, dx)
    return magnitude * (margin / _NMS_SOFTNESS + 1).clamp(0, 1)


class FeatureFusion(Configurable, nn.Module):
    """Computes F = 0.10 Gabor + 0.10 HOG + 0.25 LBP + 0.55 Canny of the blurred luma.

    Calling it maps (batch, 1 or 3, height, width) in [0, 1] to (batch, 1, height, width), which is
    in [0, 1] if the four weights sum to at most 1.

    Args:
        gabor: The weight of the Gabor energy.
        hog: The weight of the histogram of oriented gradients.
        lbp: The weight of the local binary pattern.
        canny: The weight of the suppressed gradient magnitude.
        sigma: The standard deviation of the initial blur, in pixels.
        frequency: The Gabor frequency, in cycles per pixel.
        edge_threshold: The value above which `edges` is True.
    """

    def __init__(
        self,
        gabor: NonNegativeFloat = 0.10,
        hog: NonNegativeFloat = 0.10,
        lbp: NonNegativeFloat = 0.25,
        canny: NonNegativeFloat = 0.55,
        sigma: PositiveFloat = 1.0,
        frequency: PositiveFloat = 0.25,
        edge_threshold: Fraction = 0.4,
    ) -> None:
        super().__init__()
        self.weights = dict(zip(CUES, (gabor, hog, lbp, canny), strict=True))
        self.sigma, self.frequency, self.edge_threshold = sigma, frequency, edge_threshold

    def cues(self, picture: Tensor) -> dict[str, Tensor]:
        """Computes the four cues, unweighted.

        Args:
            picture: (batch, 1 or 3, height, width) in [0, 1].

        Returns:
            (batch, 1, height, width) in [0, 1], for each of "gabor", "hog", "lbp" and "canny".
        """
        grayscale = gaussian_blur(picture if picture.shape[1] == 1 else grey(picture), self.sigma)
        votes = compute_orientation_votes(grayscale)
        cells = F.interpolate(compute_cell_histograms(votes), scale_factor=HOG_CELL)
        strengths = {
            "gabor": compute_gabor_energy(grayscale, self.frequency),
            # A pixel's gradient magnitude, weighted by its orientation's bin in the cell.
            "hog": (votes * cells[..., : votes.shape[2], : votes.shape[3]]).sum(1, keepdim=True),
            "canny": compute_suppressed_gradient(grayscale),
        }
        scaled = {name: (value / _FULL_SCALE[name]).tanh() for name, value in strengths.items()}
        return {
            name: scaled[name] if name in scaled else compute_binary_pattern(grayscale)
            for name in CUES
        }

    def forward(self, image: Tensor) -> Tensor:
        return torch.stack([self.weights[k] * cue for k, cue in self.cues(image).items()]).sum(0)

    def edges(self, picture: Tensor) -> Tensor:
        """Thresholds the fused map at `edge_threshold`.

        Args:
            picture: (batch, 1 or 3, height, width) in [0, 1].

        Returns:
            bool (batch, 1, height, width), True on an edge.
        """
        return self(picture) > self.edge_threshold

    def compute_statistics(self, image: Tensor, region: Tensor | None = None) -> Tensor:
        """Computes each cue's mean and standard deviation in each image.

        Args:
            image: (batch, 1 or 3, height, width) in [0, 1].
            region: Non-negative pixel weights, (batch, 1, height, width). Default: uniform.

        Returns:
            (batch, 4, 2): the mean and the standard deviation, in the order of `CUES`.
        """
        cues = torch.cat(list(self.cues(image).values()), 1).flatten(2)
        weight = torch.ones_like(cues[:, :1]) if region is None else region.flatten(2)
        weight = weight / weight.sum(2, keepdim=True).clamp_min(1e-12)
        mean = (cues * weight).sum(2)
        return torch.stack([mean, ((cues - mean[..., None]) ** 2 * weight).sum(2).sqrt()], 2)

    @torch.no_grad()
    def compare_styles(
        self, groups: Mapping[str, Iterable[Tensor]]
    ) -> dict[str, dict[str, tuple[float, float]]]:
        """Summarizes the cues of groups of images, such as periods or sites.

        Args:
            groups: Batches of shape (batch, 1 or 3, height, width) in [0, 1], by group name.

        Returns:
            For each group and cue, the mean and standard deviation of the per-image means.
        """
        styles = {}
        for name, batches in groups.items():
            means = torch.cat([self.compute_statistics(batch)[..., 0] for batch in batches])
            pairs = zip(means.mean(0).tolist(), means.std(0, correction=0).tolist(), strict=True)
            styles[name] = dict(zip(CUES, pairs, strict=True))
        return styles
