"""A pipeline can be called and configured as a diffusers pipeline is."""

import copy
import inspect
import json

import diffusers
import numpy as np
import pytest
import torch
from PIL import Image
from support import make_mural

import muralinpaint as mi
from muralinpaint.nn import UNet

FAST = {"texture": 0, "precision": "float32"}


@pytest.fixture
def pipe(tiny_pipeline):
    return mi.load(tiny_pipeline.origin)


def make_generator(seed):
    return torch.Generator().manual_seed(seed)


def to_tensor(image):
    return torch.from_numpy(image).permute(2, 0, 1) / 255


def test_diffusers_names_equal_the_options(tiny_fedr_pipeline, image, mask):
    output = tiny_fedr_pipeline(
        prompt="red",
        image=Image.fromarray(image),
        mask_image=Image.fromarray(mask),
        num_inference_steps=3,
        guidance_scale=2.5,
        generator=make_generator(5),
    )
    settings = output.record["settings"]
    assert (settings["steps"], settings["guidance"]) == (3, 2.5)
    expected = tiny_fedr_pipeline(
        image, mask, prompt="red", steps=3, guidance=2.5, seed=settings["seed"]
    )
    assert [each.mode for each in output.images] == ["RGB"]
    assert np.array_equal(output.images[0], expected.image)


def test_a_generator_advances_and_repeats(stub_pipeline, image, mask):
    def draw_seeds(generator):
        output = stub_pipeline([image, image], mask, generator=generator)
        return [result.record["settings"]["seed"] for result in output.results]

    seeds = draw_seeds(make_generator(1))
    assert seeds[0] != seeds[1]
    assert draw_seeds(make_generator(1)) == seeds
    assert draw_seeds([make_generator(2), make_generator(1)])[1] == seeds[0]


@pytest.mark.parametrize("layout", ["lists", "tensors", "3-D mask", "list and 3-D mask", "arrays"])
def test_a_batch_gives_each_images_own_result(stub_pipeline, mask, layout):
    images = [make_mural(72, 88, seed) for seed in range(3)]
    masks = [np.roll(mask, 9 * index, 0) for index in range(3)]
    image_batch, mask_batch = torch.stack([*map(to_tensor, images)]), torch.tensor(np.stack(masks))
    output = stub_pipeline(
        *{
            "lists": (images, masks),
            "tensors": (image_batch, mask_batch[:, None].float()),
            "3-D mask": (2 * image_batch - 1, mask_batch),
            "list and 3-D mask": (images, mask_batch),
            "arrays": (np.stack(images), np.stack(masks)),
        }[layout]
    )
    for index, (actual, result) in enumerate(zip(output.images, output.results, strict=True)):
        expected = stub_pipeline(images[index], masks[index]).image
        assert np.array_equal(result.mask, masks[index])
        assert np.abs(np.asarray(actual, int) - expected).max() <= 1
    assert len(output.images) == 3


def test_a_list_of_guides_gives_one_image_each(tiny_fedr_pipeline, image, mask):
    output = tiny_fedr_pipeline(image, mask, prompt=["red", "blue"])
    assert [r.record["inputs"]["prompt"]["value"] for r in output.results] == ["red", "blue"]


def test_num_images_per_prompt_returns_the_candidates(pipe, image, mask):
    images = pipe(image, mask, num_images_per_prompt=2, **FAST).images
    candidates = pipe(image, mask, samples=2, **FAST).candidates
    assert np.array_equal(images, [candidate.image for candidate in candidates])


@pytest.mark.parametrize(
    ("convert", "mode"),
    [
        (lambda image: image[..., 0], "L"),
        (lambda image: np.dstack([image, np.full(image.shape[:2], 200, np.uint8)]), "RGBA"),
        (lambda image: image.astype(np.uint16) * 257, "RGB"),
    ],
)
def test_images_are_8_bit_with_the_intact_pixels(stub_pipeline, image, mask, convert, mode):
    (actual,) = stub_pipeline(convert(image), mask).images
    expected = image if mode == "RGB" else convert(image)
    assert actual.mode == mode
    assert np.array_equal(np.asarray(actual)[~mask], expected[~mask])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mask_image": np.eye(3)}, "`mask_image` and `mask`"),
        ({"mask": None}, "mask is missing"),
        ({"steps": 2, "num_inference_steps": 2}, "pass only one"),
        ({"seed": 1, "generator": make_generator(0)}, "`generator` and `seed`"),
        ({"generator": 3}, "use `seed`"),
        ({"guidance_scale": 3.0}, "does not support the option 'guidance'"),
        ({"num_inference_step": 2}, "did you mean 'num_inference_steps'"),
        ({"sampels": 2}, "did you mean 'samples'"),
        ({"strength": 0.5}, "Unknown pipeline option 'strength'"),
        ({"num_inference_steps": 0}, "greater than or equal to 1, got 0"),
        ({"mask": [np.eye(3)] * 2, "generator": [make_generator(0)] * 3}, "lengths"),
        ({"mask": []}, "lengths"),
        ({"num_images_per_prompt": 2, "candidate": 1}, "selects among"),
        ({"callback_on_step_end": 3}, "expected a function"),
        ({"callback_on_step_end": lambda *_: {"prompt_embeds": 0}}, "only key is 'latents'"),
        ({"callback_on_step_end": lambda *_: {"latents": torch.ones(1)}}, "of shape"),
        ({"callback_on_step_end": lambda pipe, *_: setattr(pipe, "_interrupt", True)}, "cancel"),
    ],
)
def test_an_unusable_argument_is_an_error(pipe, image, mask, arguments, message):
    with pytest.raises(mi.MuralError, match=message):
        pipe(**{"image": image, "mask": mask, **arguments})


