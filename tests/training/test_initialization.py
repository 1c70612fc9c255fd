from dataclasses import replace

import pytest
import torch
from support import TINY_CONFIG, make_recipe

import muralinpaint as mi
from muralinpaint.training.initialization import build_initial_model
from muralinpaint.training.recipe import read_recipe


def test_without_blocks_renumbers_the_later_blocks():
    def make_config(blocks):
        return {"unet": {"widths": [8, 16], "blocks": blocks, "embedding": 8}}

    source = mi.DCADifPipeline(**{**TINY_CONFIG, **make_config([1, 3])})
    source.manifest = replace(source.manifest, runs=({"images": 1},))
    recipe = make_recipe(
        model=make_config([1, 1]), without_blocks=["unet.middle.0", "unet.middle.1"]
    )
    (block,) = build_initial_model(read_recipe(recipe), source).model.unet.middle
    assert len(source.model.unet.middle) == 3
    assert torch.equal(block.first.weight, source.model.unet.middle[2].first.weight)
    for blocks, message in [
        (["unet.middle.0"], "leaves 2 in"),
        (["unet.encoder.0"], "'without_blocks' entry"),
    ]:
        with pytest.raises(mi.ConfigError, match=message):
            build_initial_model(read_recipe({**recipe, "without_blocks": blocks}), source)
