"""Rectangles in pixel coordinates."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Box:
    """A rectangle. `bottom` and `right` are exclusive."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def size(self) -> tuple[int, int]:
        """The (height, width)."""
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        """The row slice and the column slice."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def expand(self, margin: int, image_size: tuple[int, ...]) -> Box:
        """Returns the box grown by `margin` pixels, and clipped to an image of `image_size`."""
        top, left = max(0, self.top - margin), max(0, self.left - margin)
        return Box(
            top,
            left,
            min(image_size[0], self.bottom + margin),
            min(image_size[1], self.right + margin),
        )

    def intersect(self, other: Box) -> Box:
        """Returns the overlap with `other`, which must not be empty."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Box(top, left, bottom, right)

    def relative_to(self, origin: Box) -> Box:
        """Returns the box in the coordinates whose (0, 0) is the top left of `origin`."""
        dy, dx = origin.top, origin.left
        return Box(self.top - dy, self.left - dx, self.bottom - dy, self.right - dx)
