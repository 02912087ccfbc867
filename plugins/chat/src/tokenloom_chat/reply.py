from tokenloom import CallDelta, Delta, Reply, ToolCall, Turn

__all__ = ["CallDelta", "Delta", "Reply", "ToolCall", "Turn"]
