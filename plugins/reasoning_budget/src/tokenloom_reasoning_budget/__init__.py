"""Free thoughts under a budget, set apart from an answer that a grammar may constrain."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
