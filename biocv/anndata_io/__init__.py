"""Access to an AnnData's keys: `_readers` for inputs and `_storage` for results."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
