"""Files derived from a result."""

import pytest
from PIL import Image

import muralinpaint as mi

GPS_IFD = 34853


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_only_the_output_has_a_position(image, mask, tmp_path, suffix):
    exif = Image.Exif()
    exif.update({315: "Ann", GPS_IFD: {1: "N", 2: (40.0, 2.0, 14.5)}})
    xmp = b'<rdf:RDF><rdf:Description exif:GPSLatitude="40,2.24N"/></rdf:RDF>'
    Image.fromarray(image).save(tmp_path / "in.jpg", exif=exif, xmp=xmp)
    result = mi.restore(tmp_path / "in.jpg", mask, samples=2)
    with Image.open(result.save(tmp_path / f"out{suffix}", also=["layer", "candidates"])) as output:
        assert output.getexif().get_ifd(GPS_IFD)[1] == "N" and b"GPSLatitude" in output.info["xmp"]
    for name in (f"out{suffix}.layer{suffix}", f"out{suffix}.candidate-1{suffix}"):
        with Image.open(tmp_path / name) as derived:
            assert GPS_IFD not in derived.getexif() and derived.getexif()[315] == "Ann"
            assert b"compositeWithTrainedAlgorithmicMedia" in derived.info["xmp"]
        assert b"GPSLatitude" not in (tmp_path / name).read_bytes()
