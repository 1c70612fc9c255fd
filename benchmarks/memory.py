"""Peak memory against size and damage: python benchmarks/memory.py

Each wall is a 16-bit RGB TIFF with scattered patches of cracks. A new process restores it from
file to file, by the command and by `restore(...).save(...)`. The peer is OpenCV's Telea, which
loads and saves the same files at 8 bits. It needs Linux, and 8 GB in the temporary directory.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyvips
from timing import print_rows
from wall_inputs import PATCH_SIZE, make_crack_mask

from muralinpaint.demo.ornament import draw_ornament

SMALL_CASE = (2048, 6)
"""The side of a wall, and the number of its 256 px patches that are cracked."""
LIBRARY_SCRIPT = """
import sys, muralinpaint
muralinpaint.restore(sys.argv[1], sys.argv[2]).save(sys.argv[3])
"""
TELEA_SCRIPT = """
import sys, cv2
image, mask = cv2.imread(sys.argv[1]), cv2.imread(sys.argv[2], cv2.IMREAD_GRAYSCALE)
cv2.imwrite(sys.argv[3], cv2.inpaint(image, mask, 3, cv2.INPAINT_TELEA))
"""
# A child's peak RSS starts from its parent's, so the parent that measures it must be small.
MEASURE_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_inputs(image_path, mask_path, side, patch_count):
    """Returns the number of damaged pixels."""
    low_bytes = np.random.default_rng(0).integers(256, size=(512, 512, 3), dtype="u2")
    ornament, repeat_count = draw_ornament(512) * np.uint16(256) + low_bytes, side // PATCH_SIZE
    image = pyvips.Image.new_from_array(ornament, interpretation="rgb16")
    image = image.replicate(repeat_count, repeat_count).crop(0, 0, side, side)
    image.tiffsave(image_path, bigtiff=True)
    mask = make_crack_mask(side, 0.15, patch_count) * np.uint8(255)
    pyvips.Image.new_from_array(mask).pngsave(mask_path, compression=1)
    return np.count_nonzero(mask)


def measure_peak_gib(*arguments):
    """Returns the peak RSS of a new Python process."""
    command = [sys.executable, "-c", MEASURE_SCRIPT, sys.executable, *arguments]
    return int(subprocess.check_output(command)) / 2**20


def measure_wall(side, patch_count):
    with tempfile.TemporaryDirectory() as directory:
        inputs = Path(directory, "wall.tif"), Path(directory, "mask.png")
        row = [f"{side**2 / 1e6:.3g}", f"{write_inputs(*inputs, side, patch_count):,}"]
        for arguments in (
            ("-m", "muralinpaint", "restore", *inputs, "-o"),
            ("-c", LIBRARY_SCRIPT, *inputs),
            ("-c", TELEA_SCRIPT, *inputs),
        ):
            with tempfile.TemporaryDirectory() as output_directory:
                row.append(f"{measure_peak_gib(*arguments, Path(output_directory, 'out.tif')):.2f}")
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=20224, help="of the large walls, in pixels")
    parser.add_argument(
        "--patch-counts",
        type=int,
        nargs="*",
        default=[6, 60, 600],
        help="the number of cracked patches in each large wall; default: 6 60 600",
    )
    arguments = parser.parse_args()
    cases = [SMALL_CASE, *((arguments.side, count) for count in arguments.patch_counts)]
    print(f"import torch alone takes {measure_peak_gib('-c', 'import torch'):.2f} GiB.\n")
    header = ["megapixels", "damaged pixels", "command, GiB", "function, GiB", "Telea, GiB"]
    print_rows(header, (measure_wall(*case) for case in cases))


if __name__ == "__main__":
    main()
