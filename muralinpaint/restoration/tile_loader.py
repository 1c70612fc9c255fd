"""Reads a batch of tiles, moves it to the device once, and erases its holes there."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import cast

import torch
from torch import Tensor

from muralinpaint.diffusion.noise import Noise
from muralinpaint.features.smooth_fill import fill_smoothly
from muralinpaint.restoration.coarse_to_fine import CellMap, CoarseEstimate
from muralinpaint.restoration.pyramid import PyramidLevel, TileInput
from muralinpaint.restoration.surroundings import SurroundingsSampler, read_mosaic
from muralinpaint.restoration.tile_batch import CoarseFill, Mosaic, TileBatch
from muralinpaint.restoration.tiling import Tile
from muralinpaint.scene import Scene, TextGuide

_REQUESTED_MARGIN = 6
"""Synthesis continues this far past the crossfade, so that its last patches have neighbors."""


class TileLoader:
    """Builds the `TileBatch`es of one pyramid level."""

    def __init__(
        self,
        level: PyramidLevel,
        cells: CellMap,
        coarse: CoarseEstimate | None,
        size_multiple: int,
        feather: int,
        seed: int,
        device: torch.device,
    ) -> None:
        self._level, self._coarse, self._size_multiple = level, coarse, size_multiple
        self._feather, self._seed, self._device = feather, seed, device
        self._kinds = {name: kind for name, (kind, _) in level.source.guides.items()}
        self._unaligned_values = {
            name: values.to(device) for name, values in level.read_unaligned_guides().items()
        }
        self._surroundings = None if coarse is None else SurroundingsSampler(cells)
        self._read_mosaic = partial(read_mosaic, level, device=device)
        self._get_mosaic = lru_cache(maxsize=1)(self._load_mosaic)

    def get_padded_size(self, tile: Tile) -> tuple[int, ...]:
        """Returns the height and width at which the model sees `tile`."""
        return tuple(side + -side % self._size_multiple for side in tile.window.size)

    def get_hole_label(self, tile: Tile) -> int:
        """Returns the label of the wide hole that `tile` is part of, or 0."""
        if self._surroundings is None:
            return 0
        return self._surroundings.get_label(tile.core.expand(self._feather, self._level.size))

    def _load_mosaic(self, label: int) -> Mosaic:
        assert self._surroundings is not None
        return self._read_mosaic(self._surroundings.choose_blocks(label))

    def _get_requested(self, tiles: Sequence[Tile], mask: Tensor) -> Tensor:
        requested = torch.zeros_like(mask)
        for row, tile in enumerate(tiles):
            span = tile.core.expand(self._feather + _REQUESTED_MARGIN, self._level.size)
            window = (row, 0, *span.relative_to(tile.window).slices)
            requested[window] = mask[window]
        return requested

    def load_batch(self, tiles: Sequence[Tile]) -> tuple[TileBatch, Tensor]:
        """Returns the batch, and all of its source channels with the holes filled smoothly.

        The tiles must have one padded size and one hole label.
        """
        size, label = self.get_padded_size(tiles[0]), self.get_hole_label(tiles[0])
        parts = [self._level.read_tile(tile.window).pad_to(size) for tile in tiles]
        tile_input = TileInput.concatenate(parts, 0).to(self._device)
        mask, channels = tile_input.mask, fill_smoothly(tile_input.channels, tile_input.mask)
        picture = self._level.convert_to_rgb(channels)

        coarse_fill = None
        if self._coarse is not None and label:
            outputs = [self._coarse.read_upsampled(tile.window, size) for tile in tiles]
            weight = self._coarse.compute_weight([tile.window for tile in tiles], mask)
            coarse_fill = CoarseFill(
                torch.stack([output.images for output in outputs]).clamp(0, 1).split(3, 1),
                torch.stack([output.errors for output in outputs])[:, :, None].unbind(1),
                torch.stack([cast(Tensor, output.source_maps) for output in outputs]),
                weight,
                self._get_mosaic(label),
                self._read_mosaic,
            )
            channels = channels.lerp(torch.stack([output.channels for output in outputs]), weight)

        values = {
            **tile_input.guide_values,
            **{k: v.repeat(len(tiles), 1, 1, 1) for k, v in self._unaligned_values.items()},
        }
        guides = {
            name: TextGuide.from_texts([content] * len(tiles), self._device)
            if kind.is_text
            else kind.guide(values[name])
            for name, (kind, content) in self._level.source.guides.items()
        }
        origins = [(tile.window.top, tile.window.left) for tile in tiles]
        batch = TileBatch(
            Scene(picture, mask, guides),
            Noise.from_seeds([self._seed] * len(tiles), origins),
            self._kinds,
            values,
            self._get_requested(tiles, mask),
            [tile.window for tile in tiles],
            self._level.size[1],
            self._level.scale,
            coarse_fill,
        )
        return batch, channels
