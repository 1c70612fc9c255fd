"""Image metadata, independent of the file format that held it."""
