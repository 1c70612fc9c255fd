"""Finds damage in a photograph, from a few examples."""
