"""`DamageDetector`: interactive damage detection in one image."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import RLock
from typing import cast

import torch

from muralinpaint.config import Fraction, validate_and_call
from muralinpaint.detection.backbones import Backbones
from muralinpaint.detection.edges import add_rim
from muralinpaint.detection.geometry import (
    Corners,
    Points,
    Selection,
    enclose_boxes,
    merge_selections,
    parse_box,
)
from muralinpaint.detection.outlining import Outliner
from muralinpaint.detection.prompts import Prompts, parse_prompts
from muralinpaint.detection.regions import Region, load_region, load_selection, restrict_selection
from muralinpaint.detection.search import SimilaritySearch
from muralinpaint.errors import InputError
from muralinpaint.io.colour import to_rgb8
from muralinpaint.io.image_data import ImageData
from muralinpaint.io.pictures import ImageSource, open_image
from muralinpaint.runtime.global_state import use_float32_inference
from muralinpaint.runtime.hardware import choose_device

_RIM_CELLS = 2


def _check_sensitivity(sensitivity: Fraction) -> float:
    return sensitivity


class DamageDetector:
    """Finds losses in one image from clicks, and keeps its features so that later clicks are fast.

    Each call takes all the clicks so far. The weights are downloaded on first use.

    Args:
        image: A path, a PIL image, an array or a tensor, of any size. Do not modify it afterwards.
        device: Where the networks run. Default: the accelerator, or else the CPU.

    Attributes:
        viewport: The (left, top, right, bottom) that is on screen, or None. It sets the scale at
            which clicks are outlined, so that zooming in selects finer losses.

    Raises:
        InputError: The image cannot be read, or the device cannot be used.
    """

    def __init__(
        self, image: ImageSource | ImageData, *, device: str | torch.device | None = None
    ) -> None:
        self.viewport: Corners | None = None
        self._image = image if isinstance(image, ImageData) else open_image(image, "image")
        self._device, self._lock = choose_device(device), RLock()
        rgb, backbones = to_rgb8(self._image), Backbones(self._device)
        self._outliner, self._search = Outliner(rgb, backbones), SimilaritySearch(rgb, backbones)

    @contextmanager
    def _enter_inference(self) -> Iterator[None]:
        with self._lock, use_float32_inference(), torch.autocast(self._device.type, enabled=False):
            yield

    def _find_outlines(self, prompts: Prompts, *, as_examples: bool) -> list[Selection]:
        """Examples are conservative: SAM's smallest candidates, without their rim."""
        size, selections = self._image.size, []
        viewport = None if self.viewport is None else parse_box(self.viewport, "viewport", size)
        for target in prompts.targets:
            selection, factor = self._outliner.find_outline(
                target, prompts.paint, viewport, smallest=as_examples
            )
            if not as_examples:
                selection = add_rim(selection, _RIM_CELLS * factor, size)
            selections.append(selection)
        return selections

    def select_loss(
        self,
        plaster: Points = (),
        *,
        paint: Points = (),
        boxes: Sequence[Corners] = (),
        as_example: bool = False,
    ) -> Selection:
        """Selects the loss under each click and in each box, with its rim.

        Args:
            plaster: (x, y) pixels in a loss. Each one adds to the selection.
            paint: (x, y) pixels of paint. Each one subtracts from the selection.
            boxes: (left, top, right, bottom) around a loss. Each one adds to the selection.
            as_example: Whether to select only what `find_similar` would learn from: the smallest
                outline, without its rim.

        Returns:
            A selection, to apply as `mask[selection.box.slices] |= selection.mask`.

        Raises:
            InputError: There is no click on a loss and no box, or one is outside the image.
            ModelError: The weights cannot be loaded.
        """
        prompts = parse_prompts(plaster, paint, boxes, self._image.size)
        if not prompts.targets:
            raise InputError("There is no loss to select: expected a 'plaster' point or a box.")
        with self._enter_inference():
            selections = self._find_outlines(prompts, as_examples=as_example)
        box = enclose_boxes(selection.box for selection in selections)
        merged = Selection(box, merge_selections(selections, box))
        return restrict_selection(
            merged, load_region(None, self._image), self._image, prompts.paint
        )

    def find_similar(
        self,
        plaster: Points = (),
        *,
        paint: Points = (),
        boxes: Sequence[Corners] = (),
        examples: ImageSource | list[Selection] | None = None,
        region: Region | None = None,
        sensitivity: float = 0.5,
    ) -> Selection:
        """Finds the losses that resemble some examples, with their rim.

        Args:
            plaster: (x, y) pixels, each in an example of loss.
            paint: (x, y) pixels of intact paint, best where it resembles the losses.
            boxes: (left, top, right, bottom), each around an example of loss.
            examples: Examples of loss, as a mask of the image or a list of non-empty selections.
            region: A box or a mask that limits the result. Examples may be outside it.
            sensitivity: From 0, which marks the least, to 1.

        Returns:
            A selection that includes the examples, to apply like that of `select_loss`.

        Raises:
            InputError: There is no example of loss, or an argument does not fit the image.
            ConfigError: `sensitivity` is out of range.
            ModelError: The weights cannot be loaded.
        """
        sensitivity = validate_and_call(
            _check_sensitivity, {"sensitivity": sensitivity}, "find_similar"
        )
        prompts = parse_prompts(plaster, paint, boxes, self._image.size)
        limit = load_region(region, self._image)
        if isinstance(examples, list) and all(isinstance(each, Selection) for each in examples):
            selections = examples.copy()
        else:
            source = cast(ImageSource | None, examples)
            selections = [] if source is None else [load_selection(source, "examples", self._image)]
        if not (prompts.targets or selections):
            raise InputError(
                "There is no example of loss: expected a 'plaster' point, a box or an 'examples' "
                "mask."
            )
        with self._enter_inference():
            selections += self._find_outlines(prompts, as_examples=True)
            losses = self._search.find_losses(selections, prompts.paint, limit.box, sensitivity)
        return restrict_selection(losses, limit, self._image, prompts.paint)
