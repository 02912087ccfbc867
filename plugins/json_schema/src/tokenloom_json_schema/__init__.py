"""Rewrites JSON Schema for any engine, and guards what no mask can enforce."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
