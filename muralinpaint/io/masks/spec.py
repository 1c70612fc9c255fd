"""The options with which one mask is read, and the selection of its classes."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from PIL import ImageColor

from muralinpaint.errors import InputError
from muralinpaint.io.file_names import normalize_name
from muralinpaint.options import Labels, Polarity

_MAX_LISTED_CLASSES = 20
_MIN_TYPO_SIMILARITY = 0.8


def normalize_label(label: object) -> str:
    """Returns the form in which class names and numbers are compared."""
    return normalize_name(str(label)).strip()


def parse_color_label(label: str) -> str | None:
    """Returns a CSS color as "#rrggbb", or None if `label` is not a color."""
    try:
        return "#{:02x}{:02x}{:02x}".format(*ImageColor.getrgb(label)[:3])
    except ValueError:
        return None


def format_classes(classes: Iterable[object]) -> str:
    """Lists classes for an error message, truncating a long list."""
    names = [str(name) for name in classes]
    omitted_count = len(names) - _MAX_LISTED_CLASSES
    listed = ", ".join(names[:_MAX_LISTED_CLASSES]) or "none"
    return f"{listed} and {omitted_count} more" if omitted_count > 0 else listed


def _is_misspelled(label: str, classes: Collection[str]) -> bool:
    """Whether `label` nearly equals one of `classes`, and differs in more than its digits."""
    similar = get_close_matches(label, classes, cutoff=_MIN_TYPO_SIMILARITY)
    return any(re.sub(r"\d", "", name) != re.sub(r"\d", "", label) for name in similar)


@dataclass(frozen=True)
class MaskSpec:
    """How to read one mask.

    Attributes:
        role: The parameter that received the mask: "mask" for damage, or another, such as
            "protect". Error messages name it, and its labels option, `ROLE_labels`.
        labels: The classes to select. None selects all but the background.
        polarity: The `damage` option.
        color: The `mask_color` option.
    """

    role: str = "mask"
    labels: Labels | None = None
    polarity: Polarity | None = None
    color: str | tuple[int, int, int] | None = None

    def __post_init__(self) -> None:
        if self.labels == []:
            raise InputError(f"{self.labels_option}=[] selects nothing: expected at least 1 class.")
        if self.color is not None and (self.polarity or self.labels is not None):
            option = "damage" if self.polarity else self.labels_option
            raise InputError(
                f"The options {option!r} and 'mask_color' both select the damaged pixels: pass one."
            )

    @property
    def is_damage(self) -> bool:
        """Whether this is the damage mask, to which `damage` and `mask_color` apply."""
        return self.role == "mask"

    @property
    def description(self) -> str:
        """The mask's name in error messages."""
        return "mask" if self.is_damage else f"{self.role} mask"

    @property
    def labels_option(self) -> str:
        """The name of the option that selects this mask's classes."""
        return "labels" if self.is_damage else f"{self.role}_labels"

    def parse_labels(self, classes: Collection[str] = ()) -> list[str]:
        """Returns the normalized labels. One that is not in `classes` is split at its commas."""
        if self.labels is None:
            return []
        labels = map(
            normalize_label, self.labels if isinstance(self.labels, list) else [self.labels]
        )
        return [
            part.strip()
            for label in labels
            for part in ([label] if label in classes else label.split(","))
        ]

    def select_classes(
        self, classes: Collection[str], *, is_exhaustive: bool, accepts_colors: bool = False
    ) -> set[str]:
        """Resolves `labels` against the classes of a mask.

        Args:
            classes: The normalized names and numbers of the mask's classes.
            is_exhaustive: Whether the file declares all its classes. Otherwise a label may be
                absent because this image has no instance of it.
            accepts_colors: Whether a CSS color selects the class "#rrggbb".

        Returns:
            The selected members of `classes`.

        Raises:
            InputError: No label matches, or one is misspelled or is not a declared class.
        """
        labels = self.parse_labels(classes)
        resolved = {
            label: label if label in classes or not accepts_colors else parse_color_label(label)
            for label in labels
        }
        selected = {name for name in resolved.values() if name is not None and name in classes}
        for label in labels:
            if resolved[label] in classes or not classes:
                continue
            if is_exhaustive or not selected or _is_misspelled(label, set(classes) - selected):
                raise self.make_unknown_label_error(label, classes)
        return selected

    def make_unknown_label_error(self, label: str, classes: Iterable[str]) -> InputError:
        """Returns the error for a `label` that is not one of `classes`."""
        ordered = sorted(classes, key=lambda name: (len(name) if name.isdecimal() else 0, name))
        return InputError(
            f"{self.labels_option}={label!r} is not a class of the {self.description}: "
            f"expected one of {format_classes(ordered)}."
        )
