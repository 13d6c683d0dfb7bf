"""Small, fast text models, trained on your own data on an ordinary CPU.

The names in `__all__` are the public library; every submodule is internal.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
