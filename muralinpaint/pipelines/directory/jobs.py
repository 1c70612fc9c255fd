"""The jobs of a directory run: each image with its paired files and its output path."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from muralinpaint.errors import InputError, OutputError
from muralinpaint.io.file_names import normalize_name
from muralinpaint.io.files import is_same_file
from muralinpaint.io.pairing import ImageFiles, find_annotated_images, is_inside, pair_files


@dataclass(frozen=True)
class Job:
    """One image to restore.

    Attributes:
        files: The image and the files that its name matches.
        stem: Its output path, without the suffix.
        unlisted_in: The annotation files that serve all images, but do not list this one.
        is_retone_only: Whether it has a faded mask, and the damage masks have none for it.
    """

    files: ImageFiles
    stem: Path
    unlisted_in: Sequence[Path]
    is_retone_only: bool = False

    @property
    def name(self) -> str:
        """The image's path relative to the image directory."""
        return self.files.name

    @property
    def image_path(self) -> Path:
        """The image's path."""
        return self.files.path

    def get_paired_files(self) -> dict[str, Path]:
        """Returns the image's file for each role that has one.

        Raises:
            InputError: The image has no mask of either kind, or several files for one role.
        """
        if self.unlisted_in:
            raise InputError(f"{self.unlisted_in[0]} does not list the image {self.name}.")
        if self.files.candidates.get("mask") == [] and not self.is_retone_only:
            raise InputError(f"No mask matches it: expected {self.image_path.stem}-mask.png.")
        return self.files.get_paired_files()


def plan_jobs(
    image_directory: Path,
    role_directories: Mapping[str, Path],
    output_directory: Path,
    shared_sources: Mapping[str, object],
) -> tuple[list[Job], dict[Path, str]]:
    """Pairs the files of a directory run, and assigns the output paths.

    Args:
        image_directory: The images.
        role_directories: For each role with one file per image, such as "mask", its directory.
        output_directory: Where the results will be written.
        shared_sources: By role, the inputs that serve all images. Files may lie among the images.

    Returns:
        One job per image, and the files that the run ignores, each with the reason.

    Raises:
        InputError: A directory has no usable files, or a guide's name seems misspelled.
        OutputError: An output would be written into an input directory.
    """
    shared_inputs = [source for source in shared_sources.values() if isinstance(source, Path)]
    inputs = [image_directory, *role_directories.values()]
    if any(is_same_file(directory, output_directory) for directory in inputs):
        raise OutputError(f"Cannot write into {output_directory}: it holds inputs.")
    pairing = pair_files(image_directory, role_directories, [output_directory, *shared_inputs])
    # An image without a mask fails, but one without its guide would be restored unnoticed.
    for role, paths in pairing.unmatched.items():
        if role != "mask" and paths and not all(each.candidates[role] for each in pairing.images):
            raise InputError(f"{paths[0]} is given as {role}, but no image has its name.")

    image_paths = [image.path for image in pairing.images]
    listed_images = {path: find_annotated_images(path, image_paths) for path in shared_inputs}
    stems = [Path(image.name).with_suffix("") for image in pairing.images]
    stem_counts = Counter(normalize_name(str(stem)) for stem in stems)
    protected = [directory for directory in inputs if not is_inside(output_directory, directory)]
    jobs = []
    for image, stem in zip(pairing.images, stems, strict=True):
        is_unique = stem_counts[normalize_name(str(stem))] == 1
        output_stem = output_directory / (stem if is_unique else image.name)
        if any(is_inside(output_stem.parent, directory) for directory in protected):
            raise OutputError(f"Cannot write into {output_stem.parent}: it holds inputs.")
        unlisted_in = [
            path for path, listed in listed_images.items() if listed and image.path not in listed
        ]
        has_faded = bool(image.candidates.get("faded")) or (
            "faded" in shared_sources
            and all(shared_sources["faded"] is not path for path in unlisted_in)
        )
        # A mask that matches no image may be this image's, under a misspelled name.
        lacks_mask = image.candidates.get("mask") == [] and not pairing.unmatched.get("mask")
        is_mask_unlisted = unlisted_in == [shared_sources.get("mask")]
        if has_faded and is_mask_unlisted:
            lacks_mask, unlisted_in = True, []
        jobs.append(Job(image, output_stem, unlisted_in, has_faded and lacks_mask))
    return jobs, pairing.unused