def test_the_callback_sees_each_step_and_can_replace_the_latents(pipe, image, mask):
    calls = []

    def record_step(pipeline, step, timestep, tensors):
        calls.append((pipeline, step, int(timestep), tensors["latents"].shape[:2]))
        return tensors

    def shift_latents(pipeline, step, timestep, tensors):
        return {"latents": tensors["latents"] + 0.2}

    plain, observed, shifted = (
        pipe(image, mask, steps=4, callback_on_step_end=callback, **FAST)
        for callback in (None, record_step, shift_latents)
    )
    assert calls == [(pipe, step, 999 - 250 * step, (1, 3)) for step in range(4)]
    assert observed.record == plain.record
    assert (shifted.image[mask].mean() - plain.image[mask].mean()) > 3
    assert shifted.record["latents_changed_by_callback"]


def test_a_model_without_a_sampling_loop_rejects_its_features(image, mask):
    pipe = mi.load("biharmonic")
    assert pipe.scheduler is None
    with pytest.raises(mi.InputError, match="does not support a scheduler"):
        pipe.scheduler = diffusers.DDIMScheduler()
    with pytest.raises(mi.InputError, match="does not support `callback_on_step_end`"):
        pipe(image, mask, callback_on_step_end=print)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("UniPCMultistepScheduler", {}),
        ("EulerAncestralDiscreteScheduler", {}),
        ("DPMSolverMultistepScheduler", {"use_karras_sigmas": True}),
    ],
)
def test_an_assigned_scheduler_takes_effect_and_replays(
    tiny_fedr_pipeline, input_paths, tmp_path, name, options
):
    pipe = copy.copy(tiny_fedr_pipeline)
    default = pipe(*input_paths, steps=4)
    pipe.scheduler = getattr(diffusers, name).from_config(pipe.scheduler.config, **options)
    result = pipe(*input_paths, steps=4)
    assert not np.array_equal(result.image, default.image)
    result.save(tmp_path / "output.png")
    record_path = tmp_path / "output.png.record.json"
    recorded = json.loads(record_path.read_text())["settings"]["scheduler"]
    assert recorded == ({"name": name, **options} if options else name)
    replayed = mi.replay(record_path, tiny_fedr_pipeline)
    assert (replayed.exact, replayed.differences) == (True, [])
    assert np.array_equal(pipe(*input_paths, steps=4, scheduler="ddim").image, default.image)


def test_a_scheduler_that_is_changed_in_place_takes_effect(pipe, image, mask):
    pipe.scheduler = diffusers.DPMSolverMultistepScheduler.from_config(pipe.scheduler.config)
    assert pipe(image, mask, steps=3, **FAST).record["settings"]["scheduler"] == "dpm++"
    pipe.scheduler.register_to_config(solver_order=3)
    recorded = pipe(image, mask, steps=3, **FAST).record["settings"]["scheduler"]
    assert recorded == {"name": "DPMSolverMultistepScheduler", "solver_order": 3}
    with pytest.raises(mi.InputError, match="no effect on a single step"):
        pipe(image, mask, steps=1)
    assert pipe(image, mask, **FAST).record["settings"]["steps"] == 4


def test_an_unusable_scheduler_is_rejected_on_assignment(pipe):
    class CustomScheduler(diffusers.DDIMScheduler):
        pass

    original, config = pipe.scheduler, pipe.scheduler.config
    for scheduler, message in [
        ("euler", "diffusers' own"),
        (CustomScheduler.from_config(config), "diffusers' own"),
        (diffusers.UniPCMultistepScheduler(), "from_config"),
        (diffusers.DDIMScheduler.from_config(config, prediction_type="sample"), "from_config"),
        (diffusers.FlowMatchEulerDiscreteScheduler(), "noise schedule"),
        (diffusers.DDIMScheduler.from_config(config, clip_sample=True), "cannot sample this model"),
    ]:
        with pytest.raises(mi.ConfigError, match=message):
            pipe.scheduler = scheduler
    assert pipe.scheduler is original


