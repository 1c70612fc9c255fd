"""LabelMe, COCO, VIA, CVAT and GeoJSON files, from the file to the mask."""

import base64
import csv
import io
import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import load_mask_array

import muralinpaint as mi
from muralinpaint.io.masks.loader import load_damage_mask
from muralinpaint.io.pictures import open_image
from muralinpaint.io.rasters import count_nonzero, to_array

SIZE = (72, 88)
Y, X = np.indices(SIZE) + 0.5


def make_box(left, top, right, bottom):
    return (left < X) & (right > X) & (top < Y) & (bottom > Y)


def make_ring(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def flatten(points):
    return np.ravel(points).tolist()


LOSS, HOLE, CRACK = (10, 8, 40, 30), (20, 14, 26, 20), (50, 40, 70, 60)
LOSS_MASK, CRACK_MASK = make_box(*LOSS) & ~make_box(*HOLE), make_box(*CRACK)
REGIONS = {"loss": LOSS, "_background_": HOLE, "crack": CRACK}


def make_labelme(shapes=None, name="wall.jpg", size=SIZE):
    # LabelMe includes the pixels of both corners.
    shapes = shapes or [
        {"label": label, "points": make_ring(left, top, right - 1, bottom - 1)}
        for label, (left, top, right, bottom) in REGIONS.items()
    ]
    return {"shapes": shapes, "imagePath": name, "imageHeight": size[0], "imageWidth": size[1]}


def make_coco(loss=None, names=("other.jpg", "wall.jpg"), size=SIZE):
    loss = loss or [flatten(make_ring(*LOSS)), flatten(make_ring(*HOLE))]
    return {
        "images": [
            {"id": index, "file_name": name, "height": size[0], "width": size[1]}
            for index, name in enumerate(names)
        ],
        "categories": [
            {"id": 1, "name": "loss"},
            {"id": 2, "name": "crack"},
            {"id": 3, "name": "salt"},
        ],
        "annotations": [
            {"image_id": 0, "category_id": 3, "segmentation": [[0, 0, 9, 0, 9, 5, 0, 5]]},
            {"image_id": 1, "category_id": 1, "segmentation": loss},
            {"image_id": "1", "category_id": 2, "segmentation": [], "bbox": [50, 40, 20, 20]},
        ],
    }


def encode_run_lengths(bitmap):
    flat = bitmap.ravel()
    return np.diff([0, *np.flatnonzero(np.diff(flat, prepend=False)), flat.size]).tolist()


def make_via_regions():
    return [
        {
            "shape_attributes": {
                "name": "polygon",
                "all_points_x": [x for x, _ in make_ring(*box)],
                "all_points_y": [y for _, y in make_ring(*box)],
            },
            "region_attributes": {"type": label if label == "loss" else {label: True, "x": False}},
        }
        for label, box in REGIONS.items()
    ]


def make_via(regions):
    return {
        "other.jpg7": {"filename": "other.jpg", "regions": []},
        "wall.jpg9": {"filename": "wall.jpg", "size": 9, "regions": regions},
    }


def make_via_csv():
    text = io.StringIO()
    text.write(
        "#filename,file_size,file_attributes,region_count,region_id,"
        "region_shape_attributes,region_attributes\r\nother.jpg,7,{},0,0,{},{}\r\n"
    )
    csv.writer(text).writerows(
        ["wall.jpg", 9, "{}", 3, 0, *map(json.dumps, region.values())]
        for region in make_via_regions()
    )
    return text.getvalue()


def make_via3(shapes=None):
    shapes = shapes or [[7, *flatten(make_ring(*box))] for box in REGIONS.values()]
    return {
        "attribute": {"1": {"options": dict(zip("012", REGIONS, strict=True))}},
        "file": {"5": {"fname": "wall.jpg"}},
        "view": {"8": {"fid_list": [5]}},
        "metadata": {
            f"m{i}": {"vid": "8", "xy": xy, "av": {"1": str(i)}} for i, xy in enumerate(shapes)
        },
    }


def make_cvat(shapes=None):
    shapes = shapes or (
        '<box label="background" xtl="20" ytl="14" xbr="26" ybr="20" z_order="1"/><tag label="a"/>'
        '<polygon label="loss" points="10,8;40,8;40,30;10,30" z_order="0"/>'
        '<mask label="crack" rle="0, 400" left="50" top="40" width="20" height="20"/>'
    )
    return (
        '<?xml version="1.0"?><annotations><image name="other.jpg" width="9" height="9"/>'
        f'<image name="cave/wall.jpg" width="88" height="72">{shapes}</image></annotations>'
    )


def make_features(y_sign=1):
    rings = {box: (np.array(make_ring(*box)) * (1, y_sign)).tolist() for box in REGIONS.values()}
    return [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [rings[LOSS], rings[HOLE]]},
            "properties": {"classification": {"names": ["Loss", "Deep"]}},
        },
        {
            "type": "Feature",
            "geometry": {"type": "MultiPolygon", "coordinates": [[rings[CRACK]]]},
            "properties": {"classification": {"name": "crack"}},
        },
        {"type": "Feature", "geometry": None, "properties": None},
    ]


