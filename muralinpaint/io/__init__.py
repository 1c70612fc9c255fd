"""Files and arrays in and out."""
