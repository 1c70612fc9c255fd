import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import make_stub_pipeline

from muralinpaint.io.scaling import scale_mask


@given(old=st.integers(2, 90), new=st.integers(2, 90), seed=st.integers(0, 99))
def test_a_scaled_mask_marks_exactly_the_pixels_that_overlap_damage(old, new, seed):
    mask = np.random.default_rng(seed).random((old, old)) < 0.02
    starts, cells = np.arange(new)[:, None] * old, np.arange(old) * new
    overlap = ((cells < starts + old) & (cells + new > starts)).astype(int)
    assert np.array_equal(scale_mask(mask, (new, new)), overlap @ mask @ overlap.T > 0)


def test_a_thin_crack_and_a_thin_stroke_survive_scaling(image):
    crack = np.zeros((72 * 7, 88 * 7), bool)
    crack[:, 300] = True
    pipeline, scenes = make_stub_pipeline(lambda scene: scene.picture)
    assert pipeline(image, crack, lines=~crack).mask[:, 42].all()
    assert (scenes[0].guides["lines"].values[0, 0, :72, 42] > 0.9).all()
