"""Records hash the bytes that were read."""

import hashlib

import numpy as np
import pytest
from PIL import Image

import muralinpaint as mi
from muralinpaint.io.digests import compute_digest
from muralinpaint.restoration import request
from muralinpaint.restoration.results.input_snapshot import InputSnapshot


@pytest.mark.parametrize("role", ["image", "mask", "protect", "lines"])
@pytest.mark.parametrize("delete", [False, True])
def test_editing_a_file_during_inference_does_not_change_its_hash(
    role, delete, input_paths, mask, stub_pipeline, monkeypatch
):
    paths = dict(zip(("image", "mask"), input_paths, strict=True))
    paths |= {name: input_paths[0].with_name(f"{name}.png") for name in ("protect", "lines")}
    Image.fromarray(np.roll(mask, 3, 0)).save(paths["protect"])
    Image.fromarray(~np.eye(*mask.shape, dtype=bool)).save(paths["lines"])
    expected = hashlib.sha256(paths[role].read_bytes()).hexdigest()

    def inpaint(scene, *_):
        paths[role].unlink(missing_ok=True) if delete else paths[role].write_bytes(b"edited")
        return scene.picture

    monkeypatch.setattr(stub_pipeline.model, "inpaint", inpaint)
    assert stub_pipeline(**paths).record["inputs"][role]["sha256"] == expected


def test_editing_an_array_during_inference_does_not_change_its_hash(image, mask):
    expected = compute_digest(image)

    def inpaint(tile, _):
        image[:] = 0
        return tile

    assert mi.wrap(inpaint)(image, mask).record["inputs"]["image"]["sha256"] == expected


def test_a_file_modified_while_it_is_read_is_rejected(input_paths, monkeypatch):
    open_picture = request.open_image

    def open_then_edit(path):
        opened = open_picture(path)
        path.write_bytes(b"edited")
        return opened

    monkeypatch.setattr(request, "open_image", open_then_edit)
    with pytest.raises(mi.InputError, match=r"wall\.png was modified while it was being read"):
        mi.restore(*input_paths)


def test_only_selected_files_of_a_directory_are_checked(input_paths, tmp_path):
    snapshot = InputSnapshot({"reference": tmp_path})
    input_paths[0].write_bytes(b"edited")
    assert snapshot.describe_inputs([input_paths[1]]) == {"reference": {"name": tmp_path.name}}
    with pytest.raises(mi.InputError, match="was modified"):
        snapshot.describe_inputs([input_paths[0]])
