"""Mask files, arrays and annotations as boolean rasters. `loader` is the entry point."""
