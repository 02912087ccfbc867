"""The tools of an MCP server, through the official SDK."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from pydantic_core import to_json

import tokenloom

from .tools import MAX_TOOLS, Tool, ToolError

_MAX_PAGES = 2 * MAX_TOOLS


@contextmanager
def mcp_tools(
    command: str | Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    timeout: float = 60,
) -> Iterator[list[Tool]]:
    """Runs a stdio server for as long as the block lasts. `timeout` is in seconds, for each request.

    Of this process's variables the server gets only the SDK's few: on POSIX, HOME, LOGNAME, PATH, SHELL,
    TERM and USER. `env` adds more, and `env=os.environ` passes all.

    The model reads a result's text and its resource links, or its structured content if it has no text.
    Images and other binary parts are replaced by a line that says so.
    """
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
            # The SDK's default is `sys.stderr`, which in a notebook is no file that a process can write to.
            transport = mcp.stdio_client(server, errlog=stack.enter_context(os.fdopen(os.dup(2), "w")))
            session = mcp.Client(transport, read_timeout_seconds=timeout)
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
    """Only a missing cursor ends the list. One that comes again leads to pages that were read."""
    tools: dict[str, Any] = {}
    cursor, followed = None, set[str]()
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if (cursor := page.next_cursor) is None or cursor in followed:
            return list(tools.values())
        followed.add(cursor)
    raise ToolError(f"its list of tools has more than {_MAX_PAGES} pages")


def _text_of(result: Any) -> str:
    parts = list(map(_part_text, result.content))
    if result.structured_content is not None and not any(
        part.type == "text" and part.text for part in result.content
    ):
        parts.append(to_json(result.structured_content).decode())
    text = "\n".join(filter(None, parts))
    if result.is_error:
        raise ToolError(text)
    return text


def _part_text(part: Any) -> str:
    if part.type == "resource_link":
        return f"[{part.title or part.name}]({part.uri}) {part.description or ''}".rstrip()
    if part.type == "resource":
        return getattr(part.resource, "text", f"[the binary content of {part.resource.uri} is not supported]")
    return getattr(part, "text", f"[{part.type} content is not supported]")


def _cause(error: BaseException) -> BaseException:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
