"""Named models, and model folders."""
