"""Models are composed from instances, and reload if the classes are registered."""

import numpy as np
import pytest
import torch
from support import SWIN_CONFIG, TINY_CONFIG, make_random_scene, make_recipe, run_training
from torch import nn
from torch.nn import functional as F

import muralinpaint as mi
from muralinpaint.conditioners import Conditioner, ControlPath, DecoupledConditioner
from muralinpaint.diffusion import Noise, NoiseSchedule, ResidualCodec
from muralinpaint.features import FeatureFusion
from muralinpaint.fusion import ConstantFusion, ConvexFusion
from muralinpaint.models import Sampling
from muralinpaint.nn import ConvSketchEncoder, SwinGSC

UNET = TINY_CONFIG["unet"]


class BlurConditioner(Conditioner):
    def __init__(self, width: int = 4, activation=None):
        super().__init__()
        self.channels, self.conv = width, nn.Conv2d(3, width, 4, 4)

    def forward(self, scene):
        return {"blur": self.conv(scene.picture)}


class GainFusion(nn.Module):
    def __init__(self, gain: float = 1.0):
        super().__init__()
        self.gain = gain

    def forward(self, level):
        return {"style": self.gain * level}


class PackedCodec(ResidualCodec):
    channels, stride = 12, 2

    def encode(self, scene, picture):
        return F.pixel_unshuffle(super().encode(scene, picture), 2)

    def decode(self, scene, state):
        return super().decode(scene, F.pixel_shuffle(state, 2))

    def diffused(self, scene):
        return F.max_pool2d(scene.mask, 2)


def assert_reloads_exactly(pipe, directory):
    for weight in pipe.model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    pipe.save_pretrained(directory)
    reloaded = mi.load(directory)
    inputs = make_random_scene()[0], Noise.from_seeds([0, 1]), Sampling(steps=2)
    with torch.no_grad():
        assert torch.equal(reloaded.model.inpaint(*inputs), pipe.model.inpaint(*inputs))
    return reloaded


def test_built_in_instances_are_used_and_saved_as_specs(tmp_path):
    conditioner = DecoupledConditioner(ConvSketchEncoder((4, 8)), SWIN_CONFIG, width=8)
    pipe = mi.DCADifPipeline(
        unet=UNET,
        conditioners=[conditioner],
        fusion=ConvexFusion((0.9, 0.2)),
        schedule=NoiseSchedule(timesteps=100),
    )
    assert pipe.model.conditioners[0] is conditioner
    config = assert_reloads_exactly(pipe, tmp_path).config
    assert config["fusion"] == {"name": "taff-convex", "structure": [0.9, 0.2]}
    assert config["conditioners"][0]["sketch"] == {"name": "conv-sketch", "widths": [4, 8]}
    assert config == pipe.config


def test_a_block_class_and_an_extractor_instance_are_saved(tmp_path):
    control = ControlPath(4, ("stem",), FeatureFusion(sigma=2.0))
    pipe = mi.FEDRPipeline(unet=UNET, block=SwinGSC, conditioners=[control])
    config = assert_reloads_exactly(pipe, tmp_path).config
    assert config["block"] == "swin"
    assert config["conditioners"][0]["extractor"] == {"name": "feature-fusion", "sigma": 2.0}


def test_saving_names_the_class_to_register(tmp_path):
    pipe = mi.DCADifPipeline(unet=UNET, conditioners=[BlurConditioner(6)], fusion=GainFusion(3.0))
    for kind, cls in (("fusion", GainFusion), ("conditioners", BlurConditioner)):
        with pytest.raises(mi.ConfigError, match=rf'register\("{kind}", NAME\)\({cls.__name__}\)'):
            pipe.save_pretrained(tmp_path / "model")
        assert not (tmp_path / "model").exists()
        mi.register(kind, "custom")(cls)
    reloaded = assert_reloads_exactly(pipe, tmp_path / "model")
    assert reloaded.config["fusion"] == {"name": "custom", "gain": 3.0}
    assert reloaded.manifest.plugins == {"fusion/custom": None, "conditioners/custom": None}


