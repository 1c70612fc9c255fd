"""Checks, tiling and pasting back: the same for every model."""
