"""Collects the figures and tables that the report's template shows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from muralinpaint.io.geometry import Box
from muralinpaint.restoration.results.protocol import ResultView
from muralinpaint.restoration.results.region_table import RegionTable, build_region_table
from muralinpaint.restoration.results.report_scale import ReportScale
from muralinpaint.restoration.results.viewport import (
    Viewport,
    convert_guide_to_rgba,
    make_data_url,
)

_OVERVIEW_SIDE, _GUIDE_SIDE, _DETAIL_SIDE, _THUMBNAIL_SIDE = 1200, 600, 340, 140
_DETAIL_COUNT, _MAX_CANDIDATES = 5, 8
_MAX_ROWS, _MAX_LABELS = 10_000, 150
_LABEL_HEIGHT = (0.013, 0.02)
"""Its minimum, as fractions of the map's width and of its height."""
_GUIDE_TITLES = {"lines": "drawing"}
_MAP_COLORS = {"retoned": (240, 175, 40), "guided": (20, 115, 200), "blind": (215, 30, 130)}
_MAX_ERROR_PERCENT = 20
_ERROR_COLORS = np.array(
    [(40, 30, 130), (130, 35, 150), (215, 65, 90), (250, 150, 30), (250, 250, 110)]
)
"""From low to high error. Their luma rises steadily, so that a grayscale print is readable."""
_ERROR_PALETTE = np.column_stack(
    [np.interp(range(256), np.linspace(1, 255, len(each)), each) for each in _ERROR_COLORS.T]
).astype(np.uint8)


@dataclass(frozen=True)
class _Intervention:
    """The losses, or the faded areas."""

    table: RegionTable
    prefix: str
    """Of their numbers."""
    unguided: str
    """The evidence of one in which no guide is valid."""
    mean_errors: np.ndarray | None = None


def _choose_detail_box(table: RegionTable, row: int, size: tuple[int, int]) -> Box:
    """Frames a region, or the middle of one that is as sparse as a network of cracks."""
    full_radius = max(32, round(0.6 * (table.stops[row] - table.starts[row]).max()) + 8)
    radius = min(full_radius, 32 + round(1.5 * table.pixel_counts[row] ** 0.5))
    center = table.anchors[row] if radius < full_radius else (table.starts + table.stops)[row] // 2
    start = np.minimum(center - radius, np.subtract(size, 2 * radius)).clip(0)
    return Box(*start.tolist(), *np.minimum(size, start + 2 * radius).tolist())


def _format_fraction(fraction: float) -> str:
    return "<1%" if fraction < 0.01 else ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


