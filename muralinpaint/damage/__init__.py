"""Mask simulators."""
