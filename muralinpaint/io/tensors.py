"""Conversions between NumPy images and batched tensors."""

import numpy as np
import torch
from torch import Tensor


def to_batch_tensor(values: np.ndarray) -> Tensor:
    """Converts channels-last bool, uint8 or [0, 1] floats to float32 (1, C, H, W)."""
    tensor = torch.from_numpy(np.array(np.moveaxis(values, -1, 0), np.float32, order="C"))[None]
    return tensor.div_(255) if values.dtype == np.uint8 else tensor


def to_uint8_array(image: Tensor) -> np.ndarray:
    """Converts (..., channels, height, width) in [0, 1] to uint8 (..., height, width, channels)."""
    return (255 * image).round().clamp(0, 255).byte().movedim(-3, -1).contiguous().cpu().numpy()
