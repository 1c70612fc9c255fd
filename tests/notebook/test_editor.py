"""The editor's kernel side, driven by the messages that a browser sends."""

import io
from pathlib import Path

import numpy as np
import pytest
from detection_stubs import CENTERS, assert_covers, install_stubs, make_wall
from PIL import Image, ImageCms
from support import make_fractal_image, make_mural, make_stub_pipeline

import muralinpaint as mi

DEFAULT_FIELDS = {
    "client": "test",
    "pane": "image",
    "subtract": False,
    "tolerance": 5,
    "sensitivity": 0.5,
    "color": "#1030e0",
    "report": False,
}


def send_action(editor, action, *points, view=(), **fields):
    """Returns the images of the reply by name, as the browser would decode them."""
    view = {"x": 0, "y": 0, "width": 380, "height": 380, "scale": 1, **dict(view)}
    images = {}

    def receive_reply(reply, buffers):
        arrays = (np.asarray(Image.open(io.BytesIO(buffer))) for buffer in buffers)
        images.update(zip(reply["names"], arrays, strict=True))

    editor.send = receive_reply
    message = {**DEFAULT_FIELDS, "action": action, "points": points, "view": view, **fields}
    editor._handle_message(message)
    return images


@pytest.fixture
def model_calls(monkeypatch, tmp_path):
    return install_stubs(monkeypatch, tmp_path)


def test_stroke_is_previewed_and_result_equals_a_direct_call(image):
    image_16_bit = image * np.uint16(257)
    editor = mi.Editor(image_16_bit, seed=3)
    frame = send_action(editor, "brush", (20, 30, 10), (60, 30, 10))
    assert editor.mask[26:34, 20:60].all() and not editor.mask[:24].any()
    assert np.array_equal(frame["before"], image)
    assert np.array_equal(frame["marks"] > 0, editor.mask)
    assert np.array_equal(frame["after"][~editor.mask], image[~editor.mask])
    assert (frame["after"] != image).any()
    send_action(editor, "line", (40, 10, 2), (40, 50, 2))
    send_action(editor, "color", (30, 30, 5))
    guides = {"lines": editor.lines, "colors": editor.colors}
    expected = mi.restore(image_16_bit, editor.mask, seed=3, **guides)
    assert np.array_equal(editor.result.image, expected.image)
    assert editor.result.record["guides"] == ["colors", "lines"]


def test_erase_and_undo_restore_the_marks_and_the_view(image, mask):
    editor = mi.Editor(image, mask)
    restored = send_action(editor, "restore")["after"]
    send_action(editor, "line", (0, 25, 2), (88, 25, 2))
    send_action(editor, "color", (40, 30, 5))
    erased = send_action(editor, "erase", (40, 27, 40))["after"]
    assert np.array_equal(erased[20:36, 30:52], image[20:36, 30:52])
    assert editor.lines[25, 40] == 255 and not editor.colors.any()
    send_action(editor, "undo")
    assert np.array_equal(editor.mask, mask) and editor.lines[25, 40] == 0
    send_action(editor, "undo")
    send_action(editor, "undo")
    assert np.array_equal(editor.result.image, restored)
    send_action(editor, "undo")
    assert editor.status == "Nothing changed."


@pytest.mark.parametrize("radius", [20, 400])
def test_select_marks_one_loss_of_any_size(stub_pipeline, radius):
    image = make_mural(1000, 1000) // 2
    loss = np.hypot(*(np.indices((1000, 1000)) - 450)) < radius
    image[loss] = image[950:, 950:] = (226, 214, 194)
    editor = mi.Editor(image, model=stub_pipeline)
    send_action(editor, "select", (450, 450, 1))
    assert (editor.mask & loss).sum() / (editor.mask | loss).sum() > 0.9
    assert not editor.mask[950:].any()
    send_action(editor, "select", (450, 450, 1), subtract=True)
    assert not editor.mask.any()


def test_long_stroke_is_previewed_at_a_reduced_size():
    pipeline, scenes = make_stub_pipeline(lambda scene: 1 - scene.picture)
    editor = mi.Editor(np.tile(make_fractal_image(200), (15, 20, 1)), model=pipeline)
    frame = send_action(editor, "brush", (0, 0, 60), (4000, 3000, 60), view={"scale": 8})
    assert sum(scene.mask.numel() for scene in scenes) < 700**2 and "1/8 size" in editor.status
    is_changed, is_marked = (frame["before"] != frame["after"]).any(2), frame["marks"] > 0
    assert not is_changed[~is_marked].any() and is_changed[is_marked].mean() > 0.99
    assert editor.mask[1500, 2000]


