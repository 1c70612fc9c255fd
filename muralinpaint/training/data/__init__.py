"""Dataset preparation, and the sampling of damaged training crops."""
