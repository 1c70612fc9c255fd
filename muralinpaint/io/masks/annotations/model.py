"""What every annotation parser returns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from muralinpaint.io.masks.annotations.geometry import Geometry
from muralinpaint.io.masks.spec import normalize_label


def make_class_set(names: Iterable[object]) -> frozenset[str]:
    """Normalizes class names and numbers, omitting None and empty strings."""
    return frozenset(normalize_label(name) for name in names if name is not None) - {""}


@dataclass(frozen=True)
class Shape:
    """One annotated region, with every name and number that selects it."""

    geometry: Geometry
    classes: frozenset[str]


@dataclass(frozen=True)
class AnnotatedImage:
    """The annotations of one image.

    Attributes:
        names: The file names stored for the image, possibly with directories.
        size: The (height, width) of the image that was annotated. None if not stored.
        parse_shapes: Returns the shapes, bottom to top. Deferred, since a file may hold
            thousands of images.
    """

    names: Sequence[str]
    size: tuple[int, int] | None
    parse_shapes: Callable[[], Iterable[Shape]]


@dataclass(frozen=True)
class AnnotationDocument:
    """A parsed annotation file.

    Attributes:
        images: The images that it annotates.
        declared_classes: The classes of all its images, in formats that hold a whole project.
    """

    images: Sequence[AnnotatedImage]
    declared_classes: frozenset[str] = frozenset()


def parse_size(height: str | float | None, width: str | float | None) -> tuple[int, int] | None:
    """Returns a stored image size, or None if it is absent or not positive."""
    size = round(float(height or 0)), round(float(width or 0))
    return size if min(size) > 0 else None
