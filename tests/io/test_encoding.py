"""What holds for every output format."""

import os
import signal
import threading
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from muralinpaint.io.encoding import encode_image, write_image
from muralinpaint.io.formats import vips
from muralinpaint.io.pictures import read_picture

SUFFIXES = [".png", ".tif", ".webp", ".jpg"]
EXIF_IFD, GPS_IFD = 34665, 34853
ARTIST = "王敦煌".encode()
XMP = b"<x:xmpmeta xmlns:x='adobe:ns:meta/'>cave 220</x:xmpmeta>"


@pytest.mark.parametrize("output_suffix", SUFFIXES)
@pytest.mark.parametrize("input_suffix", SUFFIXES)
@pytest.mark.parametrize("open_source", [str, Image.open])
def test_metadata_passes_between_all_formats(
    image, tmp_path, open_source, input_suffix, output_suffix
):
    profile, exif = imagecodecs.cms_profile("adobergb"), Image.Exif()
    camera_tags = {33434: TiffImagePlugin.IFDRational(1, 250), 36867: "2001:02:03 04:05:06"}
    gps_tags = {1: "N", 2: (40.0, 2.0, 14.5)}
    exif.update({271: "Maker", 315: ARTIST, 33432: "CC0", EXIF_IFD: camera_tags, GPS_IFD: gps_tags})
    exif.update({282: 300, 283: 300, 296: 2} | ({700: XMP} if input_suffix == ".tif" else {}))
    source = tmp_path / f"in{input_suffix}"
    tags = {"tiffinfo": dict(exif)} if input_suffix == ".tif" else {"exif": exif}
    Image.fromarray(image).save(source, icc_profile=profile, xmp=XMP, **tags)
    output = tmp_path / f"out{output_suffix}"
    assert write_image(output, read_picture(open_source(source)))["not_carried"] == []
    with Image.open(output) as saved:
        actual = saved.getexif()
        assert (actual[271], actual[33432], actual[282]) == ("Maker", "CC0", 300)
        assert actual[315].encode("latin-1") == ARTIST
        assert (actual.get_ifd(EXIF_IFD), actual.get_ifd(GPS_IFD)) == (camera_tags, gps_tags)
        assert saved.info["icc_profile"] == profile
        # Pillow writes no XMP to a PNG.
        assert saved.info.get("xmp") == (None if input_suffix == ".png" else XMP)
        saved.load()


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="lists descriptors as Linux does")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_file_is_open_at_rename(raster_mode, image, tmp_path, monkeypatch, suffix):
    """Windows cannot rename, replace or delete an open file."""
    rename, renamed_paths, first_output = os.replace, [], tmp_path / f"a{suffix}"

    def rename_if_closed(source, destination):
        open_paths = {path.resolve() for path in Path("/proc/self/fd").iterdir()}
        assert not open_paths & {Path(source), Path(destination), first_output}
        renamed_paths.append(Path(destination))
        rename(source, destination)

    monkeypatch.setattr(os, "replace", rename_if_closed)
    write_image(first_output, read_picture(image))
    write_image(tmp_path / f"b{suffix}", read_picture(first_output))
    assert {first_output, tmp_path / f"b{suffix}"} <= set(renamed_paths)


def test_ctrl_c_stops_libvips(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(1500, 1500, 3), dtype=np.uint8)
    sizes, interrupted = [], threading.Event()

    def raise_interrupt(*_):
        interrupted.set()
        raise KeyboardInterrupt

    def write(data):
        sizes.append(len(data))
        if len(sizes) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            interrupted.wait(30)

    previous_handler = signal.signal(signal.SIGINT, raise_interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            vips.encode_with_vips(read_picture(noise), write, "pngsave")
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert sum(sizes) < noise.nbytes


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_format_is_independent_of_the_path(image, tmp_path, suffix):
    fields = encode_image(tmp_path / "temporary", read_picture(image), suffix.upper())
    intact_pixels = "re-encoded" if suffix == ".jpg" else "exact"
    assert fields == {"intact_pixels": intact_pixels, "not_carried": []}
    with Image.open(tmp_path / "temporary") as saved:
        assert saved.format == Image.registered_extensions()[suffix]
