"""The part of `Result` that its writers read. `Result` imports them, so they cannot import it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from muralinpaint.io.image_data import ImageData
from muralinpaint.io.rasters import Raster
from muralinpaint.restoration.results.sparse_pixels import SparsePixels

if TYPE_CHECKING:
    from muralinpaint.guides.base import GuideKind  # imports torch

type LoadedGuideMap = Mapping[str, tuple[GuideKind, Raster]]
"""Each guide's kind and values, by name."""
type LayerKind = Literal["fill", "faded"]


class ResultView(Protocol):
    """A read-only view of a `Result`, which documents each member."""

    @property
    def sparse_pixels(self) -> SparsePixels: ...
    @property
    def input_paths(self) -> Mapping[str, Path]: ...
    @property
    def protected_paths(self) -> tuple[Path, ...]: ...
    @property
    def editor_inputs(self) -> Mapping[str, np.ndarray]: ...
    @property
    def loaded_guides(self) -> LoadedGuideMap: ...
    @property
    def values(self) -> np.ndarray: ...
    @property
    def errors(self) -> np.ndarray | None: ...
    @property
    def record(self) -> dict[str, Any]: ...
    @property
    def candidates(self) -> Sequence[ResultView]: ...
    def make_image_data(self, is_derived: bool = False) -> ImageData: ...
    def make_layer_data(self, kind: LayerKind | None = None) -> ImageData: ...
