"""Speed on the CPU: python benchmarks/speed.py [MURAL ...]

Walls are 8-bit mosaics of the murals. Calls are warm; a command is a whole new process. The methods
of a row alternate, and each time is the median of up to seven calls, or of fewer if they are slow.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, closing
from functools import partial
from pathlib import Path

import numpy as np
import pyvips
from line_extractors import extract_opencv_canny
from peers import LAMA, PeerProcess
from timing import make_timer, measure_round_robin, measure_seconds, print_rows
from wall_inputs import make_crack_mask, make_disk_mask, make_mosaic, read_murals

import muralinpaint as mi

SIDES = {"256 px": 256, "512 px": 512, "4 MP": 2048, "100 MP": 9984}
DAMAGE = {
    "256 px": {"sparse": (0.02, 1), "dense": (0.2, 1), "wide": (96,)},
    "512 px": {"sparse": (0.02, 4), "dense": (0.2, 4), "wide": (256,)},
    "4 MP": {"sparse": (0.2, 2), "dense": (0.2, 64), "wide": (600,)},
    "100 MP": {"sparse": (0.2, 8), "dense": (0.2, 128), "wide": (1000,)},
}
"""Cracks as (coverage, number of 256 px patches), and one wide hole as (diameter,)."""
FEATURE_DAMAGE = {
    "256 px": ("sparse", "dense", "wide"),
    "4 MP": ("sparse", "wide"),
    "100 MP": ("sparse",),
}
MAX_PEER_SIDES = {
    "PatchMatch": 9984,
    LAMA: 512,
    "OpenCV Telea": 9984,
    "biharmonic": 2048,
    "OpenCV FSR, fast": 256,
}
FEATURES = (
    *("lines", "colors", "reference", "reference_points", "faded"),
    *("2 candidates", "tratteggio", "report", "evaluate"),
)
IMAGE_PATH, MASK_PATH = "data/truth/wall.tif", "data/masks/wall_0-100_damage.png"
RESTORE_ARGUMENTS = ("restore", IMAGE_PATH, MASK_PATH, "-o", "output/wall.tif")


def iter_walls(arguments, damage_kinds):
    """Yields (label, damage kind, image, mask) for the kinds that are listed for each size."""
    for size, kinds in damage_kinds.items():
        if (side := SIDES[size]) <= arguments.max_side:
            image = make_mosaic(arguments.murals, side)
            for kind in kinds:
                make_mask = make_disk_mask if kind == "wide" else make_crack_mask
                yield f"{size}, {kind}", kind, image, make_mask(side, *DAMAGE[size][kind])


def write_inputs(image, mask):
    for path, pixels in {IMAGE_PATH: image, MASK_PATH: mask * np.uint8(255)}.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        pyvips.Image.new_from_array(pixels).write_to_file(path)


def restore_image(restore, image, mask, **options):
    return restore(image, mask, **options).image


def measure_python(*arguments):
    command = [sys.executable, *arguments]
    return measure_seconds(partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))


def measure_command(*arguments):
    shutil.rmtree("output", ignore_errors=True)
    return measure_python("-m", "muralinpaint", *arguments)


def warm_up(restore, murals):
    """Loads the weights, and the modules that cracks and wide holes need."""
    mask = make_crack_mask(256, 0.02) | make_disk_mask(256, 160)
    restore(make_mosaic(murals, 256), mask)


def iter_core_rows(arguments, peer_process):
    pipeline, timed_out = mi.load(), set()
    for restore in (mi.restore, pipeline):
        warm_up(restore, arguments.murals)
    for label, kind, image, mask in iter_walls(arguments, DAMAGE):
        write_inputs(image, mask)
        np.savez("wall.npz", image=image, mask=mask)
        timers = {
            "function": make_timer(partial(restore_image, mi.restore, image, mask)),
            "pipeline": make_timer(partial(restore_image, pipeline, image, mask)),
            "command": partial(measure_command, *RESTORE_ARGUMENTS),
        }
        row, own_names = [label, f"{np.count_nonzero(mask):,}"], list(timers)
        # Walls come in order of size, and sparse damage is the easiest of each size.
        for name, max_side in MAX_PEER_SIDES.items():
            if len(mask) <= max_side and timed_out.isdisjoint([(name, kind), (name, "sparse")]):
                timers[name] = partial(peer_process.measure_seconds, name, "wall.npz")
        seconds = measure_round_robin(timers)
        row += [f"{seconds[name]:.3g}" for name in own_names]
        for name in MAX_PEER_SIDES:
            if name not in seconds:
                row.append("not run")
            elif seconds[name] is None:
                timed_out.add((name, kind))
                ratio = peer_process.timeout / seconds["function"]
                row.append(f"over {peer_process.timeout:g} ({ratio:.2f}x)")
            else:
                row.append(f"{seconds[name]:.3g} ({seconds[name] / seconds['function']:.2f}x)")
        yield row


def print_core_table(arguments):
    """`restore` through each interface. In brackets, a peer's time over the function's."""
    header = ["wall, seconds", "damaged pixels", "function", "pipeline", "command", *MAX_PEER_SIDES]
    with closing(PeerProcess(arguments.timeout)) as peer_process:
        print_rows(header, iter_core_rows(arguments, peer_process))


def make_feature_calls(image, mask):
    """Returns the plain call and those of `FEATURES`, with guides made from the ground truth."""
    write_inputs(image, mask)
    side, restore = len(mask), partial(restore_image, mi.restore, image, mask)
    scale = min(0.9, 4000 / side)
    pyvips.Image.new_from_array(image[..., 1]).resize(scale).write_to_file("photograph.jpg")
    points = side * np.array([(0.1, 0.1), (0.9, 0.15), (0.15, 0.9), (0.85, 0.85)])
    pairs = np.stack([points, scale * points], 1).tolist()
    in_dab = np.arange(side) % 32 < 12
    dabs = np.dstack([image, (mask & in_dab & in_dab[:, None]) * np.uint8(255)])
    faded, faded_image = make_disk_mask(side, min(side // 3, 600), 0.25) & ~mask, image.copy()
    faded_image[faded] = image[faded] // 2 + 100
    return {
        "restore": restore,
        "lines": partial(restore, lines=extract_opencv_canny(image)),
        "colors": partial(restore, colors=dabs),
        "reference": partial(restore, reference="photograph.jpg"),
        "reference_points": partial(restore, reference="photograph.jpg", reference_points=pairs),
        "faded": partial(restore_image, mi.restore, faded_image, mask, faded=faded),
        "2 candidates": partial(restore, samples=2),
        "tratteggio": partial(restore, rendering="tratteggio"),
        "report": lambda: mi.restore(image, mask).save_report("output/report.html"),
        "evaluate": partial(mi.evaluate, "data", "dcadif-small", metrics=["psnr", "ssim"]),
    }


def measure_feature(name, call):
    """Returns seconds, or None if the library rejects the input: a reference may not align."""
    shutil.rmtree("output", ignore_errors=True)
    try:
        return measure_seconds(call)
    except mi.MuralError as error:
        print(f"{name}: {error}", file=sys.stderr)
        return None


def iter_feature_rows(arguments):
    warmup_calls = make_feature_calls(make_mosaic(arguments.murals, 256), make_disk_mask(256, 64))
    for name, call in warmup_calls.items():
        measure_feature(name, call)
    for label, _, image, mask in iter_walls(arguments, FEATURE_DAMAGE):
        calls = make_feature_calls(image, mask)
        timers = {name: partial(measure_feature, name, call) for name, call in calls.items()}
        seconds = measure_round_robin(timers, round_count=5, budget_seconds=1)
        ratios = [
            seconds[name] and f"{seconds[name] / seconds['restore']:.2f}x" for name in FEATURES
        ]
        yield [label, f"{seconds['restore']:.3g}", *(ratio or "failed" for ratio in ratios)]


def print_feature_table(arguments):
    """Each feature's time through the function, over that of a plain `restore` of the wall."""
    print_rows(["wall, x restore", "restore, s", *FEATURES], iter_feature_rows(arguments))


