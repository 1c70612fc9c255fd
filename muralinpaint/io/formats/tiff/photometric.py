"""Converts a TIFF's samples to grayscale, RGB or CMYK, with straight alpha."""

from dataclasses import replace
from functools import partial

import imagecodecs
import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffPage

from muralinpaint.io.formats import base
from muralinpaint.io.formats.base import UnsupportedError, convert_raster
from muralinpaint.io.image_data import ImageData, NativeSamples, get_array_shape
from muralinpaint.io.metadata.model import Metadata
from muralinpaint.io.rasters import Raster, subsample_raster

_PHOTOSHOP_RESOURCES, _INK_SET, _YCBCR_COEFFICIENTS, _REFERENCE_BLACK_WHITE = 34377, 332, 529, 532
_LAB = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB)
_COLOR_COUNTS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    **dict.fromkeys(_LAB, 3),
    PHOTOMETRIC.SEPARATED: 4,
}
_SUBSAMPLE_SIZE = 256


def _get_photometric(page: TiffPage) -> int:
    """Like libtiff, takes a page without the required tag for RGB or grayscale."""
    if 262 in page.tags or page.photometric:
        is_luma = page.photometric == PHOTOMETRIC.YCBCR and page.samplesperpixel == 1
        return PHOTOMETRIC.MINISBLACK if is_luma else page.photometric
    return PHOTOMETRIC.MINISWHITE if page.bitspersample == 1 else PHOTOMETRIC.MINISBLACK


def check_color_space(page: TiffPage) -> None:
    """Raises UnsupportedError unless `convert_samples` can convert the page."""
    photometric = _get_photometric(page)
    if (
        page.samplesperpixel < _COLOR_COUNTS.get(photometric, np.inf)
        or (photometric == PHOTOMETRIC.SEPARATED and page.tags.valueof(_INK_SET, 1) != 1)
        or (photometric == PHOTOMETRIC.YCBCR and page.sampleformat != 1)
        or (photometric in _LAB and page.sampleformat != 3 and page.bitspersample not in (8, 16))
    ):
        raise UnsupportedError(
            f"is a TIFF with {page.samplesperpixel} {page.bitspersample}-bit channels of "
            f"{getattr(photometric, 'name', photometric)}, which is unsupported: save it as RGB"
        )


def _find_alpha_indices(page: TiffPage, color_count: int) -> list[int]:
    extra_types = np.atleast_1d(page.extrasamples).tolist()
    if not extra_types:  # some writers, OpenCV among them, omit the tag for alpha
        return [color_count] if page.samplesperpixel == color_count + 1 else []
    first_index = page.samplesperpixel - len(extra_types)
    alpha_types = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
    indices = [i for i, each in enumerate(extra_types, first_index) if each in alpha_types]
    return [index for index in indices if index >= color_count]


def _invert_gray(white: float, pixels: np.ndarray) -> np.ndarray:
    inverted = pixels.copy()
    inverted[..., 0] = white - pixels[..., 0]
    return inverted


def _convert_min_is_white(image: ImageData) -> ImageData:
    samples, dtype = image.pixels, image.pixels.dtype
    if dtype.kind == "f":
        values = subsample_raster(samples, _SUBSAMPLE_SIZE)[..., :1]
        values = values[np.isfinite(values) & (values != image.nodata)]
        highest = float(np.quantile(values, 0.998)) if values.size else 0
        white = next((limit for limit in (1, 255, 65535) if highest <= 1.05 * limit), highest)
    else:
        white = 2**image.bit_depth - 1 if image.bit_depth else np.iinfo(dtype).max
    invert = partial(_invert_gray, white)
    nodata = None if image.nodata is None else invert(np.array([image.nodata], dtype)).item()
    native = None
    if dtype.kind == "f":
        profile = image.metadata.icc_profile
        native = NativeSamples(samples, PHOTOMETRIC.MINISWHITE, invert, profile, image.nodata)
    return replace(image, pixels=convert_raster(invert, samples), nodata=nodata, native=native)