def test_a_directory_is_restored_again_with_another_scheduler(pipe, input_paths, tmp_path):
    def restore_directory():
        report = mi.restore_folder(
            tmp_path / "images", input_paths[1], tmp_path / "output", pipe, steps=2, texture=0
        )
        return report.outcomes[0].status

    (tmp_path / "images").mkdir()
    input_paths[0].copy_into(tmp_path / "images")
    assert restore_directory() == "restored"
    config = pipe.scheduler.config
    assert restore_directory() == "skipped"
    pipe.scheduler = diffusers.EulerDiscreteScheduler.from_config(config)
    assert restore_directory() == "restored"


@pytest.mark.parametrize(
    "load",
    [
        lambda path: mi.DCADifPipeline.from_pretrained(path, torch_dtype=torch.bfloat16),
        lambda path: mi.load(path, dtype=torch.bfloat16),
        lambda path: mi.load(path).to(torch.bfloat16),
        lambda path: mi.load(path).to("cpu", torch.bfloat16),
    ],
)
def test_a_dtype_sets_the_precision(tiny_pipeline, image, mask, load):
    pipe = load(tiny_pipeline.origin)
    actual = pipe(image, mask, texture=0)
    expected = tiny_pipeline(image, mask, texture=0, precision="bfloat16")
    assert (pipe.dtype, actual.record) == (torch.bfloat16, expected.record)
    assert pipe(image, mask, **FAST).record["settings"]["precision"] == "float32"


def test_an_unsupported_dtype_is_an_error(pipe):
    with pytest.raises(mi.InputError, match=r"torch.float64: expected torch.float32 or"):
        pipe.to(torch.float64)
    with pytest.raises(mi.InputError, match=r"expected torch.float32\.$"):
        mi.wrap(lambda image, mask: image).to(torch.float16)


def test_components_config_and_repr(pipe, tiny_fedr_pipeline):
    assert isinstance(pipe.unet, UNet)
    assert pipe.components["unet"] is pipe.unet is pipe.model.unet
    assert pipe.components["scheduler"] is pipe.scheduler
    assert (pipe.config["fusion"], pipe.config["grain"]) == ("taff", {"width": 4})
    assert mi.DCADifPipeline(**pipe.config).model.state_dict().keys() == (
        pipe.model.state_dict().keys()
    )
    assert repr(pipe.to(torch.float16)).splitlines()[:4] == [
        "DCADifPipeline(",
        f"  name={pipe.name!r},",
        "  trained=True,",
        "  precision='float16',",
    ]
    assert isinstance(tiny_fedr_pipeline.unet, diffusers.UNet2DConditionModel)
    assert isinstance(tiny_fedr_pipeline.vae, diffusers.AutoencoderKL)
    assert not hasattr(pipe, "vae")
    with pytest.raises(AttributeError, match="cannot be replaced"):
        tiny_fedr_pipeline.vae = None
    with pytest.raises(TypeError):
        pipe.config["steps"] = 4


def test_restore_shows_its_main_options_and_points_to_them(image, mask):
    parameters = inspect.signature(mi.restore).parameters
    assert {"seed", "steps", "samples", "device", "lines", "prompt"} < parameters.keys()
    with pytest.raises(mi.ConfigError, match="did you mean 'steps'"):
        mi.restore(image, mask, num_inference_steps=4)


def test_each_output_can_have_its_own_generator(stub_pipeline, image, mask):
    def make_generators(count):
        return [torch.Generator().manual_seed(seed) for seed in range(count)]

    output = stub_pipeline(image, mask, num_images_per_prompt=2, generator=make_generators(2))
    expected = [stub_pipeline(image, mask, generator=each) for each in make_generators(2)]
    assert [each.record for each in output.results] == [each.record for each in expected]
    with pytest.raises(mi.InputError, match="`generator` has 3 items"):
        stub_pipeline(image, mask, num_images_per_prompt=2, generator=make_generators(3))


def test_a_stack_of_drawings_is_a_batch(pipe, image, mask):
    drawings = torch.ones(3, *mask.shape)
    for index, drawing in enumerate(drawings):
        drawing[index::12] = 0
    stacked, listed = (pipe([image] * 3, mask, lines=x, **FAST) for x in (drawings, [*drawings]))
    assert stacked.images == listed.images


def test_an_unsupported_argument_is_rejected_with_its_reason(pipe, image, mask):
    with pytest.raises(mi.ConfigError, match="'strength': a hole is always sampled from pure"):
        pipe(image, mask, strength=0.5)


def test_arrays_and_numpy_scalars_are_valid_options(pipe, image, mask):
    points = np.array([[[5, 5], [6, 5]], [[60, 9], [61, 9]], [[9, 60], [10, 60]]], np.float32)
    options = {"reference_points": points, "seed": np.int64(3), **FAST}
    result = pipe(image, mask, reference=make_mural(*mask.shape, 5), **options)
    assert result.record["settings"]["reference_points"] == points.tolist()
    assert result.record["settings"]["seed"] == 3
