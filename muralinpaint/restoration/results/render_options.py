"""The choices that are made after a model has run: which candidate, and how it is rendered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.io.rasters import Raster
from muralinpaint.restoration.results.renderings import render_lowered, render_neutral
from muralinpaint.restoration.results.sparse_pixels import SparsePixels
from muralinpaint.restoration.results.tratteggio import choose_stroke_width, render_tratteggio


@dataclass(frozen=True)
class RenderOptions:
    """Each field is the option of the same name, and a key of the record's `settings`."""

    candidate: int | None = None
    picks: Sequence[tuple[int, int, int]] = ()
    rendering: str = "mimetic"
    above: float | None = None
    stroke: int | None = None
    seed: int = 0

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Takes its fields from validated `options`."""
        names = [field.name for field in fields(cls)]
        return cls(**{name: options[name] for name in names if options.get(name) is not None})

    def validate(self, sample_count: int, mask: Raster) -> Self:
        """Returns these options with the default stroke width resolved.

        Raises:
            InputError: An option does not apply to `sample_count` candidates for `mask`.
        """
        for index in (self.candidate or 0, *(index for index, _, _ in self.picks)):
            if not 0 <= index < sample_count:
                raise InputError(
                    f"There is no candidate {index}: they count from 0, and samples is "
                    f"{sample_count}."
                )
        for _, x, y in self.picks:
            is_inside = 0 <= y < mask.shape[0] and 0 <= x < mask.shape[1]
            if not (is_inside and mask[y : y + 1, x : x + 1].item()):
                raise InputError(
                    f"The pixel at x = {x}, y = {y} is in no loss: expected a masked pixel."
                )
        if self.above is not None and sample_count < 2:
            raise InputError("The option 'above' needs uncertainty: set samples to 2 or more.")
        if self.above is not None and self.rendering == "mimetic":
            raise InputError(
                "The option 'above' limits a rendering: set 'rendering' to neutral, lowered or "
                "tratteggio."
            )
        if self.rendering == "tratteggio":
            return replace(self, stroke=self.stroke or choose_stroke_width(mask.shape[:2]))
        if self.stroke is not None:
            raise InputError(
                f"The option 'stroke' needs rendering='tratteggio', not {self.rendering!r}."
            )
        return self

    @property
    def uses_model_output(self) -> bool:
        """Whether the model's fill, or its uncertainty, affects the result."""
        return self.rendering != "neutral" or self.above is not None

    def _select_values(
        self, fill: SparsePixels, candidates: Sequence[np.ndarray], best: np.ndarray
    ) -> np.ndarray:
        values = best if self.candidate is None else candidates[self.candidate]
        for index, x, y in self.picks:
            values = np.where(fill.select_region(x, y), candidates[index].T, values.T).T
        return values

    def select_errors(self, fill: SparsePixels) -> np.ndarray | None:
        """Returns the expected error of each pixel of the selected fill; None with one sample."""
        return self._select_values(fill, fill.errors, fill.errors[-1]) if fill.errors else None

    def compute_values(self, fill: SparsePixels) -> np.ndarray:
        """Returns the (pixels, channels) values of the selected fill, rendered."""
        values = self._select_values(fill, fill.candidates, fill.best)
        if self.rendering == "mimetic" or not len(values):
            return values
        if self.rendering == "neutral":
            rgb = render_neutral(fill)
        elif self.rendering == "lowered":
            rgb = render_lowered(fill, fill.to_rgb(values))
        else:
            rgb = render_tratteggio(fill, fill.to_rgb(values), self.stroke or 1, self.seed)
        rendered = fill.replace_colors(values, rgb)
        if self.above is None or (errors := self.select_errors(fill)) is None:
            return rendered
        return np.where(errors[:, None] > self.above, rendered, values)
