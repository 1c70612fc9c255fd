from .codec import Codec as Codec
from .codec import ResidualCodec as ResidualCodec
from .noise import Noise as Noise
from .schedule import NoiseSchedule as NoiseSchedule
from .vae_codec import VAECodec as VAECodec
