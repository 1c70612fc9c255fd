"""Pairs the images of a directory with their masks and guides, by file name.

Directory runs, training and evaluation all use `pair_files`. docs/masks.md has the rules.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from muralinpaint.errors import InputError, summarize_error
from muralinpaint.io.file_names import find_best_matches, normalize_name
from muralinpaint.io.files import is_same_file
from muralinpaint.io.masks.annotations.parsing import (
    ANNOTATION_SUFFIXES,
    UnknownFormatError,
    read_annotations,
)
from muralinpaint.io.pictures import IMAGE_SUFFIXES, find_files, find_images

type _Key = tuple[str, ...]

MASK_ROLES = ("mask", "protect", "faded")
"""The roles that an annotation file can fill."""

# Images in formats that cannot be read are paired too, so that they fail by name.
_OTHER_SUFFIXES = (
    ".jfif .jpe .btf .tf8 .bmp .jp2 .psd .psb .xcf .kra .ora .dng .heic .avif .jxl .gif"
)
_IMAGE_SUFFIXES = (*IMAGE_SUFFIXES, *_OTHER_SUFFIXES.split())
_ROLE_WORDS = {
    "image": ("image", "images", "picture", "pictures"),
    "mask": ("mask", "masks"),
    "lines": ("line", "lines", "drawing", "drawings"),
    "protect": ("protect",),
    "caption": ("caption", "captions"),
}
_ROLE_BY_WORD = {word: role for role, words in _ROLE_WORDS.items() for word in words}
_INNER_SUFFIX = re.compile(rf"({'|'.join(map(re.escape, _IMAGE_SUFFIXES))})$")


@dataclass(frozen=True)
class ImageFiles:
    """An image and the files that its name matches.

    Attributes:
        name: Its POSIX path relative to the image directory.
        path: Its path.
        candidates: For each role that was searched, the matching files.
    """

    name: str
    path: Path
    candidates: Mapping[str, list[Path]]

    def get_paired_files(self) -> dict[str, Path]:
        """Returns the file of each role that has one.

        Raises:
            InputError: Several files match one role.
        """
        for role, paths in self.candidates.items():
            if len(paths) > 1:
                raise InputError(
                    f"Both {paths[0]} and {paths[1]} match {self.name} as its {role}: "
                    "expected one file."
                )
        return {role: paths[0] for role, paths in self.candidates.items() if paths}


@dataclass(frozen=True)
class Pairing:
    """The result of `pair_files`.

    Attributes:
        images: The images, ordered by path.
        unmatched: For each role, its files in an image or annotation format that match no image.
        unused: Every file that is neither an image nor paired with one, with the reason.
    """

    images: list[ImageFiles]
    unmatched: dict[str, list[Path]]
    unused: dict[Path, str]


def is_inside(path: Path, directory: Path) -> bool:
    """Whether `path` is `directory` or lies below it, after resolving links."""
    return path.resolve().is_relative_to(directory.resolve())


def _make_key(relative_path: Path) -> _Key:
    return tuple(map(normalize_name, relative_path.parts))


def parse_role(relative_path: Path, has_faded: bool = False) -> tuple[str, _Key]:
    """Returns the role that a path names, and the path without its role words and suffixes.

    Photographs are often called "faded", so that is a role word only if `has_faded` is set.
    """
    role_by_word = _ROLE_BY_WORD | ({"faded": "faded"} if has_faded else {})
    *directories, stem = _make_key(relative_path.with_suffix(""))
    roles = [role_by_word[name] for name in directories if name in role_by_word]
    if ending := re.search(rf"[-_. ](?:({'|'.join(role_by_word)})|(mask)[-_. ]?\d+)$", stem):
        roles.append(role_by_word[ending[1] or ending[2]])
        stem = stem[: ending.start()]
    suffix = relative_path.suffix.lower()
    default_role = "mask" if suffix in ANNOTATION_SUFFIXES else "image"
    role = next((role for role in reversed(roles) if role != "image"), default_role)
    key = (
        *(name for name in directories if name not in role_by_word),
        _INNER_SUFFIX.sub("", stem),
    )
    return "caption" if suffix == ".txt" else role, key


def _get_image_keys(name: Path) -> list[_Key]:
    """Returns the keys under which an image's files are indexed, the most specific first."""
    role, bare_key = parse_role(name)
    return [_make_key(name), _make_key(name.with_suffix("")), *[bare_key] * (role == "image")]


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES


def _list_files(directory: Path, excluded: Sequence[Path]) -> list[Path]:
    """Lists a directory's files, without the `excluded` paths that lie strictly within it."""
    nested = [
        path for path in excluded if is_inside(path, directory) and not is_inside(directory, path)
    ]
    return [
        file for file in find_files(directory) if not any(is_inside(file, path) for path in nested)
    ]


def _is_annotation_file(path: Path) -> bool:
    """Whether it is an annotation file, or a malformed file that may have been one."""
    if path.suffix.lower() not in ANNOTATION_SUFFIXES:
        return False
    try:
        return path.suffix.lower() == ".svg" or bool(read_annotations(path))
    except InputError as error:
        return not isinstance(error, UnknownFormatError)


def find_annotated_images(path: Path, image_paths: Sequence[Path]) -> set[Path] | None:
    """Returns the images that an annotation file names; None if it is not one, or names none.

    A name such as cave1/wall.jpg selects only its best matches, so not cave2/wall.jpg as well.
    """
    if path.suffix.lower() not in ANNOTATION_SUFFIXES or path.suffix.lower() == ".svg":
        return None
    try:
        names = [name for entry in read_annotations(path).images for name in entry.names]
    except InputError:
        return None
    by_stem = defaultdict(list)
    for image_path in image_paths:
        by_stem[normalize_name(image_path.stem)].append(image_path)
    annotated = set[Path]()
    for name in names:
        file_name = re.split(r"[\\/]", normalize_name(name))[-1]
        paths = by_stem.get(file_name.rpartition(".")[0]) or by_stem.get(file_name, [])
        annotated.update(paths[i] for i in find_best_matches([(name, each) for each in paths]))
    return annotated or None


class _RoleIndex:
    """The files of one role's directory, indexed by the keys of the images that they may match."""

    def __init__(self, role: str, directory: Path, files: list[Path], is_shared: bool) -> None:
        self.role, self.is_shared = role, is_shared
        self.files: list[Path] = []
        self._by_key = defaultdict[_Key, list[Path]](list)
        for path in files:
            relative_path = path.relative_to(directory)
            named_role, bare_key = parse_role(relative_path, role == "faded")
            # Among the images, only a role word tells a file of this role from an image.
            keys = {bare_key} if named_role == role else set()
            keys |= set() if is_shared else {_make_key(relative_path.with_suffix(""))}
            self.files += [path] * bool(keys)
            for key in keys:
                self._by_key[key].append(path)

    def add_prefix_keys(self, directory: Path, names: Iterable[Path]) -> None:
        """Indexes each file under the longest image stem that its name starts with instead."""
        stems, by_prefix = {_make_key(name.with_suffix("")) for name in names}, defaultdict(list)
        for path in self.files:
            *directories, stem = _make_key(path.relative_to(directory).with_suffix(""))
            keys = [(*directories, stem[: end.start()]) for end in re.finditer(r"[-_. ]|$", stem)]
            if matches := [key for key in keys if key in stems]:
                by_prefix[matches[-1]].append(path)
        self._by_key = by_prefix

    def get_named_files(self, name: Path) -> list[Path]:
        """Returns all files under the most specific key of an image that has any."""
        return next((self._by_key[key] for key in _get_image_keys(name) if key in self._by_key), [])

    def select_files(self, name: Path) -> list[Path]:
        """Returns the files named after an image: readable images, else annotations, else any."""
        paths = self.get_named_files(name)
        if self.role == "caption":
            return [path for path in paths if path.suffix.lower() == ".txt"]
        if readable := [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]:
            return readable
        if self.role in MASK_ROLES and (annotations := list(filter(_is_annotation_file, paths))):
            return annotations
        # Among the images, JSON and XML files that are not annotations are metadata.
        metadata_suffixes = ANNOTATION_SUFFIXES if self.is_shared else ()
        return [path for path in paths if path.suffix.lower() not in metadata_suffixes]


def _add_project_files(images: Sequence[ImageFiles], index: _RoleIndex) -> None:
    """Gives each image that no file is named after the annotation files that list it."""
    unpaired = {image.path: image for image in images if not image.candidates[index.role]}
    if not unpaired or index.role not in MASK_ROLES:
        return
    image_paths = [image.path for image in images]
    paired = {path for image in images for path in image.candidates[index.role]}
    for path in index.files:
        if path not in paired:
            for image_path in unpaired.keys() & (find_annotated_images(path, image_paths) or ()):
                unpaired[image_path].candidates[index.role].append(path)