def test_an_instance_that_would_reload_differently_is_not_saved(tmp_path):
    pipe = mi.DCADifPipeline(unet=UNET, conditioners=[], fusion=ConstantFusion())
    pipe.model.fusion.style = (0.1, 0.1)
    with pytest.raises(mi.ConfigError, match=r"fusion.style is \[0.1, 0.1\] and would reload"):
        pipe.save_pretrained(tmp_path)
    mi.register("conditioners", "blur")(BlurConditioner)
    pipe = mi.DCADifPipeline(unet=UNET, conditioners=[BlurConditioner(activation=torch.relu)])
    with pytest.raises(mi.ConfigError, match="argument of type builtin_function"):
        pipe.save_pretrained(tmp_path)


def test_an_added_instance_changes_no_output(tiny_pipeline, image, mask):
    first, second = BlurConditioner(6), BlurConditioner(2)
    once = tiny_pipeline.with_conditioner(first)
    twice = once.with_conditioner(second)
    assert (once.model.conditioners[1], twice.model.conditioners[2]) == (first, second)
    assert set(once.model.parameters()).isdisjoint(twice.model.parameters())
    expected = tiny_pipeline(image, mask, texture=0).image
    assert np.array_equal(twice(image, mask, texture=0).image, expected)


def test_training_starts_from_the_weights_of_instances(image_directory, tmp_path):
    instances = [BlurConditioner(6), BlurConditioner(2)]
    recipe = make_recipe({"images": 4}, model={}, frozen=["conditioners"])

    def train():
        source = mi.DCADifPipeline(unet=UNET, conditioners=instances[:1])
        options = {"start_from": source, "conditioners": instances[1:]}
        return run_training(image_directory, recipe, tmp_path, **options)

    with pytest.raises(mi.ConfigError, match="BlurConditioner is not registered"):
        train()
    mi.register("conditioners", "blur")(BlurConditioner)
    trained = train()
    assert trained.config["conditioners"] == [{"name": "blur", "width": n} for n in (6, 2)]
    for actual, expected in zip(trained.model.conditioners, instances, strict=True):
        torch.testing.assert_close(actual.state_dict(), expected.state_dict(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("codec", ["packed", PackedCodec()])
def test_a_model_can_select_a_registered_codec(tmp_path, codec):
    mi.register("codecs", "packed")(PackedCodec)
    pipe = mi.DCADifPipeline(unet=UNET, conditioners=[], codec=codec)
    step = pipe.model(*make_random_scene(), Noise.from_seeds([0, 1]), torch.tensor([10, 900]))
    assert step.clean.shape == step.clean_estimate.shape == (2, 12, 16, 16)
    assert isinstance(assert_reloads_exactly(pipe, tmp_path).model.codec, PackedCodec)


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: mi.DCADifPipeline(fusoin="taff"), "did you mean 'fusion'"),
        (lambda: mi.DCADifPipeline(fusion="taf"), "did you mean 'taff'"),
        (lambda: mi.DCADifPipeline(unet={"widht": [8]}), "did you mean 'widths'"),
        (lambda: mi.DCADifPipeline(unet={"inputs": 4}), "is 4, expected 12"),
        (lambda: mi.DCADifPipeline(conditioners=[ConvexFusion()]), "instance of Conditioner"),
        (lambda: mi.DCADifPipeline(conditioners=[BlurConditioner]), "instance of Conditioner"),
        (lambda: mi.DCADifPipeline(fusion=BlurConditioner()), "fusion"),
        (lambda: mi.DCADifPipeline(codec="vae"), "'vae'"),
        (lambda: mi.FEDRPipeline(steps=0), "greater than 0, got 0"),
        (lambda: mi.FEDRPipeline(base="owner/model", backbone="hot"), "'frozen' or 'trained'"),
        (lambda: mi.FEDRPipeline(base="owner/model", block="dfa"), "among the blocks"),
        (lambda: mi.FEDRPipeline(base="a/b", block={"name": "swin", "windw": 2}), "'window'"),
        (lambda: DecoupledConditioner(width=0), "DecoupledConditioner option 'width'"),
        (lambda: ConvexFusion(structur=(1, 0)), "did you mean 'structure'"),
    ],
)
def test_a_wrong_constructor_argument_fails_at_once(construct, message):
    with pytest.raises(mi.ConfigError, match=message):
        construct()
