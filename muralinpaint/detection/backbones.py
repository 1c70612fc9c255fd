"""The two pretrained networks: SAM 2.1 for outlines, and DINOv2 for patch features."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from muralinpaint.detection.feature_cache import FeatureCache, Features
from muralinpaint.errors import ModelError
from muralinpaint.nn.pretrained import (
    active_hub_options,
    guard_model_loading,
    load_component,
    standardize,
    use_hub_options,
)


class Checkpoint(NamedTuple):
    """A model on the Hub. The revision is fixed, because cached features must match it."""

    class_name: str
    source: str
    revision: str


SAM = Checkpoint(
    "Sam2Model", "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5"
)
DINO = Checkpoint(
    "Dinov2Model", "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
)

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@cache
def _load_model(checkpoint: Checkpoint, device: torch.device) -> Any:
    import transformers

    model_class = getattr(transformers, checkpoint.class_name)
    access = {**active_hub_options.get(), "revision": checkpoint.revision}
    try:
        # Not in the caller's inference mode: the model outlives the call.
        with (
            torch.inference_mode(False),
            use_hub_options(access),
            guard_model_loading(checkpoint.source),
        ):
            # SAM's repository declares its video model, which `from_pretrained` would warn about.
            settings, _ = model_class.config_class.get_config_dict(checkpoint.source, **access)
            config = model_class.config_class.from_dict(settings)
            model = load_component(model_class, checkpoint.source, config=config)
            return model.requires_grad_(False).to(device)
    except ModelError as error:
        advice = "Offline, propose a mask with method='color' (--method color)."
        raise ModelError(f"{error} {advice}") from error


class Backbones:
    """Runs both networks on one device. Each is loaded when it is first needed."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._cache = FeatureCache(device)

    def _preprocess_image(self, rgb: np.ndarray, size: tuple[int, int]) -> Tensor:
        image = torch.tensor(rgb, device=self.device).permute(2, 0, 1)[None].float() / 255
        image = F.interpolate(image, size, mode="bicubic", antialias=True)
        return standardize(image, _IMAGENET_MEAN, _IMAGENET_STD)

    def embed_patches(self, rgb: np.ndarray, grid_size: tuple[int, int]) -> Tensor:
        """Returns DINOv2's features of uint8 RGB, as unit vectors: (*grid_size, channels)."""

        def compute_features() -> Features:
            model = _load_model(DINO, self.device)
            rows, columns = (count * model.config.patch_size for count in grid_size)
            tokens = model(self._preprocess_image(rgb, (rows, columns))).last_hidden_state[0, 1:]
            return {"patches": F.normalize(tokens, dim=-1).unflatten(0, grid_size)}

        return self._cache.get_features(f"{DINO} {grid_size}", rgb, compute_features)["patches"]

    def _embed_image(self, rgb: np.ndarray) -> list[Tensor]:
        """Returns SAM's feature pyramid of uint8 RGB (height, width, 3)."""

        def compute_features() -> Features:
            model = _load_model(SAM, self.device)
            side = model.config.prompt_encoder_config.image_size
            levels = model.get_image_embeddings(self._preprocess_image(rgb, (side, side)))
            return {str(index): level for index, level in enumerate(levels)}

        features = self._cache.get_features(str(SAM), rgb, compute_features)
        return [features[name] for name in sorted(features)]

    def predict_masks(
        self, rgb: np.ndarray, points: np.ndarray, labels: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        """Runs SAM's mask decoder.

        Args:
            rgb: uint8 (height, width, 3).
            points: (count, 2) positions (x, y), as fractions of the width and height.
            labels: For each point, 1 inside, 0 outside, or 2 and 3 for a box's corners.

        Returns:
            Low-resolution logits (3, rows, columns), and each candidate's predicted IoU.
        """

        def compute_features() -> Features:
            model = _load_model(SAM, self.device)
            scaled = points[None, None] * model.config.prompt_encoder_config.image_size - 0.5
            output = model(
                image_embeddings=self._embed_image(rgb),
                input_points=torch.tensor(scaled, dtype=torch.float32, device=self.device),
                input_labels=torch.tensor([[labels]], device=self.device),
            )
            return {"logits": output.pred_masks[0, 0], "ious": output.iou_scores[0, 0]}

        # Cached too, so that a run with no new outline does not import transformers.
        key = f"{SAM} {points.tolist()} {labels}"
        features = self._cache.get_features(key, rgb, compute_features)
        return features["logits"], features["ious"]
