"""`commands.md`, from each command's parser. `format_help` differs between Python's versions."""

import importlib
from argparse import SUPPRESS, Action, ArgumentParser
from collections.abc import Iterator

from field_tables import flags_of
from markup import code, link, prose, sentence, table
from options_page import GROUPS, REGISTRY

HEAD = "# Commands\n\n`tokenloom COMMAND --help` prints the same. Bad input ends any command with status 2."


def _value(action: Action) -> str:
    if action.nargs == 0:
        return ""
    name = action.metavar or ("{" + ",".join(map(str, action.choices)) + "}" if action.choices else None)
    name = " ".join(name) if isinstance(name, tuple) else name or action.dest.upper()
    return {"?": f"[{name}]", "*": f"[{name} ...]", "+": f"{name} ..."}.get(str(action.nargs), name)


def _spelled(action: Action) -> str:
    return f"{', '.join(action.option_strings)} {_value(action)}".strip()


def _command(name: str) -> Iterator[str]:
    command, parser = REGISTRY.get("commands", name), ArgumentParser(add_help=False)
    importlib.import_module(command.module).add_arguments(parser, REGISTRY)
    shared, own = [], []
    for group in parser._action_groups:
        actions = [action for action in group._group_actions if action.help != SUPPRESS]
        flags = {action.dest: list(action.option_strings) for action in actions}
        same = [link(title, "options.md") for title, each in GROUPS.items() if flags == flags_of(each) != {}]
        shared += same
        own += [] if same else actions
    needed = [
        _spelled(action).split(", ")[-1] for action in own if action.required or not action.option_strings
    ]
    for choice in parser._mutually_exclusive_groups:
        if choice.required:
            needed.append(f"({' | '.join(_spelled(each).split(', ')[-1] for each in choice._group_actions)})")
    rest = ["[options]"] if shared or any(action.option_strings for action in own) else []
    yield f"## tokenloom {name}"
    yield prose(sentence(command.summary))
    yield f"```text\n{' '.join(['tokenloom', name, *needed, *rest])}\n```"
    yield prose(parser.description)
    rows = [(code(_spelled(action)), prose((action.help or "") % vars(action))) for action in own]
    yield table(("Argument", "Description"), rows)
    if shared:
        yield f"It also takes the flags of {', '.join(shared)}."
    yield prose(parser.epilog)


def blocks() -> Iterator[str]:
    commands = REGISTRY.all("commands")
    yield HEAD
    rows = [(link(f"tokenloom {name}", ""), prose(command.summary)) for name, command in commands.items()]
    yield table(("Command", "Summary"), rows)
    for name in commands:
        yield from _command(name)
