"""Reads a TIFF page's strips or tiles by bands of rows, so that a large page streams."""

import math
import zlib
from collections.abc import Iterator
from functools import lru_cache

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR, TIFF, TiffPage

from muralinpaint.io import rasters
from muralinpaint.io.formats.base import UnsupportedError, check_size
from muralinpaint.io.rasters import Raster, cache_raster, lazily

_DEFLATE = (COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE)
_CHUNK_SIZE = 2**16


def _get_chroma_subsampling(page: TiffPage) -> tuple[int, int] | None:
    """Returns the horizontal and vertical factors, unless a codec such as JPEG undoes them."""
    if page.photometric != PHOTOMETRIC.YCBCR or page.compression in TIFF.IMAGE_COMPRESSIONS:
        return None
    return (page.subsampling or (2, 2)) if page.is_subsampled else None


def _check_supported(page: TiffPage) -> None:
    feature = None
    if page.compression not in (2, 3, 4) and page.compression not in TIFF.DECOMPRESSORS:
        feature = f"compression {getattr(page.compression, 'name', page.compression)}"
    elif page.dtype is None or page.dtype.kind == "c" or isinstance(page.bitspersample, tuple):
        feature = f"{page.bitspersample}-bit samples of SampleFormat {page.sampleformat}"
    elif page.imagedepth > 1:
        feature = f"a volume of depth {page.imagedepth}"
    elif _get_chroma_subsampling(page) and (
        (page.planarconfig, page.predictor, page.bitspersample, page.samplesperpixel)
        != (1, 1, 8, 3)
    ):
        feature = "chroma subsampling other than interleaved 8-bit YCbCr without a predictor"
    if feature:
        raise UnsupportedError(f"is a TIFF with {feature}, which is unsupported: save it as RGB")
    check_size((page.imagelength, page.imagewidth, page.samplesperpixel))


