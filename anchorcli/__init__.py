"""The exact anchor boxes of an object detector, without its framework.

The public names are listed in `__init__.pyi`. Each is imported when it is first used, so that
arithmetic on grids never waits for NumPy.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
