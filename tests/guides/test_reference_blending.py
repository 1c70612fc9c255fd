import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import compute_hole_rmse, make_fractal_image, simulate_photograph

import muralinpaint as mi

LIPS = np.s_[92:100, 84:108]
HOLE = np.pad(np.ones((56, 56), bool), 68)


@pytest.fixture(scope="module")
def wall():
    wall = make_fractal_image(192)
    wall[LIPS] = (190, 40, 35)
    return wall


def make_color_photograph(wall):
    tinted = Image.fromarray((wall * (0.9, 0.8, 0.65) + 20).astype(np.uint8))
    return tinted.rotate(9, Image.Resampling.BICUBIC, expand=True)


@pytest.mark.parametrize("model", ["dcadif-small", "fedr-small"])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_tinted_photograph_restores_its_colors(wall, model, mirrored):
    reference = np.asarray(make_color_photograph(wall))[:, :: -1 if mirrored else 1]
    blind, guided = (mi.restore(wall, HOLE, model, reference=x).image for x in (None, reference))
    assert compute_hole_rmse(guided, wall, HOLE) < 0.25 * compute_hole_rmse(blind, wall, HOLE)
    assert guided[LIPS][2:-2, 2:-2].mean((0, 1)) == pytest.approx((190, 40, 35), abs=12)


def test_a_gray_photograph_restores_luma(wall):
    gray = np.asarray(Image.fromarray(wall).convert("L"))
    blind, guided = (
        mi.restore(gray, HOLE, reference=x).image for x in (None, simulate_photograph(wall))
    )
    assert compute_hole_rmse(guided, gray, HOLE) < 0.4 * compute_hole_rmse(blind, gray, HOLE)


def test_uneven_illumination_is_matched_along_the_boundary(wall):
    lit = (wall * 0.8 + np.linspace(0, 45, 192)[:, None] ** 2 / 45).clip(0, 255).astype(np.uint8)
    error = mi.restore(wall, HOLE, reference=lit).image - wall.astype(float)
    assert abs(error[68:124, 68:72].mean()) < 2 and abs(error[68:124, 120:124].mean()) < 2


def test_a_reference_reaches_the_middle_of_a_wide_hole():
    wall, mask = make_fractal_image(400), np.pad(np.ones((200, 200), bool), 100)
    result = mi.restore(wall, mask, reference=make_color_photograph(wall), tile=160)
    assert compute_hole_rmse(result.image, wall, mask) < 7


def test_every_guide_takes_effect_in_one_call(wall):
    drawing, dabs = Image.new("L", (192, 192), 255), Image.new("RGBA", (192, 192))
    ImageDraw.Draw(drawing).line((80, 112, 110, 112), fill=0, width=2)
    ImageDraw.Draw(dabs).rectangle((76, 74, 84, 80), fill=(30, 60, 200, 255))
    reference = make_color_photograph(wall)
    result = mi.restore(
        wall, HOLE, lines=drawing, colors=dabs, reference=reference, style=wall[:64]
    )
    assert result.record["guides"] == ["colors", "lines", "reference", "style"]
    image = result.image.astype(float)
    assert image[77, 80, 2] > image[77, 80, 0] + 100
    assert image[96, 100, 0] > image[96, 100, 1] + 80
    assert image[112:114, 84:106].mean() < 0.8 * wall[112:114, 84:106].mean()


@pytest.mark.parametrize("as_copy", [False, True])
def test_a_neighboring_figure_is_copied_without_its_damage(as_copy, tmp_path):
    figure = make_fractal_image(96)
    wall, mask = np.hstack([figure, figure]), np.zeros((96, 192), bool)
    mask[30:66, 30:66] = mask[44:50, 140:146] = True
    damaged = np.where(mask[..., None], np.uint8([255, 0, 255]), wall)
    Image.fromarray(damaged).save(path := tmp_path / "wall.png")
    Image.fromarray(mask).save(tmp_path / "mask.png")
    points = [((x, y), (x + 96, y)) for x, y in ((20, 20), (76, 20), (20, 76), (76, 76))]
    reference = damaged.copy() if as_copy else path
    result = mi.restore(path, tmp_path / "mask.png", reference=reference, reference_points=points)
    assert compute_hole_rmse(result.image[:, :96], figure, mask[:, :96]) < 12
    assert (result.image[..., 0].astype(int) - result.image[..., 1]).max() < 110
    if not as_copy:
        result.save(tmp_path / "out.png")
        assert mi.replay(tmp_path / "out.png.record.json").exact


def test_points_need_a_reference(wall):
    with pytest.raises(mi.InputError, match="without a `reference`"):
        mi.restore(wall, HOLE, reference_points=[((0, 0), (0, 0)), ((9, 9), (9, 9))])


def test_the_command_takes_points(wall, run_cli):
    for name, image in {"wall": wall, "mask": HOLE, "other": np.roll(wall, 8, 1)}.items():
        Image.fromarray(image).save(f"{name}.png")
    points = ["--reference-points", "50,50,58,50", "--reference-points", "140,140,148,140"]
    status, _ = run_cli(
        "restore", "wall.png", "mask.png", "-o", "a.png", "--reference", "other.png", *points
    )
    assert not status and compute_hole_rmse(np.asarray(Image.open("a.png")), wall, HOLE) < 5


def test_the_report_states_that_no_reference_aligned(wall, tmp_path):
    Image.fromarray(make_fractal_image(192, seed=5)).save(tmp_path / "other.png")
    result = mi.restore(wall, HOLE, reference=tmp_path)
    assert np.array_equal(result.image, mi.restore(wall, HOLE).image)
    assert "No reference aligned" in result.save_report(tmp_path / "report.html").read_text("utf-8")