DOCUMENTS = {
    "labelme.json": make_labelme(),
    "coco.json": make_coco(),
    "coco-rle.json": make_coco({"size": SIZE, "counts": encode_run_lengths(LOSS_MASK.T)}),
    "via2.json": make_via(make_via_regions()),
    "via1.JSON": make_via(dict(enumerate(make_via_regions()))),
    "via-project.json": {"_via_img_metadata": make_via(make_via_regions())},
    "via3.json": make_via3(),
    "via.csv": make_via_csv(),
    "cvat.xml": make_cvat(),
    "qupath.geojson": {"type": "FeatureCollection", "features": make_features()},
    "qupath.json": make_features(),
    "qgis.geojson": {"type": "FeatureCollection", "features": make_features(-1)},
}


@pytest.fixture
def load(tmp_path):
    def load_document(
        document, name=None, image="wall.tif", size=SIZE, encoding="utf-8", **options
    ):
        path = tmp_path / (name or ("a.xml" if isinstance(document, str) else "a.json"))
        text = document if isinstance(document, str) else json.dumps(document)
        path.write_bytes(text.encode(encoding))
        picture = replace(open_image(np.zeros(size, np.uint8)), path=image and Path(image))
        return to_array(load_damage_mask(picture, path, options))

    return load_document


@pytest.mark.parametrize("name", DOCUMENTS)
def test_formats_agree(raster_mode, load, name):
    assert np.array_equal(load(DOCUMENTS[name], name), LOSS_MASK | CRACK_MASK)
    assert np.array_equal(load(DOCUMENTS[name], name, labels=["LOSS"]), LOSS_MASK)
    assert np.array_equal(
        load(DOCUMENTS[name], name, labels="crack", encoding="utf-8-sig"), CRACK_MASK
    )
    with pytest.raises(mi.InputError, match=r"labels='los' .* crack"):
        load(DOCUMENTS[name], name, labels=["crack", "los"])


def test_a_csv_file_may_have_passed_through_a_spreadsheet(load):
    text = io.StringIO()
    csv.writer(text, delimiter=";").writerows([*csv.reader(io.StringIO(make_via_csv())), [""] * 7])
    assert np.array_equal(load(text.getvalue(), "a.csv", labels="loss"), LOSS_MASK)


def test_an_annotation_file_protects(load, tmp_path):
    options = {"protect": tmp_path / "a.json", "protect_labels": "crack"}
    assert np.array_equal(load(make_coco(), labels=[1, 2], **options), LOSS_MASK)


def test_a_class_may_be_absent_from_one_image(load):
    assert not load(make_coco(), labels="salt").any()
    assert np.array_equal(load(make_labelme(), labels=["loss", "salt"]), LOSS_MASK)


