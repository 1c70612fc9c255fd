"""Parts that judge a training step."""
