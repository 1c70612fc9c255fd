"""An editor's inputs, and the calls that restore its current state."""

import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from muralinpaint.detection.geometry import Selection
from muralinpaint.errors import InputError
from muralinpaint.guides.base import Target
from muralinpaint.guides.colors import Colors
from muralinpaint.io.display import window_to_rgb8
from muralinpaint.io.drawings import read_drawing
from muralinpaint.io.geometry import Box
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.masks.loader import load_damage_mask, load_protect_mask
from muralinpaint.io.pictures import ImageSource, get_source_path, open_image
from muralinpaint.io.rasters import map_rasters, to_array
from muralinpaint.io.staging import get_file_version
from muralinpaint.io.value_ranges import estimate_value_ranges
from muralinpaint.notebook.pyramid import Pyramid
from muralinpaint.notebook.state import (
    MANUAL,
    PACKED_RGBA,
    Annotations,
    EditorState,
    Layer,
    is_damaged,
    unpack_rgba,
)
from muralinpaint.options import Options
from muralinpaint.pipelines.base import Pipeline
from muralinpaint.restoration.request import collect_guides
from muralinpaint.restoration.results.render_options import RenderOptions
from muralinpaint.restoration.results.result import Result

_INITIAL_MASK_OPTIONS = ("damage", "mask_color", "labels", "grow")
_PREVIEW_OPTIONS = {
    *("seed", "steps", "scheduler", "texture", "guidance"),
    *("prompt", "style", "device", "precision"),
}


class DisplayImage(NamedTuple):
    """An image, and its pyramid of 8-bit RGB."""

    image: ImageData
    pyramid: Pyramid


def _open_snapshot(source: ImageSource) -> tuple[ImageSource, ImageData]:
    """Opens `source` so that neither its owner nor a change of directory can alter it."""
    if isinstance(source, Image.Image):
        source = copy.deepcopy(source)
        return source, open_image(source)
    image = open_image(source)
    if image.path:
        return image.path, image
    image = replace(image, pixels=to_array(image.pixels).copy())
    return image.to_input_layout(to_array(image.pixels)), image


def _build_rgb_pyramid(image: ImageData, damage: np.ndarray) -> Pyramid:
    value_range, channel_count = estimate_value_ranges(image, damage)[0], image.color_channel_count
    rgb = map_rasters(lambda part: window_to_rgb8(part, channel_count, value_range), image.pixels)
    return Pyramid.from_array(np.ascontiguousarray(to_array(rgb)))


def _load_layers(damage: np.ndarray, lines: Any, colors: Any) -> dict[Layer, Pyramid]:
    """Builds the layers from a boolean mask and from the two guides, which may be None."""
    size = damage.shape[0], damage.shape[1]
    layers: dict[Layer, Pyramid] = {
        "mask": Pyramid.from_array(damage * MANUAL),
        "lines": Pyramid.from_zeros(size, np.uint8),
        "colors": Pyramid.from_zeros(size, PACKED_RGBA),
    }
    if lines is not None and (strengths := read_drawing(lines, size)) is not None:
        layers["lines"] = Pyramid.from_array(to_array(strengths).copy())
    target = Target(size, lambda: None, [], {})
    if colors is not None and (premultiplied := Colors().read(colors, target)) is not None:
        rgba = Image.frombytes("RGBa", size[::-1], to_array(premultiplied).tobytes())
        packed = np.array(rgba.convert("RGBA")).view(PACKED_RGBA)[..., 0]
        layers["colors"] = Pyramid.from_array(packed)
    return layers


