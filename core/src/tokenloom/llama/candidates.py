from ..api.native import native_errors

with native_errors():
    from tokenloom_native import Candidates

__all__ = ["Candidates"]