class _ContentBuilder:
    def __init__(self, result: ResultView, scale: ReportScale) -> None:
        self.result, self.scale, self.fill = result, scale, result.sparse_pixels
        self.overview = Viewport.fit_image(result, _OVERVIEW_SIDE)
        self.label_height = np.multiply(_LABEL_HEIGHT, self.overview.size).max()
        self.error_indices: np.ndarray | None = None
        guides, settings = result.loaded_guides, result.record["settings"]
        is_neutral = settings["rendering"] == "neutral" and settings["above"] is None
        table, mean_errors = build_region_table(self.fill, {} if is_neutral else guides), None
        if result.errors is not None and len(result.errors):
            levels = self.fill.value_ranges[0]
            percents = result.errors * (100 / (levels.white - levels.black))
            self.error_indices = (1 + 254 * (percents / _MAX_ERROR_PERCENT).clip(0, 1)).astype(
                np.uint8
            )
            sums = np.bincount(self.fill.region_labels, percents)
            mean_errors = sums[table.labels] / table.pixel_counts
        self.interventions = {"losses": _Intervention(table, "", "blind", mean_errors)}
        self.has_model_fill = len(table) > 0 and not is_neutral
        if (retoned := self.fill.retoned) is not None:
            table = build_region_table(retoned, {})
            counts = np.bincount(retoned.region_labels, retoned.is_reference_matched)
            coverages = {"reference": counts[table.labels] / table.pixel_counts}
            table = replace(table, coverages=coverages)
            self.interventions["faded"] = _Intervention(table, "F", "surrounding paint")

    def _describe_region(self, intervention: _Intervention, row: int) -> dict[str, Any]:
        table, errors = intervention.table, intervention.mean_errors
        evidence = [
            f"{_GUIDE_TITLES.get(name, name)} ({_format_fraction(coverage[row])})"
            for name, coverage in table.coverages.items()
            if coverage[row]
        ]
        return {
            "number": f"{intervention.prefix}{row + 1}",
            "area": self.scale.format_area(table.pixel_counts[row]),
            "x": table.anchors[row, 1],
            "y": table.anchors[row, 0],
            "evidence": ", ".join(evidence) or intervention.unguided,
            "error": None if errors is None else f"{errors[row]:.1f}%",
        }

    def _draw_errors(self, viewport: Viewport) -> str | None:
        if self.error_indices is None:
            return None
        return viewport.draw_map([(self.fill, self.error_indices)], _ERROR_PALETTE)

    def _draw_detail(self, intervention: _Intervention, row: int) -> dict[str, Any]:
        box = _choose_detail_box(intervention.table, row, self.fill.source.size)
        viewport = Viewport(self.result, box, _DETAIL_SIDE)
        figures, candidates = {"Before": viewport.draw_source()}, []
        for name, coverage in intervention.table.coverages.items():
            if coverage[row]:
                title = f"Guide: {_GUIDE_TITLES.get(name, name)}"
                figures[title] = viewport.draw_guide(self.result.loaded_guides[name][1])
        figures["After"] = viewport.draw_result()
        if intervention.mean_errors is not None and (errors := self._draw_errors(viewport)):
            figures["Expected error"] = errors
            thumbnail = Viewport(self.result, box, _THUMBNAIL_SIDE)
            candidates = list(map(thumbnail.draw_result, self.result.candidates[:_MAX_CANDIDATES]))
        extras = {
            "figures": figures,
            "candidates": candidates,
            "bar": self.scale.make_bar(box.size[1]),
        }
        return self._describe_region(intervention, row) | extras

    def describe_intervention(self, intervention: _Intervention) -> dict[str, Any]:
        table = intervention.table
        selections = {
            _GUIDE_TITLES.get(name, name): each > 0 for name, each in table.coverages.items()
        }
        selections[intervention.unguided] = ~table.is_guided
        guided_rows = np.flatnonzero(table.is_guided)[:_DETAIL_COUNT].tolist()
        detail_rows = sorted({*range(min(len(table), _DETAIL_COUNT)), *guided_rows})
        return {
            "count": len(table),
            "area": self.scale.format_area(table.pixel_counts.sum()),
            "totals": [
                (name, rows.sum(), self.scale.format_area(table.pixel_counts[rows].sum()))
                for name, rows in selections.items()
                if rows.any()
            ],
            "rows": [
                self._describe_region(intervention, row)
                for row in range(min(len(table), _MAX_ROWS))
            ],
            "details": [self._draw_detail(intervention, row) for row in detail_rows],
        }

    def _position_labels(self) -> list[dict[str, Any]]:
        """Positions the numbers of the largest regions, and omits any that would overlap."""
        height, scale = self.label_height, self.overview.scale
        regions = sorted(
            (-int(each.table.pixel_counts[row]), row, key)
            for key, each in self.interventions.items()
            for row in range(min(len(each.table), _MAX_LABELS))
        )
        labels: list[dict[str, Any]] = []
        for negative_count, row, key in regions:
            intervention = self.interventions[key]
            text = f"{intervention.prefix}{row + 1}"
            extent = np.array([0.35 * len(text) + 0.1, 0.55]) * height
            anchor = (intervention.table.anchors[row, ::-1] + 0.5) * scale
            radius = (-negative_count) ** 0.5 * scale / 2
            # A number stands beside a region that it would hide.
            offsets = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)]) * (extent + radius)
            for offset in [*[np.zeros(2)] * bool(radius > 0.7 * height), *offsets]:
                center = np.minimum(
                    np.maximum(anchor + offset, extent), self.overview.size - extent
                )
                if all(
                    (abs(center - each["center"]) > extent + each["extent"]).any()
                    for each in labels
                ):
                    labels.append({"text": text, "center": center, "extent": extent})
                    break
        return labels

    def draw_region_map(self) -> dict[str, Any]:
        table, indices = (
            self.interventions["losses"].table,
            dict(zip(_MAP_COLORS, np.uint8([1, 2, 3]), strict=True)),
        )
        by_label = np.empty(len(table), np.uint8)
        by_label[table.labels] = np.where(table.is_guided, indices["guided"], indices["blind"])
        layers = [(self.fill, by_label[self.fill.region_labels])]
        if (retoned := self.fill.retoned) is not None:
            layers.append((retoned, np.broadcast_to(indices["retoned"], len(retoned.best))))
        palette = np.array([(0, 0, 0), *_MAP_COLORS.values()], np.uint8)
        return {
            "image": self.overview.draw_map(layers, palette),
            "labels": self._position_labels(),
            "font_size": self.label_height,
            "colors": {
                name: _MAP_COLORS[name]
                for name, index in reversed(indices.items())
                if any((each == index).any() for _, each in layers)
            },
            "bar": self.scale.make_bar(self.fill.source.size[1]),
        }

    def draw_uncertainty(self) -> dict[str, Any] | None:
        levels = self.fill.value_ranges[0]
        if (image := self._draw_errors(self.overview)) is None:
            return None
        return {
            "image": image,
            "colors": _ERROR_COLORS.tolist(),
            "ticks": np.linspace(0, _MAX_ERROR_PERCENT, len(_ERROR_COLORS), dtype=int),
            "values_per_percent": (levels.white - levels.black) / 100,
        }

    def find_unused_guides(self) -> list[str]:
        """Returns the loaded guides that apply to no loss and no retoned paint."""
        tables = [each.table for each in self.interventions.values()]
        used = {name for table in tables for name, each in table.coverages.items() if each.any()}
        return [
            name
            for name, (kind, _) in self.result.loaded_guides.items()
            if not (name in used if kind.aligned else self.has_model_fill)
        ]

    def draw_guides(self) -> dict[str, dict[str, str]]:
        viewport, figures = Viewport.fit_image(self.result, _GUIDE_SIDE), {}
        for name, (kind, values) in self.result.loaded_guides.items():
            if kind.aligned:
                url = viewport.draw_guide(values)
            elif not kind.is_text:
                image = Image.fromarray(convert_guide_to_rgba(values[:, :]))
                image.thumbnail((_GUIDE_SIDE, _GUIDE_SIDE))
                background = Image.new("RGBA", image.size, "white")
                url = make_data_url(Image.alpha_composite(background, image).convert("RGB"))
            else:
                continue
            figures[name] = {"title": _GUIDE_TITLES.get(name, name), "image": url}
        return figures


def make_comparison(viewport: Viewport) -> dict[str, Any]:
    """Returns the variables of comparison.html."""
    return {
        "before": viewport.draw_source(),
        "after": viewport.draw_result(),
        "size": viewport.size,
    }


def collect_report_content(result: ResultView, options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the variables of report.html that are computed from `result`."""
    builder = _ContentBuilder(result, ReportScale(options.get("mm_per_pixel")))
    return {
        "faded": None,
        **{key: builder.describe_intervention(each) for key, each in builder.interventions.items()},
        "comparison": make_comparison(builder.overview),
        "map": builder.draw_region_map(),
        "uncertainty": builder.draw_uncertainty(),
        "guides": builder.draw_guides(),
        "unused_guides": builder.find_unused_guides(),
        "wall_size": [builder.scale.format_length(side) for side in builder.fill.source.size[::-1]],
    }
