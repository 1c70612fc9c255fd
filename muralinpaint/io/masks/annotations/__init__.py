"""Files from annotation tools as masks: one parser per format, and their rasterization."""
