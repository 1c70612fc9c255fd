"""Quality and speed beside the peers: python benchmarks/quality.py DATA

DATA (or DATA/benchmark) holds truth/NAME.png, and masks/NAME_BAND_FAMILY.png with white damage.
"""

import argparse
from functools import partial
from pathlib import Path

import torch
from chart import draw_chart
from peers import PEERS
from scipy import ndimage

import muralinpaint as mi
from muralinpaint.evaluation.cases import read_cases
from muralinpaint.evaluation.statistics import compute_mean_and_ci
from muralinpaint.io.tables import format_markdown_table

TEXTURES = (0, 0.5, 1.5)
SKIPPABLE = ("fsr", "opencv", "biharmonic", "fedr", "textures", "tile")


def read_benchmark_cases(data):
    return read_cases(data / "benchmark" if (data / "benchmark").is_dir() else data)


def select_large_holes(cases):
    """Returns the cases with at least 1,000 pixels that lie over 8 px from intact paint."""
    return [c for c in cases if (ndimage.distance_transform_edt(c.mask) > 8).sum() >= 1000]


def format_gain(evaluation, baseline):
    """Returns the hole PSNR of `evaluation` and its paired gain over `baseline`, as text."""
    pairs = zip(evaluation.rows, baseline.rows, strict=True)
    differences = [row["hole_psnr"] - baseline_row["hole_psnr"] for row, baseline_row in pairs]
    gain, half_width = compute_mean_and_ci(differences, [r["painting"] for r in evaluation.rows])
    return f"{evaluation.summary()[0]['hole_psnr']:.2f}", f"{gain:+.2f} +/- {half_width:.2f}"


def format_band_table(evaluation, model_name):
    """Returns, for each band of damage, the model's scores and the best of any peer."""
    summaries, rows = evaluation.summary(by="band"), []
    peer_summaries = [each for each in summaries if each["method"] in (*PEERS, "biharmonic")]
    for summary in (each for each in summaries if each["method"] == model_name):
        peers = [each for each in peer_summaries if each["group"] == summary["group"]]
        psnrs = summary["hole_psnr"], max(each["hole_psnr"] for each in peers)
        lpips = summary["lpips"], min(each["lpips"] for each in peers)
        rows.append([summary["group"], *(f"{x:.2f}" for x in psnrs), *(f"{x:.4f}" for x in lpips)])
    header = ["damage, %", "hole PSNR", "best peer's", "LPIPS", "best peer's"]
    return format_markdown_table(header, rows)


def restore_image(model, image, mask, **options):
    return model(image, mask, **options).image


def select_methods(model, skipped_groups):
    """Returns the methods by label: the model, PatchMatch, and the groups that are not skipped."""

    def make_variants(option, values):
        restore = partial(restore_image, model)
        return {f"{model.name}, {option} {x}": partial(restore, **{option: x}) for x in values}

    groups = {
        "fedr": {"fedr-small": "fedr-small"},
        "biharmonic": {"biharmonic": "biharmonic"},
        "opencv": {name: PEERS[name] for name in ("OpenCV Telea", "OpenCV Navier-Stokes")},
        "fsr": {"OpenCV FSR, fast": PEERS["OpenCV FSR, fast"]},
        "patchmatch": {"PatchMatch": PEERS["PatchMatch"]},
        "textures": make_variants("texture", TEXTURES),
        "tile": make_variants("tile", [128]),
    }
    methods = {model.name: model}
    for name, group in groups.items():
        methods |= {} if name in skipped_groups else group
    return methods


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="dcadif-small", help="a zoo name or a model directory")
    parser.add_argument("-o", "--output", type=Path, help="a directory for CSV, JSON and plots")
    parser.add_argument(
        "--skip",
        nargs="+",
        choices=SKIPPABLE,
        default=(),
        help="methods to leave out; opencv is Telea and Navier-Stokes, and fsr is the slowest",
    )
    arguments = parser.parse_args()
    cases, model = read_benchmark_cases(arguments.data), mi.load(arguments.model)

    precision = model(cases[0].truth, cases[0].mask).record["settings"]["precision"]
    methods = select_methods(model, arguments.skip)
    evaluation = mi.evaluate(cases, methods, metrics=["psnr", "ssim", "lpips", "periodic"])
    print(f"{torch.get_num_threads()} threads, {precision}; {evaluation}\n")
    print(format_band_table(evaluation, model.name), end="\n\n")
    summaries = {summary["method"]: summary for summary in evaluation.summary()}
    ratio = summaries["PatchMatch"]["ms"] / summaries[model.name]["ms"]
    print(f"{model.name} is {ratio:.1f}x as fast as PatchMatch.\n")
    if arguments.output:
        evaluation.save(arguments.output)
        labels = {1: model.name} | {x: f"{model.name}, texture {x}" for x in TEXTURES}
        by_texture = {x: summaries[label] for x, label in labels.items() if label in summaries}
        defaults = [s for label, s in summaries.items() if not label.startswith(f"{model.name},")]
        draw_chart(defaults, by_texture, arguments.output / "quality.png")


if __name__ == "__main__":
    main()
