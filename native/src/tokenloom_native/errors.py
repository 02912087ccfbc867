class NativeError(Exception):
    """llama.cpp refused a call, or the object it needs is closed."""


class CacheFullError(NativeError):
    """The context has no room for the batch. Nothing was changed."""
