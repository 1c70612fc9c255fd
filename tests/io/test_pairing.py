"""The pairer, and its use by directory runs, training and evaluation."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import make_mural

import muralinpaint as mi
from muralinpaint.evaluation.cases import read_cases
from muralinpaint.io.pairing import find_dataset_images, pair_files
from muralinpaint.training.data.preparation import prepare_dataset
from muralinpaint.training.recipe import DataConfig

SIZE = (40, 48)


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_mask(width):
    mask = np.zeros(SIZE, bool)
    mask[:5, :width] = True
    return mask


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(name)
        else:
            Path(name).write_text(json.dumps(content))


def make_coco(widths):
    return {
        "images": [{"id": name, "file_name": name} for name in widths],
        "annotations": [{"image_id": name, "bbox": [0, 0, w, 5]} for name, w in widths.items()],
    }


def make_labelme(width):
    shape = {"label": "loss", "shape_type": "rectangle", "points": [[0, 0], [width - 1, 4]]}
    return {"shapes": [shape], "imagePath": "renamed.png"}


def restore_directory(masks, **options):
    """Returns each image's count of replaced pixels, or its error message."""
    report = mi.restore_folder("in", masks, "out", "biharmonic", progress=False, **options)
    return {
        each.name: each.message
        or json.loads(Path(f"{each.output}.record.json").read_text())["replaced_pixels"]
        for each in report.outcomes
    }


@pytest.mark.parametrize("directory", ["in", "masks"])
@pytest.mark.parametrize("name", ["wall_mask001.png", "Wall-mask-2.png", "wall.jpg.mask_01.tif"])
def test_a_numbered_mask_is_paired(directory, name):
    write_files({"in/wall.jpg": "", f"{directory}/{name}": ""})
    pairing = pair_files(Path("in"), {"mask": Path(directory)})
    assert [image.get_paired_files() for image in pairing.images] == [
        {"mask": Path(directory, name)}
    ]
    assert not pairing.unused


@pytest.mark.parametrize(
    "names",
    [
        ("wall.jpg", "wall-mask.png", "wall-lines.png", "wall.txt"),
        ("wall-image.JPG", "Wall_MASK001.png", "wall.drawing.tif", "wall.jpg.txt"),
        ("a/images/é.png", "a/masks/e\u0301.png", "a/lines/é.jpg", "a/captions/é.txt"),
        ("a/wall.png", "masks/a/wall_mask.png", "drawings/a/wall.png", "a/wall caption.TXT"),
    ],
)
def test_a_dataset_is_paired_by_role_words(tmp_path, names):
    write_files(dict.fromkeys([*names, "notes.txt"], ""))
    (image,) = find_dataset_images(tmp_path)
    paired_files = image.get_paired_files()
    actual = [image.path, *(paired_files[role] for role in ("mask", "lines", "caption"))]
    assert actual == [tmp_path / name for name in names]


def test_a_run_accounts_for_every_file():
    ignored = ["in/a-lines.png", "in/notes.pdf", "in/raw.cr2", "masks/a.json", "masks/typo.png"]
    write_files(dict.fromkeys(ignored, ""))
    write_files({"in/a.png": make_mural(*SIZE), "masks/a.png": make_mask(3)})
    report = mi.restore_folder("in", "masks", "out", "biharmonic")
    assert [each.name for each in report.restored] == ["a.png"]
    assert list(report.ignored) == list(map(Path, ignored))
    assert "Ignored masks/typo.png: matches no image" in str(report)


def test_annotation_files_among_the_images():
    write_files({f"in/{name}.png": make_mural(*SIZE) for name in "abcd"})
    write_files(
        {
            "in/a.json": make_labelme(2),
            "in/b.json": {"photographer": "unknown"},
            "in/annotations.json": make_coco({"a.jpg": 9, "b.jpg": 3, "images/c.jpg": 4}),
        }
    )
    actual = restore_directory("in")
    assert "No mask" in actual.pop("d.png")
    assert actual == {"a.png": 10, "b.png": 15, "c.png": 20}


@pytest.mark.parametrize("masks", ["masks", "masks/all.json"])
def test_an_entry_serves_only_the_image_that_it_names(masks):
    write_files({f"in/cave{index}/wall.png": make_mural(*SIZE) for index in (1, 2)})
    write_files({"masks/all.json": make_coco({"cave1/wall.png": 3})})
    actual = restore_directory(masks)
    assert actual["cave1/wall.png"] == 15 and isinstance(actual["cave2/wall.png"], str)


def test_protection_from_a_directory_of_annotations():
    write_files({"in/a.png": make_mural(*SIZE), "masks/a.json": make_labelme(8)})
    write_files({"keep/all.json": make_coco({"a.png": 3})})
    assert restore_directory("masks", protect="keep", labels="loss") == {"a.png": 25}


def test_numbered_masks_are_separate_cases_but_ambiguous_in_a_run():
    write_files({f"in/wall_mask00{width}.png": make_mask(width) for width in (1, 2)})
    write_files({"in/wall.png": make_mural(*SIZE)})
    cases = read_cases(Path("in"), Path("in"))
    assert [(case.name, case.kind, case.mask.sum()) for case in cases] == [
        ("wall_mask001", "unnamed", 5),
        ("wall_mask002", "unnamed", 10),
    ]
    assert restore_directory("in")["wall.png"].startswith("Both")


def test_training_and_evaluation_read_annotation_files():
    write_files({f"in/{seed}.png": make_mural(*SIZE, seed) for seed in (1, 2)})
    write_files({"in/masks/all.json": make_coco({"1.png": 3, "2.png": 4})})
    cases = read_cases(Path("in"), Path("in/masks"))
    assert [(case.name, case.mask.sum()) for case in cases] == [("1", 15), ("2", 20)]
    prepared = prepare_dataset(Path("in"), DataConfig(drop_duplicates=False), ())
    assert sorted(
        each.unknown.sum() for each in prepared.train_images + prepared.validation_images
    ) == [15, 20]
