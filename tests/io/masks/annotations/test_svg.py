import numpy as np
import pytest
from PIL import Image
from support import load_mask_array

import muralinpaint as mi
from muralinpaint.io.masks.annotations import svg_shapes

SIZE = (72, 88)
LOSS, CRACK = np.zeros((2, *SIZE), bool)
LOSS[8:30, 10:40] = CRACK[40:60, 50:70] = True
LOSS[14:20, 20:26] = False
OUTER, INNER = "M10 8H40V30H10Z", "M20 14H26V20H20Z"
LOSS_PATH = f'<path d="{OUTER} {INNER}" fill-rule="evenodd" {{}}/>'
CRACK_RECT = '<rect x="50" y="40" width="20" height="20" {}/>'
PAGE = '<rect width="100%" height="100%" fill="{}"/>'


@pytest.fixture
def load(tmp_path):
    def load_svg(body, root='viewBox="0 0 88 72"', size=SIZE, prolog="", **options):
        namespaces = (
            'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
            'xmlns:inkscape="http://www.inkscape.org/namespaces/inkscape"'
        )
        (tmp_path / "a.svg").write_text(
            f"{prolog}<svg {namespaces} {root}>{body}</svg>", "utf-8-sig"
        )
        return load_mask_array(tmp_path / "a.svg", size, **options)

    return load_svg


DRAWINGS = {
    "black": LOSS_PATH.format(""),
    "translucent": LOSS_PATH.format('style="fill:#f00;fill-opacity:.1;opacity:0.5"'),
    "hatched": LOSS_PATH.format('fill="url(#hatch)"'),
    "outline": f'<path d="{OUTER} {INNER}" fill="none" stroke="black" stroke-width=".5"/>',
    "white on black": PAGE.format("black") + f'<path d="{OUTER}" fill="#fff"/><path d="{INNER}"/>',
    "black on white": PAGE.format("white") + LOSS_PATH.format(""),
    "style sheet": "<style>/* a */ .a, .b{fill:none}</style>"
    + CRACK_RECT.format('class="b"')
    + LOSS_PATH.format(""),
    "hidden layer": f'<g style="display:none">{CRACK_RECT.format("")}</g>' + LOSS_PATH.format(""),
    "transformed": '<g transform="translate(4 0) rotate(90 5 5)"><g transform="scale(2)">'
    + LOSS_PATH.format('transform="matrix(.5 0 0 .5 0 0) rotate(-90,5,5) translate(-4)"')
    + "</g></g>",
    "use": "<defs>"
    + LOSS_PATH.format('id="a" transform="translate(-7)"')
    + '</defs><use x="7" xlink:href="#a"/>',
    "clipped": "<clipPath id='c'>"
    + LOSS_PATH.format('clip-rule="evenodd"')
    + '</clipPath><circle r="200" clip-path="url(#c)"/>',
}


@pytest.mark.parametrize("name", DRAWINGS)
def test_drawings_agree(raster_mode, load, name):
    assert np.array_equal(load(DRAWINGS[name]), LOSS)


@pytest.mark.parametrize("root", ['width="88" height="72"', 'width="9in" viewBox="0,0,88,72"'])
def test_the_page_is_scaled_to_the_image(load, root):
    assert np.array_equal(load(DRAWINGS["black"], root, (216, 264)), LOSS.repeat(3, 0).repeat(3, 1))


def test_a_traced_image_is_the_frame_and_is_never_drawn(load, tmp_path):
    Image.new("L", (88, 72), 255).save(tmp_path / "wall.png")
    image = f'<image xlink:href="{tmp_path / "wall.png"}" width="88" height="72"/>'
    body = (
        f'<g transform="translate(20 90) scale(1.7)">{image}{DRAWINGS["black"]}</g><text>a</text>'
    )
    assert np.array_equal(load(body, 'width="210mm" height="297mm" viewBox="0 0 210 297"'), LOSS)


@pytest.mark.parametrize("background", ["", PAGE.format("white")])
@pytest.mark.parametrize("label", ["Paint loss", "layer1", "deep", "red", "#F00"])
def test_labels_select_layers_ids_classes_and_colors(load, background, label):
    shape = LOSS_PATH.format('class="deep" fill="red"')
    body = (
        f'{background}<g id="layer1" inkscape:label="Paint Loss">{shape}</g>{CRACK_RECT.format("")}'
    )
    assert np.array_equal(load(body, labels=label), LOSS)
    assert np.array_equal(load(body), LOSS | CRACK)


def test_black_and_white_shapes_need_a_polarity(load):
    body = f'<path d="{OUTER}"/><path d="{INNER}" fill="white"/>'
    with pytest.raises(mi.InputError, match="labels='black' or 'white'"):
        load(body)
    assert np.array_equal(load(body, labels="black"), LOSS)
    assert np.array_equal(load(body, damage="black"), LOSS)


def test_an_open_hairline_is_a_continuous_stroke(load):
    actual = load('<polyline points="0,5 44,20 88,5" fill="none" stroke="red" stroke-width=".1"/>')
    assert actual.any(0).all() and actual.sum(0).max() <= 2


def test_only_the_closed_subpaths_of_an_outline_are_filled(load):
    actual = load('<path d="m50 40h20v20h-20z m-45 0v-30h30" fill="none" stroke="red"/>')
    assert actual[CRACK].all() and actual[25, 4:6].any() and not actual[15:30, 8:40].any()


def test_internal_entities_work_and_other_files_are_not_read(load, tmp_path):
    prolog = f'<!DOCTYPE svg [<!ENTITY d "{OUTER} {INNER}">]>'
    assert np.array_equal(load('<path d="&d;" fill-rule="evenodd"/>', prolog=prolog), LOSS)
    (tmp_path / "hide.css").write_text("path{display:none}")
    sheet = f'<style>@import url("{tmp_path / "hide.css"}");</style>'
    assert np.array_equal(load(sheet + DRAWINGS["black"]), LOSS)


@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        ('<use href="other.svg#a"/>', {}, "other files are never read"),
        ('<g id="a"><use href="#a"/></g>', {}, "Cannot read the mask"),
        ("<g/>" * 3001, {}, "over 3,000 elements"),
        ('<image width="88" height="72"/>', {}, "no shapes"),
        ("<path", {}, "not well-formed"),
        (DRAWINGS["black"], {"size": (88, 72)}, "proportions"),
        (DRAWINGS["black"], {"labels": "loss"}, "labels='loss'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unusable_drawing_names_its_cause(load, monkeypatch, body, options, cause):
    monkeypatch.setattr(svg_shapes, "_MAX_ELEMENT_COUNT", 3000)
    with pytest.raises(mi.InputError, match=cause):
        load(body, **options)
