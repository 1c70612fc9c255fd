"""Runs the tile stages over an image, coarse to fine, and blends the tiles."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched

import numpy as np
import torch
from tqdm.auto import tqdm

from muralinpaint.options import get_tqdm_disable
from muralinpaint.restoration.candidates import NonFiniteOutputError
from muralinpaint.restoration.coarse_to_fine import CellMap, CoarseEstimate
from muralinpaint.restoration.pyramid import PyramidLevel
from muralinpaint.restoration.tile_loader import TileLoader
from muralinpaint.restoration.tile_output import SparseAccumulator, TileOutput
from muralinpaint.restoration.tile_packing import plan_packing
from muralinpaint.restoration.tile_source import TileSource
from muralinpaint.restoration.tile_stages import TileStages, get_size_multiple
from muralinpaint.restoration.tiling import (
    CELL_SIZE,
    FEATHER_RADIUS,
    Tile,
    find_marked_cells,
    plan_tiles,
    trim_context,
)
from muralinpaint.restoration.uncertainty import Coefficients, predict_errors

_TEXTURED_FEATHER = 6
"""Neighboring tiles synthesize different detail, which a wider crossfade would visibly soften."""


@dataclass(frozen=True)
class TiledInpainter:
    """The tile stages with the settings of tiling."""

    stages: TileStages
    seed: int
    tile_size: int
    batch_size: int | None
    progress: bool | None
    coefficients: Coefficients
    """Of the uncertainty, which is predicted when there are several candidates."""
    retry_counts: Counter[str] = field(default_factory=Counter)
    """How often a batch was run again, by the record's key for the cause."""

    @property
    def context(self) -> int:
        """The margin around a tile's core: whole cells, and at most a quarter of `tile_size`."""
        margin = min(max(self.stages.model.context, 2 * FEATHER_RADIUS), self.tile_size // 4)
        return margin // CELL_SIZE * CELL_SIZE

    @property
    def feather(self) -> int:
        """Half the width of the crossfade between tiles."""
        return _TEXTURED_FEATHER if self.stages.is_textured else FEATHER_RADIUS

    def _iter_batches(self, loader: TileLoader, tiles: Sequence[Tile]) -> Iterator[Sequence[Tile]]:
        groups = defaultdict(list)
        for tile in tiles:
            groups[loader.get_padded_size(tile), loader.get_hole_label(tile)].append(tile)
        model, runtime = self.stages.model, self.stages.runtime
        max_pixels = runtime.get_batch_pixels(model.bytes_per_pixel) if len(tiles) > 1 else 0
        # Largest first: smaller tiles then reuse the freed heap, where larger ones would extend it.
        ordered = sorted(groups.items(), key=lambda item: -math.prod(item[0][0]))
        for ((height, width), _), group in ordered:
            batch_size = self.batch_size or max(1, max_pixels // (height * width))
            yield from batched(group, batch_size, strict=False)

    def _run_batch(self, loader: TileLoader, tiles: Sequence[Tile]) -> list[TileOutput]:
        batch, channels = loader.load_batch(tiles)
        if packing := plan_packing(batch, self.stages):
            batch = packing.pack_batch(batch)
        fills = self.stages.run(batch)
        images, errors = torch.cat(list(fills.images), 1), channels[:, :0]
        if self.stages.candidate_count > 1:
            errors = torch.cat(predict_errors(batch, fills, self.coefficients), 1)
        source_maps = [None] * len(tiles) if fills.source_maps is None else fills.source_maps
        if packing:
            images, source_maps = packing.unpack(images), [None] * len(tiles)
            errors = packing.unpack(errors) if errors.numel() else errors
        return list(map(TileOutput, images, channels, errors, source_maps, strict=True))

    def _run_with_retry(self, loader: TileLoader, tiles: Sequence[Tile]) -> list[TileOutput]:
        """Halves a batch that overflows memory or precision, and runs a single tile in float32."""
        inpainter, runtime = self, self.stages.runtime
        try:
            return self._run_batch(loader, tiles)
        except torch.OutOfMemoryError:
            if len(tiles) == 1:
                raise
            self.retry_counts["batches_halved_for_memory"] += 1
        except NonFiniteOutputError:
            if len(tiles) == 1:
                if runtime.precision == "float32" or "float32" not in self.stages.model.precisions:
                    raise
                self.retry_counts["tiles_redone_in_float32"] += 1
                runtime = replace(runtime, precision="float32")
                inpainter = replace(self, stages=replace(self.stages, runtime=runtime))
        # Outside the handlers, since an exception keeps the failed attempt's tensors alive.
        halves = filter(None, (tiles[: len(tiles) // 2], tiles[len(tiles) // 2 :]))
        with runtime.apply_settings():
            return [output for half in halves for output in inpainter._run_with_retry(loader, half)]

    def _inpaint_level(
        self, level: PyramidLevel, cells: CellMap, tiles: Sequence[Tile]
    ) -> Iterator[tuple[Tile, TileOutput]]:
        """Yields the outputs of one level's tiles, after inpainting any coarser level it needs."""
        coarse = None
        if cells.deep.any():
            coarser, coarser_cells = replace(level, scale=2 * level.scale), cells.downsample()
            coarser_tiles = self._plan_tiles(coarser, coarser_cells)
            outputs = dict(self._inpaint_level(coarser, coarser_cells, coarser_tiles))
            coarse = CoarseEstimate(cells.wide_holes, outputs, level.size[1], self.feather)
        stages = self.stages
        multiple, device = get_size_multiple(stages.model), stages.runtime.device
        loader = TileLoader(level, cells, coarse, multiple, self.feather, self.seed, device)
        for batch in self._iter_batches(loader, tiles):
            yield from zip(batch, self._run_with_retry(loader, batch), strict=True)

    def _plan_tiles(self, level: PyramidLevel, cells: CellMap) -> list[Tile]:
        tiles = plan_tiles(cells.requested, level.size, self.tile_size, self.context)
        if level.scale > 1 or not self.stages.is_textured:
            return tiles
        return [trim_context(tile, level.source.mask, self.context) for tile in tiles]

    def _track_progress[Item](self, items: Iterable[Item], count: int) -> Iterable[Item]:
        disable, delay = get_tqdm_disable(self.progress), 0 if self.progress else 1
        return tqdm(items, total=count, unit="tile", disable=disable, delay=delay, leave=None)

    @torch.inference_mode()
    def inpaint(
        self, source: TileSource, flat_indices: np.ndarray
    ) -> tuple[SparseAccumulator, int]:
        """Returns the fill at `flat_indices`, which are the mask's, and the number of tiles."""
        level = PyramidLevel(source)
        has_paint = find_marked_cells(source.get_known_mask())
        cells = CellMap(find_marked_cells(source.mask), has_paint, self.context)
        tiles = self._plan_tiles(level, cells)
        fill = SparseAccumulator(
            flat_indices,
            source.pixels.shape[2],
            source.color_channel_count,
            self.stages.candidate_count,
        )
        outputs = self._inpaint_level(level, cells, tiles)
        for tile, output in self._track_progress(outputs, len(tiles)):
            span = tile.core.expand(self.feather, level.size)
            rows, columns = np.nonzero(source.mask[span.slices])
            rows, columns = rows + span.top, columns + span.left
            offsets = (rows - tile.window.top) * output.images.shape[2] + columns - tile.window.left
            planes = output.pack().flatten(1)
            pixels = planes[:, torch.from_numpy(offsets).to(planes.device)].cpu()
            weights = tile.get_blend_weights(rows, columns, self.feather)
            fill.add(rows * level.size[1] + columns, weights, output.unpack(pixels))
        fill.normalize()
        return fill, len(tiles)