def test_compressed_run_lengths(load):
    # The runs 586, 22, 50, 22, 50, 5, 5601, as pycocotools writes them.
    expected = make_box(8, 10, 10, 32) | make_box(10, 10, 11, 15)
    assert np.array_equal(
        load(make_coco({"size": SIZE, "counts": "Zb0f0b100_O_]5"}), labels=1), expected
    )


def test_overlapping_coco_polygons_are_united(load):
    boxes = (10, 8, 40, 30), (30, 20, 50, 36)
    actual = load(make_coco([flatten(make_ring(*box)) for box in boxes]), labels=1)
    assert np.array_equal(actual, make_box(*boxes[0]) | make_box(*boxes[1]))


def test_a_background_shape_around_the_damage_is_no_hole(load):
    document = make_labelme()
    document["shapes"].append({"label": "background", "points": make_ring(0, 0, 88, 72)})
    assert np.array_equal(load(document), LOSS_MASK | CRACK_MASK)


@pytest.mark.parametrize("name", ["coco.json", "coco-rle.json", "cvat.xml"])
def test_annotations_of_a_smaller_copy_are_scaled(load, name):
    expected = (LOSS_MASK | CRACK_MASK).repeat(3, 0).repeat(3, 1)
    assert np.array_equal(load(DOCUMENTS[name], name, size=expected.shape), expected)


def encode_png(bitmap):
    Image.fromarray(bitmap.astype(np.uint8)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def make_labelme_shape(shape_type, points, **fields):
    return make_labelme([{"label": "a", "shape_type": shape_type, "points": points, **fields}])


def make_via_shape(**attributes):
    return make_via([{"shape_attributes": attributes}])


DISK = np.hypot(X - 40, Y - 30) < 20
DIAGONAL_ELLIPSE = ((X - 40 + Y - 30) / 25) ** 2 + ((X - 40 - Y + 30) / 10) ** 2 < 2
LINE = np.hypot(X - X.clip(10, 70), Y - 30.5)
CUBOID = " ".join(
    f'x{corner}{face}="{x + 10 * face}" y{corner}{face}="{y}"'
    for face in (1, 2)
    for corner, (x, y) in zip(("tl", "tr", "br", "bl"), make_ring(0, 8, 20, 30), strict=True)
)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (make_labelme_shape("circle", [[40, 30], [52, 45.5]]), DISK),
        (make_labelme_shape("rectangle", [[69.5, 59.5], [50, 40]]), CRACK_MASK),
        (make_labelme_shape("oriented_rectangle", make_ring(50, 40, 69, 59)), CRACK_MASK),
        (make_labelme_shape("linestrip", [[10, 30.5], [40, 30.5], [70, 30.5]]), LINE < 4.99),
        (make_labelme_shape("point", [[40, 30]]), np.hypot(X - 40, Y - 30) < 4.9),
        (
            make_labelme_shape(
                "mask", [[10, 8], [39, 29]], mask=encode_png(LOSS_MASK[8:30, 10:40])
            ),
            LOSS_MASK,
        ),
        (make_via_shape(name="circle", cx=40, cy=30, r=20), DISK),
        (make_via_shape(name="ellipse", cx=40, cy=30, rx=25, ry=10, theta=0.785), DIAGONAL_ELLIPSE),
        (make_via_shape(name="rect", x=50, y=40, width=20, height=20), CRACK_MASK),
        (
            make_via_shape(name="polyline", all_points_x=[10, 70], all_points_y=[30.5] * 2),
            LINE < 1.5,
        ),
        (make_via3([[9, 20, 30, 60, 30, 40, 10]]), DISK),
        (make_via3([[8, 50, 45, 60, 40, 70, 50, 55, 60]]), CRACK_MASK),
        (make_cvat('<ellipse cx="40" cy="30" rx="25" ry="10" rotation="45"/>'), DIAGONAL_ELLIPSE),
        (make_cvat('<box xtl="14" ytl="4" xbr="36" ybr="34" rotation="90"/>'), make_box(*LOSS)),
        (make_cvat('<polyline points="10,30.5;70,30.5"/>'), LINE < 1.5),
        (make_cvat(f"<cuboid {CUBOID}/>"), make_box(*LOSS)),
        (
            make_cvat('<mask rle="1, 2, 3" left="5" top="7" width="3" height="2"/>'),
            make_box(6, 7, 8, 8),
        ),
        ({"type": "LineString", "coordinates": [[10, 30.5, 0], [70, 30.5, 0]]}, LINE < 1.5),
    ],
)
def test_every_shape_type(load, document, expected):
    actual = load(document)
    assert (actual & expected).sum() / (actual | expected).sum() > 0.89


