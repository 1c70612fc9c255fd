"""One class per page or plane."""

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from support import load_mask_array

import muralinpaint as mi

SIZE = (72, 88)


def split_mask(mask, class_count):
    stripes = np.arange(mask.shape[1]) // 4 % class_count
    return np.stack([mask & (stripes == index) for index in range(class_count)])


LAYOUTS = {
    "bool, first": lambda planes: planes,
    "0/255, first": lambda planes: planes * np.uint8(255),
    "0/255, last": lambda planes: np.moveaxis(planes, 0, -1) * np.uint8(255),
    "float tensor": lambda planes: torch.from_numpy(planes).float()[None],
    "instances": lambda planes: torch.from_numpy(planes)[:, None],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("class_count", [2, 3, 4, 7])
def test_every_plane_of_an_array_counts(mask, layout, class_count):
    planes = split_mask(mask, class_count)
    assert np.array_equal(load_mask_array(LAYOUTS[layout](planes), SIZE), mask)
    assert np.array_equal(load_mask_array(LAYOUTS[layout](planes), SIZE, labels=[1]), planes[1])
    one_hot = np.concatenate([~mask[None], split_mask(mask, class_count - 1)])
    assert np.array_equal(load_mask_array(LAYOUTS[layout](one_hot), SIZE), mask)


def test_overlapping_planes_and_probabilities(mask):
    planes = split_mask(mask, 4)
    planes[0] |= planes[3]
    assert np.array_equal(load_mask_array(planes.astype(np.uint8), SIZE), mask)
    logits = torch.from_numpy(np.stack([~mask, mask, mask & False]) * 4.0)
    assert np.array_equal(load_mask_array((logits + torch.eye(*SIZE)).softmax(0), SIZE), mask)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_every_page_of_a_tiff_counts(raster_mode, mask, tmp_path, dtype):
    planes, path = split_mask(mask, 3), tmp_path / "mask.tif"
    with tifffile.TiffWriter(path) as tiff:
        for plane, name in zip(planes, ("Loss", "crack", "salt"), strict=True):
            options = {"photometric": "minisblack", "extratags": [(285, "s", 0, name)]}
            tiff.write(plane.astype(dtype), compression="zlib", **options)
    assert np.array_equal(load_mask_array(path, SIZE), mask)
    assert np.array_equal(load_mask_array(Image.open(path), SIZE), mask)
    assert np.array_equal(load_mask_array(path, SIZE, labels=["loss", 2]), planes[0] | planes[2])
    with pytest.raises(mi.InputError, match="labels='3'"):
        load_mask_array(path, SIZE, labels=[1, 3])


def test_pages_follow_the_polarity_and_a_pyramid_level_is_no_class(mask, tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "mask.tif") as tiff:
        for plane in (*split_mask(mask, 2), np.ones((36, 44), bool)):
            tiff.write(~plane * np.uint8(255))
    assert np.array_equal(load_mask_array(path, SIZE, "black"), mask)


@pytest.mark.parametrize("class_count", [2, 3, 4])
def test_channels_that_a_file_tags_as_color_and_alpha_are_classes(mask, tmp_path, class_count):
    planes = split_mask(mask, class_count)
    Image.fromarray(np.dstack(list(planes)) * np.uint8(255)).save(path := tmp_path / "mask.tif")
    assert np.array_equal(load_mask_array(path, SIZE), mask)
    assert np.array_equal(load_mask_array(path, SIZE, labels=0), planes[0])


@pytest.mark.parametrize("class_count", [2, 6])
def test_the_extra_samples_of_a_tiff_are_classes(raster_mode, mask, tmp_path, class_count):
    planes, path = split_mask(mask, class_count), tmp_path / "mask.tif"
    tifffile.imwrite(
        path, planes.astype(np.uint8), photometric="minisblack", planarconfig="separate"
    )
    assert np.array_equal(load_mask_array(path, SIZE), mask)
    assert np.array_equal(load_mask_array(path, SIZE, labels=1), planes[1])
