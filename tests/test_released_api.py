"""Every import path, member, parameter, option and flag that the docs of 0.1.0 show still exists.

An entry is a path below `muralinpaint`, with the released parameter names if it is callable.
Never edit an entry to make a rename pass: it would break users' programs.
"""

import dataclasses
import inspect
import pkgutil
import re
from annotationlib import Format

import numpy as np
import pytest
import typer
from PIL import Image

import muralinpaint as mi
from muralinpaint.cli import app
from muralinpaint.io.pictures import read_picture
from muralinpaint.options import Options

NAMES = [
    "ConfigError",
    "DCADifPipeline",
    "Editor(image, mask, model)",
    "Evaluation(protocol, guides, rows, settings)",
    "FEDRPipeline",
    "FolderReport",
    "InputError",
    "ModelEntry(source, summary, guides, parameters, licence, origin, trained, revision)",
    "ModelError",
    "MuralError",
    "OutputError",
    "Pipeline",
    "Replay",
    "Result",
    "Trial",
    "adapt(image, mask, model, *, minutes, images, seed, progress)",
    "calibrate(folder, model, recipe)",
    "evaluate(data, models, *, results, masks, damage, protocol, guides, metrics, progress)",
    "find_references(image, mask, folder)",
    "list_components(kind)",
    "list_models()",
    "load(model)",
    "propose_mask(image, plaster, *, paint, tolerance, cracks)",
    "register(kind, name)",
    "replay(record, model)",
    "restore(image, mask, model)",
    "restore_folder(images, masks, output, model, also)",
    "train(folder, recipe, output, *, start_from, conditioners, images, minutes, damage, "
    "log_with, progress)",
    "trial(image, mask, models, *, cases, metrics, seed, progress)",
    "wrap(inpainter, name, *, multiple, context, learned)",
    "conditioners.base.Conditioner",
    "demo.running.run_demo(folder, image, model, seed)",
    "features.feature_fusion.FeatureFusion",
    "features.filters.gaussian_blur(picture, sigma)",
    "features.filters.grey(picture)",
    "guides.base.Example(truth, mask, another_crop, rng, given)",
    "guides.base.GuideKind",
    "guides.base.Target(size, overview, files, record)",
    "io.colour.Levels",
    "io.colour.read_rgb8(source, role)",
    "io.colour.to_rgb(colours)",
    "io.pictures.read_picture(source, role)",
    "io.scaling.check_proportions(found, size, role)",
    "nn.dfa_gsc.fit_dfa_gsc(unet, block, names)",
    "registry.build(kind, spec, siblings)",
    "scene.Guide(values, valid)",
    "scene.Scene(picture, mask, guides)",
    "testing.check_conditioner(spec)",
    "damage.base.MaskSimulator",
    "diffusion.codec.Codec",
    "evaluation.cases.Case(name, painting, truth, mask, kind, band, unknown, guides)",
    "losses.step.Step(scene, truth, picture, clean, clean_estimate, noise, noise_estimate, "
    "diffused, timestep, schedule)",
    "models.base.Inpainter",
    "models.base.Sampling(steps, scheduler, texture, guidance)",
    "nn.layers.Encoder",
    "options.Options",
    "pipelines.base.Pipeline",
    "zoo.entries.ModelEntry",
    "io.rasters.lazily(shape, dtype, read)",
    "testing.ContractError",
    "testing.check_guide(name, source)",
    "testing.check_encoder(spec)",
    "testing.check_fusion(spec)",
    "testing.check_loss(spec)",
    "testing.check_mask_simulator(spec)",
    "testing.check_model(model)",
]
NAMES_IN_PAPERS_PAGE = [
    "conditioners.control.ControlPath",
    "conditioners.decoupled.DecoupledConditioner",
    "conditioners.text.TextConditioner",
    "diffusion.vae_codec.VAECodec",
    "features.grain.borrow_grain",
    "features.line_art.LineArt",
    "fusion.schedules.TimeAdaptiveFusion",
    "fusion.schedules.fuse",
    "losses.matching.MatchingLoss",
    "losses.perceptual.GramLoss",
    "losses.perceptual.LPIPSLoss",
    "losses.perceptual.PerceptualLoss",
    "losses.pixel.ImageL1",
    "losses.pixel.NoiseL1",
    "losses.pixel.NoiseMSE",
    "losses.pixel.SNRWeightedMSE",
    "models.fedr_latent.ControlledUNet",
    "models.pixel.PixelDiffusion",
    "nn.attention.ResidualAttention",
    "nn.clip_sketch.CLIPSketchEncoder",
    "nn.dfa_gsc.DFAGSC",
    "nn.grain_painter.GrainPainter",
    "nn.layers.shuffle_without_grid",
    "nn.swin_style.SwinStyleEncoder",
    "nn.unet.UNet",
    "references.alignment.align",
    "references.search.rank",
    "training.objective.Objective",
]
MEMBERS = [
    "Editor.live",
    "Editor.mask",
    "Editor.lines",
    "Editor.result",
    "Evaluation.rows",
    "Evaluation.methods",
    "Evaluation.scores",
    "Evaluation.title",
    "Evaluation.summary(by)",
    "Evaluation.table(by)",
    "Evaluation.save(folder)",
    "FolderReport.outcomes",
    "FolderReport.restored",
    "FolderReport.skipped",
    "FolderReport.failed",
    "ModelEntry.source",
    "ModelEntry.origin",
    "Pipeline.learns",
    "Pipeline.innate_guides",
    "Pipeline.origin",
    "Pipeline.adaptation",
    "Pipeline.card",
    "Pipeline.architecture()",
    "Pipeline.model",
    "Pipeline.trained",
    "Pipeline.guides",
    "Pipeline.from_pretrained(model)",
    "Pipeline.save_pretrained(folder)",
    "Pipeline.push_to_hub(repo_id, *, private, revision, token, commit_message)",
    "Pipeline.with_conditioner(conditioner)",
    "Pipeline.to(device)",
    "Pipeline.__call__(image, mask)",
    "Replay.result",
    "Replay.exact",
    "Replay.differences",
    "Result.values",
    "Result.record",
    "Result.image",
    "Result.mask",
    "Result.layer",
    "Result.uncertainty",
    "Result.candidates",
    "Result.pick(candidate, at)",
    "Result.render(rendering, above, stroke)",
    "Result.save(path, also)",
    "Result.save_layer(path)",
    "Result.save_report(path)",
    "Trial.evaluation",
    "Trial.deepest_loss",
    "Trial.deepest_tried",
    "Trial.ranking",
    "Trial.save(folder)",
    "conditioners.base.Conditioner.guides",
    "conditioners.base.Conditioner.sites",
    "conditioners.base.Conditioner.multiple",
    "guides.base.Example.another_crop",
    "guides.base.Example.given",
    "guides.base.GuideKind.aligned",
    "guides.base.GuideKind.read(source, target)",
    "guides.base.GuideKind.guide(values)",
    "guides.base.GuideKind.simulate(example)",
    "guides.base.GuideKind.oracle(truth, mask)",
    "guides.base.Target.overview",
    "guides.base.Target.files",
    "guides.base.Target.record",
    "scene.Scene.joined(scenes)",
    "scene.Scene.map(change)",
    "scene.Scene.tensors()",
    "scene.Scene.guide(name, channels)",
    "scene.Scene.rows_with(name)",
    "scene.Scene.paste(fill)",
    "damage.base.MaskSimulator.__call__(size, coverage, rng)",
    "diffusion.codec.Codec.stride",
    "diffusion.codec.Codec.encode(scene, picture)",
    "diffusion.codec.Codec.decode(scene, state)",
    "diffusion.codec.Codec.diffused(scene)",
    "evaluation.cases.Case.painting",
    "evaluation.cases.Case.band",
    "evaluation.cases.Case.unknown",
    "evaluation.cases.Case.hole",
    "losses.step.Step.picture",
    "losses.step.Step.diffused",
    "losses.step.Step.level",
    "losses.step.Step.alpha_bar",
    "losses.step.Step.ignoring(unknown)",
    "losses.step.Step.select(rows)",
    "models.base.Inpainter.guides",
    "models.base.Inpainter.defaults",
    "models.base.Inpainter.precisions",
    "models.base.Inpainter.multiple",
    "models.base.Inpainter.context",
    "models.base.Inpainter.any_way_up",
    "models.base.Inpainter.bytes_per_pixel",
    "models.base.Inpainter.networks()",
    "models.base.Inpainter.learned",
    "models.base.Inpainter.inpaint(scene, noise, sampling)",
    "models.base.Sampling.stated()",
    "models.base.Sampling.over(defaults)",
    "Pipeline.kind",
    "conditioners.base.Conditioner.channels",
    "features.feature_fusion.FeatureFusion.cues(picture)",
    "features.feature_fusion.FeatureFusion.edges(picture)",
    "features.feature_fusion.FeatureFusion.compare_styles(groups)",
    "io.colour.Levels.of(sample)",
    "io.colour.Levels.to_unit(values)",
]
OPTIONS = (
    "damage mask_color grow protect candidate picks rendering above stroke device precision "
    "compile lines style reference prompt guides seed samples steps scheduler texture guidance "
    "tile batch progress"
)
COMPONENTS = {
    "blocks": "dfa-gsc gsc swin",
    "codecs": "residual vae",
    "conditioners": "control dcadif text",
    "encoders": "clip-sketch conv-sketch swin-style",
    "extractors": "feature-fusion line-art",
    "fusion": "constant taff taff-convex",
    "guides": "lines prompt reference style",
    "losses": "gram image-l1 image-rms lpips matching noise-l1 noise-mse perceptual "
    "periodic residual-rms snr-mse",
    "masks": "cracks flaking lacunae scratches traced",
    "models": "dcadif-small fedr-small dcadif fedr biharmonic",
    "pipelines": "biharmonic dcadif fedr",
}
FLAGS = {
    "restore": "--output -o --model --also --damage --mask-color --grow --protect "
    "--candidate --picks --rendering --above --stroke --device --precision "
    "--compile --lines --style --reference --prompt --guides --seed --samples "
    "--steps --scheduler --texture --guidance --tile --batch --progress",
    "demo": "--output -o --image --model --seed",
    "mask": "--plaster --paint --output -o --tolerance --cracks",
    "replay": "--output -o --model --input",
    "trial": "--model --cases --metric --output -o --damage --mask-color --grow "
    "--protect --candidate --rendering --above --stroke --device --precision "
    "--compile --seed --samples --steps --scheduler --texture --tile --batch "
    "--progress",
    "adapt": "--output -o --model --minutes --images --seed --damage --mask-color --grow --protect",
    "train": "--recipe --output -o --start-from --conditioner --images --minutes "
    "--damage --log-with",
    "calibrate": "--output -o --model --recipe",
    "evaluate": "--model --results --masks --protocol --guide --metric --by --output -o "
    "--damage --candidate --rendering --above --stroke --device --precision "
    "--compile --seed --samples --steps --scheduler --texture --guidance --tile"
    " --batch --progress",
    "models": "",
    "publish": "--owner --name --private --revision",
    "doctor": "--model --device --precision --compile",
}


