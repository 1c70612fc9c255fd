"""A result and its outputs: renderings, a layer, a record and a report."""