def pair_files(
    image_directory: Path,
    role_directories: Mapping[str, Path],
    excluded: Sequence[Path] = (),
    *,
    match_prefix: bool = False,
) -> Pairing:
    """Finds the images in and below a directory, and each one's files by role.

    Args:
        image_directory: The images.
        role_directories: For each role, such as "mask", its directory. In `image_directory`
            itself, files are recognized by role words, as in wall-mask.png and masks/wall.png.
        excluded: Files and directories to leave out.
        match_prefix: Whether, in another directory, wall_ANYTHING.png matches wall.jpg.

    Returns:
        The images, and the files that were not used.

    Raises:
        InputError: A directory is missing or empty, or `image_directory` has no images.
    """
    find_images(image_directory)
    excluded = [image_directory, *role_directories.values(), *excluded]
    listings = {image_directory: _list_files(image_directory, excluded)}
    names = [
        path.relative_to(image_directory) for path in listings[image_directory] if _is_image(path)
    ]
    indexes = {}
    for role, directory in role_directories.items():
        is_shared = is_same_file(directory, image_directory)
        directory = image_directory if is_shared else directory
        if directory not in listings:
            listings[directory] = _list_files(directory, excluded)
        if not listings[directory]:
            raise InputError(f"The {role} directory {directory} is empty.")
        indexes[role] = _RoleIndex(role, directory, listings[directory], is_shared)
        if match_prefix and not is_shared:
            indexes[role].add_prefix_keys(directory, names)

    # robe-lines.jpg belongs to robe.jpg, unless it has a mask of its own.
    image_keys, images = {key for name in names for key in _get_image_keys(name)}, []
    for name in names:
        role, bare_key = parse_role(name, "faded" in indexes and indexes["faded"].is_shared)
        candidates = {role: index.select_files(name) for role, index in indexes.items()}
        if role == "image" or bare_key not in image_keys or candidates.get("mask"):
            images.append(ImageFiles(name.as_posix(), image_directory / name, candidates))
    for index in indexes.values():
        _add_project_files(images, index)
    return _summarize_pairing(images, indexes.values(), listings.values())


def _summarize_pairing(
    images: list[ImageFiles], indexes: Iterable[_RoleIndex], listings: Iterable[list[Path]]
) -> Pairing:
    used = {path for image in images for paths in image.candidates.values() for path in paths}
    used |= {image.path for image in images}
    unused = {
        path: "named as a mask or guide of another image" if _is_image(path) else "not an image"
        for listing in listings
        for path in listing
        if path not in used
    }
    unmatched: dict[str, list[Path]] = {}
    for index in indexes:
        unmatched[index.role] = []
        shadowed = {path for image in images for path in index.get_named_files(Path(image.name))}
        for path in filter(unused.__contains__, index.files):
            if path in shadowed:
                unused[path] = f"not used as its image's {index.role}"
            elif _is_image(path) or (index.role in MASK_ROLES and _is_annotation_file(path)):
                unused[path] = f"matches no image that lacks a {index.role} file"
                unmatched[index.role].append(path)
    return Pairing(images, unmatched, dict(sorted(unused.items())))


def read_caption(path: Path) -> str:
    """Reads a text file in UTF-8, or in UTF-16 with a byte order mark.

    Raises:
        InputError: The file is unreadable or has another encoding.
    """
    try:
        data = path.read_bytes()
        encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        return data.decode(encoding).strip()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text: {summarize_error(error)}.") from error


def find_dataset_images(directory: Path, excluded: Sequence[Path] = ()) -> list[ImageFiles]:
    """Pairs a directory that holds images with their masks, drawings and captions.

    Args:
        directory: The dataset.
        excluded: Files and directories to leave out.

    Returns:
        The images in a readable format, ordered by name.

    Raises:
        InputError: A mask or drawing matches no image, so a typo would go unnoticed.
    """
    roles = ("mask", "lines", "protect", "caption")
    pairing = pair_files(directory, dict.fromkeys(roles, directory), excluded)
    images = [image for image in pairing.images if image.path.suffix.lower() in IMAGE_SUFFIXES]
    for image in images:
        role, _ = parse_role(Path(image.name))
        is_numbered = (
            image.path.stem[-1].isdecimal() and parse_role(Path(image.path.name))[0] == role
        )
        if role not in ("image", "caption") and not is_numbered and not image.candidates["mask"]:
            raise InputError(
                f"{image.path} is named as an image's {role}, but matches none: rename it."
            )
    return sorted(images, key=lambda image: image.name)
