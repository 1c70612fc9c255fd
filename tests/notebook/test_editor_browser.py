"""Every control of the editor, in JupyterLab and Chromium, with stubs for the detection models."""

from pathlib import Path

import numpy as np
import pytest
from detection_stubs import assert_covers, make_wall
from jupyterlab_driver import NotebookDriver, serve_jupyterlab
from PIL import Image

import muralinpaint as mi

CENTERS = [(60, 60), (240, 80), (120, 190), (280, 200)]
IMAGE, LOSSES = make_wall(CENTERS, (256, 352), radius=20)
SETUP = f"""
import sys, pathlib, numpy as np, pytest, muralinpaint as mi
sys.path.append({str(Path(__file__).parents[1])!r})
import detection_stubs
detection_stubs.install_stubs(pytest.MonkeyPatch(), pathlib.Path("cache"))
print("ready")
"""
CELLS = [
    "editor = mi.Editor('wall.png', **np.load('options.npz'))\neditor",
    "names = 'mask', 'lines', 'colors', 'reference_points'\n"
    "np.savez('state', **{name: getattr(editor, name) for name in names}); print('saved')",
    "editor.result",
    SETUP.strip(),
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("notebook")
    Image.fromarray(IMAGE).save(directory / "wall.png")
    return directory


@pytest.fixture(scope="module")
def driver(browser, directory):
    with serve_jupyterlab(directory, CELLS) as url:
        driver = NotebookDriver(browser, url)
        assert driver.run_cell(3).inner_text().strip() == "ready"
        yield driver


@pytest.fixture
def open_editor(driver, directory):
    def open_with_options(**options):
        np.savez(directory / "options", **options)
        driver.open_editor()

    yield open_with_options
    assert driver.script_errors == []


@pytest.fixture
def read_state(driver, directory):
    def read(name):
        driver.run_cell(1)
        return np.load(directory / "state.npz")[name]

    return read


def is_plaster(color):
    return min(color) > 190


def test_strokes_navigation_and_history(driver, open_editor, read_state):
    open_editor()
    for name, value, expected in (("size", "100", "100 px"), ("sensitivity", "0.7", "0.70")):
        driver.get_input(name).fill(value)
        assert driver.editor.locator(f"[data-readout={name}]").inner_text() == expected
    driver.drag(CENTERS[0])
    driver.click_button("Restored")
    assert not is_plaster(driver.get_color_at(*CENTERS[0]))
    driver.get_input("size").fill("18")
    driver.drag((20, 240), (80, 240), pointer="pen")
    driver.drag((160, 20), (200, 20))
    driver.press_keys("Control+z")
    driver.press_keys("Control+z")
    driver.press_keys("Control+Shift+z")
    driver.click_button("Select")
    assert is_plaster(driver.get_color_at(*CENTERS[1]))
    driver.drag(CENTERS[1])
    driver.click_button("Undo")
    driver.click_button("Redo")
    driver.click_button("Erase")
    driver.drag((50, 230), (50, 250))

    fitted_scale = driver.get_view()["scale"]
    driver.page.mouse.move(*driver.to_screen_positions([CENTERS[1]])[0])
    for _ in range(2):
        driver.page.mouse.wheel(0, -200)
    driver.click_button("Line")
    view = driver.get_view()
    assert view["scale"] == pytest.approx(fitted_scale / 2)
    driver.drag((240, 80), (230, 85), button="middle")
    assert driver.get_view()["x"] == pytest.approx(view["x"] + 10, abs=1)
    driver.drag((210, 90), (270, 90), pointer="pen")
    driver.click_button("Restore")
    assert "Restored" in driver.get_status()
    for split, expected in (("0", False), ("100", True)):
        driver.get_input("split").fill(split)
        assert is_plaster(driver.get_color_at(*CENTERS[1])) == expected

    mask = read_state("mask")
    assert mask[LOSSES[0] | LOSSES[1]].all() and mask[240, [25, 75]].all()
    assert not mask[240, 50] and not mask[20, 180]
    rows, columns = np.nonzero(read_state("lines") < 128)
    bounds = [rows.min(), rows.max(), columns.min(), columns.max()]
    np.testing.assert_allclose(bounds, [90, 90, 210, 270], atol=1)
    driver.run_cell(2).locator(".comparison .after").wait_for()


def test_outline_and_find_more(driver, open_editor, read_state):
    open_editor()
    driver.get_input("live").uncheck()
    driver.click_button("Outline")
    driver.drag(CENTERS[0], (60.5, 60.5))
    driver.drag((270, 110), (210, 50))
    assert_covers(read_state("mask"), LOSSES[:2].any(0), rim=4)
    driver.drag((170, 130), shift=True)
    assert "Find more: 1" in driver.get_status()
    driver.click_button("Find more")
    assert_covers(read_state("mask"), LOSSES.any(0), rim=4)
    assert not is_plaster(driver.get_color_at(*CENTERS[3]))
    driver.get_input("subtract").check()
    driver.drag(CENTERS[3])
    mask = read_state("mask")
    assert mask[LOSSES[2]].all() and not mask[LOSSES[3]].any()


def test_lasso_color_and_save(driver, open_editor, read_state, directory):
    open_editor()
    driver.click_button("Lasso")
    driver.drag((30, 30), (130, 30), (130, 90), (30, 90))
    driver.drag((100, 20), (140, 20), (140, 100), (100, 100), shift=True)
    driver.click_button("Color")
    driver.drag(CENTERS[1], shift=True)
    assert is_plaster(bytes.fromhex(driver.get_input("color").input_value()[1:]))
    driver.get_input("color").fill("#1030e0")
    driver.drag((55, 60), (65, 60))
    np.testing.assert_allclose(driver.get_color_at(60, 60), [16, 48, 224], atol=2)
    driver.click_button("Restored")
    np.testing.assert_allclose(driver.get_color_at(60, 60), [16, 48, 224], atol=25)

    driver.get_input("report").check()
    driver.click_button("Save")
    path = directory / "wall-restored.png"
    assert f"Saved {path}" in driver.get_status() and Path(f"{path}.report.html").exists()
    mask, saved = read_state("mask"), np.asarray(Image.open(path))
    assert mask[31:89, 31:99].all() and mask.sum() == pytest.approx(60 * 70, rel=0.05)
    assert read_state("colors")[60, 60].tolist() == [16, 48, 224, 255]
    assert np.array_equal(saved[~mask], IMAGE[~mask]) and saved[60, 60, 2] > 200
    driver.get_input("path").fill("options.npz")
    driver.click_button("Save")
    assert "did not write it" in driver.get_status()


def test_point_pairs(driver, open_editor, read_state):
    reference = np.asarray(Image.fromarray(make_wall([(0, 0)], (256, 352))[0]).reduce(2))
    open_editor(mask=LOSSES[2], reference=reference)
    driver.click_button("Pairs")
    points = np.array([(80, 150), (300, 40), (160, 230)])
    for point in points:
        driver.drag(point / 2, pane="reference")
        driver.drag(point)
    assert not is_plaster(driver.get_color_at(60, 95, pane="reference"))
    driver.drag(points[1] + 2, shift=True)
    assert "Point pairs: 2" in driver.get_status()
    pairs = read_state("reference_points")
    np.testing.assert_allclose(pairs + 0.5, [(point, point / 2) for point in points[::2]], atol=1)
    driver.click_button("Restore")
    driver.click_button("Restored")
    expected = mi.restore(IMAGE, LOSSES[2], reference=reference, reference_points=pairs.tolist())
    np.testing.assert_allclose(driver.get_color_at(120.5, 190.5), expected.image[190, 120], atol=8)
