import pytest
from hypothesis import given
from hypothesis import strategies as st

import muralinpaint as mi
from muralinpaint.features.pigments import PIGMENTS
from muralinpaint.guides.pigment_prompts import PHRASINGS, normalize_pigment_prompt


@given(
    st.lists(st.sampled_from(list(PIGMENTS)), min_size=1, max_size=2, unique=True),
    st.sampled_from(PHRASINGS),
    st.booleans(),
)
def test_a_training_caption_is_unchanged(names, phrasing, use_synonyms):
    caption = phrasing.format(" and ".join(PIGMENTS[n][0] if use_synonyms else n for n in names))
    assert normalize_pigment_prompt(caption) == caption
    assert normalize_pigment_prompt(f" {caption.title()}.\n") == caption


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("", ""),
        ("Red-Ocher!", "red ochre"),
        ("ash gray", "ash grey"),
        ("Blue green", "blue-green"),
        ("blue, green", "blue and green"),
        ("blue, and white,", "blue and white"),
        ("malachite & red", "malachite green and cinnabar red"),
        ("An orange robe", "a orange robe"),
        ("“red robe”", "a red robe"),
        ("red / cinnabar", "cinnabar red"),
    ],
)
def test_a_variant_becomes_its_caption(prompt, expected):
    assert normalize_pigment_prompt(prompt) == expected


@pytest.mark.parametrize(
    "prompt", ["red lips", "not red", "red, green and blue", "paint", "石青", "red 石青", "?"]
)
def test_other_text_is_an_error_that_lists_the_vocabulary(prompt):
    with pytest.raises(mi.InputError, match="cannot follow") as error:
        normalize_pigment_prompt(prompt)
    assert all(f"{name} ({synonym})" in str(error.value) for name, (synonym, _) in PIGMENTS.items())
