import numpy as np
import pytest
from PIL import Image, ImageOps
from support import (
    make_flaking_mask,
    make_fractal_image,
    make_mural,
    write_files,
)

from muralinpaint.io.pairing import find_dataset_images
from muralinpaint.training.data.preparation import prepare_dataset
from muralinpaint.training.recipe import DataConfig


@pytest.mark.parametrize(
    "names",
    [
        ("wall.jpg", "wall-mask.png", "wall-lines.png", "wall.txt"),
        ("wall-image.JPG", "Wall_MASK.png", "wall.drawing.tif", "wall.jpg.txt"),
        ("a/images/é.png", "a/masks/e\u0301.png", "a/lines/é.jpg", "a/captions/é.txt"),
        ("a/wall.png", "masks/a/wall_mask.png", "drawings/a/wall.png", "a/wall caption.TXT"),
    ],
)
def test_paired_files_are_found_under_common_names(tmp_path, names):
    (files,) = find_dataset_images(
        write_files(tmp_path, {**dict.fromkeys(names, b""), "notes.txt": b""})
    )
    paths = [files.path, *(files.get_paired_files()[role] for role in ("mask", "lines", "caption"))]
    assert paths == [tmp_path / name for name in names]


def test_near_duplicates_are_dropped_and_a_masked_copy_is_the_one_kept(tmp_path):
    image = Image.fromarray(make_fractal_image(200))
    files = {
        "wall.png": image,
        "small.jpg": image.resize((120, 120)),
        "small-mask.png": make_flaking_mask((120, 120), coverage=0.02),
        "trimmed.png": image.crop((6, 2, 198, 194)),
        "mirrored.png": ImageOps.mirror(ImageOps.autocontrast(image.convert("L"))),
        **{f"other-{seed}.png": make_fractal_image(200, seed) for seed in (1, 2)},
    }
    report = prepare_dataset(write_files(tmp_path, files), DataConfig(), ()).report
    assert report["duplicates"] == dict.fromkeys(
        ("mirrored.png", "trimmed.png", "wall.png"), "small.jpg"
    )
    assert sorted(report["learned"] + report["kept_back"]) == [
        "other-1.png",
        "other-2.png",
        "small.jpg",
    ]


def test_details_of_one_painting_stay_on_one_side_of_the_split(tmp_path):
    write_files(
        tmp_path, {f"cave{i // 2}_{i % 2}.png": make_fractal_image(48, i) for i in range(6)}
    )
    report = prepare_dataset(tmp_path, DataConfig(painting=r"cave\d+"), ["cave1_0.png"]).report
    assert report["kept_back"] == ["cave1_0.png", "cave1_1.png"]


def test_a_fifth_of_a_single_image_is_held_out(tmp_path):
    image = make_mural(60, 200)
    split = prepare_dataset(write_files(tmp_path, {"wall.png": image}), DataConfig(), ())
    (train_image,), (validation_image,) = split.train_images, split.validation_images
    assert np.array_equal(np.hstack([train_image.pixels, validation_image.pixels]), image)
    assert validation_image.pixels.shape[1] == pytest.approx(40, abs=1)


def test_a_symlinked_mask_directory_is_followed_but_a_cycle_is_not(tmp_path):
    write_files(tmp_path, {"in/wall.png": b"", "elsewhere/wall.png": b""})
    (tmp_path / "in" / "masks").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in" / "loop").symlink_to(tmp_path / "in")
    (image,) = find_dataset_images(tmp_path / "in")
    assert list(image.get_paired_files()) == ["mask"]