def test_dab_is_previewed_throughout_its_loss():
    mask = np.zeros((120, 260), bool)
    mask[40:80, 20:200] = mask[40:80, 230:250] = True
    image = np.where(mask[..., None], np.uint8(255), make_mural(120, 260) // 2)
    after = send_action(mi.Editor(image, mask), "color", (40, 60, 12))["after"]
    assert after[40:80, 20:200].min(2).max() < 200 and (after[40:80, 230:250] == 255).all()


def test_dab_is_converted_to_the_color_profile_of_the_image(stub_pipeline, image):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    source = Image.fromarray(image)
    swapped = profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    source.info["icc_profile"] = swapped
    editor = mi.Editor(source, model=stub_pipeline)
    editor.live = False
    frame = send_action(editor, "color", (40, 30, 9))
    np.testing.assert_allclose(editor.colors[30, 40], [224, 48, 16, 255], atol=1)
    np.testing.assert_allclose(frame["colors"][30, 40], [16, 48, 224, 255], atol=1)


def test_clicks_add_and_subtract(model_calls, stub_pipeline):
    image, losses = make_wall()
    editor = mi.Editor(image, model=stub_pipeline)
    send_action(editor, "outline", CENTERS[0])
    # A slightly different view reuses the embedding.
    send_action(editor, "outline", CENTERS[1], view={"x": 5})
    assert_covers(editor.mask, losses[:2].any(0))
    assert model_calls["sam"] == 1
    send_action(editor, "outline", (38, 30), subtract=True)
    assert editor.mask[30, 22] and not editor.mask[30, 38:42].any() and editor.mask[losses[1]].all()
    send_action(editor, "outline", (100, 20), (140, 60), subtract=True)
    assert not editor.mask[losses[1]].any()
    send_action(editor, "outline", CENTERS[0], subtract=True)
    assert not editor.mask.any() and len(editor.document["paintPoints"]) == 2
    send_action(editor, "erase", (38, 30, 4))
    assert editor.document["paintPoints"] == (CENTERS[0],)


def test_pan_within_a_window_reuses_its_embedding(model_calls, stub_pipeline):
    centers = [(900, 300), (1000, 350)]
    image, losses = make_wall(centers, (600, 2000))
    editor = mi.Editor(image, model=stub_pipeline)
    for x, center in zip((600, 700), centers, strict=True):
        send_action(editor, "outline", center, view={"x": x, "width": 700, "height": 600})
    assert model_calls["sam"] == 1 and editor.mask[losses.any(0)].mean() > 0.99


def test_find_more_replaces_its_proposals_and_respects_corrections(model_calls, stub_pipeline):
    image, losses = make_wall()
    editor = mi.Editor(image, model=stub_pipeline)
    send_action(editor, "find")
    assert "no example of loss" in editor.status
    send_action(editor, "outline", CENTERS[0])
    send_action(editor, "find", view={"height": 70})
    assert_covers(editor.mask, losses[:2].any(0))
    send_action(editor, "find")
    assert_covers(first_mask := editor.mask, losses.any(0))
    send_action(editor, "find", sensitivity=2)
    assert "sensitivity" in editor.status
    send_action(editor, "find")
    assert np.array_equal(editor.mask, first_mask)
    send_action(editor, "erase", (*CENTERS[2], 40))
    send_action(editor, "find")
    assert_covers(editor.mask, losses[[0, 1, 3]].any(0))
    send_action(editor, "outline", CENTERS[2])
    assert editor.mask[losses[2]].all()
    for center in CENTERS[::2]:
        send_action(editor, "erase", (*center, 40))
    send_action(editor, "brush", (90, 20, 12))
    send_action(editor, "find")
    assert not editor.mask[CENTERS[3][::-1]]


def test_find_more_learns_from_the_initial_mask(model_calls, stub_pipeline):
    image, losses = make_wall()
    editor = mi.Editor(image, losses[0], stub_pipeline, protect=losses[3])
    send_action(editor, "find")
    assert editor.mask[losses[:3].any(0)].all() and not editor.mask[losses[3]].any()


def test_point_pairs_without_a_reference_copy_from_the_image(input_paths, tmp_path):
    pairs = [((25, 10), (25, 45)), ((60, 10), (60, 45))]
    editor = mi.Editor(*input_paths)
    send_action(editor, "pair", (25.5, 10.5), (25.5, 500))
    assert "reference point x=25, y=500 is outside" in editor.status
    send_action(editor, "pair", *np.add(pairs[0], 0.5))
    send_action(editor, "restore")
    assert "1 pair(s)" in editor.status
    send_action(editor, "pair", *np.add(pairs[1], 0.5))
    assert editor.reference_points == pairs
    expected = mi.restore(*input_paths, reference=input_paths[0], reference_points=pairs)
    assert np.array_equal(editor.result.image, expected.image)
    assert mi.replay(f"{editor.result.save(tmp_path / 'out.png')}.record.json").exact
    resumed = mi.Editor(*input_paths, reference_points=pairs)
    send_action(resumed, "unpair", index=0)
    assert resumed.reference_points == pairs[1:]


@pytest.mark.parametrize("has_mask", [False, True])
def test_retoned_paint_is_displayed_after_restore(stub_pipeline, image, mask, has_mask):
    faded = np.zeros_like(mask)
    faded[14:44, 10:60] = True
    image[faded] = image[faded] // 2 + 110
    editor = mi.Editor(image, mask if has_mask else None, stub_pipeline, faded=faded)
    after = send_action(editor, "restore")["after"]
    assert np.array_equal(after, editor.result.image) and after[faded].mean() < image[faded].mean()
    after_edit = send_action(editor, "brush", (9, 65, 4))["after"]
    assert np.array_equal(after_edit[:30], after[:30])


def test_tools_that_do_not_apply_are_hidden(image, tmp_path):
    assert mi.Editor(image).setup["unsupportedTools"] == []
    assert mi.Editor(image, reference=tmp_path).setup["unsupportedTools"] == ["pair"]
    assert "line" in mi.Editor(image, model="biharmonic").setup["unsupportedTools"]


def test_errors_are_shown_and_protected_paint_is_never_marked(stub_pipeline, image, mask):
    editor = mi.Editor(image, model=stub_pipeline)
    send_action(editor, "brush", (40, 40, 500))
    assert "covers the whole" in editor.status and editor.document["canUndo"]
    send_action(editor, "select", (-5, 3, 1))
    assert "outside the image" in editor.status
    editor = mi.Editor(image, model=stub_pipeline, protect=mask)
    send_action(editor, "brush", (40, 40, 500))
    assert np.array_equal(editor.mask, ~mask)


def test_saved_result_replays_and_resumes(input_paths, tmp_path):
    editor, path = mi.Editor(*input_paths, samples=2), tmp_path / "out.png"
    send_action(editor, "line", (0, 25, 2), (88, 25, 2))
    send_action(editor, "color", (40, 30, 5))
    picked = editor.result.pick(1, at=(40, 25)).render("lowered")
    send_action(editor, "brush", (9, 60, 6))
    picked.save(path)
    replay = mi.replay(f"{path}.record.json")
    assert replay.exact and np.array_equal(replay.result.image, picked.image)
    with pytest.raises(mi.OutputError, match="is an input"):
        editor.result.save(input_paths[1])
    layers = {name: f"{path}.{name}.png" for name in ("mask", "lines", "colors")}
    resumed = mi.Editor(input_paths[0], **layers)
    send_action(resumed, "brush", (9, 60, 6))
    assert np.array_equal(resumed.colors, editor.colors)
    resumed.result.save(path)
    assert np.array_equal(mi.replay(f"{path}.record.json").result.mask, editor.mask)


def test_save_replaces_only_its_own_files(stub_pipeline, input_paths, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (mi.Editor(*input_paths, stub_pipeline) for _ in range(2))
    path = Path(first.setup["fileName"])
    send_action(first, "save", path=path.name)
    send_action(first, "brush", (9, 60, 6))
    send_action(first, "save", path=path.name)
    assert np.array_equal(Image.open(f"{path}.mask.png"), first.mask * 255)
    assert mi.Editor(*input_paths, stub_pipeline).setup["fileName"] == "wall-restored-2.png"

    def assert_refused(editor, name):
        files = {file: file.read_bytes() for file in tmp_path.iterdir()}
        send_action(editor, "save", path=name)
        assert "did not write it" in editor.status
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == files

    assert_refused(second, path.name)
    assert_refused(first, "mask.png")
    path.write_bytes(b"retouched in another program")
    assert_refused(first, path.name)
    path.unlink()
    assert_refused(second, path.name)
    send_action(first, "save", path=path.name)
    assert np.array_equal(Image.open(path), first.result.image)


def test_result_is_of_the_displayed_image(stub_pipeline, image, mask, input_paths):
    expected, original = stub_pipeline(image, mask).image, image.copy()
    from_array, from_file = (
        mi.Editor(source, mask, stub_pipeline) for source in (image, input_paths[0])
    )
    image[:] = 0
    Image.fromarray(image).save(input_paths[0])
    assert np.array_equal(send_action(from_array, None)["before"], original)
    assert np.array_equal(from_array.result.image, expected)
    send_action(from_file, "restore")
    assert "has changed" in from_file.status
