"""Matches the tone and contrast of faded paint to its surroundings, and keeps its drawing."""
