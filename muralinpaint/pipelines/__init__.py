"""Entry points that run a model: on an image, on a directory, or from a record."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
