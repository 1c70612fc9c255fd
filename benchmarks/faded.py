"""Retoning against leaving and inpainting: python benchmarks/faded.py DATA [--validation]

DATA is as for quality.py. Fading is simulated in the large holes of its benchmark, or with
--validation in crops of the validation murals, which are the ones to tune on.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from faded_cases import FADINGS, make_validation_cases
from quality import read_benchmark_cases, select_large_holes

import muralinpaint as mi
from muralinpaint.io.tables import format_markdown_table

MAX_PSNR = 50


def compute_psnr(image, truth, mask):
    error = np.square(image[mask].astype(float) - truth[mask]).mean()
    return 10 * np.log10(255**2 / max(error, 255**2 / 10 ** (MAX_PSNR / 10)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    if arguments.validation:
        cases = make_validation_cases(arguments.data)
    else:
        cases = select_large_holes(read_benchmark_cases(arguments.data))
    model, inpainted, rows = mi.load(), {}, []
    for name, fading in FADINGS.items():
        scores = []
        for index, case in enumerate(cases):
            image, mask = fading.simulate(case.truth, case.mask, np.random.default_rng(index))
            key = image[~mask].tobytes(), mask.tobytes()
            if key not in inpainted:
                inpainted[key] = model(image, mask).image
            outputs = image, inpainted[key], mi.restore(image, None, "biharmonic", faded=mask).image
            scores.append([compute_psnr(output, case.truth, mask) for output in outputs])
        means, scores = np.mean(scores, 0), np.array(scores)
        win_count = (scores[:, 2] > scores[:, :2].max(1)).sum()
        gain = means[2] - means[:2].max()
        rows.append([name, *(f"{mean:.1f}" for mean in means), f"{gain:+.1f}", str(win_count)])
        print(*rows[-1], sep=", ", file=sys.stderr, flush=True)
    header = [f"{len(cases)} cases", "left", "inpainted", "retoned", "gain", "cases won"]
    print(format_markdown_table(header, rows))


if __name__ == "__main__":
    main()
