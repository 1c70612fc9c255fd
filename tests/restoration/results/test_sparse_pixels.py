import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from muralinpaint.restoration.results.sparse_pixels import label_regions


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)))
def test_regions_are_the_connected_components(mask):
    actual = label_regions(np.flatnonzero(mask), mask.shape[1])
    expected, count = ndimage.label(mask, np.ones((3, 3)))
    assert len(set(zip(actual, expected[mask], strict=True))) == len(set(actual)) == count
