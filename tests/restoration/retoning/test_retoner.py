"""The option `faded`, through the function, a pipeline, the command and directory runs."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from support import compute_hole_rmse, make_fractal_image, make_mural

import muralinpaint as mi
from muralinpaint.restoration.retoning import retoner

EFFECTS = {
    "veil": lambda rgb: 0.5 * rgb + 0.5 * np.array([220, 205, 180]),
    "stain": lambda rgb: rgb * (0.85, 0.65, 0.45),
    "desaturation": lambda rgb: 0.3 * rgb + 0.7 * (rgb @ (0.299, 0.587, 0.114))[..., None],
}


def make_disc(shape, center, radius):
    rows, columns = np.indices(shape)
    return np.hypot(rows - center[0], columns - center[1]) < radius


def fade(image, faded, effect="veil"):
    weight = faded.astype(float)[..., None]
    return (image + weight * (EFFECTS[effect](image) - image)).round().astype(np.uint8)


def retone(image, faded, mask=None, **options):
    return mi.restore(image, mask, "biharmonic", faded=faded, **options)


@pytest.fixture
def faded(mask):
    return make_disc(mask.shape, (36, 48), 24)


@pytest.mark.parametrize("effect", EFFECTS)
def test_fading_is_removed_and_other_pixels_are_bit_exact(image, faded, effect):
    source = fade(image, faded, effect)
    result = retone(source, faded)
    error, initial = (compute_hole_rmse(each, image, faded) for each in (result.image, source))
    assert error < initial / 4
    assert np.array_equal(result.image[~faded], source[~faded])
    assert np.array_equal(result.faded, (result.image != source).any(2)) and not result.mask.any()


@pytest.mark.parametrize("edge", ["soft", "loose mask"])
def test_the_mask_need_not_follow_the_edge(edge):
    image, stain = make_mural(96, 96), make_disc((96, 96), (48, 48), 30)
    if edge == "soft":
        source, drawn = fade(image, (ndimage.distance_transform_edt(stain) / 8).clip(0, 1)), stain
    else:
        source, drawn = fade(image, stain), make_disc((96, 96), (50, 46), 35)
    error = compute_hole_rmse(retone(source, drawn).image, image, drawn)
    assert error < compute_hole_rmse(source, image, drawn) / 2


def test_shading_deep_inside_a_region_is_not_taken_for_fading():
    shading = ndimage.gaussian_filter(make_disc((128, 128), (64, 64), 20).astype(float), 6)
    image = (make_mural(128, 128) * (1 - 0.7 * shading[..., None])).astype(np.uint8)
    faded = make_disc((128, 128), (64, 64), 50)
    assert compute_hole_rmse(retone(fade(image, faded), faded).image, image, faded) < 4


def test_unfaded_paint_hardly_changes(image, faded):
    assert compute_hole_rmse(retone(image, faded).image, image, faded) < 2


def test_damaged_pixels_have_no_influence_and_protected_ones_do_not_change(image, mask, faded):
    protect, source = np.indices(mask.shape)[1] > 60, fade(image, faded)
    other = np.where(mask[..., None] & ~protect[..., None], np.uint8(255), source)
    result = retone(source, faded, mask, protect=protect)
    assert np.array_equal(retone(other, faded, mask, protect=protect).image, result.image)
    assert np.array_equal(result.faded, faded & ~mask & ~protect)
    assert np.array_equal(result.image[protect], source[protect])
    assert compute_hole_rmse(result.image, image, result.faded) < 10


def test_a_fill_continues_the_retoned_paint(faded):
    image, hole = np.full((72, 88, 3), 80, np.uint8), make_disc(faded.shape, (36, 48), 6)
    result = retone(fade(image, faded), faded, hole)
    for each in (result, result.render("neutral")):
        assert np.abs(each.image.astype(int) - 80).max() <= 3


@pytest.mark.parametrize("kind", ["uint16", "float", "gray", "alpha"])
def test_every_depth_and_layout_is_retoned(stub_pipeline, image, faded, kind):
    convert = {
        "uint16": lambda rgb: rgb * np.uint16(257),
        "float": lambda rgb: rgb / np.float32(255),
        "gray": lambda rgb: rgb[..., 1],
        "alpha": lambda rgb: np.dstack([rgb, np.full(faded.shape, 200, np.uint8)]),
    }[kind]
    truth, source = convert(image), convert(fade(image, faded))
    output = stub_pipeline(source, faded=faded).image
    assert output.dtype == source.dtype and np.array_equal(output[~faded], source[~faded])
    assert compute_hole_rmse(output, truth, faded) < compute_hole_rmse(source, truth, faded) / 3


def test_a_streamed_wall_on_a_coarse_grid_gives_the_same_result(
    enable_streaming, monkeypatch, tmp_path
):
    image, faded = make_mural(120, 140), make_disc((120, 140), (60, 70), 45)
    monkeypatch.setattr(retoner, "_MAX_FADED_CELLS", 2000)
    expected = retone(fade(image, faded), faded).image
    assert compute_hole_rmse(expected, image, faded) < 15
    tifffile.imwrite(tmp_path / "wall.tif", fade(image, faded))
    enable_streaming()
    retone(tmp_path / "wall.tif", faded).save(tmp_path / "out.tif")
    assert np.array_equal(tifffile.imread(tmp_path / "out.tif"), expected)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_reference_gives_its_tone_but_not_its_drawing(mode):
    image, faded = make_fractal_image(256), make_disc((256, 256), (128, 128), 50)
    # Only the center is faded, so the mask's edge shows nothing of it.
    core = ndimage.gaussian_filter(make_disc((256, 256), (128, 128), 12).astype(float), 6)
    source, reference = fade(image, core), image.copy()
    reference[128, 100:156] = 0
    result = mi.restore(source, faded=faded, reference=Image.fromarray(reference).convert(mode))
    assert result.record["faded"]["matched_to"] == "reference"
    errors = (result.image - image.astype(float)).mean(2)
    assert abs(errors[core > 0.3].mean()) < (source - image.astype(float))[core > 0.3].mean() / 2
    assert abs((errors[128] - errors[130])[100:156].mean()) < 3


@pytest.fixture
def wall():
    """An image, a faded mask, a hole far from it, and the faded image."""
    image, faded = make_fractal_image(160), make_disc((160, 160), (48, 110), 30)
    return image, faded, make_disc((160, 160), (125, 35), 8), fade(image, faded)


def make_point_pairs(shift=(0, 0), side=160):
    corners = [(x, y) for x in (10, side - 10) for y in (10, side - 10)]
    return [((x + shift[0], y + shift[1]), (x, y)) for x, y in corners]


@pytest.mark.parametrize(
    "kind", ["other figure", "misaligned", "same stain", "same stain in gray", "weaker stain"]
)
def test_an_unsuitable_reference_does_not_affect_retoning(stub_pipeline, wall, kind):
    image, faded, hole, source = wall
    reference = {
        "other figure": image[::-1].copy(),
        "misaligned": np.roll(image, (4, 4), (0, 1)),
        "same stain": np.pad(source, ((0, 8), (0, 0), (0, 0))),
        "same stain in gray": np.asarray(Image.fromarray(source).convert("L")),
        "weaker stain": source // 2 + image // 2,
    }[kind]
    result = stub_pipeline(
        source, hole, faded=faded, reference=reference, reference_points=make_point_pairs()
    )
    assert np.array_equal(result.image[faded], retone(source, faded, hole).image[faded])
    assert result.record["faded"]["matched_to"] == "surroundings"
    assert result.record["faded"]["reference_pixels"] == 0


def test_a_reference_is_used_only_in_the_regions_where_it_agrees(stub_pipeline, wall, tmp_path):
    image, first, _, _ = wall
    second = make_disc(first.shape, (115, 45), 25)
    source, reference = fade(image, first | second), image.copy()
    reference[85:145, 15:75] = image[85:145, 15:75][::-1]
    result = stub_pipeline(
        source, faded=first | second, reference=reference, reference_points=make_point_pairs()
    )
    assert np.array_equal(result.image[second], retone(source, first | second).image[second])
    assert result.record["faded"]["reference_pixels"] == (result.faded & first).sum()
    page = result.save_report(tmp_path / "report.html").read_text("utf-8")
    assert "Reference: 1 (" in page and "Surrounding paint: 1 (" in page


@pytest.mark.parametrize(
    ("top", "left", "coverage", "matched_to", "use"),
    [(80, 0, 1, "surroundings", "the fill."), (0, 70, 0, "reference", "the retoning.")],
)
def test_the_record_command_and_report_state_what_a_reference_covers(
    run_cli, wall, top, left, coverage, matched_to, use
):
    image, faded, hole, source = wall
    crop = image[top : top + 90, left : left + 90]
    for name, pixels in {"wall": source, "faded": faded, "hole": hole, "crop": crop}.items():
        Image.fromarray(pixels).save(f"{name}.png")
    arguments = "restore wall.png hole.png --faded faded.png --reference crop.png --also report"
    points = [
        "--reference-points={},{},{},{}".format(*image_point, *reference_point)
        for image_point, reference_point in make_point_pairs((left, top), 80)
    ]
    status, stdout = run_cli(*arguments.split(), *points, "-o", "a.png")
    assert status == 0 and f"is aligned, and guides {use}" in stdout
    record = json.loads(Path("a.png.record.json").read_text())
    assert record["reference"]["coverage"] == coverage
    assert record["faded"]["matched_to"] == matched_to
    page = Path("a.png.report.html").read_text("utf-8")
    assert ("Blind: 1 (" in page) == (coverage == 0)
    assert ("Surrounding paint: 1 (" in page) == (matched_to == "surroundings")


def test_a_reference_that_applies_to_nothing_is_not_listed(stub_pipeline, wall, tmp_path):
    image, faded, _, source = wall
    result = stub_pipeline(
        source, faded=faded, reference=image[::-1].copy(), reference_points=make_point_pairs()
    )
    assert result.record["guides"] == []
    page = result.save_report(tmp_path / "report.html").read_text("utf-8")
    assert "&ldquo;reference&rdquo; was not used" in page


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_unfaded_paint_is_not_recorded_as_retoned(run_cli, faded, dtype):
    white = 1 if dtype == np.float32 else np.iinfo(dtype).max
    noise = np.random.default_rng(0).normal(0.5, 0.01, (*faded.shape, 3))
    tifffile.imwrite("wall.tif", source := (noise * white).astype(dtype), photometric="rgb")
    Image.fromarray(faded).save("faded.png")
    arguments = "wall.tif --faded faded.png --model biharmonic --also layer --also report -o a.tif"
    status, stdout = run_cli("restore", *arguments.split())
    assert status == 0 and "found no fading" in stdout
    assert np.array_equal(tifffile.imread("a.tif"), source)
    record = json.loads(Path("a.tif.record.json").read_text())["faded"]
    assert (record["retoned_pixels"], record["matched_to"]) == (0, None)
    assert not tifffile.imread("a.tif.layer.tif")[..., 3].any()
    page = Path("a.tif.report.html").read_text("utf-8")
    assert "no fading was found" in page and 'id="faded"' not in page


@pytest.mark.parametrize("name", ["colors", "lines", "style", "prompt"])
def test_a_guide_for_the_fill_needs_a_damage_mask(image, faded, name):
    with pytest.raises(mi.InputError, match=f"`{name}` guides the fill"):
        mi.restore(image, faded=faded, **{name: "a robe" if name == "prompt" else image})


@pytest.mark.parametrize(("row", "is_used"), [(125, True), (20, False)])
def test_the_report_names_a_drawing_outside_the_mask(stub_pipeline, wall, tmp_path, row, is_used):
    image, _, hole, _ = wall
    lines = np.full(hole.shape, 255, np.uint8)
    lines[row : row + 2, 20:50] = 0
    path = stub_pipeline(image, hole, lines=lines).save_report(tmp_path / "report.html")
    assert ("&ldquo;lines&rdquo; was not used" in path.read_text("utf-8")) != is_used


def test_a_directory_run_needs_one_mask_of_either_kind(run_cli, image, mask, faded):
    source = fade(image, faded)
    files = {"s/a": source, "s/b": source, "s/c": source, "m/a": mask, "f/c": faded}
    for name, pixels in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(f"{name}.png")
    arguments = ["restore", "s", "m", "--faded", "f", "--grow", "1", "--model", "biharmonic", "-o"]
    assert "2 restored, 0 already done, 1 failed" in run_cli(*arguments, "o")[1]
    assert np.array_equal(Image.open("o/c.png"), retone(source, faded).image)
    assert mi.replay("o/c.png.record.json").exact
    Image.fromarray(mask).save("m/misspelled.png")
    assert "1 restored, 0 already done, 2 failed" in run_cli(*arguments, "other")[1]


def test_tiny_and_enclosed_regions_are_accepted(image, mask):
    faded = np.zeros_like(mask)
    faded[0, 0] = faded[60, 60:62] = faded[27, 40] = True
    hole = mask & ~faded
    result = retone(image, faded, hole)
    assert np.array_equal(result.faded, faded & (result.image != image).any(2))
    faded[0, 0] = faded[60] = False
    assert np.array_equal(retone(image, faded, hole).image[faded], image[faded])
    assert np.array_equal(retone(image, faded & False).image, image)


def test_the_command_records_layers_reports_and_replays_it(run_cli, image, mask, faded):
    Image.fromarray(fade(image, faded)).save("wall.png")
    Image.fromarray(np.where(mask, 1, 2 * faded).astype(np.uint8)).save("classes.png")
    arguments = "--labels 1 --faded classes.png --faded-labels 2 --also layer --title Nave -o a.png"
    status, stdout = run_cli("restore", "wall.png", "classes.png", *arguments.split())
    count = int((faded & ~mask).sum())
    assert status == 0 and f"retoned {count:,}" in stdout
    assert json.loads(Path("a.png.record.json").read_text())["faded"]["retoned_pixels"] == count
    for name, expected in {"": mask | faded, ".fill": mask, ".faded": faded & ~mask}.items():
        layer = np.asarray(Image.open(f"a.png.layer{name}.png"))
        assert np.array_equal(layer[..., 3] == 255, expected)
        assert np.array_equal(layer[expected, :3], np.asarray(Image.open("a.png"))[expected])
    page = Path("a.png.report.html").read_text("utf-8")
    assert "<h1>Nave</h1>" in page and f"Surrounding paint: 2 ({count:,} px)" in page
    assert run_cli("replay", "a.png.record.json") == (0, "The result is reproduced bit for bit.\n")


@pytest.mark.parametrize("directory", ["images", "stains"])
def test_a_directory_run_pairs_faded_masks_and_needs_no_other(run_cli, image, faded, directory):
    for name in {"images", directory}:
        Path(name).mkdir()
    Image.fromarray(fade(image, faded)).save("images/wall.png")
    Image.fromarray(faded).save(f"{directory}/wall-faded.png")
    arguments = "restore", "images", "--faded", directory, "--model", "biharmonic", "-o", "out"
    assert run_cli(*arguments) == (0, "out: 1 restored, 0 already done, 0 failed.\n")
    assert np.array_equal(Image.open("out/wall.png"), retone(fade(image, faded), faded).image)
    assert mi.replay("out/wall.png.record.json").exact
    assert "1 already done" in run_cli(*arguments)[1]
    assert "1 restored" in run_cli(*arguments, "--author", "Ana")[1]
    assert ">Ana<" in Path("out/wall.png.report.html").read_text("utf-8")


def test_conflicting_arguments_are_rejected(image, mask, faded):
    for arguments, cause in [
        ({}, "mask is missing"),
        ({"mask": mask, "faded": mask}, "same mask"),
        ({"mask": mask, "faded": ~mask}, "whole image"),
        ({"mask": mask, "faded_labels": 1}, "needs a mask"),
        ({"faded": faded, "labels": 1}, "faded_labels"),
    ]:
        with pytest.raises(mi.InputError, match=cause):
            mi.restore(image, **arguments)
