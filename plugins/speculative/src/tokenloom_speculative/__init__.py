"""Drafters: they guess the next tokens, so that the model can check several in one pass."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