class Session:
    """Loads an editor's inputs, and restores its state.

    Args:
        source: The image.
        mask: The initial damage mask, or None.
        pipeline: The model.
        options: The validated options of `restore`.

    Raises:
        InputError: An input is invalid, or an option does not apply.
        ModelError: The model is untrained.
    """

    def __init__(
        self, source: ImageSource, mask: ImageSource | None, pipeline: Pipeline, options: Options
    ) -> None:
        guides, protect = collect_guides(options), options.get("protect")
        points = options.get("reference_points")
        pipeline.check_ready(*guides, *["reference"] * (points is not None))
        self._source, self.image = _open_snapshot(source)
        self._source_version = self._get_source_version()
        damage = np.zeros(self.image.size, bool)
        if mask is not None:
            damage = to_array(load_damage_mask(self.image, mask, options))
        elif name := next(filter(options.get, _INITIAL_MASK_OPTIONS), None):
            raise InputError(f"The option {name!r} applies to the initial mask, but mask is None.")
        RenderOptions.from_options(options).validate(options.get("samples") or 1, damage)
        paths = map(get_source_path, (source, mask, protect, *guides.values()))
        self._input_paths = tuple(filter(None, paths))
        consumed = {*_INITIAL_MASK_OPTIONS, *guides, "guides", "reference_points"}
        other_options = {name: value for name, value in options.items() if name not in consumed}
        self._options: dict[str, Any] = {"progress": False, "damage": "white", **other_options}
        protected = None
        if protect is not None:
            protect_mask = load_protect_mask(protect, self.image, options)
            protected = Selection(Box(0, 0, *self.image.size), protect_mask)
        layers = _load_layers(damage, guides.pop("lines", None), guides.pop("colors", None))
        self.state = EditorState(layers, Annotations(point_pairs=tuple(points or ())), protected)
        self.pyramid = _build_rgb_pyramid(self.image, damage)
        self.pipeline, self._guides = pipeline, guides
        self.device = options.get("device") or pipeline.device

    def _get_source_version(self) -> object:
        return get_file_version(self._source.resolve()) if isinstance(self._source, Path) else None

    @property
    def supports_point_pairs(self) -> bool:
        """Whether the model takes a reference, and the reference is not a directory."""
        path = get_source_path(self._guides.get("reference"))
        return "reference" in self.pipeline.guides and not (path and path.is_dir())

    @cached_property
    def reference(self) -> DisplayImage:
        """The image that point pairs refer to. With no `reference`, it is the image itself."""
        if "reference" not in self._guides:
            return DisplayImage(self.image, self.pyramid)
        image = open_image(self._guides["reference"], "reference")
        return DisplayImage(image, _build_rgb_pyramid(image, np.zeros(image.size, bool)))

    def _read_layers(self, level: int, box: Box) -> dict[str, Any]:
        """Copies a box of a pyramid level as the arguments `mask`, `lines` and `colors`."""
        layers = self.state.layers
        windows = {name: layer.levels[level][box.slices] for name, layer in layers.items()}
        inputs = {"mask": is_damaged(windows["mask"]) * np.uint8(255)}
        if not layers["lines"].is_blank and windows["lines"].any():
            inputs["lines"] = 255 - windows["lines"]
        if not layers["colors"].is_blank and windows["colors"].any():
            inputs["colors"] = unpack_rgba(windows["colors"])
        return inputs

    def restore_window(self, rgb: np.ndarray, level: int, box: Box) -> np.ndarray:
        """Previews `rgb`, which is a box of a pyramid level, with one sample and no reference."""
        options = {k: v for k, v in (self._options | self._guides).items() if k in _PREVIEW_OPTIONS}
        inputs = self._read_layers(level, box)
        return self.pipeline(rgb, **inputs, damage="white", progress=False, **options).image

    def restore_image(self) -> Result:
        """Restores the image at full size and depth.

        Raises:
            InputError: The image's file has changed, or the marks or the point pairs are invalid.
        """
        if self._get_source_version() != self._source_version:
            raise InputError(f"{self._source} has changed since the editor opened it.")
        inputs, guides = self._read_layers(0, Box(0, 0, *self.image.size)), self._guides
        if pairs := self.state.annotations.point_pairs:
            guides = {"reference": self._source, **guides}
        result = self.pipeline(
            self._source, **inputs, guides=guides, reference_points=pairs or None, **self._options
        )
        protected_paths = (*result.protected_paths, *self._input_paths)
        return replace(result, protected_paths=protected_paths, editor_inputs=inputs)