class _Inflater:
    """Decompresses a zlib stream incrementally."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._decoder = chunks, zlib.decompressobj()

    def _decompress(self, max_size: int) -> bytes:
        was_finished = self._decoder.eof
        data = self._decoder.unconsumed_tail or next(self._chunks, b"")
        output = self._decoder.decompress(data, max_size)
        if was_finished or not (output or data):
            raise ValueError("a Deflate strip ends early")
        return output

    def read_bytes(self, size: int, is_last: bool) -> bytes:
        """Returns the next `size` bytes. If they are the last, it verifies the checksum."""
        output = bytearray()
        while len(output) < size:
            output += self._decompress(size - len(output))
        while is_last and not self._decoder.eof:
            self._decompress(_CHUNK_SIZE)
        return bytes(output)


class _SegmentReader:
    """Decodes each segment once, keeping only one row of segments in memory."""

    def __init__(self, page: TiffPage, allows_sparse: bool) -> None:
        assert page.dtype is not None
        self._page, self._dtype, self._file = page, page.dtype, page.parent.filehandle
        self._plane_count, _, _, _, self._sample_count = page.shaped
        self._height = page.tilelength or page.rowsperstrip
        self._width = page.tilewidth or page.imagewidth
        self._row_count = math.ceil(page.imagelength / self._height)
        self._column_count = math.ceil(page.imagewidth / self._width)
        self._subsampling = _get_chroma_subsampling(page)
        segment_count = self._plane_count * self._row_count * self._column_count
        offsets = page.dataoffsets[:segment_count]
        if len(offsets) < segment_count or not (allows_sparse or all(offsets)):
            raise ValueError(f"{np.count_nonzero(offsets)} of {segment_count} segments are present")
        # A strip may be the whole image, so it is read by rows where its compression allows.
        is_large = self._height * self._width > rasters.LAZY_THRESHOLD_PIXELS
        self._reads_by_rows = (
            (page.compression == COMPRESSION.NONE or (page.compression in _DEFLATE and is_large))
            and (page.fillorder, page.is_tiled, self._subsampling) == (1, False, None)
            and (page.bitspersample == 8 * page.dtype.itemsize or page.dtype.kind in "bu")
            and all(offsets)
        )
        self._inflaters: dict[int, _Inflater] = {}

    def _read_bytes(self, offset: int, size: int) -> bytes:
        if offset + size > self._file.size:
            raise ValueError(f"{size} bytes at offset {offset} are past the end of the file")
        self._file.seek(offset)
        return self._file.read(size)

    def _read_strip_bytes(self, index: int, start: int, size: int, is_last: bool) -> bytes:
        offset, byte_counts = self._page.dataoffsets[index], self._page.databytecounts
        if self._page.compression == COMPRESSION.NONE:
            # Some scanners give a wrong byte count for a single strip.
            if len(byte_counts) > 1 and byte_counts[index] < start + size:
                raise ValueError(f"strip {index} has only {byte_counts[index]} bytes")
            return self._read_bytes(offset + start, size)
        if not start:
            end = offset + byte_counts[index]
            self._inflaters[index] = _Inflater(
                self._read_bytes(position, min(_CHUNK_SIZE, end - position))
                for position in range(offset, end, _CHUNK_SIZE)
            )
        return self._inflaters[index].read_bytes(size, is_last)

    def _read_strip_rows(self, index: int, start: int, stop: int, row_count: int) -> np.ndarray:
        page, row_length = self._page, self._width * self._sample_count
        row_size = math.ceil(row_length * page.bitspersample / 8)
        size = (stop - start) * row_size
        data = self._read_strip_bytes(index, start * row_size, size, stop == row_count)
        if page.bitspersample != 8 * self._dtype.itemsize:
            values = imagecodecs.packints_decode(
                data, self._dtype, page.bitspersample, runlen=row_length
            )
        elif page.predictor in (PREDICTOR.NONE, PREDICTOR.HORIZONTAL):
            values = np.frombuffer(data, self._dtype.newbyteorder(page.parent.byteorder))
        else:  # floating-point predictors have their own byte order
            values = np.frombuffer(data, self._dtype)
        values = values.reshape(stop - start, self._width, self._sample_count)
        if page.predictor == PREDICTOR.NONE:
            return values
        return TIFF.UNPREDICTORS[page.predictor](values.astype(self._dtype), axis=-2)

    def _upsample_chroma(self, data: bytes, row_count: int) -> np.ndarray:
        """Each block of pixels is stored as its luma samples, then one Cb and one Cr."""
        assert self._subsampling
        x_factor, y_factor = self._subsampling
        shape = (
            math.ceil(row_count / y_factor),
            math.ceil(self._width / x_factor),
            y_factor * x_factor + 2,
        )
        data = TIFF.DECOMPRESSORS[self._page.compression](data)
        blocks = np.frombuffer(data, np.uint8, math.prod(shape)).reshape(shape)
        luma = blocks[..., :-2].reshape(*shape[:2], y_factor, x_factor).swapaxes(1, 2)
        chroma = blocks[..., -2:].repeat(y_factor, 0).repeat(x_factor, 1)
        return np.dstack([luma.reshape(chroma.shape[:2]), chroma])

    def _decode_segment(self, index: int, row_count: int) -> np.ndarray:
        page = self._page
        if not page.dataoffsets[index]:
            return np.full((row_count, self._width, self._sample_count), page.fillvalue)
        data = self._read_bytes(page.dataoffsets[index], page.databytecounts[index])
        if self._subsampling:
            return self._upsample_chroma(data, row_count)
        values = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
        assert values is not None
        return values[0]

    def read_all(self) -> Raster:
        """Returns the page's (height, width, samples) values."""
        page, sample_count = self._page, self._sample_count
        shape = page.imagelength, page.imagewidth, page.samplesperpixel
        decode_segment = lru_cache(self._plane_count * self._column_count)(self._decode_segment)

        def read_rows(rows: slice, _: slice) -> np.ndarray:
            band = np.empty((rows.stop - rows.start, *shape[1:]), self._dtype)
            for row in range(rows.start // self._height, math.ceil(rows.stop / self._height)):
                top = row * self._height
                row_count = min(self._height, page.imagelength - top)
                start, stop = max(rows.start - top, 0), min(rows.stop - top, row_count)
                target = band[top + start - rows.start : top + stop - rows.start]
                for plane, column in np.ndindex(self._plane_count, self._column_count):
                    index = (plane * self._row_count + row) * self._column_count + column
                    if self._reads_by_rows:
                        values = self._read_strip_rows(index, start, stop, row_count)
                    else:
                        values = decode_segment(index, row_count)[start:stop]
                    left, right = column * self._width, min((column + 1) * self._width, shape[1])
                    target[:, left:right, plane : plane + sample_count] = values[:, : right - left]
            return band

        try:
            return cache_raster(lazily(shape, self._dtype, read_rows))
        finally:
            decode_segment.cache_clear()
            self._inflaters.clear()


def read_samples(page: TiffPage, allows_sparse: bool) -> Raster:
    """Decodes a page to (height, width, samples), with no photometric conversion.

    Args:
        page: A page of an open file.
        allows_sparse: Whether a segment with no offset is empty, as in GDAL, and not lost.

    Raises:
        UnsupportedError: The compression, sample type or size is unsupported.
        ValueError: Data is missing. Codecs raise their own errors too.
    """
    _check_supported(page)
    return _SegmentReader(page, allows_sparse).read_all()
