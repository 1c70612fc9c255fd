"""Scores a model on held-out images."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from muralinpaint.damage.base import SimulatorMixture
from muralinpaint.errors import ModelError, make_unknown_name_error
from muralinpaint.evaluation.example_grid import highlight_mask
from muralinpaint.evaluation.metrics import compute_hole_psnr
from muralinpaint.io.geometry import Box
from muralinpaint.io.tensors import to_uint8_array
from muralinpaint.models.base import Inpainter
from muralinpaint.registry import build
from muralinpaint.restoration.tile_batch import TileBatch
from muralinpaint.restoration.tile_stages import TileStages, get_default_sampling
from muralinpaint.runtime.policy import Runtime
from muralinpaint.training.data.crop_dataset import Batch, CropDataset
from muralinpaint.training.data.images import ImageSampler
from muralinpaint.training.recipe import DataConfig, ValidationConfig

_BATCH_SIZE = 4


def make_validation_batches(
    image_sampler: ImageSampler,
    simulator: SimulatorMixture,
    guides: Sequence[str],
    config: ValidationConfig,
    device: torch.device,
) -> list[Batch]:
    """Returns fixed crops without rotation or color augmentation. Each has every guide."""
    data = DataConfig(crop=config.crop, coverage=(0.03, 0.3), turn=False, recolour=False)
    dataset = CropDataset(image_sampler, simulator, data, dict.fromkeys(guides, 1.0), seed=0)
    cases = range(config.cases)
    return [
        dataset.make_batch(cases[index : index + _BATCH_SIZE], device)
        for index in cases[::_BATCH_SIZE]
    ]


def make_tile_batch(batch: Batch, guide_names: Collection[str]) -> TileBatch:
    """Returns the crops as tiles of a restoration that is given only these of their guides."""
    scene = replace(batch.scene, guides={name: batch.scene.guides[name] for name in guide_names})
    count, _, height, width = scene.mask.shape
    kinds = {name: build("guides", name) for name in guide_names}
    windows = [Box(0, 0, height, width)] * count
    return TileBatch(scene, batch.noise, kinds, batch.guide_values, scene.mask, windows, width)


class Validator:
    """Scores the same cases at every call: blind, and with each simulated guide alone.

    `score`, by which weights are chosen, is the mean hole PSNR, blind and with `config.guides`.
    """

    def __init__(
        self,
        image_sampler: ImageSampler,
        simulator: SimulatorMixture,
        guides: Sequence[str],
        config: ValidationConfig,
        runtime: Runtime,
    ) -> None:
        self.config, self.runtime, self.lpips = config, runtime, None
        self.scored_guides = config.guides or ()
        for name in set(self.scored_guides) - set(guides):
            raise make_unknown_name_error("validation.guides entry", name, guides)
        self.batches = make_validation_batches(
            image_sampler, simulator, guides, config, runtime.device
        )
        if self.config.lpips_weight:
            from muralinpaint.nn.vgg import LPIPS

            self.lpips = LPIPS().to(runtime.device)

    def _inpaint(self, model: Inpainter, batch: Batch) -> dict[str, Tensor]:
        """Returns what `restore` would, blind as "hole" and then with each guide alone."""
        stages = TileStages(model, self.runtime, get_default_sampling(model))
        selections = {"hole": [], **{name: [name] for name in batch.scene.guides}}
        fills = {}
        for key, guide_names in selections.items():
            try:
                fills[key] = stages.run(make_tile_batch(batch, guide_names)).images[0]
            except ModelError:  # diverged weights score as a black fill, and so are never chosen
                fills[key] = batch.scene.paste(torch.zeros_like(batch.truth))
        return fills

    @torch.no_grad()
    def __call__(self, model: Inpainter) -> tuple[dict[str, float], list[dict[str, np.ndarray]]]:
        """Returns the mean scores, and the first batch as rows for `render_example_grid`."""
        batch_scores, examples = [], []
        for batch in self.batches:
            fills, scored_mask = self._inpaint(model, batch), batch.scene.mask * (1 - batch.unknown)
            images = {**fills, "smooth_fill": batch.scene.picture}
            scores = {
                f"{k}_psnr": compute_hole_psnr(v, batch.truth, scored_mask)
                for k, v in images.items()
            }
            if self.lpips is not None:
                with self.runtime.autocast():
                    scores["lpips"] = self.lpips(
                        batch.truth.lerp(fills["hole"], scored_mask), batch.truth
                    )
            batch_scores.append(scores)
            for index, truth in enumerate(batch.truth if batch is self.batches[0] else ()):
                hole = batch.scene.mask[index, 0].cpu().numpy() > 0
                columns = {
                    "blind" if k == "hole" else f"with {k}": to_uint8_array(v[index])
                    for k, v in fills.items()
                }
                examples.append(
                    {
                        "damaged": highlight_mask(to_uint8_array(truth), hole),
                        **columns,
                        "truth": to_uint8_array(truth),
                    }
                )
        means = {
            name: torch.cat([scores[name] for scores in batch_scores]).mean().item()
            for name in batch_scores[0]
        }
        psnrs = [means[f"{name}_psnr"] for name in ("hole", *self.scored_guides)]
        score = sum(psnrs) / len(psnrs) - self.config.lpips_weight * means.get("lpips", 0)
        return {**means, "score": score}, examples
