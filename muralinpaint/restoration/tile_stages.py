"""What happens to a batch of tiles on the device: estimate, apply guides, add texture.

Restoration, validation and calibration all run this, so they score the same image.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from muralinpaint.features.gamut import limit_gamut
from muralinpaint.guides.correction import CalibrationSample, Correction, CorrectionContext
from muralinpaint.models.base import Inpainter, Sampling
from muralinpaint.restoration.candidates import (
    average_candidates,
    generate_candidate,
)
from muralinpaint.restoration.prefill import prefill_holes
from muralinpaint.restoration.synthesis.presets import SIZE_MULTIPLE
from muralinpaint.restoration.texture_stage import add_texture
from muralinpaint.restoration.tile_batch import TileBatch
from muralinpaint.runtime.policy import Runtime
from muralinpaint.scene import Scene


@dataclass(frozen=True)
class TileFills:
    """RGB tiles: one for each candidate and then, if there are several, the best estimate."""

    estimates: Sequence[Tensor]
    """With the guides applied, and no texture."""
    images: Sequence[Tensor]
    """What the user gets."""
    source_maps: Tensor | None = None
    """As in `CoarseFill`; None if nothing was synthesized."""


@dataclass(frozen=True)
class TileStages:
    """A model with the settings of one restoration."""

    model: Inpainter
    runtime: Runtime
    sampling: Sampling
    candidate_count: int = 1

    @property
    def is_textured(self) -> bool:
        """Whether texture is added to a smooth estimate. Without it, fidelity outranks speed."""
        return self.model.smooth_estimate and bool(self.sampling.texture)

    def _prepare_scenes(self, batch: TileBatch) -> tuple[list[Scene], list[Scene], Tensor | None]:
        """Returns for each output image its scene and the model's input; then any contours."""
        scene, count = batch.scene, self.candidate_count + (self.candidate_count > 1)
        guides = {name: guide for name, guide in scene.guides.items() if name in self.model.guides}
        images, model_mask, contours = [scene.picture] * count, scene.mask, None
        if self.model.smooth_estimate:
            images, model_mask, contours = prefill_holes(batch, count, self.model.guides)
        elif batch.coarse is not None:
            images = [scene.picture.lerp(x, batch.coarse.weight) for x in batch.coarse.images]
        scenes = [replace(scene, picture=image) for image in images]
        return scenes, [Scene(image, model_mask, guides) for image in images], contours

    def _estimate(self, batch: TileBatch, scene: Scene, index: int) -> Tensor:
        if batch.coarse is not None and not (scene.mask * batch.requested).any():
            return scene.picture
        sampling = self.sampling
        if self.model.smooth_estimate:
            sampling = replace(sampling, texture=self.model.defaults.texture and 0.0)
        aligned = [name for name in scene.guides if batch.guide_kinds[name].aligned]
        with self.runtime.autocast():
            estimate = generate_candidate(self.model, scene, batch.noise, sampling, index, aligned)
        if not self.model.smooth_estimate:
            return estimate
        limited = scene.paste(limit_gamut(estimate, scene.picture))
        for name in (name for name in scene.guides if batch.guide_kinds[name].adds_colors):
            limited = torch.where(scene.rows_with(name)[:, None, None, None], estimate, limited)
        return limited

    def _apply_guides(
        self, batch: TileBatch, scene: Scene, estimate: Tensor, contours: Tensor | None
    ) -> Correction:
        zeros = torch.zeros_like(scene.mask)
        guided = Correction(estimate, zeros if contours is None else 0.8 * contours)
        if not self.model.smooth_estimate:
            return guided
        names = [name for name in scene.guides if batch.guide_kinds[name].aligned]
        for name in sorted(names, key=lambda name: batch.guide_kinds[name].correction_order):
            sample = CalibrationSample(scene.picture, scene.mask, batch.guide_values[name])
            if batch.coarse is not None:
                mosaic = batch.coarse.mosaic
                sample = CalibrationSample(mosaic.image, mosaic.mask, mosaic.guide_values[name])
            context = CorrectionContext(
                scene,
                batch.guide_values[name],
                zeros if batch.coarse is None else batch.coarse.weight,
                guided.structure_weight,
                sample,
                batch.scale,
                name in self.model.guides,
            )
            correction = batch.guide_kinds[name].correct(guided.image, context)
            guided = guided.merge(replace(correction, image=scene.paste(correction.image)))
        return replace(guided, image=guided.image.clamp(0, 1))

    def _add_texture(
        self, batch: TileBatch, guided: Sequence[Correction], first_index: int = 0
    ) -> TileFills:
        """The returned `images` are those from `first_index` on."""
        estimates = [each.image for each in guided]
        if not (self.sampling.texture and self.model.smooth_estimate):
            return TileFills(estimates, estimates[first_index:])
        images, source_maps = [], []
        for index, each in enumerate(guided[first_index:], first_index):
            textured, source_map = add_texture(self.model, self.runtime, batch, each, index)
            blended = each.image.lerp(textured, self.sampling.texture)
            images.append(batch.scene.paste(blended).clamp(0, 1))
            source_maps += [] if source_map is None else [source_map]
        return TileFills(estimates, images, torch.stack(source_maps, 1) if source_maps else None)

    def _average_estimates(self, estimates: Sequence[Tensor], scenes: Sequence[Scene]) -> Tensor:
        pairs = zip(estimates, scenes, strict=False)
        residuals = torch.stack([estimate - scene.picture for estimate, scene in pairs])
        residual = average_candidates(residuals, not self.model.smooth_estimate)
        return (scenes[-1].picture + residual).clamp(0, 1)

    def run(self, batch: TileBatch) -> TileFills:
        """Inpaints the tiles. Their sides must divide by `get_size_multiple(model)`."""
        count = self.candidate_count
        with torch.autocast(self.runtime.device.type, enabled=False):
            scenes, model_scenes, contours = self._prepare_scenes(batch)
            estimates = [self._estimate(batch, model_scenes[i], i) for i in range(count)]
            if count > 1:
                estimates.append(self._average_estimates(estimates, scenes))
            guided = [
                self._apply_guides(batch, scene, estimate, contours)
                for scene, estimate in zip(scenes, estimates, strict=True)
            ]
            return self._add_texture(batch, guided)

    def run_for_counts(self, batch: TileBatch, counts: Iterable[int]) -> list[TileFills]:
        """Returns what `run` would for each of `counts`, but `images` has only the best estimate.

        Each count is from 2 to `candidate_count`. Every candidate is computed once.
        """
        with torch.autocast(self.runtime.device.type, enabled=False):
            scenes, model_scenes, contours = self._prepare_scenes(batch)
            indices, fills = range(self.candidate_count), []
            estimates = [self._estimate(batch, model_scenes[i], i) for i in indices]
            guided = [self._apply_guides(batch, scenes[i], estimates[i], contours) for i in indices]
            for count in counts:
                average = self._average_estimates(estimates[:count], scenes)
                best = self._apply_guides(batch, scenes[-1], average, contours)
                fills.append(self._add_texture(batch, [*guided[:count], best], count))
            return fills


def get_size_multiple(model: Inpainter) -> int:
    """Returns the number that a tile's sides must divide by."""
    return math.lcm(model.multiple, SIZE_MULTIPLE if model.smooth_estimate else 1)


def get_default_sampling(model: Inpainter) -> Sampling:
    """Returns the model's defaults, with `texture` if the engine synthesizes it."""
    return model.defaults.over(Sampling(texture=1.0 if model.smooth_estimate else None))
