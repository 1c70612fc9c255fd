"""Line art extraction: dark strokes, and edges between colors.

The functions take RGB (batch, 3, height, width) in [0, 1] and a `sigma` in pixels, and return one
channel of non-negative strengths.
"""

import torch
from torch import Tensor, nn

from muralinpaint.features.filters import compute_gradients, gaussian_blur, get_neighbors, grey


def detect_dark_strokes(image: Tensor, sigma: float) -> Tensor:
    """Returns how much darker each pixel is than its surroundings: a difference of Gaussians."""
    blurred = gaussian_blur(grey(image), sigma * 0.6)
    return (gaussian_blur(blurred, sigma * 1.4) - blurred).clamp_min(0)


def compute_ridge_strength(image: Tensor, sigma: float) -> Tensor:
    """Returns the larger eigenvalue of the scale-normalized Hessian: high on a dark line."""
    dy, dx = compute_gradients(gaussian_blur(grey(image), sigma))
    (vertical, mixed), (_, horizontal) = compute_gradients(dy), compute_gradients(dx)
    half_gap = torch.hypot((vertical - horizontal) / 2, mixed)
    return sigma**2 * ((vertical + horizontal) / 2 + half_gap).clamp_min(0)


def get_max_neighbor(strength: Tensor, dy: Tensor, dx: Tensor) -> Tensor:
    """Returns the larger `strength` of each pixel's two neighbors along the gradient (dy, dx)."""
    neighbors = get_neighbors(strength)

    def get_pair_maximum(dy: int, dx: int) -> Tensor:
        return torch.maximum(neighbors[dy, dx], neighbors[-dy, -dx])

    slope = 0.4142  # tan 22.5 degrees: the boundary between two of the four directions
    maximum = torch.where(dy * dx > 0, get_pair_maximum(1, 1), get_pair_maximum(1, -1))
    dy, dx = dy.abs(), dx.abs()
    maximum = torch.where(dy < slope * dx, get_pair_maximum(0, 1), maximum)
    return torch.where(dx < slope * dy, get_pair_maximum(1, 0), maximum)


def detect_edges(image: Tensor, sigma: float, thin: bool = True) -> Tensor:
    """Returns the largest channel's gradient magnitude; if `thin`, with non-maxima suppressed."""
    dy, dx = compute_gradients(gaussian_blur(image, sigma))
    strength = (dy * dy + dx * dx).sqrt()
    if image.shape[1] > 1:
        strength, channel = strength.max(1, keepdim=True)
        dy, dx = dy.gather(1, channel), dx.gather(1, channel)
    return strength * (strength >= get_max_neighbor(strength, dy, dx)) if thin else strength


def apply_soft_threshold(strength: Tensor, threshold: float) -> Tensor:
    """Maps `strength` linearly from 0 at 0.5 * `threshold` to 1 at 1.5 * `threshold`, clamped."""
    return (strength / threshold - 0.5).clamp(0, 1)


class LineArt(nn.Module):
    """Maps RGB (batch, 3, height, width) in [0, 1] to a line map of one channel: 1 on a line.

    Args:
        sigma: The scale of the filters, in pixels.
        threshold: The stroke contrast that maps to 0.5. It is constant, not fitted to the image,
            so that overlapping tiles are consistent.
    """

    def __init__(self, sigma: float = 1.0, threshold: float = 0.025) -> None:
        super().__init__()
        self.sigma, self.threshold = sigma, threshold

    def forward(self, image: Tensor) -> Tensor:
        strokes = apply_soft_threshold(detect_dark_strokes(image, self.sigma), self.threshold)
        # A stroke has an edge on each side. At full weight, each line would appear three times.
        outlines = apply_soft_threshold(detect_edges(grey(image), self.sigma), 1.2 * self.threshold)
        return torch.maximum(strokes, 0.5 * outlines)