def resolve_path(path):
    parent, _, name = f"muralinpaint.{path}".rpartition(".")
    return getattr(pkgutil.resolve_name(parent), name)


def assert_parameters_are_kept(function, released):
    """Positional parameters keep their name and index, and keyword-only ones their name."""
    positional, _, keyword_only = (re.findall(r"\w+", text) for text in released.partition("*"))
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
    actual = [
        name
        for name, parameter in parameters.items()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and name != "self"
    ]
    assert actual[: len(positional)] == positional
    assert set(keyword_only) <= parameters.keys()


def list_declared_attributes(cls):
    """Returns class attributes, annotations, and attributes that a constructor assigns."""
    names = set(dir(cls))
    for base in cls.__mro__:
        if base.__module__.startswith("muralinpaint"):
            names |= inspect.get_annotations(base, format=Format.STRING).keys()
            names |= set(base.__static_attributes__)
    return names


@pytest.mark.parametrize("entry", [*NAMES, *NAMES_IN_PAPERS_PAGE])
def test_name_keeps_its_path_and_parameters(entry):
    path, _, parameters = entry.partition("(")
    value = resolve_path(path)
    assert callable(value)
    if parameters:
        assert_parameters_are_kept(value, parameters)


@pytest.mark.parametrize("entry", MEMBERS)
def test_member_keeps_its_name_and_parameters(entry):
    path, _, parameters = entry.partition("(")
    class_path, _, name = path.rpartition(".")
    cls = resolve_path(class_path)
    assert name in list_declared_attributes(cls)
    if parameters:
        assert_parameters_are_kept(getattr(cls, name), parameters)


