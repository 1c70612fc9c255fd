import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[1]


OFFLINE_DEMO = """
import sys
def block_network(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit("used the network")
sys.addaudithook(block_network)
import muralinpaint.cli
assert "site" in muralinpaint.__path__[0].split("/")[-2], muralinpaint.__path__
sys.argv[1:] = ["demo", "-o", "demo"]
muralinpaint.cli.main()
"""


def test_the_demo_runs_from_a_wheel_with_no_network(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    assert (tmp_path / "site/muralinpaint/py.typed").exists()
    environment = {
        **os.environ,
        "PYTHONPATH": str(tmp_path / "site"),
        "HF_HOME": str(tmp_path / "hub"),
    }
    subprocess.run([sys.executable, "-c", OFFLINE_DEMO], cwd=tmp_path, env=environment, check=True)
    original, damaged, restored = (
        np.asarray(Image.open(tmp_path / f"demo/{name}.png"), float)
        for name in ("original", "damaged", "restored")
    )
    assert np.abs(restored - original).mean() < np.abs(damaged - original).mean() / 4
    assert Image.open(tmp_path / "demo/before-and-after.png").width > 1500
