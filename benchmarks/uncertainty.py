"""How well uncertainty predicts the error: python benchmarks/uncertainty.py DATA

DATA is as for quality.py. A pixel's error is its mean absolute difference over RGB; the local error
is a Gaussian mean of that (sigma 2) within the hole.
"""

import argparse
from pathlib import Path

import numpy as np
from quality import read_benchmark_cases
from scipy import ndimage, stats

import muralinpaint as mi
from muralinpaint.io.tables import format_markdown_table

BIN_EDGES = (0, 4, 6, 9, 13, 18, 25, 35, np.inf)


def measure_case(model, case, samples):
    """Returns the scores, and each hole pixel's expected error, error and candidates' std."""
    hole = case.mask
    result = model(case.truth * ~hole[..., None], hole, samples=samples)
    difference = result.image - case.truth.astype(float)
    error, depth = np.abs(difference).mean(2), ndimage.distance_transform_edt(hole)
    blurred, weight = (ndimage.gaussian_filter(each, 2)[hole] for each in (error, hole * 1.0))
    local_error = blurred / weight
    scores = [
        *(stats.spearmanr(each[hole], local_error)[0] for each in (result.uncertainty, depth)),
        10 * np.log10(255**2 / np.square(difference[hole]).mean()),
    ]
    std = np.std([each.image[hole] for each in result.candidates], 0).mean(1)
    return scores, np.stack([result.uncertainty[hole], error[hole], std])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="dcadif-small", help="a zoo name or a model directory")
    arguments, rows = parser.parse_args(), []
    cases, model = read_benchmark_cases(arguments.data), mi.load(arguments.model)
    for samples in (2, 8):
        scores, pixels = zip(*(measure_case(model, case, samples) for case in cases), strict=True)
        win_count = sum(uncertainty > depth for uncertainty, depth, _ in scores)
        rows.append(
            [samples, *(f"{x:.2f}" for x in np.mean(scores, 0)), f"{win_count} of {len(cases)}"]
        )
    header = ["samples", "Spearman", "Spearman of depth", "hole PSNR", "better than depth in"]
    print(format_markdown_table(header, rows), end="\n\n")

    expected, error, std = np.hstack(pixels)
    bins, rows = np.digitize(expected, BIN_EDGES), []
    for in_bin in (bins == index for index in np.unique(bins)):
        means = (f"{each[in_bin].mean():.1f}" for each in (expected, error, std))
        coverage = (error[in_bin] <= 2 * expected[in_bin]).mean()
        rows.append([*means, f"{in_bin.mean():.0%}", f"{coverage:.0%}"])
    header = ["expected error", "actual error", "candidates' std", "pixels", "within 2x expected"]
    print(format_markdown_table(header, rows))


if __name__ == "__main__":
    main()
