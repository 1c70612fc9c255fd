"""What the GPU tests share with benchmarks/gpu.py."""

from functools import cache

import torch
from torch.overrides import TorchFunctionMode

from muralinpaint.detection.backbones import SAM
from muralinpaint.runtime.random_state import isolate_construction


class TransferRecorder(TorchFunctionMode):
    """Records the bytes of each tensor that is copied between the CPU and another device.

    Scalars and lists that are read back, as by `item` and `tolist`, are not tensors.
    """

    def __init__(self):
        super().__init__()
        self.uploads, self.downloads = [], []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in ("to", "cpu", "cuda", "tensor", "as_tensor"):
            source = args[0].device.type if torch.is_tensor(args[0]) else "cpu"
            if source != result.device.type:
                (self.uploads if source == "cpu" else self.downloads).append(result.nbytes)
        return result


@cache
def build_random_backbone(checkpoint, device):
    """Returns SAM 2.1 tiny or DINOv2-small with random weights, in place of `_load_model`."""
    import transformers

    with isolate_construction():
        if checkpoint == SAM:
            model = transformers.Sam2Model(transformers.Sam2Config())
        else:
            config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6)
            model = transformers.Dinov2Model(config)
        return model.eval().requires_grad_(False).to(device)
