"""The result of a restoration."""

import copy
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from PIL import Image

from muralinpaint.config import validate_and_call
from muralinpaint.errors import InputError, make_unknown_name_error
from muralinpaint.io.colour import to_rgb8
from muralinpaint.io.digests import compute_digest
from muralinpaint.io.encoding import write_image
from muralinpaint.io.files import to_path
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.metadata.xmp import mark_as_generated
from muralinpaint.io.rasters import overlay_values, scatter_values, to_array
from muralinpaint.options import Options, Rendering, SidecarName
from muralinpaint.restoration.results.protocol import LayerKind, LoadedGuideMap
from muralinpaint.restoration.results.render_options import RenderOptions
from muralinpaint.restoration.results.report_options import ReportOptions, validate_report_options
from muralinpaint.restoration.results.sparse_pixels import SparsePixels
from muralinpaint.restoration.results.writer import save_result


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The source, and new values for its damaged pixels. Whole arrays are built on request."""

    sparse_pixels: SparsePixels
    render_options: RenderOptions
    base_record: Mapping[str, Any]
    """The part of the record that does not depend on `render_options`."""
    input_paths: Mapping[str, Path]
    """The path of each input that is a file or directory, by role."""
    protected_paths: tuple[Path, ...]
    """Every file that was read, which saving will not overwrite."""
    editor_inputs: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Inputs that were made in the editor, by role. They are saved with it, so that it replays."""
    loaded_guides: LoadedGuideMap = field(default_factory=dict)  # for the report

    def __repr__(self) -> str:
        summary = "{model}, {width} x {height} px, {replaced_share:.1%} replaced"
        summary += ", {faded[retoned_share]:.1%} retoned" * ("faded" in self.base_record)
        return f"<Result of {summary.format(**self.base_record)}, {self.render_options.rendering}>"

    def _repr_html_(self) -> str:
        from muralinpaint.restoration.results.html_report import render_comparison

        return render_comparison(self)

    @cached_property
    def values(self) -> np.ndarray:
        """(pixels, channels) for the replaced pixels, in reading order."""
        return self.sparse_pixels.avoid_nodata(
            self.render_options.compute_values(self.sparse_pixels)
        )

    @cached_property
    def errors(self) -> np.ndarray | None:
        """`uncertainty` at the pixels of `values`."""
        return self.render_options.select_errors(self.sparse_pixels)

    @cached_property
    def record(self) -> dict[str, Any]:
        """What was done, as JSON-serializable data."""
        record = copy.deepcopy(dict(self.base_record))
        record["settings"] |= asdict(self.render_options)
        record["settings"]["picks"] = [list(pick) for pick in self.render_options.picks]
        changes = [self.sparse_pixels.flat_indices, self.values]
        if (retoned := self.sparse_pixels.retoned) is not None:
            changes += [retoned.flat_indices, retoned.best]
        return record | {"fill_sha256": compute_digest(changes)}

    def collect_changes(self, kind: LayerKind | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Returns the sorted flat indices and new values of one kind of intervention, or both."""
        indices, values, retoned = (
            self.sparse_pixels.flat_indices,
            self.values,
            self.sparse_pixels.retoned,
        )
        if retoned is None or kind == "fill":
            return (indices[:0], values[:0]) if kind == "faded" else (indices, values)
        if kind == "faded":
            return retoned.flat_indices, retoned.best
        positions = np.searchsorted(indices, retoned.flat_indices)
        return np.insert(indices, positions, retoned.flat_indices), np.insert(
            values, positions, retoned.best, 0
        )

    def _declare_origin(self, image: ImageData) -> ImageData:
        """Marks `image` as generated if a trained model made any of the fill."""
        is_generated = self.base_record["trained_model"] and self.render_options.uses_model_output
        if not is_generated or not len(self.values):
            return image
        metadata, dropped = mark_as_generated(image.metadata)
        return replace(image, metadata=metadata, dropped=image.dropped + dropped)

    def make_image_data(self, is_derived: bool = False) -> ImageData:
        """Returns the restored image with its metadata. A large one is read a window at a time.

        Args:
            is_derived: Whether it is for a file beside the output, which must hold no position.
        """
        source, native = self.sparse_pixels.source, self.sparse_pixels.source.native
        if native:
            indices, values = self.collect_changes()
            native = replace(
                native, pixels=overlay_values(native.pixels, indices, native.encode(values))
            )
        metadata = source.metadata.restrict_for_derived_file() if is_derived else source.metadata
        background = self.sparse_pixels.get_background()
        pixels = overlay_values(background, self.sparse_pixels.flat_indices, self.values)
        return self._declare_origin(
            replace(source, pixels=pixels, native=native, metadata=metadata)
        )

    def make_layer_data(self, kind: LayerKind | None = None) -> ImageData:
        """Returns the layer that `save_layer` writes, with no position in its metadata."""
        if kind not in (None, "fill", "faded"):
            raise make_unknown_name_error("layer kind", kind, ("fill", "faded"))
        source, (indices, values) = self.sparse_pixels.source, self.collect_changes(kind)
        index, value_ranges = source.alpha_index, self.sparse_pixels.value_ranges
        if index is not None and (values[:, index] < value_ranges[index].white).any():
            raise InputError(
                "The image is translucent in a changed pixel, so no layer over it gives the "
                "result: expected opaque pixels."
            )
        alpha = np.full((len(values), 1), source.opaque_value, values.dtype)
        layer_values = np.hstack([values[:, : source.color_channel_count], alpha])
        pixels = scatter_values(source.size, indices, layer_values)
        metadata = source.metadata.restrict_for_derived_file()
        layer = ImageData(
            pixels, pixels.shape, cmyk=source.cmyk, metadata=metadata, bit_depth=source.bit_depth
        )
        return layer if kind == "faded" else self._declare_origin(layer)

    @cached_property
    def image(self) -> np.ndarray:
        """The restored image, with the input's shape and dtype."""
        return np.ascontiguousarray(
            self.sparse_pixels.source.to_input_layout(to_array(self.make_image_data().pixels))
        )

    @cached_property
    def images(self) -> list[Image.Image]:
        """A list of one 8-bit PIL image, as in diffusers. Other depths and CMYK become RGB."""
        data = self.make_image_data()
        is_exact = data.pixels.dtype == np.uint8 and not (data.cmyk or data.extra_channels)
        pixels = to_array(data.pixels if is_exact else to_rgb8(data))
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        if data.metadata.icc_profile and (is_exact or data.color_channel_count == 3):
            image.info["icc_profile"] = data.metadata.icc_profile
        return [image]

    @cached_property
    def mask(self) -> np.ndarray:
        """Boolean (height, width): True where pixels were replaced."""
        return self.sparse_pixels.make_mask()

    @cached_property
    def faded(self) -> np.ndarray:
        """Boolean (height, width): True where faded paint was retoned. It never overlaps `mask`."""
        retoned = self.sparse_pixels.retoned
        return retoned.make_mask() if retoned else np.zeros(self.sparse_pixels.source.size, bool)

    @cached_property
    def layer(self) -> np.ndarray:
        """The changed pixels, (height, width, colors + alpha). Over the source it gives `image`."""
        return to_array(self.make_layer_data().pixels)

    @cached_property
    def uncertainty(self) -> np.ndarray | None:
        """Float32 (height, width), or None with one sample: each pixel's expected absolute error.

        It is in the image's own units, and is the mean over the color channels.
        """
        fill = self.sparse_pixels
        if self.errors is None:
            return None
        return to_array(scatter_values(fill.source.size, fill.flat_indices, self.errors))

    @cached_property
    def candidates(self) -> list[Result]:
        """One result for each sample."""
        indices = range(len(self.sparse_pixels.candidates))
        return [self._replace_options(candidate=index, picks=()) for index in indices]

    def _replace_options(self, **changes: Any) -> Result:
        fill, options = self.sparse_pixels, {**asdict(self.render_options), **changes}
        mask = scatter_values(
            fill.source.size, fill.flat_indices, np.broadcast_to(True, len(fill.flat_indices))
        )
        render_options = RenderOptions.from_options(validate_and_call(Options, options, "result"))
        return replace(self, render_options=render_options.validate(len(fill.candidates), mask))

    def pick(self, candidate: int, at: tuple[int, int]) -> Result:
        """Takes one loss from another candidate.

        Args:
            candidate: An index into `candidates`.
            at: The (x, y) of any pixel of the loss.

        Returns:
            A new result. No model runs.

        Raises:
            InputError: There is no such candidate, or the pixel is not masked.
        """
        return self._replace_options(
            picks=(*self.render_options.picks, (candidate, *np.atleast_1d(at)))
        )

    def render(
        self, rendering: Rendering, above: float | None = None, stroke: int | None = None
    ) -> Result:
        """Renders the fill in another way. Retoned paint stays as it is.

        Args:
            rendering: "mimetic", "neutral", "lowered" or "tratteggio".
            above: Applies it only where `uncertainty` is above this. It needs 2 or more samples.
            stroke: The width of tratteggio's strokes in pixels. The default depends on the size.

        Returns:
            A new result. No model runs.

        Raises:
            InputError: `above` or `stroke` does not apply.
        """
        return self._replace_options(rendering=rendering, above=above, stroke=stroke)

    def save(
        self,
        path: str | os.PathLike[str],
        also: Iterable[SidecarName] = (),
        report: ReportOptions | None = None,
    ) -> Path:
        """Writes the image, with its record beside it. Only JPEG re-encodes the intact pixels.

        Args:
            path: The image's path, whose suffix selects PNG, TIFF, WebP or JPEG.
            also: The sidecars to write: layer, report, uncertainty or candidates.
            report: The options of `save_report`. Setting any of them adds the report to `also`.

        Returns:
            `path`.

        Raises:
            OutputError: A destination is an input or may not be replaced, or writing failed.
        """
        return save_result(self, to_path(path), also, report_options=report)

    def save_layer(self, path: str | os.PathLike[str], kind: LayerKind | None = None) -> Path:
        """Writes the changed pixels losslessly, on transparency.

        Args:
            path: The destination, in a format that has alpha.
            kind: "fill" for the losses alone, or "faded" for the retoned paint. Default: `layer`.

        Returns:
            `path`.

        Raises:
            InputError: The image is translucent in a changed pixel.
            OutputError: `path` is an input or may not be replaced, or its format has no alpha.
        """
        write_image(to_path(path), self.make_layer_data(kind), self.protected_paths)
        return to_path(path)

    def save_report(self, path: str | os.PathLike[str], **options: Unpack[ReportOptions]) -> Path:
        """Writes the report as one self-contained HTML file.

        Args:
            path: The destination, which ends in .html or .htm.
            **options: `title`, `author`, `date` and `notes`, which are plain text, and
                `mm_per_pixel`, the width of one pixel on the wall.

        Returns:
            `path`.

        Raises:
            ConfigError: An option is unknown or invalid.
            OutputError: `path` has another suffix, is an input or may not be replaced.
        """
        from muralinpaint.restoration.results.html_report import write_report

        return write_report(self, to_path(path), validate_report_options(options))
