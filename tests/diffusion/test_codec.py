import torch
from support import make_random_scene

from muralinpaint.diffusion.codec import ResidualCodec


def test_the_codec_round_trips_the_hole():
    (scene, truth), codec = make_random_scene(), ResidualCodec()
    torch.testing.assert_close(codec.decode(scene, codec.encode(scene, truth)), truth)
