import pytest
from support import (
    make_random_scene,
)

from muralinpaint.scene import Scene, TextGuide

pytestmark = pytest.mark.usefixtures("seed_torch")


def test_texts_follow_their_samples_through_a_scene():
    first = make_random_scene(2, guides={"prompt": TextGuide.from_texts(["石青 & <ochre>", ""])})[0]
    second = make_random_scene(1, guides={"prompt": TextGuide.from_texts(["red"])})[0]
    joined = Scene.joined([first, second])
    assert joined.get_texts("prompt") == ["石青 & <ochre>", "", "red"]
    assert joined.rows_with("prompt").tolist() == [True, False, True]
    assert joined.map(lambda tensor: tensor[[2, 0]]).get_texts("prompt") == [
        "red",
        "石青 & <ochre>",
    ]
    assert joined.get_texts("caption") == [""] * 3
