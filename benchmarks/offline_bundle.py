"""Builds a directory that runs the GPU tests and benchmarks on an offline machine.

    python benchmarks/offline_bundle.py OUTPUT --installed PACKAGES.txt

That machine is x86-64 Linux with Python 3.12 and torch 2.11 or later. OUTPUT gets a backported copy
of the package, the tests and the benchmarks, the wheels that the machine lacks, and run.sh.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

from backport import TARGET_VERSION, backport_source
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PYTHON_VERSION = ".".join(map(str, TARGET_VERSION))
MARKER_ENVIRONMENT = {
    "python_version": PYTHON_VERSION,
    "python_full_version": f"{PYTHON_VERSION}.0",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
    "extra": "",
}
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(17, 32))]
TEST_REQUIREMENTS = ("pytest", "pytest-xdist", "hypothesis")
UNUSED_PACKAGES = {"imagecodecs"}
"""Dependencies that the GPU tests and benchmarks never import. This one is 27 MiB."""
SOURCE_ONLY_PACKAGES = {"pyvips"}
"""Pure Python, with no published wheel, so copied from the running environment."""
RUN_SCRIPT = """\
#!/usr/bin/env bash
# Usage: run.sh [tests [PYTEST ARGUMENT ...] | benchmarks [ARGUMENT ...]]. Default: both.
set -euo pipefail
cd "$(dirname "$0")"
python=${PYTHON:-python3}
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
"$python" -m pip install --quiet --no-index --no-deps --no-compile --target "$site" wheels/*.whl
export PYTHONPATH="$PWD:$site" PYTHONUNBUFFERED=1 HF_HUB_OFFLINE=1
stage=${1:-all} status=0
case $stage in
    all | tests | benchmarks) ;;
    *) echo "Unknown stage '$stage': expected tests or benchmarks." >&2; exit 2 ;;
esac
if [[ $stage != benchmarks ]]; then
    # The exit status is that of the tests, so skipping them all must not count as a pass.
    "$python" -c 'import torch; assert torch.cuda.is_available(), "no CUDA device"' || status=$?
    "$python" -m pytest -n0 -m gpu -v tests/runtime/test_cuda.py "${@:2}" || status=$?
fi
if [[ $stage != tests ]]; then
    "$python" benchmarks/gpu.py "${@:2}" || status=$?
fi
exit $status
"""


def read_package_names(path):
    """Returns the first word of each line of `pip list` or `pip freeze`, normalized."""
    return set(map(canonicalize_name, re.findall(r"^[\w.-]+", path.read_text(), re.MULTILINE)))


def copy_sources(output_directory):
    for name in ("muralinpaint", "tests", "benchmarks"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, output_directory / name, ignore=ignore)
    shutil.copy(ROOT / "pyproject.toml", output_directory)
    for path in output_directory.rglob("*.py"):
        path.write_text(backport_source(path.read_text("utf-8"), path), "utf-8")


def download_wheel(requirement, wheel_directory):
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        command += ["--only-binary=:all:", f"--python-version={PYTHON_VERSION}", "-d", directory]
        command += [f"--platform={platform}" for platform in PLATFORMS]
        subprocess.run([*command, f"{requirement.name}{requirement.specifier}"], check=True)
        return Path(shutil.move(next(Path(directory).iterdir()), wheel_directory))


def repack_installed_wheel(requirement, wheel_directory):
    distribution = metadata.distribution(requirement.name)
    path = wheel_directory / f"{distribution.name}-{distribution.version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for file in distribution.files:
            if file.suffix != ".pyc":
                wheel.write(file.locate(), str(file))
    return path


def collect_wheels(installed_names, wheel_directory):
    """Adds every direct or indirect dependency that is not installed, in any version."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    pending = [*project["dependencies"], *TEST_REQUIREMENTS]
    satisfied_names = installed_names | UNUSED_PACKAGES
    wheel_directory.mkdir()
    while pending:
        requirement = Requirement(pending.pop())
        name, marker = canonicalize_name(requirement.name), requirement.marker
        if name in satisfied_names or (marker and not marker.evaluate(MARKER_ENVIRONMENT)):
            continue
        get_wheel = repack_installed_wheel if name in SOURCE_ONLY_PACKAGES else download_wheel
        path = get_wheel(requirement, wheel_directory)
        print(f"{path.name}: {path.stat().st_size / 2**20:.1f} MiB", flush=True)
        satisfied_names.add(name)
        for distribution in metadata.distributions(path=[str(path)]):
            pending += distribution.requires or []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a directory that does not exist yet")
    parser.add_argument(
        "--installed", type=Path, required=True, help="the output of `pip list` on that machine"
    )
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} exists: expected a new directory")
    installed_names = read_package_names(arguments.installed)
    if "torch" not in installed_names:
        parser.error(f"{arguments.installed} does not list torch: expected one package per line")
    copy_sources(arguments.output)
    collect_wheels(installed_names, arguments.output / "wheels")
    (arguments.output / "run.sh").write_text(RUN_SCRIPT)
    size = sum(path.stat().st_size for path in arguments.output.rglob("*"))
    print(f"Wrote {size / 2**20:.1f} MiB. On that machine: bash {arguments.output / 'run.sh'}")


if __name__ == "__main__":
    main()
