"""Saving an evaluation beside its data."""

import pytest
from PIL import Image
from support import make_mural

import muralinpaint as mi


def evaluate(directory):
    return mi.evaluate(directory, {"identity": lambda image, _: image}, metrics=["psnr"])


def test_the_plot_is_not_evaluated_and_an_input_is_not_replaced(tmp_path, recwarn):
    Image.fromarray(make_mural(48, 48)).save(tmp_path / "wall.png")
    evaluate(tmp_path).save(tmp_path)
    second = evaluate(tmp_path)
    assert {row["painting"] for row in second.rows} == {"wall"}
    second.save(tmp_path)
    assert not list(tmp_path.glob("*.kept-*"))
    Image.fromarray(make_mural(48, 48, 1)).save(tmp_path / "blind.png")
    expected = (tmp_path / "blind.png").read_bytes()
    with pytest.raises(mi.OutputError, match=r"blind\.png: it is an input"):
        evaluate(tmp_path).save(tmp_path)
    assert (tmp_path / "blind.png").read_bytes() == expected
