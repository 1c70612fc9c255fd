import pytest
import torch
from detection_stubs import CENTERS, assert_covers, make_wall

import muralinpaint as mi
from muralinpaint.detection import backbones


def test_the_pretrained_weights_select_one_loss_and_find_the_rest():
    image, losses = make_wall()
    assert_covers(mi.propose_mask(image, CENTERS[:1], method="select"), losses[0], rim=4)
    assert_covers(mi.propose_mask(image, CENTERS[:1]), losses.any(0), rim=4)


def test_missing_weights_are_an_error_that_names_the_offline_method(hub):
    checkpoint = backbones.DINO._replace(source="example/missing")
    with pytest.raises(mi.ModelError, match=r"example/missing.*method='color'"):
        backbones._load_model(checkpoint, torch.device("cpu"))
