"""The parts of core that the standard plugins share. Most plugins need none of them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub("tokenloom", __file__)
