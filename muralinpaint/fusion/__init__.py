"""Parts that weight features by noise level."""
