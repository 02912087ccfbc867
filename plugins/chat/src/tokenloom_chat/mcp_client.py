"""The tools of an MCP server, through the official SDK."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import tokenloom

from .tools import MAX_TOOLS, Tool, ToolError


@contextmanager
def mcp_tools(
    command: str | Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    timeout: float = 60,
) -> Iterator[list[Tool]]:
    """Runs a stdio server for as long as the block lasts. `timeout` is in seconds, for each request."""
    try:
        import mcp
        from anyio.from_thread import start_blocking_portal
    except ImportError:
        raise tokenloom.PluginError("MCP needs its SDK: install tokenloom-chat[mcp]") from None
    try:
        program, *arguments = shlex.split(command) if isinstance(command, str) else map(str, command)
    except (ValueError, TypeError):
        raise tokenloom.OptionError(f"expected the command of an MCP server, got {command!r:.80}") from None
    server = mcp.StdioServerParameters(
        command=program, args=arguments, env=None if env is None else dict(env)
    )

    def run(name: str, given: dict[str, Any]) -> str:
        return _text_of(portal.call(client.call_tool, name, given))

    stack = ExitStack()
    # Closing by hand keeps the SDK's task groups from wrapping the block's own exception.
    try:
        try:
            portal = stack.enter_context(start_blocking_portal())
            session = mcp.Client(server, read_timeout_seconds=timeout)
            client = stack.enter_context(portal.wrap_async_context_manager(session))
            listed = portal.call(_list_tools, client)
        except Exception as error:
            raise ToolError(f"the MCP server {program} did not start: {_cause(error)}") from error
        yield [
            Tool(each.name, each.description or "", each.input_schema, partial(run, each.name))
            for each in listed
        ]
    finally:
        stack.close()


async def _list_tools(client: Any) -> list[Any]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor and page.tools and len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _text_of(result: Any) -> str:
    parts = [
        getattr(getattr(part, "resource", part), "text", f"[{part.type} content is not supported]")
        for part in result.content
    ]
    if result.is_error:
        raise ToolError("\n".join(parts))
    return "\n".join(parts) if parts else result.structured_content or ""


def _cause(error: BaseException) -> BaseException:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