def _expand_palette(image: ImageData, page: TiffPage) -> ImageData:
    """A no-data index becomes transparent, since a real color may equal its color."""
    if page.colormap is None:
        raise ValueError("the ColorMap tag is missing")
    palette = page.colormap.T
    if page.bitspersample <= 8:  # some writers store 8-bit values in the 16-bit table
        palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
    if (palette == palette[:, :1]).all():
        palette = palette[:, :1]
    color_count, opaque = palette.shape[1], np.iinfo(palette.dtype).max
    if image.nodata is not None and image.pixels.shape[2] == 1:
        alpha = np.where(np.arange(len(palette)) == image.nodata, 0, opaque).astype(palette.dtype)
        palette = np.column_stack([palette, alpha])

    def look_up_colors(samples: np.ndarray) -> np.ndarray:
        colors = palette.take(samples[..., 0], 0)
        return np.dstack([colors, samples[..., 1:]]) if samples.shape[2] > 1 else colors

    return replace(
        image,
        pixels=convert_raster(look_up_colors, image.pixels),
        extra_channels=tuple(index + color_count - 1 for index in image.extra_channels),
        nodata=None,
        bit_depth=None,
    )


def _read_rationals(page: TiffPage, code: int, default: list[float]) -> np.ndarray:
    tag = page.tags.get(code)
    if tag is None:
        return np.array(default)
    values = np.array(tag.value, float)
    return values[::2] / values[1::2] if len(values) == 2 * len(default) else values


def _convert_ycbcr(image: ImageData, page: TiffPage) -> ImageData:
    """By section 21 of TIFF 6.0."""
    white, middle = 2**page.bitspersample - 1, 2 ** (page.bitspersample - 1)
    red, green, blue = _read_rationals(page, _YCBCR_COEFFICIENTS, [0.299, 0.587, 0.114])
    reference = _read_rationals(page, _REFERENCE_BLACK_WHITE, [0, white, *[middle, white] * 2])
    scale = np.array([white, middle - 1, middle - 1]) / (reference[1::2] - reference[::2])
    luma = np.array([red, green, blue])
    from_rgb = [luma, (np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)]
    to_rgb = (np.linalg.inv(from_rgb) * scale).T

    def convert_to_rgb(samples: np.ndarray) -> np.ndarray:
        pixels = samples.copy()
        pixels[..., :3] = ((samples[..., :3] - reference[::2]) @ to_rgb).round().clip(0, white)
        return pixels

    return replace(image, pixels=convert_raster(convert_to_rgb, image.pixels))


def _transform_lab(values: np.ndarray, to_lab: bool) -> np.ndarray:
    """Between D50 CIELAB and sRGB in [0, 1]."""
    rgb, lab = (imagecodecs.cms_profile("srgb"), "rgb"), (imagecodecs.cms_profile("lab4"), "lab")
    source, target = (rgb, lab) if to_lab else (lab, rgb)
    if not values.size:
        return values
    return imagecodecs.cms_transform(
        np.ascontiguousarray(values, np.float32).reshape(1, -1, 3),
        source[0],
        target[0],
        colorspace=source[1],
        outcolorspace=target[1],
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
    ).reshape(values.shape)


def _get_lab_encoding(dtype: np.dtype, is_signed: bool) -> tuple[np.ndarray, np.ndarray, int]:
    """Returns the scale and offset from L*a*b* to unsigned integers, and the sign bit."""
    white, middle = np.iinfo(dtype).max, 2 ** (8 * dtype.itemsize - 1)
    chroma_scale = middle / 128 if is_signed else white / 255
    scale = np.array([white / 100, chroma_scale, chroma_scale], np.float32)
    return scale, scale * [0, 128, 128], middle * is_signed


