"""TIFF, read and written by tifffile with imagecodecs."""
