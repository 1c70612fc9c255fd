"""Convolutions in 8-bit integers, which an x86 processor multiplies twice as fast as float32.

Each sample's range is measured at run time, so no calibration is needed.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from muralinpaint.runtime.random_state import isolate_construction
from muralinpaint.runtime.tensor_cache import get_tensor_version

_QUANTIZATION_STEPS = 254
"""One of 255 is spare, so that 0 is representable exactly."""
_MAX_WEIGHT = 64
"""AVX2 adds two products in 16 bits, which larger weights could overflow."""
_VALUES_IN_CACHE = 2**18

_is_enabled = ContextVar("is_int8_enabled", default=False)


@contextmanager
def enable_int8(enabled: bool) -> Iterator[None]:
    """Sets whether `QuantizableConv3x3` runs in int8 in this block, for this thread only."""
    with _is_enabled.set(enabled):
        yield


class _QuantizedWeights(NamedTuple):
    """A layer's weights as integers, with a `scale` and a `weight_sum` for each output channel."""

    cache_key: tuple[int, float]
    packed: Tensor
    scale: Tensor
    weight_sum: Tensor


_weight_cache: WeakKeyDictionary[nn.Module, _QuantizedWeights] = WeakKeyDictionary()


def _quantize_and_pad(pixels: Tensor, scale: float, zero_point: int, padding: int) -> Tensor:
    """Quantizes (height, width, channels) to uint8, and pads it with `zero_point`."""
    height, width, channels = pixels.shape
    padded = torch.full(
        (height + 2 * padding, width + 2 * padding, channels), zero_point, dtype=torch.uint8
    )
    row_count, offset = (
        max(1, _VALUES_IN_CACHE // (width * channels)),
        pixels.new_tensor(zero_point + 0.5),
    )
    bands = zip(
        padded[padding:-padding, padding:-padding].split(row_count),
        pixels.split(row_count),
        strict=True,
    )
    for quantized, values in bands:
        quantized.copy_(torch.add(offset, values, alpha=1 / scale))
    return padded


class QuantizableConv3x3(nn.Conv2d):
    """A size-preserving convolution that runs in int8 under `enable_int8`."""

    def __init__(self, inputs: int, outputs: int, dilation: int = 1) -> None:
        super().__init__(inputs, outputs, 3, padding=dilation, dilation=dilation)

    @property
    def _geometry(self) -> dict[str, object]:
        return {"stride": self.stride, "padding": [0, 0], "dilation": self.dilation, "groups": 1}

    def _quantize_weights(self) -> _QuantizedWeights:
        weight = self.weight
        cache_key = get_tensor_version(weight), weight.sum().item()
        if self not in _weight_cache or _weight_cache[self].cache_key != cache_key:
            scale = weight.abs().amax((1, 2, 3)).clamp_min(1e-12) / _MAX_WEIGHT
            quantized = (weight / scale[:, None, None, None]).round()
            packed = torch.ops.onednn.qconv_prepack(
                quantized.to(torch.int8), scale, 1.0, 0, **self._geometry
            )
            _weight_cache[self] = _QuantizedWeights(
                cache_key, packed, scale, quantized.sum((1, 2, 3)) * scale
            )
        return _weight_cache[self]

    def _convolve_sample(self, features: Tensor, weights: _QuantizedWeights) -> Tensor:
        pixels = features[0].movedim(0, 2)
        low, high = (bound.item() for bound in pixels.aminmax())
        if not math.isfinite(high - low + weights.cache_key[1]):  # rounding would hide a NaN
            return super().forward(features)
        low, high = min(low, 0), max(high, 1e-12)
        scale = (high - low) / _QUANTIZATION_STEPS
        zero_point = math.ceil(-low / scale)
        # oneDNN is slower with its own zero point, so the padding and the bias account for it.
        bias = -zero_point * scale * weights.weight_sum
        result: Tensor = torch.ops.onednn.qconv2d_pointwise.default(
            _quantize_and_pad(pixels, scale, zero_point, self.dilation[0])[None].movedim(3, 1),
            x_scale=scale,
            x_zero_point=0,
            qw=weights.packed,
            w_scale=weights.scale,
            w_zero_point=torch.zeros(1, dtype=torch.int64),
            bias=bias if self.bias is None else bias + self.bias,
            **self._geometry,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            attr="none",
            scalars=[],
            algorithm="",
        )
        return result

    def forward(self, input: Tensor) -> Tensor:
        is_supported = self.padding_mode == "zeros" and self.padding == self.dilation[:1] * 2
        if torch.compiler.is_compiling() or not (_is_enabled.get() and is_supported):
            return super().forward(input)
        weights = self._quantize_weights()
        results = [self._convolve_sample(sample, weights) for sample in input.split(1)]
        return torch.cat(results) if len(results) > 1 else results[0]


@cache
def _probe_operators(*operators: object) -> bool:
    """Runs a small int8 convolution. `operators` only key the cache."""
    try:
        with isolate_construction(), torch.device("cpu"), torch.no_grad(), enable_int8(True):
            QuantizableConv3x3(4, 4).float()(torch.ones(1, 4, 4, 4, dtype=torch.float32))
    except AttributeError, RuntimeError, TypeError:
        return False
    return True


def has_int8_operators() -> bool:
    """Returns whether torch's private oneDNN operators exist and take the expected arguments."""
    names = ("qconv_prepack", "qconv2d_pointwise")
    return _probe_operators(*(getattr(torch.ops.onednn, name, None) for name in names))
