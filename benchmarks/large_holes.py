"""Detail in large holes: python benchmarks/large_holes.py DATA [WALL ...]

DATA is as for quality.py. Each WALL is a large mural, from which a 600 px disk is removed.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from peers import inpaint_patchmatch
from PIL import Image
from quality import read_benchmark_cases, restore_image, select_large_holes

import muralinpaint as mi
from muralinpaint.evaluation.cases import Case
from muralinpaint.io.colour import read_rgb8
from muralinpaint.io.tables import format_markdown_table

DIAMETER = 600
COLUMNS = {"hole_psnr": ".2f", "lpips": ".4f", "detail": ".2f", "periodic": ".2f"}


def restore_upsampled(model, image, mask, ground_truths):
    """Restores the ground truth at 4x its resolution, and downsamples the result."""
    size = mask.shape[::-1]
    truth = Image.fromarray(ground_truths[image[~mask].tobytes()])
    upsampled = truth.resize((4 * size[0], 4 * size[1]), Image.Resampling.LANCZOS)
    result = Image.fromarray(model(upsampled, mask.repeat(4, 0).repeat(4, 1)).image)
    return np.asarray(result.resize(size, Image.Resampling.LANCZOS))


def format_scores(summary, columns):
    return [summary["method"], *(format(summary[key], COLUMNS[key]) for key in columns)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("walls", type=Path, nargs="*")
    parser.add_argument("--model", default="dcadif-small", help="a zoo name or a model directory")
    arguments = parser.parse_args()
    cases, model = (
        select_large_holes(read_benchmark_cases(arguments.data)),
        mi.load(arguments.model),
    )
    ground_truths = {case.truth[~case.mask].tobytes(): case.truth for case in cases}
    methods = {"default": model, "texture 0": partial(restore_image, model, texture=0)}
    other_methods = {
        "default, at 4x the resolution": partial(
            restore_upsampled, model, ground_truths=ground_truths
        ),
        "PatchMatch": inpaint_patchmatch,
    }
    evaluation = mi.evaluate(
        cases, methods | other_methods, metrics=["psnr", "lpips", "detail", "periodic"]
    )
    header = [f"{len(cases)} large holes", "hole PSNR", "LPIPS", "detail ratio", "periodic share"]
    print(
        format_markdown_table(
            header, [format_scores(each, COLUMNS) for each in evaluation.summary()]
        )
    )

    rows = []
    for path in arguments.walls:
        truth, name = read_rgb8(path), f"{path.parent.name}/{path.stem}"
        dy, dx = (np.arange(side) - side / 2 for side in truth.shape[:2])
        case = Case(name, name, truth, np.hypot(dy[:, None], dx) < DIAMETER / 2)
        evaluation = mi.evaluate([case], methods, metrics=["psnr", "detail", "periodic"])
        columns = ("hole_psnr", "detail", "periodic")
        rows += [[name, *format_scores(each, columns)] for each in evaluation.summary()]
    if rows:
        header = ["wall", "fill", "hole PSNR", "detail ratio", "periodic share"]
        print(f"\n{format_markdown_table(header, rows)}")


if __name__ == "__main__":
    main()
