import numpy as np

from muralinpaint.features.pigments import make_caption


def test_captions_name_the_dominant_colors():
    blue, ochre, outlier = [0.23, 0.35, 0.6], [0.52, 0.28, 0.2], [0.9, 0.9, 0.85]
    assert (
        make_caption(np.array([blue] * 6 + [ochre] * 3 + [outlier])) == "azurite blue and red ochre"
    )
    assert make_caption(np.array([ochre] * 9 + [outlier])) == "red ochre"
