"""Finds a reference image, aligns it to the damaged image, and matches its tone."""
