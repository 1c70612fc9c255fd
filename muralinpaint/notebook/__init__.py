"""The editor for notebooks. It needs the `notebook` extra."""
