"""Parts that turn a scene into features for the denoiser."""