def _decode_lab(is_signed: bool, samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind == "f":
        pixels = samples.copy()
        pixels[..., :3] = _transform_lab(samples[..., :3], to_lab=False).clip(0, 1)
        return pixels
    # libvips declares the same bit patterns as signed.
    pixels = samples.astype(f"u{samples.itemsize}")
    scale, offset, sign_bit = _get_lab_encoding(pixels.dtype, is_signed)
    pixels[..., 1:3] ^= sign_bit
    rgb = _transform_lab((pixels[..., :3] - offset) / scale, to_lab=False)
    pixels[..., :3] = (rgb.clip(0, 1) * np.iinfo(pixels.dtype).max).round()
    return pixels


def _encode_lab(is_signed: bool, dtype: np.dtype, pixels: np.ndarray) -> np.ndarray:
    samples = pixels.copy()
    if pixels.dtype.kind == "f":
        samples[..., :3] = _transform_lab(pixels[..., :3], to_lab=True)
        return samples
    scale, offset, sign_bit = _get_lab_encoding(pixels.dtype, is_signed)
    white = np.iinfo(pixels.dtype).max
    lab = _transform_lab(pixels[..., :3] / white, to_lab=True)
    samples[..., :3] = (lab * scale + offset).round().clip(0, white)
    samples[..., 1:3] ^= sign_bit
    return samples.view(dtype)


def _convert_lab(image: ImageData, photometric: int) -> ImageData:
    samples, is_signed = image.pixels, photometric == PHOTOMETRIC.CIELAB
    encode, profile = partial(_encode_lab, is_signed, samples.dtype), image.metadata.icc_profile
    return replace(
        image,
        pixels=convert_raster(partial(_decode_lab, is_signed), samples),
        metadata=replace(image.metadata, icc_profile=b""),
        nodata=image.nodata if samples.dtype.kind == "f" and image.nodata else None,
        native=NativeSamples(samples, photometric, encode, profile, image.nodata),
    )


def convert_samples(
    samples: Raster, page: TiffPage, metadata: Metadata, nodata: float | None
) -> ImageData:
    """Interprets a page's (height, width, samples) values, which `check_color_space` accepted."""
    photometric, bit_depth, channel_count = (
        _get_photometric(page),
        page.bitspersample,
        page.samplesperpixel,
    )
    color_count = _COLOR_COUNTS[photometric]
    alphas = _find_alpha_indices(page, color_count)
    # GDAL and tifffile tag RGB as grayscale with extra samples. In Photoshop those are selections.
    is_multiband = (
        photometric == PHOTOMETRIC.MINISBLACK
        and min([*alphas, channel_count]) >= 3
        and _PHOTOSHOP_RESOURCES not in page.tags
    )
    color_count = 3 if is_multiband else color_count
    if bit_depth < 8 and photometric != PHOTOMETRIC.PALETTE:
        widen = partial(base.rescale_bits, bit_depth=bit_depth, dtype=np.uint8)
        nodata = None if nodata is None else widen(np.array([nodata])).item()
        samples, bit_depth = convert_raster(widen, samples), 8
    image = ImageData(
        samples,
        get_array_shape(samples),
        cmyk=color_count == 4,
        metadata=metadata,
        extra_channels=base.list_extra_channels(channel_count, color_count, alphas),
        nodata=nodata,
        bit_depth=bit_depth if 8 < bit_depth < 16 else None,
        is_multiband=is_multiband,
    )
    is_decoded_to_rgb = page.compression in TIFF.IMAGE_COMPRESSIONS and page.planarconfig == 1
    if photometric == PHOTOMETRIC.MINISWHITE:
        image = _convert_min_is_white(image)
    elif photometric == PHOTOMETRIC.PALETTE:
        image = _expand_palette(image, page)
    elif photometric == PHOTOMETRIC.YCBCR and not (is_decoded_to_rgb and channel_count == 3):
        image = _convert_ycbcr(image, page)
    elif photometric in _LAB:
        image = _convert_lab(image, photometric)
    if EXTRASAMPLE.ASSOCALPHA in np.atleast_1d(page.extrasamples) and image.alpha_index:
        unpremultiply = partial(
            base.unpremultiply_alpha,
            color_count=image.color_channel_count,
            alpha_index=image.alpha_index,
            bit_depth=bit_depth,
        )
        image = replace(image, pixels=convert_raster(unpremultiply, image.pixels), native=None)
    return replace(image, shape=get_array_shape(image.pixels))
