"""The PSNR lost without each block of a model: python benchmarks/block_ablation.py IMAGES

IMAGES is the training directory. Each block is skipped in turn, and the validation split is scored.
"""

import argparse
from pathlib import Path

import torch

import muralinpaint as mi
from muralinpaint.io.tables import format_markdown_table
from muralinpaint.nn.unet import ResidualBlock
from muralinpaint.runtime.policy import choose_runtime
from muralinpaint.training.data.crop_dataset import build_simulator_mixture
from muralinpaint.training.data.images import ImageSampler
from muralinpaint.training.data.preparation import prepare_dataset
from muralinpaint.training.recipe import ValidationConfig, read_recipe
from muralinpaint.training.validation import Validator


def build_validator(image_directory):
    recipe = read_recipe("dcadif-small", default_format=1)  # the split of the shipped weights
    split = prepare_dataset(image_directory, recipe.data, recipe.validation.pictures)
    simulator = build_simulator_mixture(recipe.masks, image_directory)
    sampler, runtime = ImageSampler(split.validation_images), choose_runtime(torch.device("cpu"))
    return Validator(sampler, simulator, ["lines"], ValidationConfig(cases=32), runtime)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--model", default="dcadif-small", help="a zoo name or a model directory")
    arguments = parser.parse_args()
    validate, model = build_validator(arguments.images), mi.load(arguments.model).model
    baseline = validate(model)[0]

    def measure_psnr_drop(module, hook):
        with module.register_forward_hook(hook):
            scores = validate(model)[0]
        return [f"{baseline[key] - scores[key]:.2f}" for key in ("hole_psnr", "lines_psnr")]

    rows = [
        [name, *measure_psnr_drop(module, lambda _, inputs, output: inputs[0])]
        for name, module in model.named_modules()
        if isinstance(module, ResidualBlock)
    ]
    rows.append(["the conditioner", *measure_psnr_drop(model.conditioners[0], lambda *_: {})])
    print(format_markdown_table(["skipped", "dB lost, blind", "with lines"], rows))


if __name__ == "__main__":
    main()
