"""BMP in each of its depths."""

import numpy as np
import pytest
from PIL import Image

from muralinpaint.io.colour import read_rgb8
from muralinpaint.io.pictures import read_picture


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
def test_pixels_and_resolution_are_read(raster_mode, image, tmp_path, mode):
    expected = Image.fromarray(image[:, :85]).convert(mode)
    expected.save(tmp_path / "in.bmp", dpi=(300, 150))
    assert np.array_equal(read_rgb8(tmp_path / "in.bmp"), expected.convert("RGB"))
    resolution = read_picture(tmp_path / "in.bmp").metadata.resolution
    assert resolution == pytest.approx((300, 150), abs=0.1)
