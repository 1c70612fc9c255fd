"""Training samples. Each depends only on the seed and its index, in any process."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from muralinpaint.config import PositiveFloat, validate_and_call
from muralinpaint.damage.base import SimulatorMixture, sample_log_uniform
from muralinpaint.diffusion.noise import Noise
from muralinpaint.errors import ConfigError
from muralinpaint.features.filters import compute_weighted_mean, gaussian_blur
from muralinpaint.features.pigments import PIGMENTS
from muralinpaint.features.smooth_fill import make_erased_scene
from muralinpaint.guides.base import Example, GuideKind
from muralinpaint.registry import build
from muralinpaint.scene import Guide, Scene, TextGuide, scatter_to_batch
from muralinpaint.training.data.crops import Crop, choose_crop, sample_color_transform
from muralinpaint.training.data.images import ImageSampler
from muralinpaint.training.recipe import DataConfig


def _get_weight(weight: PositiveFloat = 1) -> float:
    return weight


def build_simulator_mixture(
    specs: Sequence[Mapping[str, Any]], image_directory: Path
) -> SimulatorMixture:
    """Builds a recipe's `masks`. A simulator's `folder` is relative to `image_directory`."""
    simulators, weights = [], []
    for spec in map(dict, specs):
        weights.append(validate_and_call(_get_weight, {"weight": spec.pop("weight", 1)}, "mask"))
        if isinstance(spec.get("folder"), str):
            spec["folder"] = image_directory / spec["folder"]
        simulators.append(build("masks", spec, ["weight"]))
    return SimulatorMixture(simulators, weights)


def _repaint_hole(truth: Tensor, mask: Tensor, rng: np.random.Generator) -> Tensor:
    """Recolors the hole's interior with a random pigment, which only a guide can predict."""
    _, rgb = list(PIGMENTS.values())[rng.integers(len(PIGMENTS))]
    depth = mask * gaussian_blur(mask, 3.0) ** 2
    mean = compute_weighted_mean(truth, mask)
    repainted = torch.tensor(rgb)[:, None, None] / 255 + (truth - mean) / 2
    return truth.lerp(repainted.clamp(0, 1), depth)


@dataclass(frozen=True)
class Batch:
    """Damaged crops with their ground truth."""

    indices: Sequence[int]
    scene: Scene
    truth: Tensor
    unknown: Tensor
    """1 on real damage, which is part of the scene's hole; `truth` is a smooth fill there."""
    noise: Noise
    uniform_samples: Tensor
    """(batch, 2) in [0, 1). They determine each sample's noise level."""
    guide_values: Mapping[str, Tensor]
    """Each guide of the scene before `GuideKind.guide`."""


class _RawBatch(NamedTuple):
    """A batch as a worker returns it: on the CPU, and with its holes not yet erased."""

    indices: list[int]
    seeds: list[int]
    uniform_samples: Tensor
    truth: Tensor
    mask: Tensor
    unknown: Tensor
    guides: dict[str, list[Tensor]]
    """For each guide, a boolean mask of the samples that have it, and their values."""
    texts: dict[str, list[str]]
    """Each text guide's text for every sample; empty where it has none."""

    def roll_masks(self, shift: int) -> _RawBatch:
        """Returns the same crops, each with another sample's mask; for `shift` 0, this batch."""
        if not shift:
            return self
        mask, seeds = (
            self.mask.roll(shift, 0).mT.contiguous(),
            [seed + shift for seed in self.seeds],
        )
        indices = [index + shift for index in self.indices]  # so `every` selects other crops
        return self._replace(indices=indices, seeds=seeds, mask=mask)


