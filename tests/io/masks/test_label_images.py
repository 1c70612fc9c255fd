"""Label images: gray, colored and with a palette."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from support import load_mask_array

import muralinpaint as mi

SIZE = (72, 88)
PALETTE = np.zeros((256, 3), np.uint8)
PALETTE[[1, 2, 3, 255]] = [(128, 0, 0), (0, 128, 0), (0, 0, 20), (224, 224, 192)]


@pytest.fixture
def labels(mask):
    return ndimage.label(mask)[0].astype(np.uint8)


@given(
    seed=st.integers(0, 999),
    dtype=st.sampled_from(["u2", "i4", "i8", "f4", "f8"]),
    density=st.floats(0.002, 0.3),
    first=st.sampled_from([0, 1]),
)
def test_every_instance_counts_as_damage_and_as_protection(seed, dtype, density, first):
    marks = np.random.default_rng(seed).random(SIZE) < density
    instances = (ndimage.label(marks)[0] + first).astype(dtype)
    assert np.array_equal(load_mask_array(instances, SIZE), marks)
    assert not load_mask_array(marks, SIZE, protect=instances).any()


@pytest.mark.parametrize("instance_count", [254, 255, 256])
def test_instance_255_is_not_an_ignore_value(instance_count):
    instances = np.zeros(SIZE, np.uint16)
    instances[::3, ::3].flat[:instance_count] = range(1, instance_count + 1)
    assert np.array_equal(load_mask_array(instances, SIZE), instances > 0)


LABEL_FORMS = {
    "thin stripes": lambda labels: (labels > 0) * (np.arange(88, dtype=np.uint8) % 20 + 1),
    "scaled to 8 bits": lambda labels: np.uint8([0, 20, 170, 255])[labels],
    "scaled to 1": lambda labels: np.float32([0, 0.05, 0.5, 1])[labels],
    "as RGB": lambda labels: np.dstack([labels] * 3),
    "colored": lambda labels: PALETTE[labels],
    "colored on white": lambda labels: np.uint8([[255] * 3, [255, 0, 0], [235] * 3, [0] * 3])[
        labels
    ],
    "touching instances": lambda labels: (
        (labels > 0) * (np.arange(72)[:, None] // 8 * 40 + np.arange(88) // 8 + 1)
    ),
}


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_every_label_counts(raster_mode, labels, form):
    assert np.array_equal(load_mask_array(LABEL_FORMS[form](labels), SIZE), labels > 0)


@pytest.mark.parametrize(
    ("dtype", "ignore"), [("u1", 255), ("u2", 65535), ("f4", 255), ("i4", -100)]
)
@pytest.mark.parametrize("first", [0, 1])
def test_an_ignore_value_is_not_damage(raster_mode, mask, labels, dtype, ignore, first):
    values = (labels + first).astype(dtype)
    values[ndimage.binary_dilation(mask) & ~mask] = values[-6:] = ignore
    assert np.array_equal(load_mask_array(values, SIZE), mask)
    assert np.array_equal(load_mask_array(values, SIZE, labels=ignore), values == ignore)


def test_stray_labels_beside_255_are_ambiguous(mask):
    values = mask * np.uint8(255)
    values[:2, :3] = 1
    with pytest.raises(mi.InputError, match=r"labels= .* 0, 1, 255"):
        load_mask_array(values, SIZE)
    assert np.array_equal(load_mask_array(values, SIZE, labels=255), mask)


@pytest.mark.parametrize("selection", [[1, 3], ["1", "3"], "1,3", [1, 3, 7]])
def test_labels_select_values(raster_mode, labels, selection, tmp_path):
    tifffile.imwrite(tmp_path / "labels.tif", labels.astype(np.float32))
    actual = load_mask_array(tmp_path / "labels.tif", SIZE, labels=selection)
    assert np.array_equal(actual, np.isin(labels, (1, 3)))


def test_labels_may_select_most_of_the_image_or_nothing(labels):
    assert np.array_equal(load_mask_array(labels, SIZE, labels=0), labels == 0)
    assert not load_mask_array(np.ones(SIZE, np.uint8), SIZE, labels=2).any()


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_palette_image_is_read_by_index_or_color(raster_mode, labels, tmp_path, suffix):
    indices = labels.copy()
    indices[-4:] = 255
    image = Image.fromarray(indices)
    image.putpalette(PALETTE.tobytes())
    image.save(path := tmp_path / f"labels.{suffix}")
    for source in (path, image, Image.open(path)):
        assert np.array_equal(load_mask_array(source, SIZE), labels > 0)
        assert np.array_equal(load_mask_array(source, SIZE, labels=[2, 3]), labels > 1)
        assert np.array_equal(load_mask_array(source, SIZE, labels=["maroon"]), labels == 1)


def test_labels_are_recorded_and_replayed(run_cli, image, labels, tmp_path):
    Image.fromarray(image).save(tmp_path / "wall.png")
    Image.fromarray(labels).save(tmp_path / "labels.png")
    flags = ["--labels", "1,2", "--protect", "labels.png", "--protect-labels", "1"]
    status, _ = run_cli("restore", "wall.png", "labels.png", "--model", "biharmonic", *flags)
    replayed = mi.replay(tmp_path / "wall-restored.png.record.json")
    assert not status and replayed.exact
    assert np.array_equal(replayed.result.mask, labels == 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": [9]}, "labels='9' is not a class of the mask: expected one of 0, 1, 2, 3"),
        ({"labels": ["loss"]}, "labels='loss'"),
        ({"labels": []}, "selects nothing"),
        ({"labels": 1, "damage": "black"}, "both select"),
        ({"labels": 1, "mask_color": "red"}, "both select"),
        ({"protect_labels": 1}, "pass protect="),
    ],
)
def test_unusable_labels_name_their_cause(labels, options, cause):
    with pytest.raises(mi.InputError, match=cause):
        load_mask_array(labels, SIZE, **options)


def test_one_file_as_mask_and_protection_needs_both_selections(labels):
    with pytest.raises(mi.InputError, match="protect_labels="):
        load_mask_array(labels, SIZE, labels=1, protect=labels)
