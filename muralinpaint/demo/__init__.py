"""What `muralinpaint demo` paints, damages and shows."""
