"""Speed on a CUDA device: python benchmarks/gpu.py

The full-size networks and the detection backbones have random weights, so nothing is downloaded,
and their figures are for timing only. A table that raises does not stop the others.
"""

import argparse
import sys
import tempfile
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from timing import measure_median_seconds, print_rows
from wall_inputs import make_crack_mask, make_disk_mask, make_mosaic, read_murals

import muralinpaint as mi
from muralinpaint.features.smooth_fill import make_erased_scene
from muralinpaint.runtime.hardware import choose_device
from muralinpaint.runtime.policy import choose_runtime

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from device_support import TransferRecorder, build_random_backbone

RESTORE_CASES = (
    ("dcadif-small", 256, "cracks"),
    ("fedr-small", 256, "cracks"),
    ("dcadif-small", 256, "wide"),
    ("dcadif-small", 2048, "cracks"),
    ("dcadif-small", 2048, "wide"),
)
"""A wide hole, of a third of the side, runs exemplar synthesis."""


def measure_milliseconds(function, repeat_count, warmup_count=4):
    def run_and_synchronize():
        function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    return 1000 * measure_median_seconds(run_and_synchronize, repeat_count, warmup_count)


def measure_restore(arguments, name, side, damage, **options):
    pipeline, image = mi.load(name).to(arguments.device), make_mosaic(read_murals(), side)
    mask = make_disk_mask(side, side // 3) if damage == "wide" else make_crack_mask(side, 0.15)

    def restore():
        return pipeline(image, mask, **options).image

    if is_cuda := arguments.device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    counts = (arguments.repeats, 4) if side == 256 else (3, 1)
    milliseconds = measure_milliseconds(restore, *counts)
    peak_gib = f"{torch.cuda.max_memory_allocated() / 2**30:.2f}" if is_cuda else ""
    # Compiling under the recorder would trace it.
    with TransferRecorder() as recorder:
        pipeline(image, mask)
    transfers = [f"{len(x)}, {sum(x) / 2**20:.2f}" for x in (recorder.uploads, recorder.downloads)]
    return [name, side, damage, f"{milliseconds:.1f}", peak_gib, *transfers]


def print_restore_table(arguments):
    """A whole warm call, from arrays to an array, with the default settings."""
    header = ["model", "px", "damage", "ms", "peak GiB", "uploads, MiB", "downloads, MiB"]
    cases = (case for case in RESTORE_CASES if case[1] <= arguments.max_side)
    print_rows(header, (measure_restore(arguments, *case) for case in cases))


def print_compile_table(arguments):
    """A whole warm call with `compile=True`."""
    rows = (measure_restore(arguments, *case, compile=True)[:4] for case in RESTORE_CASES[:1])
    print_rows(["model", "px", "damage", "ms"], rows)


def iter_detection_rows(arguments):
    side, rng = min(1024, arguments.max_side), np.random.default_rng(0)
    image, examples = make_mosaic(read_murals(), side), make_disk_mask(side, side // 8)

    def make_detector():
        """Returns a detector for new pixels, whose features are not cached."""
        noise = rng.integers(2, size=image.shape, dtype=np.uint8)
        return mi.DamageDetector(image ^ noise, device=arguments.device)

    def click(detector):
        detector.select_loss([rng.integers(side // 3, side // 2, 2).tolist()])

    detector = make_detector()
    calls = {
        "first click": lambda: click(make_detector()),
        "further click": partial(click, detector),
        "first search": lambda: make_detector().find_similar(examples=examples),
        "further search": partial(detector.find_similar, examples=examples),
    }
    for name, call in calls.items():
        yield [name, side, f"{measure_milliseconds(call, min(5, arguments.repeats), 1):.0f}"]


def print_detection_table(arguments):
    """Damage detection: `select_loss` and `find_similar`."""
    with (
        tempfile.TemporaryDirectory() as directory,
        patch("platformdirs.user_cache_path", return_value=Path(directory)),
        patch("muralinpaint.detection.backbones._load_model", build_random_backbone),
    ):
        print_rows(["call", "px", "ms"], iter_detection_rows(arguments))


def build_dcadif_step(side, device):
    """Returns the paper's denoiser, its input, and the networks to compile."""
    model = mi.DCADifPipeline(**mi.load("dcadif").manifest.config).model.to(device)
    image = torch.rand(1, 3, side, side, device=device)
    with torch.no_grad():
        denoise = model.make_denoiser(make_erased_scene(image, image[:, :1] > 0.8))
    return denoise, image, model.networks()


def build_fedr_step(side, device):
    """Like `build_dcadif_step`, for Stable Diffusion 1.5's UNet with DFA-GSC and a ControlNet."""
    from diffusers import UNet2DConditionModel

    from muralinpaint.models.fedr_latent import ControlledUNet

    with device:
        network = ControlledUNet(UNet2DConditionModel(in_channels=9, cross_attention_dim=768))
        text, control = torch.randn(1, 77, 768), torch.rand(1, 2, side, side)
        latents = torch.randn(1, 9, side // 8, side // 8)
    network.eval().to(memory_format=torch.channels_last)
    return lambda noisy, timestep: network(noisy, timestep, text, control), latents, [network]


def iter_step_rows(arguments):
    runtime = choose_runtime(arguments.device)
    runtimes = [runtime, replace(runtime, compile=True)] if arguments.compile_steps else [runtime]
    for name, side, build in [("dcadif", 256, build_dcadif_step), ("fedr", 512, build_fedr_step)]:
        if side > arguments.max_side:
            continue
        denoise, noisy, networks = build(side, arguments.device)
        step = partial(denoise, noisy, torch.tensor([500], device=arguments.device))
        with torch.inference_mode():
            baseline = measure_milliseconds(step, arguments.repeats)
            row = [name, side, f"{baseline:.1f}"]
            for each in runtimes:
                with each.apply_settings(networks), each.autocast():
                    milliseconds = measure_milliseconds(step, arguments.repeats)
                row.append(f"{milliseconds:.1f} ({baseline / milliseconds:.1f}x)")
        yield row


def print_step_table(arguments):
    """One denoising step of each full-size network."""
    header = ["model", "px", "ms, float32", "default precision"]
    print_rows(header + ["compiled"] * arguments.compile_steps, iter_step_rows(arguments))


TABLES = {
    "restore": print_restore_table,
    "detection": print_detection_table,
    "steps": print_step_table,
    "compile": print_compile_table,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES, help="default: all")
    parser.add_argument("--device", default="cuda", help="cpu checks this script without a GPU")
    parser.add_argument("--max-side", type=int, default=2048, help="skip larger inputs")
    parser.add_argument("--repeats", type=int, default=30, help="calls for each median")
    parser.add_argument(
        "--compile-steps", action="store_true", help="also compile the full-size networks: slow"
    )
    arguments, failed_tables = parser.parse_args(), []
    arguments.device = choose_device(arguments.device)
    print(f"{choose_runtime(arguments.device).hardware.name}, torch {torch.__version__}\n")
    for name in arguments.tables:
        print(f"{TABLES[name].__doc__}\n", flush=True)
        try:
            TABLES[name](arguments)
        except Exception:
            traceback.print_exc()
            failed_tables.append(name)
    if failed_tables:
        raise SystemExit(f"These tables failed: {', '.join(failed_tables)}.")


if __name__ == "__main__":
    main()
