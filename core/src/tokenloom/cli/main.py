import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from ..api.errors import Error
from ..request.registry import Registry

BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    logging.basicConfig(format="tokenloom: %(message)s")
    logging.getLogger("tokenloom.llama").setLevel(logging.CRITICAL)
    try:
        return _run(words)
    except Error as error:
        print(f"tokenloom: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout again at exit, and would report the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE


def _run(words: list[str]) -> int:
    registry = Registry.discover()
    if words and not words[0].startswith("-"):
        # Unlike argparse, the registry can say which plugin has a missing command.
        registry.get("commands", words[0])
    parser = argparse.ArgumentParser(
        prog="tokenloom",
        description="Decides which token a local model may write next.",
        epilog=f"Bad input exits with {BAD_INPUT}.",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (claim, *_) in registry.claims("commands").items():
        summary = claim.value.summary
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Only the chosen command is imported, which keeps --help quick.
        if words[:1] == [name]:
            module = importlib.import_module(registry.get("commands", name).module)
            module.add_arguments(subparser, registry)
            subparser.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    status: int = arguments.run(arguments, registry)
    return status