class CropDataset(Dataset[_RawBatch]):
    """An infinite dataset of damaged crops. `guides` gives the probability of each guide."""

    def __init__(
        self,
        image_sampler: ImageSampler,
        simulator: SimulatorMixture,
        data: DataConfig,
        guides: Mapping[str, float],
        seed: int,
    ) -> None:
        self.image_sampler, self.simulator, self.data = image_sampler, simulator, data
        if data.reuse > 1 and (data.repaint or guides.get("prompt")):
            raise ConfigError(
                f"data.reuse={data.reuse} cannot be combined with prompts or data.repaint."
            )
        self.seed, self.guide_probabilities = seed, guides
        self.kinds: dict[str, GuideKind] = {name: build("guides", name) for name in guides}

    def _sample_example(self, rng: np.random.Generator) -> tuple[Example, Tensor]:
        """Returns a crop with simulated damage, and the mask of its real damage."""
        data, crop_size = self.data, self.data.crop
        image = self.image_sampler.sample_image(rng)
        zoom = sample_log_uniform(rng, data.zoom)
        angle = rng.uniform(0, 90) if data.turn and rng.random() < 0.3 else 0
        color_transform = (
            sample_color_transform(rng) if data.recolour else np.eye(3, dtype=np.float32)
        )
        quarter_turns, mirror = int(rng.integers(4)) if data.turn else 0, rng.choice((-1, 1))

        def extract(crop: Crop, array: np.ndarray, smooth: bool = False) -> Tensor:
            rotated = np.rot90(crop.apply(array, smooth), quarter_turns)[:, ::mirror]
            return torch.from_numpy(np.atleast_3d(rotated).copy()).permute(2, 0, 1)[None]

        def extract_rgb(crop: Crop | None = None) -> Tensor:
            pixels = extract(crop or choose_crop(image, crop_size, zoom, angle, rng), image.pixels)
            recolored = pixels.movedim(1, -1) @ torch.from_numpy(color_transform)
            return recolored.clamp(0, 1).movedim(-1, 1).contiguous()

        min_coverage, max_coverage = sorted(data.coverage)
        hole = self.simulator((crop_size, crop_size), rng.uniform(min_coverage, max_coverage), rng)
        if not hole.any() or hole.all():
            hole[crop_size // 2] = ~hole[crop_size // 2]
        mask = torch.from_numpy(hole)[None, None].float()
        crop, unknown = choose_crop(image, crop_size, zoom, angle, rng), torch.zeros_like(mask)
        if image.unknown is not None:
            unknown = (extract(crop, image.unknown, smooth=True) > 0).float()
        user_guides: dict[str, Any] = {"prompt": image.caption} if image.caption else {}
        if image.line_map is not None:
            line_map = extract(crop, image.line_map, smooth=True)
            user_guides |= {"lines": line_map} if line_map.any() else {}
        truth = extract_rgb(crop)
        if data.repaint and not user_guides and rng.random() < data.repaint:
            truth = _repaint_hole(truth, mask, rng)
        return Example(truth, mask, extract_rgb, rng, user_guides), unknown

    def __getitem__(self, indices: Sequence[int]) -> _RawBatch:
        rngs = [np.random.default_rng([index, self.seed]) for index in indices]
        seeds = [int(rng.integers(2**62)) for rng in rngs]
        uniform_samples = torch.from_numpy(np.stack([rng.random(2, np.float32) for rng in rngs]))
        examples, unknowns = zip(*(self._sample_example(rng) for rng in rngs), strict=True)
        guides, texts = {}, {}
        for name, kind in self.kinds.items():
            sample_mask = [
                example.rng.random() < self.guide_probabilities[name] for example in examples
            ]
            simulated: list[Any] = [kind.simulate(each) for each in compress(examples, sample_mask)]
            if simulated and kind.is_text:
                texts[name] = [
                    simulated.pop(0) if is_selected else "" for is_selected in sample_mask
                ]
            elif simulated:
                guides[name] = [torch.tensor(sample_mask), torch.cat(simulated)]
        truth, mask = torch.cat([e.truth for e in examples]), torch.cat([e.mask for e in examples])
        return _RawBatch(
            list(indices),
            seeds,
            uniform_samples,
            truth,
            mask > 0,
            torch.cat(unknowns) > 0,
            guides,
            texts,
        )

    def _to_batch(self, raw: _RawBatch, device: torch.device) -> Batch:
        guides: dict[str, Guide] = {
            k: TextGuide.from_texts(v, device) for k, v in raw.texts.items()
        }
        guide_values = {}
        for name, tensors in raw.guides.items():
            sample_mask, values = (tensor.to(device, non_blocking=True) for tensor in tensors)
            guide = self.kinds[name].guide(values)
            guide_values[name] = scatter_to_batch(values, sample_mask)
            guides[name] = Guide(
                scatter_to_batch(guide.values, sample_mask),
                scatter_to_batch(guide.valid, sample_mask),
            )
        truth, unknown = raw.truth.to(device, non_blocking=True), raw.unknown.to(device)
        scene = make_erased_scene(truth, raw.mask.to(device) | unknown, guides)
        noise = Noise(Noise.from_seeds(raw.seeds).keys.to(device))
        uniform_samples = raw.uniform_samples.to(device)
        return Batch(
            raw.indices, scene, truth, unknown.float(), noise, uniform_samples, guide_values
        )

    def make_batch(self, indices: Sequence[int], device: torch.device) -> Batch:
        """Returns the samples with these indices."""
        return self._to_batch(self[indices], device)

    def iter_batches(
        self, indices: Iterator[Sequence[int]], device: torch.device, workers: int
    ) -> Iterator[Batch]:
        """Yields `data.reuse` batches for each sequence of indices. Any `workers` prefetch."""
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=indices,
            num_workers=workers,
            # Forked workers share the images, and any plugins that a notebook registered.
            multiprocessing_context="fork" if workers else None,
            pin_memory=bool(workers) and device.type == "cuda",
            generator=torch.Generator(),  # or it would advance the global generator
        )
        shifts = range(self.data.reuse)
        return (self._to_batch(raw.roll_masks(shift), device) for raw in loader for shift in shifts)
