"""Images with a known ground truth, and the holes to fill in them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from muralinpaint.errors import InputError
from muralinpaint.evaluation.report import is_evaluation_plot
from muralinpaint.io.colour import read_rgb8
from muralinpaint.io.file_names import normalize_name
from muralinpaint.io.files import is_same_file
from muralinpaint.io.masks.loader import load_damage_mask
from muralinpaint.io.pairing import find_dataset_images, pair_files, read_caption
from muralinpaint.io.pictures import find_files, find_images, open_image
from muralinpaint.io.rasters import to_array
from muralinpaint.options import Polarity
from muralinpaint.registry import build, list_components

_SIMULATED_COVERAGES = {"cracks": 0.05, "flaking": 0.15, "lacunae": 0.25}
_SIMULATED_SIDE = 512


@dataclass(frozen=True, eq=False)
class Case:
    """8-bit RGB ground truth, and a boolean mask of the pixels that are hidden and scored."""

    name: str
    painting: str
    """Cases of one painting are not independent, and confidence intervals allow for that."""
    truth: np.ndarray = field(repr=False)
    mask: np.ndarray = field(repr=False)
    kind: str = "unnamed"
    band: str = ""
    """The range of the hidden fraction of the image, in percent. By default it is measured."""
    unknown: np.ndarray | None = field(default=None, repr=False)
    """Real damage, which a model must fill as well, and which has no ground truth."""
    guides: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not self.mask.any():
            raise InputError(f"The mask of {self.name!r} is empty, so there is nothing to score.")
        lower_percent = 10 * min(9, int(10 * self.mask.mean()))
        object.__setattr__(self, "band", self.band or f"{lower_percent:02}-{lower_percent + 10}")

    @property
    def hole(self) -> np.ndarray:
        """All pixels that a model is asked to fill."""
        return self.mask if self.unknown is None else self.mask | self.unknown


def _get_stem_name(path: Path, directory: Path) -> str:
    return normalize_name(path.relative_to(directory).with_suffix("").as_posix())


def _index_by_stem(paths: Sequence[Path], directory: Path) -> dict[str, Path]:
    index: dict[str, Path] = {}
    for path in paths:
        name = _get_stem_name(path, directory)
        if index.setdefault(name, path) != path:
            raise InputError(f"{index[name]} and {path} have the same name: remove one.")
    return index


def index_files_by_name(directory: Path, texts: bool = False) -> dict[str, Path]:
    """Indexes a directory's images, or text files, by normalized relative path without suffix."""
    paths = sorted(directory.rglob("*.txt")) if texts else find_images(directory)
    return _index_by_stem(paths, directory)


def _parse_band_and_kind(ending: str) -> tuple[str, str]:
    """Parses the "_BAND_KIND" that follows the image's name in a mask's name."""
    match = re.fullmatch(r".?(?:(\d+-\d+)_?)?(.*)", ending)
    band, kind = match.groups("") if match else ("", "")
    has_name = re.search(r"[^\W\d_]", kind) and not re.fullmatch(r"mask[-_. ]?\d*", kind)
    return band, kind if has_name else "unnamed"


def _read_masked_cases(
    image_directory: Path, mask_directory: Path, damage: Polarity | None
) -> list[Case]:
    if is_shared := is_same_file(mask_directory, image_directory):
        images, mask_directory = find_dataset_images(image_directory), image_directory
    else:
        pairing = pair_files(image_directory, {"mask": mask_directory}, match_prefix=True)
        if unmatched := pairing.unmatched["mask"]:
            raise InputError(
                f"The mask {unmatched[0]} starts with the name of no image in {image_directory}."
            )
        images = pairing.images
    images = [image for image in images if image.candidates["mask"]]
    _index_by_stem([image.path for image in images], image_directory)
    cases = []
    for image in images:
        painting, truth = _get_stem_name(image.path, image_directory), read_rgb8(image.path)
        truth_image = replace(open_image(truth), path=image.path)
        masks = _index_by_stem(image.candidates["mask"], mask_directory)
        for name, path in masks.items():
            try:
                mask = to_array(load_damage_mask(truth_image, path, {"damage": damage}))
            except InputError as error:
                raise InputError(f"{path.name}: {error}") from error
            if len(masks) == 1 and (is_shared or not name.startswith(painting)):
                name = painting
            band, kind = _parse_band_and_kind(name.removeprefix(painting))
            cases.append((path, Case(name, painting, truth, mask, kind, band)))
    return [case for _, case in sorted(cases, key=lambda pair: pair[0])]