@pytest.mark.parametrize(
    ("names", "image"),
    [
        (("cave1/wall.jpg", "cave2/wall.jpg"), "scans/cave2/wall.jpg"),
        (("wall.png", "C:\\Scans\\WALL.JPG"), "wall.jpg"),
        (("wall.2.jpg", "e\u0301.jpg"), "é.tif"),
    ],
)
def test_the_image_is_found_by_the_end_of_its_path(load, names, image):
    assert np.array_equal(load(make_coco(names=names), image=image), LOSS_MASK | CRACK_MASK)


def make_entity_bomb():
    entities = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))
    return f'<!DOCTYPE a [<!ENTITY e0 "aaaaaaaaaa">{entities}]><annotations>&e9;</annotations>'


@pytest.mark.parametrize(
    ("document", "options", "cause"),
    [
        (make_coco(), {"image": None}, "pass the image as a path"),
        (make_coco(), {"image": "vault.jpg"}, "does not list the image vault.jpg"),
        (make_coco(names=("a/wall.jpg", "b/wall.jpg")), {}, "all match"),
        (make_coco(), {"size": (88, 72)}, "proportions"),
        (make_coco(), {"damage": "black"}, "omit damage"),
        (make_coco(), {"mask_color": "red"}, "labels="),
        (make_coco({"size": SIZE, "counts": [5, 5]}), {}, "sum to 10, expected 6336"),
        (make_coco([[1, 2, 3]]), {}, "Cannot read the mask"),
        (make_coco([[1, 2, 3, 4, 5, float("nan")]]), {}, "finite"),
        (make_labelme([{"label": "a"}]), {}, "'points' is missing"),
        (make_labelme_shape("blob", [[1, 2]]), {}, "unsupported shape_type 'blob'"),
        (make_features(), {"size": (18, 22)}, "outside the image"),
        ({"type": "LineString", "coordinates": [[12.1, 41.9], [12.2, 41.8]]}, {}, "degrees"),
        ({"title": "wall"}, {}, "unsupported format"),
        ('{"shapes": [', {"name": "a.json"}, "line 1 column 13"),
        ('{"shapes": "缺损"}', {"name": "a.json", "encoding": "gbk"}, "UTF-8"),
        ("<annotations><track/></annotations>", {}, "CVAT for images"),
        pytest.param(make_entity_bomb(), {}, "amplification", id="entity bomb"),
    ],
)
def test_an_unusable_file_names_its_cause(load, document, options, cause):
    with pytest.raises(mi.InputError, match=cause):
        load(document, **options)


def test_an_external_entity_is_not_included(load, tmp_path):
    (tmp_path / "part.xml").write_text('<image name="wall.jpg"/>')
    doctype = f'<!DOCTYPE annotations [<!ENTITY part SYSTEM "{tmp_path / "part.xml"}">]>'
    with pytest.raises(mi.InputError, match="undefined entity"):
        load(f"{doctype}<annotations>&part;</annotations>")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(mi.InputError, match=r"a\.json does not exist"):
        load_mask_array(tmp_path / "a.json", SIZE)


def test_a_large_mask_is_never_fully_loaded(enable_streaming, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(make_labelme(size=SIZE)))
    image = open_image(np.broadcast_to(np.uint8(0), (72 * 30, 88 * 30)))
    enable_streaming(band=2**16)
    tracemalloc.start()
    area = count_nonzero(load_damage_mask(image, tmp_path / "a.json", {"labels": "crack"}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert area == (19 * 30 + 1) ** 2 and peak < image.pixels.size / 4
