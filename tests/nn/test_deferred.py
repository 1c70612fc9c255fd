import subprocess
import sys

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

import muralinpaint as mi

IMAGE = np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8)
MASK = np.eye(48, dtype=bool)


def test_a_blind_restoration_imports_no_heavy_library():
    script = (
        "import sys, numpy, muralinpaint\n"
        "muralinpaint.restore(numpy.full((48, 48, 3), 99, 'u1'), numpy.eye(48, dtype=bool))\n"
        "print(*sys.modules.keys() & {'timm', 'diffusers', 'scipy', 'cv2', 'torch._dynamo'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_a_deferred_encoder_gives_the_same_result_and_digest(tmp_path):
    pipeline = mi.load()
    pipeline.save_pretrained(tmp_path)
    image = IMAGE / np.float32(255)
    for options in ({}, {"style": IMAGE[::-1]}):
        expected = pipeline(image, MASK, **options)
        result = mi.restore(image, MASK, tmp_path, **options)
        assert np.array_equal(result.image, expected.image)
        assert result.record["weights_sha256"] == expected.record["weights_sha256"]


def test_a_missing_weight_of_a_deferred_encoder_is_an_error(tmp_path):
    mi.load().save_pretrained(tmp_path)
    weights = load_file(tmp_path / "weights.safetensors")
    del weights[next(key for key in weights if ".backbone." in key)]
    save_file({k: v.clone() for k, v in weights.items()}, tmp_path / "new.safetensors")
    (tmp_path / "new.safetensors").replace(tmp_path / "weights.safetensors")
    with pytest.raises(mi.ModelError, match="Invalid model weights"):
        mi.restore(IMAGE, MASK, tmp_path, style=IMAGE[::-1])
