"""The event-based model of disease progression (Young et al., Brain 2014)."""

import lazy_loader

__version__ = "0.3.0"

# The names in __init__.pyi load on first use, so that the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
