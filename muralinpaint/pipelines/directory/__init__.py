"""Restores a directory of images: pairing, skipping finished work, and multiprocessing."""
