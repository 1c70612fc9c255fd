"""Flattens an SVG document to a list of shapes, each with its style, transform and names.

Only geometry is extracted. Scripts, text, filters and references to other files are dropped.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

import numpy as np

from muralinpaint.io.masks.annotations.model import make_class_set

_MAX_ELEMENT_COUNT = 200_000
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_PIXELS_PER_UNIT = {"in": 96, "cm": 96 / 2.54, "mm": 96 / 25.4, "pt": 96 / 72, "pc": 16, "px": 1}
_SHAPE_TAGS = ("path", "rect", "circle", "ellipse", "line", "polyline", "polygon", "image")
_CONTAINER_TAGS = ("svg", "g", "a", "switch")
_HORIZONTAL_LENGTHS = ("x", "cx", "rx", "x1", "x2", "width", "r")
_VERTICAL_LENGTHS = ("y", "cy", "ry", "y1", "y2", "height")
_INHERITED_PROPERTIES = (
    *("fill", "fill-opacity", "fill-rule", "clip-rule", "color", "visibility"),
    *("stroke", "stroke-opacity", "stroke-width", "stroke-linecap", "stroke-linejoin"),
)


@dataclass(frozen=True, eq=False)
class SvgShape:
    """A shape element, with what it inherits from its ancestors.

    Attributes:
        tag: The element's name without its namespace.
        geometry: Its geometric attributes, with lengths in user units.
        style: Its computed presentation properties.
        matrix: The (3, 3) transform from its user space to the root's view box.
        classes: The ids, CSS classes, layer names and titles of it and its ancestors.
        hidden_ancestors: For it and each ancestor that is not displayed, that element's names.
        clip_paths: For each clipping path that applies, its shapes.
    """

    tag: str = ""
    geometry: dict[str, str] = field(default_factory=dict)
    style: dict[str, str] = field(default_factory=lambda: {"fill": "black", "stroke": "none"})
    matrix: np.ndarray = field(default_factory=lambda: np.eye(3))
    classes: frozenset[str] = frozenset()
    hidden_ancestors: tuple[frozenset[str], ...] = ()
    clip_paths: tuple[tuple[SvgShape, ...], ...] = ()


def get_tag(element: Element) -> str:
    """Returns an element's name without its namespace."""
    return element.tag.rpartition("}")[2]


def parse_length(text: str, reference: float = 1) -> float:
    """Converts a length to user units. A percentage is a fraction of `reference`."""
    units = {**_PIXELS_PER_UNIT, "%": reference / 100, "": 1}
    match = re.fullmatch(rf"({_NUMBER})([a-z%]*)", text.strip())
    if not match or match[2] not in units:
        raise ValueError(f"unsupported length {text!r}")
    return float(match[1]) * units[match[2]]


def _parse_numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(_NUMBER, text)]


def make_matrix(a: float, b: float, c: float, d: float, e: float, f: float) -> np.ndarray:
    """Returns the (3, 3) matrix of the SVG transform `matrix(a b c d e f)`."""
    return np.array([[a, c, e], [b, d, f], [0, 0, 1]], float)


def _parse_transform(text: str) -> np.ndarray:
    matrix = np.eye(3)
    for name, arguments in re.findall(r"\b(\w+)\s*\(([^()]*)\)", text):
        match name, _parse_numbers(arguments):
            case "matrix", values:
                pass
            case "translate", [x, *y]:
                values = [1, 0, 0, 1, x, sum(y)]
            case "scale", [x, *y]:
                values = [x, 0, 0, y[0] if y else x, 0, 0]
            case "rotate", [angle, *center]:
                cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
                cx, cy = center or (0, 0)
                values = [cos, sin, -sin, cos, cx - cos * cx + sin * cy, cy - sin * cx - cos * cy]
            case "skewX" | "skewY", [angle]:
                shear = math.tan(math.radians(angle))
                values = [1, shear * (name == "skewY"), shear * (name == "skewX"), 1, 0, 0]
            case _:
                raise ValueError(f"unsupported transform {name}({arguments})")
        matrix = matrix @ make_matrix(*values)
    return matrix


def _parse_declarations(text: str) -> dict[str, str]:
    pairs = (declaration.partition(":") for declaration in text.split(";"))
    return {name.strip(): value.replace("!important", "").strip() for name, _, value in pairs}


def get_view_box(root: Element) -> list[float] | None:
    """Returns the root's (x, y, width, height) in user units, or None if it declares no size."""
    if view_box := _parse_numbers(root.get("viewBox", "")):
        return view_box
    width, height = (parse_length(root.get(name, "0"), 0) for name in ("width", "height"))
    return [0, 0, width, height] if min(width, height) > 0 else None