def iter_scaling_rows(arguments):
    warm_up(mi.restore, arguments.murals)
    side = min(2048, arguments.max_side)
    image, patch_count = make_mosaic(arguments.murals, side), (side // 256) ** 2
    cracks = make_crack_mask(side, 0.2, max(1, patch_count // 10))
    dense_cracks = make_crack_mask(side, 0.2, min(patch_count, 10 * max(1, patch_count // 10)))
    large_side, diameter = round(side * 10**0.5), side // 20
    large_image = make_mosaic(arguments.murals, large_side)
    large_image[:side, :side] = image
    pairs = {
        "pixels": [(image, cracks), (large_image, np.pad(cracks, (0, large_side - side)))],
        "damage": [(image, cracks), (image, dense_cracks)],
        f"width of a {diameter} px hole": [
            (image, make_disk_mask(side, factor * diameter)) for factor in (1, 10)
        ],
    }
    for label, walls in pairs.items():
        calls = [partial(restore_image, mi.restore, *wall) for wall in walls]
        before, after = measure_round_robin(dict(enumerate(map(make_timer, calls)))).values()
        counts = [np.count_nonzero(mask) for _, mask in walls]
        ratios = f"{after / before:.2f}", f"{counts[1] / counts[0]:.1f}"
        yield [label, f"{before:.3g}", f"{after:.3g}", *ratios]


def print_scaling_table(arguments):
    """The cost of ten times the pixels, the damage, or the width of a hole, from a 4 MP wall."""
    header = ["ten times the", "s before", "s after", "x time", "x damaged pixels"]
    print_rows(header, iter_scaling_rows(arguments))


def print_startup_table(arguments):
    """The time of a new process, beside `import torch`."""
    write_inputs(make_mosaic(arguments.murals, 256), make_crack_mask(256, 0.2))
    timers = {
        "import torch": partial(measure_python, "-c", "import torch"),
        "import muralinpaint": partial(measure_python, "-c", "import muralinpaint"),
        "muralinpaint --help": partial(measure_command, "--help"),
        "muralinpaint restore, 256 px": partial(measure_command, *RESTORE_ARGUMENTS),
    }
    seconds = measure_round_robin(timers, round_count=3, budget_seconds=np.inf)
    rows = [[name, f"{s:.2f}", f"{s / seconds['import torch']:.2f}"] for name, s in seconds.items()]
    print_rows(["new process", "s", "x import torch"], rows)


def print_training_table(arguments):
    """Fine-tuning with the default recipe. The whole call also validates twice, and calibrates."""
    write_inputs(make_mosaic(arguments.murals, 1024), make_crack_mask(1024, 0.01))
    train = partial(mi.train, "data/truth", None, "run", images=arguments.crops, progress=False)
    seconds = {"whole call": measure_seconds(train)}
    progress = json.loads(Path("run/history.json").read_text())["validation"][-1]
    seconds["training steps"] = 3600 * progress["hours"]
    rows = [[name, f"{s:.1f}", f"{progress['images'] / s:.1f}"] for name, s in seconds.items()]
    print_rows([f"{progress['images']} crops", "s", "crops per second"], rows)


TABLES = {
    "core": print_core_table,
    "features": print_feature_table,
    "scaling": print_scaling_table,
    "startup": print_startup_table,
    "training": print_training_table,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paths",
        type=Path,
        nargs="*",
        metavar="MURAL",
        help="an image, or a directory of images; default: a generated ornament",
    )
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES, help="default: all")
    parser.add_argument("--max-side", type=int, default=9984, help="skip walls with a longer side")
    parser.add_argument("--timeout", type=float, default=30, help="seconds for one call of a peer")
    parser.add_argument("--crops", type=int, default=640, help="the length of fine-tuning")
    arguments = parser.parse_args()
    arguments.murals = read_murals(arguments.paths)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for name in arguments.tables:
            print(f"{TABLES[name].__doc__}\n", flush=True)
            TABLES[name](arguments)


if __name__ == "__main__":
    main()
