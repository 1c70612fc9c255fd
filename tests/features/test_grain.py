import pytest
import torch
from support import make_square_mask

from muralinpaint.evaluation.metrics import compute_periodic_fraction
from muralinpaint.features.grain import TIE_BREAK_CHANNELS, borrow_grain

pytestmark = pytest.mark.usefixtures("seed_torch")


def test_grain_is_copied_from_patches_of_the_same_color_and_is_not_periodic():
    image, mask = torch.full((1, 3, 96, 192), 0.2), torch.cat([make_square_mask()] * 2, -1)
    image[..., 96:] = 0.8
    textured = image + 0.05 * torch.randn(1, 1, 96, 192) * (image > 0.5) * (1 - mask)
    grain = borrow_grain(textured, mask, torch.randn(1, TIE_BREAK_CHANNELS, 25, 49))
    assert grain[..., 20:76, 20:76].std() < 0.002
    assert grain[..., 20:76, 116:172].std().item() == pytest.approx(0.048, abs=0.01)
    assert compute_periodic_fraction((image + grain)[..., 96:], make_square_mask()) < 0.3
    transferred = borrow_grain(
        image,
        mask,
        torch.randn(1, TIE_BREAK_CHANNELS, 25, 49),
        0.2 + 0.05 * torch.randn(1, 3, 32, 32),
    )
    assert transferred[..., 20:76, 20:76].std() > 0.03


def test_grain_is_independent_of_the_batch():
    images, noise = torch.rand(3, 3, 64, 64), torch.randn(3, TIE_BREAK_CHANNELS, 17, 17)
    masks = torch.cat([make_square_mask(64, margin) for margin in (12, 28, 32)])
    unbatched = [
        borrow_grain(*(tensor[i : i + 1] for tensor in (images, masks, noise))) for i in range(3)
    ]
    torch.testing.assert_close(borrow_grain(images, masks, noise), torch.cat(unbatched))
    assert [bool(grain.any()) for grain in unbatched] == [True, True, False]
