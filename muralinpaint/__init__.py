"""Virtual restoration of damaged wall paintings. Start with `restore`.

Each package lists its public names in `__init__.pyi`. They are imported on first use, because
importing torch takes seconds.
"""

import lazy_loader

from muralinpaint.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
