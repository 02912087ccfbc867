"""Conversations in a model's own chat template, with reasoning and tool calls."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