class SvgFlattener:
    """Walks a document whose viewport is (width, height) user units."""

    def __init__(self, root: Element, viewport: tuple[float, float]) -> None:
        self._root, self._viewport, self._element_count = root, viewport, 0
        self._elements_by_id = {element.get("id"): element for element in root.iter()}
        self._rules = defaultdict[str, dict[str, str]](dict)
        for sheet in (element for element in root.iter() if get_tag(element) == "style"):
            text = re.sub(r"/\*.*?(?:\*/|\Z)|@import[^;]*", "", sheet.text or "", flags=re.DOTALL)
            for selectors, _, body in (rule.rpartition("{") for rule in text.split("}")):
                for selector in selectors.split(","):
                    self._rules[selector.strip("; \t\r\n")] |= _parse_declarations(body)

    def _get_properties(self, element: Element) -> dict[str, str]:
        """Applies the cascade: attributes, then tag, class and id rules, then `style`."""
        tag, names = get_tag(element), element.get("class", "").split()
        class_selectors = [f"{prefix}.{name}" for prefix in ("", tag) for name in names]
        properties = dict(element.attrib)
        for selector in ("*", tag, *class_selectors, f"#{element.get('id')}"):
            properties |= self._rules.get(selector, {})
        properties |= _parse_declarations(element.get("style", ""))
        return {name: value for name, value in properties.items() if value != "inherit"}

    def _get_lengths(self, element: Element) -> dict[str, float]:
        return {
            name: parse_length(element.attrib[name], reference)
            for names, reference in zip(
                (_HORIZONTAL_LENGTHS, _VERTICAL_LENGTHS), self._viewport, strict=True
            )
            for name in names
            if element.get(name, "auto") != "auto"
        }

    def _get_viewport_matrix(self, element: Element, lengths: dict[str, float]) -> np.ndarray:
        """Maps the view box of a nested <svg> or a <symbol> to its viewport."""
        size = np.array(
            [lengths.get("width", self._viewport[0]), lengths.get("height", self._viewport[1])]
        )
        view_box = np.array(_parse_numbers(element.get("viewBox", "")) or [0, 0, *size])
        scale = size / view_box[2:]
        if element.get("preserveAspectRatio") != "none":
            scale[:] = scale.min()
        x, y = (size - scale * view_box[2:]) / 2 - scale * view_box[:2]
        return make_matrix(scale[0], 0, 0, scale[1], x, y)

    def _apply_element(self, element: Element, parent: SvgShape) -> SvgShape:
        """Adds the style, transform, names and clipping of `element` to those of `parent`."""
        properties = self._get_properties(element)
        if properties.get("mask", "none") != "none":
            raise ValueError("the 'mask' property is unsupported: export the drawing as PNG")
        names = make_class_set(
            [
                element.get("id"),
                *element.get("class", "").split(),
                *(v for k, v in element.items() if re.search(r"label$|^data-(name|class)$", k)),
                *(child.text for child in element if get_tag(child) == "title"),
            ]
            * (element is not self._root)
        )
        is_hidden = properties.get("display") == "none" or not parse_length(
            properties.get("opacity", "1")
        )
        state = replace(
            parent,
            style=parent.style
            | {k: properties[k] for k in _INHERITED_PROPERTIES if k in properties},
            matrix=parent.matrix @ _parse_transform(properties.get("transform", "")),
            classes=parent.classes | names,
            hidden_ancestors=parent.hidden_ancestors + (names,) * is_hidden,
        )
        reference = re.match(r"""url\(['"]?#([^'")]+)""", properties.get("clip-path", ""))
        if not reference or (clip := self._elements_by_id.get(reference[1])) is None:
            return state
        if clip.get("clipPathUnits") == "objectBoundingBox":
            raise ValueError("clipPathUnits='objectBoundingBox' is unsupported")
        clip_shapes = self._iter_children(
            clip, self._apply_element(clip, SvgShape(matrix=state.matrix))
        )
        return replace(state, clip_paths=(*state.clip_paths, tuple(clip_shapes)))

    def _iter_children(self, element: Element, state: SvgShape) -> Iterator[SvgShape]:
        for child in element:
            yield from self._iter_element(child, state)

    def _iter_element(self, element: Element, parent: SvgShape) -> Iterator[SvgShape]:
        self._element_count += 1
        if self._element_count > _MAX_ELEMENT_COUNT:
            raise ValueError(f"it expands to over {_MAX_ELEMENT_COUNT:,} elements, the limit")
        if (tag := get_tag(element)) not in (*_SHAPE_TAGS, *_CONTAINER_TAGS, "use"):
            return
        state, lengths = self._apply_element(element, parent), self._get_lengths(element)
        if tag in _SHAPE_TAGS:
            geometry = {name: element.attrib[name] for name in ("d", "points") if element.get(name)}
            geometry |= {name: repr(length) for name, length in lengths.items()}
            yield replace(state, tag=tag, geometry=geometry)
            return
        if tag in ("svg", "use"):
            offset = make_matrix(1, 0, 0, 1, lengths.get("x", 0), lengths.get("y", 0))
            state = replace(state, matrix=state.matrix @ offset)
        if tag == "use":
            link = element.get("href") or element.get("{http://www.w3.org/1999/xlink}href", "")
            if not link.startswith("#"):
                raise ValueError(f"<use> refers to {link[:80]!r}: other files are never read")
            element = self._elements_by_id[link[1:]]
            if get_tag(element) != "symbol":
                yield from self._iter_element(element, state)
                return
            state = self._apply_element(element, state)
        if tag in ("svg", "use"):
            state = replace(
                state, matrix=state.matrix @ self._get_viewport_matrix(element, lengths)
            )
        yield from self._iter_children(element, state)

    def flatten_shapes(self) -> list[SvgShape]:
        """Returns the document's shapes and images, bottom to top."""
        return list(self._iter_children(self._root, self._apply_element(self._root, SvgShape())))
