"""SVG drawings as masks.

librsvg never receives the user's file. It renders a new document that has only the geometry of
the selected shapes, in white on black, so it has nothing to fetch or to execute.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import numpy as np
import pyvips

from muralinpaint.errors import InputError, summarize_error
from muralinpaint.io.files import check_not_forked
from muralinpaint.io.masks.annotations.parsing import translate_parse_errors
from muralinpaint.io.masks.annotations.svg_shapes import (
    SvgFlattener,
    SvgShape,
    get_tag,
    get_view_box,
    make_matrix,
    parse_length,
)
from muralinpaint.io.masks.spec import MaskSpec, parse_color_label
from muralinpaint.io.rasters import Raster, cache_raster, lazily
from muralinpaint.io.scaling import check_proportions

_MIN_STROKE_WIDTH = 1.5
"""In image pixels. A thinner open stroke would break up when it is thresholded."""
_PROBE_SIZE = 128
_MIN_BACKGROUND_COVERAGE = 0.98
_MAX_ASPECT_ERROR = 0.01
_BLACK, _WHITE = "#000000", "#ffffff"


def _get_paint(shape: SvgShape, name: str) -> str | None:
    """Returns the "fill" or "stroke" as "#rrggbb", or as written if it is no solid color."""
    paint = shape.style[name].strip().lower()
    paint = shape.style.get("color", "black") if paint == "currentcolor" else paint
    if paint in ("none", "transparent") or not parse_length(
        shape.style.get(f"{name}-opacity", "1")
    ):
        return None
    if name == "fill" and shape.tag == "line":
        return None
    return parse_color_label(paint) or paint


def _get_color(shape: SvgShape) -> str | None:
    return _get_paint(shape, "fill") or _get_paint(shape, "stroke")


def _get_closed_geometry(shape: SvgShape) -> dict[str, str] | None:
    """Returns the geometry of the closed subpaths, or None if there are none."""
    if shape.tag != "path":
        return None if shape.tag in ("line", "polyline") else shape.geometry
    data = shape.geometry.get("d", "")
    closed_count = len(re.findall("[Zz]", data))
    if len(re.findall("[Mm]", data)) > closed_count:
        # Only a subpath with an absolute start can be extracted. The first always has one.
        subpaths = re.findall(r"(?:M|^\s*m)[^MmZz]*[Zz]", data)
        if len(subpaths) < closed_count and not _get_paint(shape, "fill"):
            raise ValueError("an unfilled path mixes open and closed subpaths: break it apart")
        data = " ".join(subpaths)
    return {"d": data} if data else None


def _add_element(parent: Element, shape: SvgShape, to_pixels: np.ndarray, **style: str) -> None:
    values = " ".join(map(str, (to_pixels @ shape.matrix)[:2].T.ravel()))
    attributes = {name.replace("_", "-"): value for name, value in style.items()}
    SubElement(parent, shape.tag, shape.geometry | attributes, transform=f"matrix({values})")


def _add_shape(root: Element, shape: SvgShape, to_pixels: np.ndarray, color: str) -> None:
    parent = root
    for clip_shapes in shape.clip_paths:
        clip = SubElement(root, "clipPath", id=f"clip{len(root)}")
        for clip_shape in (each for each in clip_shapes if each.tag != "image"):
            rule = clip_shape.style.get("clip-rule", "nonzero")
            _add_element(clip, clip_shape, to_pixels, clip_rule=rule)
        parent = SubElement(parent, "g", {"clip-path": f"url(#{clip.get('id')})"})
    closed_geometry = _get_closed_geometry(shape)
    if _get_paint(shape, "fill"):
        rule = shape.style.get("fill-rule", "nonzero")
        _add_element(parent, shape, to_pixels, fill=color, fill_rule=rule)
    elif closed_geometry:  # an outline marks its interior, as in a path exported from GIMP
        outline = replace(shape, geometry=closed_geometry)
        _add_element(parent, outline, to_pixels, fill=color, fill_rule="evenodd")
    if _get_paint(shape, "stroke"):
        width = parse_length(shape.style.get("stroke-width", "1"))
        scale = np.sqrt(abs(np.linalg.det(to_pixels @ shape.matrix)))
        if width and scale and closed_geometry != shape.geometry:
            width = max(width, _MIN_STROKE_WIDTH / scale)
        ends = {k: v for k, v in shape.style.items() if k.startswith("stroke-line")}
        _add_element(
            parent, shape, to_pixels, fill="none", stroke=color, stroke_width=str(width), **ends
        )


def _render_shapes(
    shapes: Sequence[tuple[SvgShape, bool]], to_unit: np.ndarray, size: tuple[int, int]
) -> Raster:
    """Paints each shape with its value, in order. `to_unit` maps the image to the unit square."""
    height, width = size
    root = Element("svg", xmlns="http://www.w3.org/2000/svg", width=str(width), height=str(height))
    SubElement(root, "rect", width="100%", height="100%", fill=_BLACK)
    for shape, value in shapes:
        _add_shape(root, shape, np.diag([width, height, 1]) @ to_unit, _WHITE if value else _BLACK)
    check_not_forked()
    # Loading from a source keeps the document out of libvips's operation cache.
    source = pyvips.Source.new_from_memory(tostring(root))
    region = pyvips.Region.new(pyvips.Image.svgload_source(source, unlimited=True)[0])

    def read_window(rows: slice, columns: slice) -> np.ndarray:
        shape = rows.stop - rows.start, columns.stop - columns.start
        data = region.fetch(columns.start, rows.start, *shape[::-1])
        return np.frombuffer(data, np.uint8).reshape(shape) > 128

    return cache_raster(lazily(size, np.dtype(bool), read_window))


def _find_image_frame(
    shapes: Sequence[SvgShape], view_box: Sequence[float], size: tuple[int, int], name: str
) -> np.ndarray:
    """Returns the matrix that maps the traced <image>, or else the page, to the unit square."""
    frames = []
    for shape in shapes:
        box = [float(shape.geometry.get(key, 0)) for key in ("x", "y", "width", "height")]
        if shape.tag == "image" and min(box[2:]) > 0:
            frames.append(shape.matrix @ make_matrix(box[2], 0, 0, box[3], *box[:2]))
    frames.sort(key=lambda frame: -abs(np.linalg.det(frame)))
    frames.append(make_matrix(view_box[2], 0, 0, view_box[3], *view_box[:2]))
    for frame in frames:
        width, height = np.linalg.norm(frame[:2, :2], axis=0)
        if abs(width * size[0] / (height * size[1]) - 1) <= _MAX_ASPECT_ERROR:
            break
    else:
        check_proportions((round(height), round(width)), size, f"page of {name}")
    return np.linalg.inv(frame)


def _select_shapes(
    shapes: Sequence[SvgShape], to_unit: np.ndarray, spec: MaskSpec
) -> list[tuple[SvgShape, bool]]:
    """Pairs the shapes to draw with True to mark, or False to cut a hole."""
    shapes = [
        replace(shape, classes=shape.classes | {color})
        for shape in shapes
        if shape.tag != "image"
        and shape.style.get("visibility") not in ("hidden", "collapse")
        and (color := _get_color(shape))
    ]
    classes = frozenset[str]().union(*(shape.classes for shape in shapes))
    selected = spec.select_classes(classes, is_exhaustive=False, accepts_colors=True)
    shapes = [s for s in shapes if all(names & selected for names in s.hidden_ancestors)]
    colors, background = {_get_color(shape) for shape in shapes}, None
    if shapes and _get_paint(shapes[0], "fill"):
        probe = _render_shapes([(shapes[0], True)], to_unit, (_PROBE_SIZE, _PROBE_SIZE))
        if probe[:, :].mean() >= _MIN_BACKGROUND_COVERAGE:
            background = _get_color(shapes[0])
    if background is None and spec.labels is None and {_BLACK, _WHITE} <= colors:
        if spec.polarity is None:
            raise InputError(
                f"The {spec.description} has both black and white shapes: pass "
                f"{spec.labels_option}='black' or 'white' for those that mark."
            )
        background = _WHITE if spec.polarity == "black" else _BLACK
    if background == {"black": _BLACK, "white": _WHITE, None: ""}[spec.polarity]:
        return [(shape, _get_color(shape) == background) for shape in shapes]
    if spec.labels is None:
        return [(shape, _get_color(shape) != background) for shape in shapes]
    if background is None and len(selected & {_BLACK, _WHITE}) == 1:
        (background,) = {_BLACK, _WHITE} - selected
    return [
        (shape, _get_color(shape) != background or background in selected)
        for shape in shapes
        if shape.classes & selected or _get_color(shape) == background
    ]


def rasterize_svg(path: Path, size: tuple[int, int], spec: MaskSpec) -> Raster:
    """Rasterizes the shapes of an SVG file.

    Args:
        path: The SVG file.
        size: The image's (height, width).
        spec: Its `labels` select shapes by layer name, id, CSS class, title or color.

    Returns:
        A boolean raster of `size`. A large one is rendered by window to a temporary file.

    Raises:
        InputError: The file is malformed, does not fit the image or lacks the `labels`.
    """
    with translate_parse_errors(path, spec.description):
        root = fromstring(path.read_bytes())
        if get_tag(root) != "svg":
            raise ValueError(f"its root element is <{get_tag(root)}>, expected <svg>")
        view_box = get_view_box(root) or [0, 0, size[1], size[0]]
        shapes = SvgFlattener(root, (view_box[2], view_box[3])).flatten_shapes()
        if shapes and all(shape.tag == "image" for shape in shapes):
            raise ValueError("it has a bitmap but no shapes: export it as PNG")
        to_unit = _find_image_frame(shapes, view_box, size, path.name)
        try:
            return _render_shapes(_select_shapes(shapes, to_unit, spec), to_unit, size)
        except pyvips.Error as error:
            raise ValueError(summarize_error(error.detail or error.message)) from error
