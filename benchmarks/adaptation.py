"""The gain from `adapt` on held-out holes: python benchmarks/adaptation.py WALL [WALL ...]

Simulated damage masks about a tenth of each wall, which must not be in the model's training data.
`adapt` gets the damaged wall, and the masked pixels are scored.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import muralinpaint as mi
from muralinpaint.evaluation.cases import Case
from muralinpaint.io.colour import read_rgb8
from muralinpaint.io.tables import format_markdown_table
from muralinpaint.registry import build

BLOCK_SIZE = 256


def simulate_damage(size, rng):
    """Returns a mask of alternating blocks of cracks, flaking and lacunae."""
    block_size = (BLOCK_SIZE, BLOCK_SIZE)
    simulators = [build("masks", name) for name in ("cracks", "flaking", "lacunae")]
    rows, columns = (range(-(-side // BLOCK_SIZE)) for side in size)
    blocks = [[simulators[(i + j) % 3](block_size, 0.1, rng) for j in columns] for i in rows]
    return np.block(blocks)[: size[0], : size[1]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("walls", type=Path, nargs="+")
    parser.add_argument("--model", default="dcadif-small", help="a zoo name or a model directory")
    parser.add_argument("--minutes", type=float, default=2)
    arguments, rows = parser.parse_args(), []
    for path in arguments.walls:
        truth, name = read_rgb8(path), f"{path.parent.name}/{path.stem}"
        mask = simulate_damage(truth.shape[:2], np.random.default_rng(0))
        start = time.perf_counter()
        adapted = mi.adapt(
            truth * ~mask[..., None], mask, arguments.model, minutes=arguments.minutes
        )
        seconds, validation = time.perf_counter() - start, adapted.adaptation
        models = {"before": arguments.model, "after": adapted}
        before, after = mi.evaluate(
            [Case(name, name, truth, mask)], models, metrics=["psnr", "lpips"]
        ).summary()
        rows.append(
            [
                name,
                f"{before['hole_psnr']:.2f}",
                f"{after['hole_psnr_difference']:+.2f}",
                f"{before['lpips']:.4f}",
                f"{after['lpips_difference']:+.4f}",
                f"{validation['gain']:+.2f}" + ("" if validation["improved"] else ", not adapted"),
                f"{validation['images']:,}",
                f"{seconds:.0f}",
            ]
        )
    header = ["wall", "hole PSNR", "gain", "LPIPS", "change", "validation gain", "crops", "s"]
    print(format_markdown_table(header, rows))


if __name__ == "__main__":
    main()
