"""Reads an image directory, and splits it by painting into training and validation images."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import IO, Any

import numpy as np
from tqdm.auto import tqdm

from muralinpaint.errors import ConfigError, InputError, OutputError, summarize_error
from muralinpaint.guides.prompt import check_prompt
from muralinpaint.io.colour import to_erased_rgb8, to_rgb8
from muralinpaint.io.drawings import read_drawing
from muralinpaint.io.masks.loader import load_damage_mask
from muralinpaint.io.pairing import ImageFiles, find_dataset_images, read_caption
from muralinpaint.io.pictures import open_image
from muralinpaint.io.rasters import to_array
from muralinpaint.training.checkpoint import CHECKPOINT_FILENAME
from muralinpaint.training.data.duplicates import group_duplicates, make_thumbnail
from muralinpaint.training.data.images import TrainingImage, fill_masked_pixels, match_names
from muralinpaint.training.recipe import DataConfig

_VALIDATION_FRACTION = 0.1
_SINGLE_IMAGE_VALIDATION_FRACTION = 0.2
_MIN_SIDE = 16


@dataclass(frozen=True)
class DatasetSplit:
    """The decoded images of a directory."""

    train_images: list[TrainingImage]
    validation_images: list[TrainingImage]
    report: dict[str, Any]
    """The contents of data.json: how each file is used."""
    digest: str
    """A hash of all training and validation data."""

    def __str__(self) -> str:
        count = {name: len(files) for name, files in self.report.items()}
        return (
            "Images: {learned} for training, {kept_back} for validation, {duplicates} dropped as "
            "duplicates. Masks: {mask}. Drawings: {lines}. Captions: {caption}."
        ).format(**count)


def _is_black_and_white(rgb: np.ndarray) -> bool:
    subsample = rgb[:: len(rgb) // 256 + 1, :: rgb.shape[1] // 256 + 1]
    return bool(((subsample < 8) | (subsample > 247)).all(2).mean() > 0.95)


def _read_image(files: ImageFiles, data: DataConfig) -> TrainingImage:
    paired_files = files.get_paired_files()
    image = open_image(files.path)
    if min(image.size) < _MIN_SIDE:
        raise InputError(f"{files.path} is under {_MIN_SIDE} px, too small to train on.")

    def read_paired_file(role: str, read: Callable[[Path], Any]) -> Any:
        try:
            return read(paired_files[role]) if role in paired_files else None
        except InputError as error:
            raise InputError(f"{paired_files[role]}: {error}") from error

    damage = read_paired_file(
        "mask", lambda path: to_array(load_damage_mask(image, path, {"damage": data.damage}))
    )
    drawing = read_paired_file("lines", lambda path: read_drawing(path, image.size))
    line_map = None if drawing is None else to_array(drawing)
    caption = read_paired_file("caption", read_caption) or ""
    read_paired_file("caption", lambda _: check_prompt(caption))  # fails before training starts
    rgb = (
        to_array(to_rgb8(image))
        if damage is None
        else fill_masked_pixels(to_erased_rgb8(image, damage), damage)
    )
    if damage is None and _is_black_and_white(rgb):
        raise InputError(
            f"{files.path} looks like a mask or a drawing: name it after its image, "
            "as NAME-mask.png or NAME-lines.png, or move it away."
        )
    return TrainingImage(files.name, rgb, damage, line_map, caption)


def _read_images(
    file_sets: Sequence[ImageFiles], data: DataConfig, store: IO[bytes], show_progress: bool
) -> tuple[list[TrainingImage], str]:
    """Decodes each image into `store` and maps that file, because a dataset may exceed memory."""
    digest, stubs = sha256(), []
    for files in tqdm(
        file_sets, "reading", unit="image", leave=False, disable=not show_progress, delay=1
    ):
        image, layouts = _read_image(files, data), {}
        for key in ("pixels", "unknown", "line_map"):
            if (array := getattr(image, key)) is not None:
                layouts[key] = (array.shape, array.dtype, store.tell())
                contiguous = np.ascontiguousarray(array).data
                store.write(contiguous)
                digest.update(contiguous)
        digest.update(image.caption.encode())
        stubs.append((TrainingImage(files.name, np.empty(0), caption=image.caption), layouts))
    store.flush()
    mapped = np.memmap(store, mode="r")
    images = []
    for stub, layouts in stubs:
        arrays: dict[str, Any] = {
            key: np.ndarray(shape, dtype, mapped, offset)
            for key, (shape, dtype, offset) in layouts.items()
        }
        images.append(replace(stub, **arrays))
    return images, digest.hexdigest()


def _find_duplicates(images: Sequence[TrainingImage], validation_names: set[str]) -> dict[str, str]:
    """Maps the name of each dropped duplicate to that of the retained image."""
    groups = group_duplicates([make_thumbnail(each.pixels) for each in images])
    # A copy with a mask is preferred to a larger one, which has the same damage unmarked.
    ranks = [
        (
            each.name not in validation_names,
            each.unknown is None,
            each.line_map is None,
            not each.caption,
            -each.intact_pixel_count,
        )
        for each in images
    ]
    ranked = [(images[i], groups[i]) for i in sorted(range(len(ranks)), key=ranks.__getitem__)]
    best: dict[int, str] = {}
    retained = {each.name: best.setdefault(group, each.name) for each, group in ranked}
    return {name: copy for name, copy in sorted(retained.items()) if name != copy}


def _get_painting_names(names: Sequence[str], pattern: str | None) -> dict[str, str]:
    """Maps each file name to its painting: the text that the regular expression matches."""
    try:
        matches = [re.search(pattern or ".*", name, re.IGNORECASE | re.DOTALL) for name in names]
    except re.error as error:
        raise ConfigError(f"Bad [data] option 'painting': {summarize_error(error)}.") from error
    if not any(matches):
        raise ConfigError(f"The [data] option 'painting', {pattern!r}, matches no image.")
    return {
        name: (match[0] if match else name).casefold()
        for name, match in zip(names, matches, strict=True)
    }


def _split_single_image(image: TrainingImage) -> tuple[TrainingImage, TrainingImage]:
    """Splits a single image across its longer side, for training and for validation."""
    axis = int(image.pixels.shape[1] >= image.pixels.shape[0])
    damage = np.zeros((1, 1), bool) if image.unknown is None else image.unknown
    intact_cumsum = np.broadcast_to((~damage).mean(1 - axis), image.pixels.shape[axis]).cumsum()
    split_index = int(
        np.searchsorted(intact_cumsum, (1 - _SINGLE_IMAGE_VALIDATION_FRACTION) * intact_cumsum[-1])
    )

    def crop(span: slice) -> TrainingImage:
        return image.crop((slice(None), span) if axis else (span, slice(None)), image.name)

    if not (split_index and crop(slice(split_index)).intact_pixel_count):
        raise InputError(f"{image.name} has too little intact paint to train on.")
    return crop(slice(split_index)), crop(slice(split_index, None))


def prepare_dataset(
    directory: Path,
    data: DataConfig,
    validation_patterns: Sequence[str],
    show_progress: bool = False,
) -> DatasetSplit:
    """Reads a directory, drops near-duplicates, and splits it by source painting.

    Without `validation_patterns`, a tenth of the paintings is held out, chosen by name.
    """
    # The sample grids and curves of an earlier run are not training images.
    runs = [path.parent for path in directory.rglob(CHECKPOINT_FILENAME)]
    file_sets = [
        each
        for each in find_dataset_images(directory)
        if not any(map(each.path.is_relative_to, runs))
    ]
    if not file_sets:
        raise InputError(f"{directory} holds no images apart from a training run's outputs.")
    paintings = _get_painting_names([files.name for files in file_sets], data.painting)
    validation_names = {
        name for pattern in validation_patterns for name in match_names(paintings, pattern)
    }
    try:
        with tempfile.TemporaryFile() as store:
            images, digest = _read_images(file_sets, data, store, show_progress)
    except OSError as error:
        raise OutputError(
            f"Cannot decode the images into {tempfile.gettempdir()}: {error.strerror}."
        ) from error
    dropped = _find_duplicates(images, validation_names) if data.drop_duplicates else {}
    images = [each for each in images if each.name not in dropped]
    if len(images) == 1 and not validation_patterns:
        train_images, validation_images = ([crop] for crop in _split_single_image(images[0]))
    else:
        order = sorted(
            {paintings[each.name] for each in images},
            key=lambda name: sha256(ascii(name).encode()).digest(),
        )
        held_out = {paintings[name] for name in validation_names} or order[
            : max(1, round(_VALIDATION_FRACTION * len(order)))
        ]
        train_images = [each for each in images if paintings[each.name] not in held_out]
        validation_images = [each for each in images if paintings[each.name] in held_out]
    if not train_images:
        raise InputError(f"No image in {directory} is left to train on after the validation split.")
    report = {
        "learned": [each.name for each in train_images],
        "kept_back": [each.name for each in validation_images],
        "duplicates": dropped,
        **{
            role: [
                each.name
                for each in file_sets
                if each.candidates[role] and each.name not in dropped
            ]
            for role in ("mask", "lines", "caption")
        },
    }
    return DatasetSplit(
        train_images, validation_images, report, sha256(f"{digest}{report!a}".encode()).hexdigest()
    )
