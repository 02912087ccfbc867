import importlib
import io
import json
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, suppress
from typing import Any

import tokenloom
from tokenloom import Delta, Reply, ToolCall
from tokenloom.cli import arguments as shared

from .loop import run_tools
from .mcp_client import mcp_tools
from .options import TemplateOptions, TurnOptions

_HELP = """/clear  forget the conversation
/undo   take back the last exchange
/image FILE, /audio FILE  add one to the next message
/exit   leave, as Ctrl-D does
End a line with \\ to go on in the next. Ctrl-C stops an answer."""


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    parser.epilog = (
        "Answers go to stdout, and thoughts and calls to stderr. /help lists the commands: /clear, /undo, "
        "/image FILE, /audio FILE and /exit. "
        "With piped input, exits with 1 if a call, or an answer under a grammar, was cut off."
    )
    parser.add_argument("-sys", "--system-prompt", metavar="TEXT", help="a system turn")
    parser.add_argument(
        "--mcp",
        action="append",
        default=[],
        metavar="COMMAND",
        help="a stdio MCP server, whose tools the model runs without asking; may be repeated",
    )
    parser.add_argument(
        "--mcp-env",
        action="append",
        default=[],
        metavar="NAME",
        help="an environment variable to pass on to the MCP servers",
    )
    parser.add_argument("--max-turns", type=int, default=8, metavar="N", help="replies for each message (8)")
    shared.add_media_arguments(parser, "the first message")
    shared.add_options(parser, "template", TemplateOptions)
    shared.add_options(parser, "tools", TurnOptions)
    shared.add_model_arguments(parser)
    shared.add_request_arguments(parser, registry)


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    request = shared.request_from(arguments, registry)
    options = request | shared.given_options(arguments, TemplateOptions, TurnOptions)
    system = (
        [] if arguments.system_prompt is None else [{"role": "system", "content": arguments.system_prompt}]
    )
    for name in arguments.mcp_env:
        if name not in os.environ:
            raise tokenloom.OptionError(f"the variable {name} is not set", option="--mcp-env")
    env = {name: os.environ[name] for name in arguments.mcp_env}
    interactive, was_cut = sys.stdin.isatty(), False
    with ExitStack() as stack:
        model = stack.enter_context(shared.model_from(arguments, registry))
        # A bad grammar or option would otherwise fail every message.
        model.plan(**request)
        tools = [
            tool for command in arguments.mcp for tool in stack.enter_context(mcp_tools(command, env=env))
        ]
        options |= {"tools": tools, "max_turns": arguments.max_turns}
        if interactive:
            with suppress(ImportError):
                importlib.import_module("readline")
            _note("/help lists the commands.")
        elif isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict", newline=None)
        history: list[list[Any]] = [system]
        media: list[Any] = arguments.media or []
        while (text := _read("> " if interactive else "")) not in (None, "/exit", "/quit"):
            if text == "/help":
                _note(_HELP)
            elif text == "/clear":
                del history[1:]
            elif text == "/undo":
                del history[max(len(history) - 1, 1) :]
            elif attaching := re.fullmatch(r"/(image|audio) +(.+)", text):
                media.append(shared.media_part(*attaching.groups()))
            elif interactive and re.fullmatch(r"/\w+", text):
                _note(f"There is no command {text}.\n{_HELP}")
            elif text:
                content, media = [*media, {"type": "text", "text": text}] if media else text, []
                try:
                    reply, talk = _answer(
                        model, [*history[-1], {"role": "user", "content": content}], options
                    )
                    history.append(talk)
                    is_bound = request.get("grammar") is not None or options.get("tool_choice") == "required"
                    was_cut |= not reply.complete and (is_bound or reply.unfinished_call is not None)
                except (tokenloom.Error, KeyboardInterrupt) as error:
                    if not interactive:
                        raise
                    _note(f"\n{str(error) or 'Stopped'}. That message was not kept.")
    return int(was_cut and not interactive)


def _read(prompt: str) -> str | None:
    lines: list[str] = []
    try:
        while (line := input(prompt)).endswith("\\"):
            lines.append(line[:-1])
    except EOFError:
        return "\n".join(lines) or None
    except KeyboardInterrupt:
        if not prompt:
            raise
        _note("\nCtrl-D leaves.")
        return ""
    except UnicodeDecodeError:
        raise tokenloom.OptionError("the input is not UTF-8 text") from None
    return "\n".join([*lines, line]).strip()


def _answer(model: tokenloom.Model, messages: list[Any], options: dict[str, Any]) -> tuple[Reply, list[Any]]:
    thinking = False

    def show(delta: Delta) -> None:
        nonlocal thinking
        if thinking and not delta.reasoning:
            _note("")
        thinking = bool(delta.reasoning)
        print(delta.reasoning, end="", file=sys.stderr, flush=True)
        print(delta.content, end="", flush=True)

    def show_result(call: ToolCall, result: str) -> None:
        _note(f"[{call.name} {json.dumps(call.arguments, ensure_ascii=False)} -> {result:.200}]")

    reply, conversation, _ = run_tools(model, messages, on_delta=show, on_result=show_result, **options)
    print(flush=True)
    if reply.finish_reason == "length":
        _note("[cut by the length limit]")
    elif not reply.complete:
        _note("[not complete]")
    if reply.tool_calls:
        _note("[the last calls were not run]")
        conversation[-1] = {"role": "assistant", "content": reply.content}
    return reply, conversation


def _note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
