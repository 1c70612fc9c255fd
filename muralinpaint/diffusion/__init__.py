"""Noise, its schedule, codecs and the sampling loop."""
