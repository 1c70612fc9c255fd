import numpy as np
import pytest
from PIL import Image
from support import make_fractal_image, simulate_photograph

import muralinpaint as mi
from muralinpaint.references import index


@pytest.fixture(scope="module")
def mural():
    return make_fractal_image(160)


@pytest.fixture
def hole():
    mask = np.zeros((160, 160), bool)
    mask[60:100, 50:105] = True
    return mask


@pytest.fixture
def archive(tmp_path, mural):
    directory = tmp_path / "archive"
    (directory / "1908").mkdir(parents=True)
    Image.fromarray(simulate_photograph(mural)).save(directory / "1908" / "plate.JPG", quality=92)
    Image.fromarray(make_fractal_image(160, 1)).save(directory / "similar.png")
    Image.new("RGB", (90, 120), (20, 40, 200)).save(directory / "blue.png")
    Image.new("L", (3, 2)).save(directory / "tiny.png")
    return directory


def test_ranks_by_structure_and_then_by_appearance(mural, hole, archive):
    matches = mi.find_references(mural, hole, archive)
    assert [match.path.name for match in matches[:2]] == ["plate.JPG", "similar.png"]
    assert [match.aligned for match in matches] == [True, False, False, False]
    assert matches[0].colour is None
    assert matches[1].colour > 0.9
    assert matches == mi.find_references(np.where(hole[..., None], ~mural, mural), hole, archive)


def test_finds_a_mirrored_plate(mural, hole, archive):
    Image.fromarray(simulate_photograph(mural)[:, ::-1]).save(
        archive / "1908" / "plate.JPG", quality=92
    )
    record = mi.restore(mural, hole, "fedr-small", reference=archive).record["reference"]
    assert (record["name"], record["mirrored"]) == ("1908/plate.JPG", True)


def test_skips_a_better_match_that_covers_no_damage(mural, hole, archive):
    Image.fromarray(simulate_photograph(mural[:55], 0, 1, 4)).save(archive / "top.png")
    assert mi.find_references(mural, hole, archive)[0].path.name == "top.png"
    record = mi.restore(mural, hole, "fedr-small", reference=archive).record["reference"]
    assert (record["name"], record["coverage"]) == ("1908/plate.JPG", 1)


def test_the_fill_is_unguided_if_no_image_of_a_directory_aligns(mural, hole, archive):
    (archive / "1908" / "plate.JPG").unlink()
    result = mi.restore(mural, hole, "fedr-small", reference=archive)
    assert result.record["reference"]["name"] == "similar.png"
    assert result.record["reference"]["aligned"] is False
    assert np.array_equal(result.image, mi.restore(mural, hole, "fedr-small").image)


def test_the_index_is_cached_by_file_contents(mural, hole, archive, cache_directory, monkeypatch):
    first = mi.find_references(mural, hole, archive)
    calls, describe_image = [], index.describe_image
    monkeypatch.setattr(index, "describe_image", lambda x: calls.append(x) or describe_image(x))
    assert (mi.find_references(mural, hole, archive), calls) == (first, [])
    Image.fromarray(simulate_photograph(mural, 2, 1, 1)).save(archive / "blue.png")
    second = mi.find_references(mural, hole, archive)
    assert {match.path.name for match in second if match.aligned} == {"blue.png", "plate.JPG"}
    assert len(calls) == 1
    for path in cache_directory.rglob("*.safetensors"):
        path.write_bytes(b"truncated")
    assert mi.find_references(mural, hole, archive) == second


def test_excludes_the_damaged_image_and_protects_the_selected_file(mural, hole, archive):
    Image.fromarray(mural * ~hole[..., None]).save(archive / "today.png")
    (archive / "notes.png").write_text("not pixels")
    with pytest.warns(UserWarning, match=r"notes\.png"):
        result = mi.restore(archive / "today.png", hole, "fedr-small", reference=archive)
    assert result.record["reference"]["name"] == "1908/plate.JPG"
    with pytest.raises(mi.OutputError, match="never overwritten"):
        result.save(archive / "1908/plate.JPG")
    with pytest.raises(mi.InputError, match="is the damaged"):
        mi.restore(archive / "today.png", hole, "fedr-small", reference=archive / "today.png")


def test_rejects_a_damaged_copy_and_ranks_a_restoration_last(mural, hole, archive):
    damaged = np.where(hole[..., None], np.uint8(225), mural)
    Image.fromarray(damaged).save(archive / "copy.jpg", quality=90)
    Image.fromarray(mi.restore(damaged, hole).image).save(archive / "restored.png")  # no record
    matches = mi.find_references(damaged, hole, archive)
    assert [match.path.name for match in matches if match.aligned] == ["plate.JPG", "restored.png"]