def test_top_level_names_are_exported():
    top_level = {entry.partition("(")[0] for entry in NAMES if "." not in entry}
    assert len(top_level) == 30
    assert top_level <= set(mi.__all__)


def test_options_are_kept():
    assert set(OPTIONS.split()) <= Options.__annotations__.keys()


@pytest.mark.parametrize("kind", COMPONENTS)
def test_component_names_are_kept(kind):
    assert set(COMPONENTS[kind].split()) <= set(mi.list_components(kind))


@pytest.mark.parametrize("name", FLAGS)
def test_command_flags_are_kept(name):
    parameters = typer.main.get_command(app).commands[name].params
    assert set(FLAGS[name].split()) <= {flag for each in parameters for flag in each.opts}


def test_read_picture_returns_the_documented_attributes():
    rgba = np.arange(8 * 6 * 4, dtype=np.uint8).reshape(8, 6, 4)
    image = read_picture(Image.fromarray(rgba), "palette")
    assert image.size == (8, 6)
    assert np.array_equal(image.pixels, rgba)
    assert np.array_equal(image.alpha, rgba[..., 3])


def test_matches_and_outcomes_have_the_documented_attributes(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    mask = np.pad(np.ones((4, 4), bool), 30)
    (tmp_path / "images").mkdir()
    Image.fromarray(image).save(tmp_path / "images/wall.png")
    Image.fromarray(mask).save(tmp_path / "mask.png")

    (match,) = mi.find_references(image, mask, tmp_path / "images")
    assert {"path", "aligned", "score", "structure", "texture", "colour"} <= set(dir(match))

    paths = (tmp_path / name for name in ("images", "mask.png", "restored"))
    (outcome,) = mi.restore_folder(*paths, "biharmonic").outcomes
    assert {"name", "status", "output", "message"} <= dataclasses.asdict(outcome).keys()
