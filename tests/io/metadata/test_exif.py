"""EXIF blocks, rewritten."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from muralinpaint.io.metadata.exif import build_exif, parse_exif, transpose_metadata

EXIF_IFD, MAKER_NOTE = 34665, 37500
NOTE = b"a maker note with offsets"


def make_block(byte_order):
    exif = Image.Exif()
    exif.endian = byte_order
    exif.update({271: "Maker", 274: 6, 282: 300, 283: 150, 296: 3})
    exif[EXIF_IFD] = {MAKER_NOTE: NOTE, 40962: 4000, 40963: 3000, 37380: -0.5}
    return exif.tobytes()[6:]


@pytest.mark.parametrize("byte_order", "<>")
def test_a_maker_note_keeps_its_offset_and_byte_order(byte_order):
    original = make_block(byte_order)
    rewritten = build_exif(parse_exif(original)[0])
    assert (rewritten[:4], rewritten.index(NOTE)) == (original[:4], original.index(NOTE))
    assert rewritten.count(NOTE) == 1


@pytest.mark.parametrize("byte_order", "<>")
def test_a_transposed_image_has_upright_tags(byte_order):
    metadata, labels = parse_exif(make_block(byte_order))
    assert (metadata.orientation, labels) == (6, [])
    actual = Image.Exif()
    actual.load(build_exif(transpose_metadata(metadata)))
    assert [actual[code] for code in (274, 282, 283, 296)] == [1, 381, 762, 2]
    assert actual.get_ifd(EXIF_IFD) == {MAKER_NOTE: NOTE, 40962: 3000, 40963: 4000, 37380: -0.5}


@given(st.lists(st.tuples(st.integers(0, 190), st.integers(0, 255)), max_size=12))
def test_a_corrupt_block_never_prevents_a_save(edits):
    block = bytearray(make_block("<"))
    for index, value in edits:
        block[index % len(block)] = value
    metadata = parse_exif(bytes(block))[0]
    assert parse_exif(build_exif(metadata))[0].exif.keys() == metadata.exif.keys()
