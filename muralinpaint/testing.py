"""Checks that a component satisfies its contract. Each raises `ContractError`, or returns None.

A `spec` is a component's name, a dict with `name` and its options, or an instance.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from muralinpaint.conditioners.base import Conditioner
from muralinpaint.demo.ornament import draw_ornament
from muralinpaint.diffusion.noise import Noise
from muralinpaint.features.smooth_fill import make_erased_scene
from muralinpaint.guides.base import Example, Target
from muralinpaint.io.rasters import LazyRaster, to_array
from muralinpaint.io.tensors import to_batch_tensor, to_uint8_array
from muralinpaint.models.dcadif import DCADif
from muralinpaint.pipelines.api import Model, resolve_pipeline
from muralinpaint.registry import Spec, build
from muralinpaint.runtime.global_state import fork_rng
from muralinpaint.scene import Guide, Overview, Scene, TextGuide


class ContractError(AssertionError):
    """A component violates its contract. The message states the rule."""


def _require(condition: Any, rule: str) -> None:
    if not condition:
        raise ContractError(f"Contract violated: {rule}.")


def _is_close(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, 1e-3, 1e-4)


@contextmanager
def _forbid_global_randomness(subject: str) -> Iterator[None]:
    def get_state() -> tuple[bytes, str]:
        return torch.get_rng_state().numpy().tobytes(), repr(np.random.get_state())

    before = get_state()
    yield
    _require(get_state() == before, f"{subject} must not draw from a global random generator")


def _make_example(height: int, width: int, seed: int) -> Example:
    mural = to_batch_tensor(np.roll(draw_ornament(256), 40 * seed, (0, 1)))
    mask = torch.zeros(1, 1, height, width)
    mask[..., height // 4 : height * 3 // 4, width // 4 + seed : width * 3 // 4] = 1
    truth = mural[..., :height, :width].contiguous()
    return Example(truth, mask, lambda: truth.flip(-1), np.random.default_rng(seed))


def _make_scene(height: int, width: int, guides: tuple[str, ...] = ()) -> tuple[Scene, Tensor]:
    """Returns a batch of two and its ground truth. Only the first sample has the guides."""
    first, second = (_make_example(height, width, seed) for seed in (0, 1))
    guide_batches: dict[str, Guide] = {}
    for name in guides:
        kind = build("guides", name)
        if kind.is_text:
            guide_batches[name] = TextGuide.from_texts([kind.simulate(first), ""])
            continue
        guide = kind.guide(kind.simulate(first))
        guide_batches[name] = Guide(*(torch.cat([x, 0 * x]) for x in (guide.values, guide.valid)))
    truth = torch.cat([first.truth, second.truth])
    return make_erased_scene(truth, torch.cat([first.mask, second.mask]), guide_batches), truth


def check_guide(name: str, source: Any = None) -> None:
    """Checks that a guide kind simulates deterministically, and reads to the same format.

    Args:
        name: The guide kind's registered name.
        source: An input for `read`, with an aspect ratio of 4:3. Default: its oracle's output.

    Raises:
        ContractError: A rule is violated.
    """
    kind = build("guides", name)
    with _forbid_global_randomness("simulate"):
        values, repeated = (kind.simulate(_make_example(64, 96, 0)) for _ in range(2))
    if kind.is_text:
        _require(
            isinstance(values, str) and values == repeated, "simulate returns a repeatable text"
        )
        text = kind.read(
            values if source is None else source, Target((64, 96), lambda: None, [], {})
        )
        _require(isinstance(text, str), "read returns a text")
        return
    _require(values.ndim == 4 and len(values) == 1, "simulate gives (1, channels, rows, columns)")
    _require(values.dtype == torch.float32, "simulate gives float32")
    _require(values.min() >= 0 and values.max() <= 1, "simulated values lie in [0, 1]")
    _require(torch.equal(values, repeated), "simulate depends only on its example")
    _require(
        not kind.aligned or values.shape[2:] == (64, 96), "an aligned guide has its crop's size"
    )
    guide = kind.guide(values)
    _require(guide.valid.shape == (1, 1, *guide.values.shape[2:]), "validity has one channel")
    example = _make_example(192, 256, 0)
    truth = to_uint8_array(example.truth[0])
    source = kind.oracle(truth, example.mask[0, 0].numpy() > 0) if source is None else source
    if source is None:
        return
    overview = Overview(make_erased_scene(example.truth, example.mask), np.eye(3), (192, 256))
    raster = kind.read(source, Target((192, 256), lambda: overview, [], {}))
    _require(
        isinstance(raster, np.ndarray | LazyRaster) and len(raster.shape) == 3,
        "read gives (rows, columns, channels)",
    )
    assert raster is not None
    raster = to_array(raster)
    _require(raster.shape[2] == values.shape[1], "read and simulate give the same channels")
    _require(not kind.aligned or raster.shape[:2] == (192, 256), "read gives the target's size")
    _require(
        to_batch_tensor(raster).min() >= 0 and to_batch_tensor(raster).max() <= 1,
        "read gives uint8 or [0, 1]",
    )


def _compute_maps(conditioner: Any, scene: Scene) -> dict[str, Tensor]:
    maps = conditioner(scene)
    _require(isinstance(maps, dict), "a conditioner returns a dict of maps")
    for features in maps.values():
        expected_shape = (len(scene.mask), conditioner.channels)
        _require(
            features.ndim == 4 and features.shape[:2] == expected_shape,
            "a map is (batch, channels, rows, columns)",
        )
        _require(features.isfinite().all(), "maps are finite, with and without guides")
    return maps


def _perturb_weights(module: nn.Module) -> nn.Module:
    """Returns a copy with no weight at zero, as after training."""
    module = copy.deepcopy(module)
    with torch.no_grad():
        for weight in module.parameters():
            weight.add_(0.05 * torch.randn_like(weight))
    return module.eval()


def check_conditioner(spec: Spec | Conditioner) -> None:
    """Checks that a conditioner is trainable, uses its guides, and keeps samples independent."""
    with fork_rng():
        conditioner: Any = _perturb_weights(build("conditioners", spec))
        model = DCADif({"widths": [8] * 4, "blocks": [1] * 4}, [spec]).eval()
    for name in conditioner.guides:
        check_guide(name)
    size = -(-48 // model.multiple) * model.multiple
    scene, truth = _make_scene(size, size + model.multiple, tuple(conditioner.guides))
    original = scene.map(torch.clone)
    with torch.no_grad():
        with _forbid_global_randomness("a conditioner in eval mode"):
            batched = _compute_maps(conditioner, scene)
            unguided = _compute_maps(conditioner, replace(scene, guides={}))
        pairs = [(scene.picture, original.picture), (scene.mask, original.mask)]
        pairs += [(scene.guides[k].values, guide.values) for k, guide in original.guides.items()]
        _require(
            all(torch.equal(*pair) for pair in pairs), "a conditioner does not modify its scene"
        )
        single = [_compute_maps(conditioner, scene.map(itemgetter([i]))) for i in (0, 1)]
        for name, features in batched.items():
            zeros = torch.zeros_like(features)
            for index in (0, 1):
                expected = single[index].get(name, zeros[:1])
                _require(
                    _is_close(expected[0], features[index]),
                    "a sample's maps do not depend on its batch",
                )
            is_same = _is_close(unguided.get(name, zeros)[1], features[1])
            _require(is_same, "a guide that is valid nowhere acts as a missing one")
        for name in conditioner.guides:
            without_guide = _compute_maps(
                conditioner,
                replace(scene, guides={k: g for k, g in scene.guides.items() if k != name}),
            )
            has_effect = any(
                k not in without_guide or not torch.equal(without_guide[k], v)
                for k, v in batched.items()
            )
            _require(has_effect, f"the guide {name!r} changes the maps")
    with fork_rng():
        model = _perturb_weights(model)  # type: ignore[assignment]
    with torch.autocast("cpu", torch.bfloat16):
        step = model(scene, truth, Noise.from_seeds([0, 1], [(0, 0)] * 2), torch.tensor([999, 500]))
    step.clean_estimate.square().mean().backward()
    gradients = [w.grad for w in model.conditioners.parameters() if w.requires_grad]
    _require(
        not gradients or any(g is not None and g.any() for g in gradients), "gradients reach it"
    )


def check_loss(spec: Spec | Callable[..., Tensor]) -> None:
    """Checks that a loss is per sample, differentiable, and lower for a perfect estimate."""
    with fork_rng():
        loss, model = build("losses", spec), DCADif({"widths": [8, 8], "blocks": [1, 1]}, [])
    scene, truth = _make_scene(64, 64, ("reference",))
    step = model(scene, truth, Noise.from_seeds([0, 1], [(0, 0)] * 2), torch.tensor([200, 500]))
    with _forbid_global_randomness("a loss"):
        values = loss(step)
    _require(
        values.shape == (2,) and values.isfinite().all(), "a loss is one finite value per sample"
    )
    _require(values.requires_grad, "a loss is differentiable")
    _require(
        _is_close(loss(step.select(torch.tensor([True, False]))), values[:1]),
        "a sample's loss does not depend on its batch",
    )
    perfect = loss(step.ignoring(torch.ones_like(scene.mask)))
    _require(perfect.sum() < values.sum(), "a perfect estimate has the lower loss")


def check_mask_simulator(spec: Spec | Callable[..., np.ndarray]) -> None:
    """Checks that a simulator draws boolean masks of the requested size, only from its `rng`."""
    simulate = build("masks", spec)
    with _forbid_global_randomness("a simulator"):
        masks = [simulate((96, 128), 0.2, np.random.default_rng(seed)) for seed in (0, *range(8))]
    _require(
        all(m.dtype == bool and m.shape == (96, 128) for m in masks),
        "a mask is boolean, of the requested size",
    )
    _require(np.array_equal(masks[0], masks[1]), "the same generator gives the same mask")
    _require(not np.array_equal(masks[1], masks[2]), "another generator gives another mask")
    _require(0.1 < np.mean(masks) < 0.35, "masks cover about the requested fraction")


def check_fusion(spec: Spec | nn.Module) -> None:
    """Checks that a fusion schedule maps noise levels to named weights of the same shape."""
    levels = torch.linspace(0, 1, 5)
    weights = build("fusion", spec)(levels)
    _require(isinstance(weights, dict), "a schedule returns a dict of weights")
    for weight in weights.values():
        _require(
            weight.shape == levels.shape and weight.isfinite().all(),
            "a weight is one finite value per noise level",
        )


def check_encoder(spec: Spec | nn.Module) -> None:
    """Checks that an encoder maps non-square RGB to `channels` maps, independently per sample."""
    with fork_rng():
        encoder: Any = _perturb_weights(build("encoders", spec))
    images = _make_scene(64, 96)[1]
    with torch.no_grad(), _forbid_global_randomness("an encoder in eval mode"):
        features, single = encoder(images), encoder(images[:1])
    _require(
        features.ndim == 4 and features.shape[:2] == (2, encoder.channels),
        "features are (batch, channels, rows, columns)",
    )
    _require(_is_close(single, features[:1]), "a sample's features do not depend on its batch")


def check_model(model: Model) -> None:
    """Checks that a trained model restores an odd-sized image, with no global randomness."""
    pipeline, image = resolve_pipeline(model), draw_ornament(256)[:75, :101]
    mask = np.zeros(image.shape[:2], bool)
    mask[20:40, 30:60] = mask[60] = True
    with _forbid_global_randomness("a model"):
        first, repeated = (pipeline(image, mask).image for _ in range(2))
    _require(np.array_equal(first, repeated), "the same seed gives a bit-exact result")
