"""The gain from each guide: python benchmarks/guides.py DATA

DATA is as for quality.py. Every guide is made from the ground truth, so these are oracle scores.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from line_extractors import EXTRACTORS
from PIL import Image
from quality import format_gain, read_benchmark_cases, select_large_holes
from scipy import ndimage

import muralinpaint as mi
from muralinpaint.features.pigments import PIGMENTS, find_dominant_pigments, make_caption
from muralinpaint.guides.colors import make_dabs
from muralinpaint.io.tables import format_markdown_table

NOISE_STD = 10
"""The standard deviation of a photograph's noise, in 8-bit units."""


def make_gray_photograph(truth, rng):
    """Returns a gray, noisy copy, rotated by up to 10 degrees and scaled by up to 20%."""
    gray = Image.fromarray(truth).convert("L")
    side = round(gray.width * rng.uniform(0.8, 1.2))
    scaled = gray.resize((side, round(side * gray.height / gray.width)), Image.Resampling.BICUBIC)
    rotated = np.asarray(scaled.rotate(rng.uniform(-10, 10), Image.Resampling.BICUBIC), float)
    return (rotated + rng.normal(0, NOISE_STD, rotated.shape)).clip(0, 255).astype(np.uint8)


def make_color_photograph(truth, rng):
    """Returns a faded, tinted copy, rotated by up to 10 degrees."""
    tinted = 255 * (truth / 255) ** 1.1 * (0.95, 0.85, 0.7) + 14 + rng.normal(0, 2, truth.shape)
    image = Image.fromarray(tinted.clip(0, 255).astype(np.uint8))
    return image.rotate(rng.uniform(-10, 10), Image.Resampling.BICUBIC, expand=True)


def measure_lines(model, cases):
    blind = mi.evaluate(cases, model, metrics="psnr")
    rows = [
        [
            name,
            *format_gain(
                evaluate_with_guide(model, cases, "lines", (extract(c.truth) for c in cases)), blind
            ),
        ]
        for name, extract in EXTRACTORS.items()
    ]
    print(
        format_markdown_table(
            ["lines, extracted from the ground truth by", "hole PSNR", "gain"], rows
        ),
        end="\n\n",
    )


def measure_colors(model, cases):
    cases, rng = select_large_holes(cases), np.random.default_rng(0)
    blind = mi.evaluate(cases, model, metrics="psnr")
    guides = {
        "a rotated, tinted color photograph": (
            "reference",
            [make_color_photograph(c.truth, rng) for c in cases],
        ),
        "three dabs in each hole": ("colors", [make_dabs(c.truth, c.mask, rng) for c in cases]),
    }
    rows = [
        [k, *format_gain(evaluate_with_guide(model, cases, *guide), blind)]
        for k, guide in guides.items()
    ]
    print(
        format_markdown_table([f"{len(cases)} large holes", "hole PSNR", "gain"], rows), end="\n\n"
    )


def evaluate_with_guide(model, cases, name, guides):
    guided = [replace(case, guides={name: each}) for case, each in zip(cases, guides, strict=True)]
    return mi.evaluate(guided, model, protocol="oracle", metrics="psnr")


def iter_archives(cases, truths, root, rng):
    """Yields for each case a directory of the other paintings and a new photograph of its own."""
    for name, truth in truths.items():
        Image.fromarray(truth).save(root / f"{name}.png")
    for case in cases:
        (directory := root / case.name).mkdir()
        for name in truths.keys() - {case.painting}:
            (directory / f"{name}.png").hardlink_to(root / f"{name}.png")
        Image.fromarray(make_gray_photograph(case.truth, rng)).save(directory / "match.png")
        yield directory


def measure_references(model, cases):
    truths, rng, records = (
        {case.painting: case.truth for case in cases},
        np.random.default_rng(0),
        [],
    )

    def restore_and_record(image, mask, reference):
        try:
            result = model(image, mask, reference=reference)
        except mi.InputError:  # a single reference that does not align
            records.append({"name": None, "aligned": False})
            return model(image, mask).image
        records.append(result.record["reference"])
        return result.image

    blind, rows = mi.evaluate(cases, model, metrics="psnr"), []
    unrelated_names = [rng.choice(sorted(truths.keys() - {case.painting})) for case in cases]
    with tempfile.TemporaryDirectory() as root:
        for label, guides in {
            f"a photograph among {len(truths) - 1} others": iter_archives(
                cases, truths, Path(root), rng
            ),
            "an unrelated photograph": (
                make_gray_photograph(truths[name], rng) for name in unrelated_names
            ),
        }.items():
            records.clear()
            evaluation = evaluate_with_guide(restore_and_record, cases, "reference", guides)
            top_1_count = sum(each["name"] == "match.png" for each in records)
            aligned_count = sum(each["aligned"] for each in records)
            rows.append(
                [
                    label,
                    *format_gain(evaluation, blind),
                    top_1_count,
                    aligned_count,
                    f"{evaluation.summary()[0]['ms']:.0f}",
                ]
            )
    header = [
        f"reference, {len(cases)} cases",
        "hole PSNR",
        "gain",
        "match ranked first",
        "aligned",
        "ms",
    ]
    print(format_markdown_table(header, rows), flush=True)


def measure_prompts(model, cases):
    """Scores prompts on the deepest hole of each case, if it is over 16 px deep."""
    rng, large_cases = np.random.default_rng(0), []
    for case in cases:
        depth, labels = ndimage.distance_transform_edt(case.mask), ndimage.label(case.mask)[0]
        if depth.max() > 16:
            large_cases.append(replace(case, mask=labels == labels.flat[depth.argmax()]))
    hole_colors = [case.truth[case.mask] / 255 for case in large_cases]
    wrong_prompts = [
        " and ".join(
            rng.choice([name for name in PIGMENTS if name not in pigments], len(pigments), False)
        )
        for pigments in map(find_dominant_pigments, hole_colors)
    ]
    correct = evaluate_with_guide(model, large_cases, "prompt", map(make_caption, hole_colors))
    alternatives = {
        "none": mi.evaluate(large_cases, model, metrics="psnr"),
        "wrong colors": evaluate_with_guide(model, large_cases, "prompt", wrong_prompts),
    }
    rows = [["correct colors", f"{correct.summary()[0]['hole_psnr']:.2f}", ""]]
    rows += [
        [label, *format_gain(evaluation, correct)] for label, evaluation in alternatives.items()
    ]
    header = [f"prompt, {len(large_cases)} large holes", "hole PSNR", "difference"]
    print(f"\n{format_markdown_table(header, rows)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="dcadif-small", help="a zoo name or a model directory")
    arguments = parser.parse_args()
    cases, model = read_benchmark_cases(arguments.data), mi.load(arguments.model)
    measure_lines(model, cases)
    measure_colors(model, cases)
    measure_references(model, cases)
    measure_prompts(mi.load("fedr-small"), cases)


if __name__ == "__main__":
    main()
