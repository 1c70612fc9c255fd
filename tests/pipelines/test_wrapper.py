"""External models, run through `wrap`."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import make_mural

import muralinpaint as mi


def fill_with_median(tile, mask, offset=0):
    return np.where(mask[..., None], tile // 2 + np.median(tile[~mask]) // 2 + offset, 0)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        Image.fromarray,
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.uint16) * 257,
        lambda x: x / 255,
        lambda x: x.astype(np.float32),
        lambda x: torch.from_numpy(x / 255).permute(2, 0, 1)[None],
    ],
)
def test_every_supported_return_type_gives_the_same_result(image, mask, convert):
    result = mi.wrap(lambda tile, hole: convert(255 - tile))(image, mask).image
    expected = mi.wrap(lambda tile, hole: tile)(image, mask).image
    assert np.array_equal(result[mask], 255 - expected[mask])
    assert np.array_equal(result[~mask], image[~mask])


def test_a_function_gets_tiles_without_the_damage_and_its_settings():
    image, mask, tiles = make_mural(90, 900).astype(np.uint16) * 257, np.zeros((90, 900), bool), []
    mask[30:50, 30:50] = mask[30:50, 800:830] = True

    def spy(tile, hole, offset):
        tiles.append(tile.copy())
        return fill_with_median(tile, hole, offset)

    wrapped = mi.wrap(spy, multiple=32, offset=3)
    assert wrapped.config == {"offset": 3}
    first = wrapped(image, mask)
    image[mask] = 65535
    assert np.array_equal(mi.restore(image, mask, wrapped).image, first.image)
    assert (first.image.dtype, first.record["model"], len(tiles)) == (np.uint16, "spy", 4)
    assert np.array_equal(tiles[0], tiles[2])
    assert all(tile.shape[0] % 32 == tile.shape[1] % 32 == 0 for tile in tiles)


def test_a_functions_randomness_follows_the_seed(image, mask):
    noisy, before = mi.wrap(lambda tile, _: torch.rand(3, *tile.shape[:2])), torch.get_rng_state()
    first, repeated, other = (noisy(image, mask, seed=seed).image for seed in (1, 1, 2))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("inpaint", "options", "cause"),
    [
        (lambda tile, _: tile[1:], {}, "returned"),
        (lambda tile, _: tile * np.nan, {}, "NaN"),
        (lambda tile, _: tile * 0, {}, "blank"),
        (lambda tile, _: None, {}, "NoneType"),
        (fill_with_median, {"steps": 2}, "does not support"),
        (fill_with_median, {"prompt": "red"}, "fedr-small"),
    ],
)
def test_an_invalid_output_or_unsupported_option_is_an_error(image, mask, inpaint, options, cause):
    with pytest.raises(mi.MuralError, match=cause):
        mi.wrap(inpaint)(image, mask, **options)


@pytest.fixture(scope="module")
def diffusers_pipeline(stable_diffusion_directory):
    from diffusers import StableDiffusionInpaintPipeline

    pipeline = StableDiffusionInpaintPipeline.from_pretrained(stable_diffusion_directory)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def test_a_diffusers_pipeline_becomes_a_zoo_model(diffusers_pipeline, image, mask, tmp_path):
    mi.register("models", "diffusers_pipeline")(mi.wrap(diffusers_pipeline, num_inference_steps=2))
    first = mi.restore(image, mask, "diffusers_pipeline")
    assert tuple(map(first.record["settings"].get, ("steps", "guidance"))) == (2, 7.5)
    assert np.array_equal(first.image[~mask], image[~mask])
    assert np.array_equal(
        first.image, mi.restore(image * ~mask[..., None], mask, "diffusers_pipeline").image
    )
    for options in ({"prompt": "red"}, {"steps": 1}, {"seed": 1}):
        assert not np.array_equal(
            first.image, mi.restore(image, mask, "diffusers_pipeline", **options).image
        )
    with pytest.raises(mi.OutputError, match="its own library"):
        mi.load("diffusers_pipeline").save_pretrained(tmp_path)
    with pytest.raises(mi.ConfigError, match="no argument 'strenght'"):
        mi.wrap(diffusers_pipeline, strenght=1)
    with pytest.raises(mi.ConfigError, match="for each tile"):
        mi.wrap(diffusers_pipeline, height=512)


def test_a_tile_that_the_safety_checker_blanked_is_an_error(
    diffusers_pipeline, image, mask, monkeypatch
):
    monkeypatch.setattr(
        diffusers_pipeline, "run_safety_checker", lambda image, *_: (0 * image, [True])
    )
    with pytest.raises(mi.ModelError, match="safety checker"):
        mi.wrap(diffusers_pipeline)(image // 30, mask, steps=1)


def test_a_pipeline_that_does_not_inpaint_is_rejected(diffusers_pipeline):
    from diffusers import StableDiffusionPipeline

    with pytest.raises(mi.ConfigError, match="expected an inpainting pipeline"):
        mi.wrap(
            StableDiffusionPipeline(**diffusers_pipeline.components, requires_safety_checker=False)
        )
