"""A decoded image: its pixels, the meaning of its channels, and its metadata."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from muralinpaint.io.metadata.exif import transpose_metadata
from muralinpaint.io.metadata.model import Metadata
from muralinpaint.io.metadata.xmp import reset_orientation
from muralinpaint.io.rasters import Raster, iter_row_bands, lazily, map_rasters

type MissingPredicate = Callable[[np.ndarray], np.ndarray]
"""Maps (..., channels) pixels to (...) booleans, True where transparent or no-data."""

# For each EXIF orientation: whether to transpose, then to reverse the rows, and the columns.
_ORIENTATIONS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


@dataclass(frozen=True)
class NativeSamples:
    """A TIFF's own samples, where converting them to RGB or grayscale and back is not exact.

    A TIFF output is written from these, so that its intact pixels stay bit-exact.
    """

    pixels: Raster
    photometric: int
    """The PhotometricInterpretation tag."""
    encode: Callable[[np.ndarray], np.ndarray]
    """Converts (..., channels) values of `ImageData.pixels` to these samples."""
    icc_profile: bytes
    nodata: float | None


@dataclass(frozen=True)
class ImageData:
    """Pixels as displayed, at their own depth, with what is needed to write them back."""

    pixels: Raster
    """(height, width, channels): grayscale, RGB or CMYK, then any alpha and extra channels."""
    shape: tuple[int, ...]
    """The shape that the caller's array had."""
    channels_first: bool = False
    cmyk: bool = False
    path: Path | None = None
    metadata: Metadata = field(default_factory=Metadata)
    dropped: tuple[str, ...] = ()
    """`not_carried` labels for the parts of its file that no output preserves."""
    extra_channels: tuple[int, ...] = ()
    """The indices of channels that are neither color nor alpha, such as infrared."""
    nodata: float | None = None
    """The value that the file declares for pixels with no data."""
    bit_depth: int | None = None
    """The file's bits per sample, where they are fewer than uint16 has."""
    is_multiband: bool = False
    """Whether its TIFF tags the RGB channels as grayscale bands, as GDAL does."""
    native: NativeSamples | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def color_channel_count(self) -> int:
        """The number of color channels: 1, 3 or 4. They come first."""
        return 4 if self.cmyk else 1 if self.pixels.shape[2] - len(self.extra_channels) < 3 else 3

    @property
    def color_channels(self) -> Raster:
        """The color channels."""
        return map_rasters(lambda pixels: pixels[..., : self.color_channel_count], self.pixels)

    @property
    def alpha_index(self) -> int | None:
        """The index of the alpha channel, or None."""
        indices = range(self.color_channel_count, self.pixels.shape[2])
        return next((index for index in indices if index not in self.extra_channels), None)

    @property
    def alpha(self) -> Raster | None:
        """The (height, width) alpha channel, or None."""
        index = self.alpha_index
        return (
            None if index is None else map_rasters(lambda pixels: pixels[..., index], self.pixels)
        )

    @property
    def opaque_value(self) -> int:
        """The alpha of an opaque pixel."""
        dtype = self.pixels.dtype
        return 1 if dtype.kind == "f" else 2 ** (self.bit_depth or 8 * dtype.itemsize) - 1

    def find_nodata(self, pixels: np.ndarray) -> np.ndarray:
        """For (..., channels) values of this image, returns (...) True where there is no data."""
        if self.nodata is None:
            return np.zeros(pixels.shape[:-1], bool)
        colors = pixels[..., : self.color_channel_count]
        matches = np.isnan(colors) if np.isnan(self.nodata) else colors == self.nodata
        # A saturated color can have 0 or 255 in one channel, but never NaN or -9999.
        return np.asarray(matches.all(-1) if -1 <= self.nodata < 2**16 else matches.any(-1))

    def find_missing(self, pixels: np.ndarray) -> np.ndarray:
        """Like `find_nodata`, but also True where `pixels` are fully transparent."""
        missing, index = self.find_nodata(pixels), self.alpha_index
        return missing if index is None else missing | (pixels[..., index] == 0)

    def to_input_layout(self, pixels: np.ndarray) -> np.ndarray:
        """Returns a view of `pixels` in the caller's layout."""
        return (np.moveaxis(pixels, -1, 0) if self.channels_first else pixels).reshape(self.shape)


def choose_missing_predicate(image: ImageData, mask: Raster) -> MissingPredicate | None:
    """Returns the predicate for transparent or no-data pixels, or None if there can be none.

    Alpha that is zero everywhere outside the boolean `mask` is an unused channel.
    """
    if (alpha := image.alpha) is not None:
        pairs = zip(iter_row_bands(alpha), iter_row_bands(mask), strict=True)
        if any(((opacity != 0) & ~hole).any() for (_, opacity), (_, hole) in pairs):
            return image.find_missing
    return None if image.nodata is None else image.find_nodata


def get_array_shape(pixels: Raster) -> tuple[int, ...]:
    """Returns the shape of a decoded file's array, which has no channel axis for one channel."""
    return pixels.shape[:2] if pixels.shape[2] == 1 else pixels.shape


def _orient_raster(pixels: Raster, is_transposed: bool, *is_reversed: bool) -> Raster:
    size = pixels.shape[1::-1] if is_transposed else pixels.shape[:2]

    def read_window(*window: slice) -> np.ndarray:
        rows, columns = (
            slice(length - span.stop, length - span.start) if reverse else span
            for span, length, reverse in zip(window, size, is_reversed, strict=True)
        )
        values = pixels[columns, rows].swapaxes(0, 1) if is_transposed else pixels[rows, columns]
        return np.flip(values, tuple(axis for axis in (0, 1) if is_reversed[axis]))

    return lazily((*size, pixels.shape[2]), pixels.dtype, read_window)


def apply_orientation(image: ImageData) -> ImageData:
    """Returns a decoded file as it is displayed, with its orientation tag reset to 1."""
    transform = _ORIENTATIONS.get(image.metadata.orientation)
    metadata = replace(image.metadata, orientation=1, xmp=reset_orientation(image.metadata.xmp))
    if transform is None:
        return replace(image, metadata=metadata)
    pixels, native = _orient_raster(image.pixels, *transform), image.native
    metadata = transpose_metadata(metadata) if transform[0] else metadata
    return replace(
        image,
        pixels=pixels,
        shape=get_array_shape(pixels),
        native=native and replace(native, pixels=_orient_raster(native.pixels, *transform)),
        # Georeferencing refers to the stored rows and columns.
        metadata=replace(metadata, geotiff={}),
        dropped=image.dropped + ("GeoTIFF",) * bool(metadata.geotiff),
    )