def _simulate_cases(directory: Path) -> list[Case]:
    plots = list(filter(is_evaluation_plot, find_files(directory)))
    images, cases = find_dataset_images(directory, plots), []
    if any(image.candidates["mask"] for image in images):
        raise InputError(
            f"The masks in {directory} may mark real damage, which has no ground truth: use "
            "`trial` for that, or pass their directory as masks= if the images are intact."
        )
    for index, image in enumerate(images):
        rgb = read_rgb8(image.path)
        top, left = (max(0, side - _SIMULATED_SIDE) // 2 for side in rgb.shape[:2])
        truth = rgb[top : top + _SIMULATED_SIDE, left : left + _SIMULATED_SIDE].copy()
        rng, painting = np.random.default_rng(index), _get_stem_name(image.path, directory)
        for kind, coverage in _SIMULATED_COVERAGES.items():
            mask = build("masks", kind)(truth.shape[:2], coverage, rng)
            cases.append(Case(f"{painting}_{kind}", painting, truth, mask, kind))
    return cases


def find_mask_directory(data: Path, masks: Path | None) -> Path | None:
    """Returns a dataset's mask directory; None if it has only images."""
    return masks or (data / "masks" if (data / "truth").is_dir() else None)


def read_cases(data: Path, masks: Path | None = None, damage: Polarity | None = None) -> list[Case]:
    """Reads truth/NAME.png with masks/NAME_BAND_KIND.png, of which only NAME is required.

    Args:
        data: The dataset. A directory of images without masks gets simulated damage.
        masks: The mask directory, if it is not `data`/masks.
        damage: The masks' polarity.

    Returns:
        One case per mask.

    Raises:
        InputError: A file is unreadable, or a mask matches no image.
    """
    if mask_directory := find_mask_directory(data, masks):
        image_directory = data / "truth" if (data / "truth").is_dir() else data
        return _read_masked_cases(image_directory, mask_directory, damage)
    if damage:
        raise InputError(f"damage={damage!r} says how to read masks, and {data} has none.")
    return _simulate_cases(data)


def list_dataset_guides(data: Path) -> list[str]:
    """Returns the guides for which a dataset has a directory."""
    return [name for name in list_components("guides") if (data / name).is_dir()]


def add_file_guides(cases: Sequence[Case], data: Path, names: Sequence[str]) -> list[Case]:
    """Adds GUIDE/CASE.png, or else GUIDE/PAINTING.png, to each case. Prompts are .txt files."""
    files = {name: index_files_by_name(data / name, texts=name == "prompt") for name in names}

    def find_guide(case: Case, name: str) -> Path | str:
        path = files[name].get(case.name) or files[name].get(case.painting)
        if path is None:
            raise InputError(f"{data / name} has nothing for the case {case.name!r}.")
        return read_caption(path) if name == "prompt" else path

    return [
        replace(case, guides={name: find_guide(case, name) for name in names}) for case in cases
    ]


def add_oracle_guides(cases: Sequence[Case], names: Sequence[str]) -> list[Case]:
    """Adds guides that are computed from the ground truth to each case."""
    kinds = {name: build("guides", name) for name in names}

    def make_guide(case: Case, name: str) -> Any:
        if (guide := kinds[name].oracle(case.truth, case.mask)) is None:
            raise InputError(f"The guide {name!r} cannot be computed from the ground truth.")
        return guide

    return [
        replace(case, guides={name: make_guide(case, name) for name in names}) for case in cases
    ]
