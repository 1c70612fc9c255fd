"""Inpainters, assembled from named parts."""
