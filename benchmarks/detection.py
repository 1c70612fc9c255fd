"""Accuracy and latency of damage detection: python benchmarks/detection.py DATA [SECTION ...]"""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
from detection_cases import (
    DUNHUANG_INTACT,
    DUNHUANG_LOSSES,
    draw_polygon,
    load_labeled_cases,
    make_pasted_cases,
    simulate_clicks,
)
from PIL import Image
from scipy import ndimage

import muralinpaint as mi
from muralinpaint.io.colour import read_rgb8
from muralinpaint.io.tables import format_markdown_table

METHODS = ("similar", "color")
RIM_WIDTH = 2
SCORE_NAMES = ["precision", "recall", "IoU", "IoU without the rim"]


def score_mask(mask, ground_truth):
    """Returns `SCORE_NAMES`. The last ignores the band around damage that is marked on purpose."""
    rim = ndimage.distance_transform_edt(~ground_truth) <= RIM_WIDTH
    overlap, union = (mask & ground_truth).sum(), mask | ground_truth
    totals = (mask.sum(), ground_truth.sum(), union.sum(), (ground_truth | mask & ~rim).sum())
    return overlap / np.maximum(totals, 1)


def print_table(title, columns, rows):
    formatted = [[name, *(f"{value:.3f}" for value in values)] for name, values in rows.items()]
    print(f"\n{title}\n\n{format_markdown_table(['', *columns], formatted)}", flush=True)


def compare_methods(title, cases):
    scores = {name: [] for name in (*METHODS, "ground truth with a 1 px rim")}
    for case in cases:
        rimmed = ndimage.binary_dilation(case.ground_truth, np.ones((3, 3)))
        scores["ground truth with a 1 px rim"].append(score_mask(rimmed, case.ground_truth))
        for method in METHODS:
            mask = mi.propose_mask(case.image, case.plaster, paint=case.paint, method=method)
            scores[method].append(score_mask(mask, case.ground_truth))
    rows = {name: [*np.mean(rows, 0), np.min(rows, 0)[2]] for name, rows in scores.items()}
    print_table(f"{title}: {len(scores['color'])} cases", [*SCORE_NAMES, "worst IoU"], rows)


def run_pasted(data_directory, split):
    compare_methods(f"Pasted plaster, {split}", make_pasted_cases(data_directory, split))


def find_deepest_point(mask):
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    return int(x), int(y)


def run_selection(data_directory, split):
    """Selects one loss. Each further click is in the middle of the larger kind of error."""
    scores = {"1 click": [], "2 clicks": [], "3 clicks": [], "box": []}
    for case in make_pasted_cases(data_directory, split):
        detector = mi.DamageDetector(case.image)
        labels, _ = ndimage.label(case.ground_truth, np.ones((3, 3)))
        label = labels[case.plaster[0][::-1]]
        loss, (rows, columns) = labels == label, ndimage.find_objects(labels)[label - 1]
        box = (columns.start - 3, rows.start - 3, columns.stop + 3, rows.stop + 3)
        plaster, paint = case.plaster[:1], []
        for name, results in scores.items():
            prompts = {"boxes": [box]} if name == "box" else {"plaster": plaster, "paint": paint}
            selection, mask = detector.select_loss(**prompts), np.zeros_like(loss)
            mask[selection.box.slices] = selection.mask
            results.append(score_mask(mask, loss))
            missed, excess = loss & ~mask, mask & (ndimage.distance_transform_edt(~loss) > 3)
            if missed.sum() > excess.sum():
                plaster.append(find_deepest_point(missed))
            elif excess.any():
                paint.append(find_deepest_point(excess))
    print_table("Selecting one loss", SCORE_NAMES, {k: np.mean(v, 0) for k, v in scores.items()})


def run_labeled(data_directory, _):
    directory = data_directory / "labelled-damage"
    compare_methods("MuralDH", load_labeled_cases(directory / "muraldh-from-figures"))
    directory /= "aidabim-church-cracks"
    compare_methods("AIDaBIM", islice(load_labeled_cases(directory, "cracks*"), 0, None, 4))
    rows = {}
    for sensitivity in (0.5, 0.8):
        scores, false_fractions = [], []
        for case in load_labeled_cases(directory):
            mask = mi.propose_mask(case.image, cracks=sensitivity)
            if case.ground_truth.any():
                scores.append(score_mask(mask, case.ground_truth))
            else:
                false_fractions.append(mask.mean())
        rows[f"cracks={sensitivity}"] = [*np.mean(scores, 0), np.mean(false_fractions)]
    print_table("AIDaBIM, ridge filter", [*SCORE_NAMES, "marked with no crack"], rows)


def run_dunhuang(data_directory, _):
    """Clicks in 3 of 8 losses and on paint, at random, 20 times."""
    image = read_rgb8(data_directory / "real-damage" / "dunhuang.png")
    losses = np.stack([draw_polygon(polygon) for polygon in DUNHUANG_LOSSES])
    intact = [draw_polygon(polygon) for polygon in DUNHUANG_INTACT]
    scores, rng = {method: [] for method in METHODS}, np.random.default_rng(0)
    for _ in range(20):
        order = rng.permutation(len(losses))
        plaster = [simulate_clicks(loss, rng, 1)[0][0] for loss in losses[order[:3]]]
        paint = simulate_clicks(losses.any(0), rng)[1]
        for method in METHODS:
            mask = mi.propose_mask(image, plaster, paint=paint, method=method)
            regions = (losses[order[3:]].any(0), *intact)
            scores[method].append([mask[region].mean() for region in regions])
    rows = {
        f"{method}, {name}": statistic(values, 0)
        for method, values in scores.items()
        for name, statistic in (("mean", np.mean), ("min", np.min), ("max", np.max))
    }
    print_table("Marked in dunhuang.png", ["other losses", "face", "halo", "large halo"], rows)


def time_calls(image, scale):
    """Returns wall-clock seconds for the first and for a further call of each kind."""
    detector, seconds = mi.DamageDetector(image), []
    points = scale * np.array([(285, 402), (345, 408), (470, 465)])
    for call, count in (
        (detector.select_loss, 1),
        (detector.select_loss, 2),
        (detector.find_similar, 2),
        (detector.find_similar, 3),
    ):
        start = time.perf_counter()
        call(points[:count])
        seconds.append(time.perf_counter() - start)
    return seconds


def run_latency(data_directory, _):
    image = Image.open(data_directory / "real-damage" / "dunhuang.png")
    with (
        tempfile.TemporaryDirectory() as directory,
        patch("platformdirs.user_cache_path", return_value=Path(directory)),
    ):
        time_calls(image.rotate(180), 1)  # loads the weights
        large_image = np.tile(image.resize((2048, 2048), Image.Resampling.BICUBIC), (5, 5, 1))
        rows = {"512 px": time_calls(image, 1), "105 MP": time_calls(large_image, 4)}
    print_table("Seconds", ["first click", "further click", "first search", "further search"], rows)


SECTIONS = {
    "pasted": run_pasted,
    "selection": run_selection,
    "labeled": run_labeled,
    "dunhuang": run_dunhuang,
    "latency": run_latency,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="holds train, train-masks, real-damage and labelled-damage"
    )
    parser.add_argument("sections", nargs="*", choices=SECTIONS, help="default: all")
    parser.add_argument("--split", choices=("tuning", "test"), default="test")
    arguments = parser.parse_args()
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](arguments.data, arguments.split)


if __name__ == "__main__":
    main()
