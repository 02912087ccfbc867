"""The flags that commands share, and the flags that are made from option fields."""

import logging
import re
import sys
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from ..api.engine import JSON_SCHEMA, GrammarSource
from ..api.errors import GrammarError, OptionError
from ..api.options import Options
from ..api.plan import GenerateOptions
from ..llama.load_options import LoadOptions
from ..loading import load
from ..model import Model
from ..request.grammar import MAX_GRAMMAR_BYTES
from ..request.planning import option_groups
from ..request.prompts import Prompt
from ..request.registry import Registry

MAX_FILE_CHARACTERS = 8 * MAX_GRAMMAR_BYTES

_BLANKS_AT_LINE_END = re.compile(r"(?<![ \t])[ \t]++$", re.MULTILINE)
_log = logging.getLogger("tokenloom")


def add_options(parser: ArgumentParser, title: str, options: type[Options]) -> None:
    """One flag for each field. Values stay text: the model converts and checks them."""
    group = parser.add_argument_group(title)
    for name, field in options.model_fields.items():
        extra = field.json_schema_extra
        flags: Any = extra.get("flags") if isinstance(extra, dict) else None
        if flags == []:
            continue
        settings: dict[str, Any] = {}
        description = field.description or ""
        if bool in (field.annotation, *get_args(field.annotation)):
            settings["action"] = BooleanOptionalAction
        elif _holds_many(field.annotation):
            settings["action"] = "append"
            description += "; may be repeated"
        elif get_origin(field.annotation) is Literal:
            settings["choices"] = get_args(field.annotation)
        if field.default not in (None, False, ()):
            description += f" ({field.default})"
        flags = flags or [f"--{name.replace('_', '-')}"]
        group.add_argument(
            *flags, dest=name, default=SUPPRESS, help=description.replace("%", "%%"), **settings
        )


def _holds_many(annotation: Any) -> bool:
    return get_origin(annotation) in (tuple, list) or any(map(_holds_many, get_args(annotation)))


def given_options(arguments: Namespace, *groups: type[Options]) -> dict[str, Any]:
    """The flags of these groups that the user gave, as keywords."""
    names = {name for group in groups for name in group.model_fields}
    return {name: value for name, value in vars(arguments).items() if name in names}


def read_text(path: str, *, exact: bool = False) -> str:
    """A UTF-8 file, or stdin for `-`, without its BOM and, unless `exact`, with plain line ends."""
    try:
        source = sys.stdin.fileno() if path == "-" else Path(path)
        with open(source, encoding="utf-8-sig", newline="" if exact else None, closefd=path != "-") as file:
            text = file.read(MAX_FILE_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise OptionError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (OSError, ValueError) as error:
        raise OptionError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(text) > MAX_FILE_CHARACTERS:
        raise OptionError(f"{path} is larger than the limit of {MAX_FILE_CHARACTERS >> 20} MB")
    if "\0" in text and not exact:
        raise OptionError(f"{path} is not UTF-8 text: it holds NUL bytes, as UTF-16 does; save it as UTF-8")
    return text


def _read_content(path: str) -> str:
    text = read_text(path)
    if not text or text.isspace():
        raise OptionError(f"{path} is empty")
    return text


def _read_prompt(path: str) -> str:
    """An editor does not show the blanks that it leaves, but they would change what a model writes."""
    text = _read_content(path).removesuffix("\n")
    prompt = _BLANKS_AT_LINE_END.sub("", text).strip("\n")
    if prompt != text:
        _log.warning("warning: %s: dropped the blanks at line ends, and blank lines around the text", path)
    return prompt


def add_grammar_arguments(parser: ArgumentParser, *, required: bool = False) -> None:
    """The flags for a grammar or a JSON Schema, which `grammar_from` reads."""
    group = parser.add_mutually_exclusive_group(required=required)
    group.add_argument(
        "--grammar",
        dest="grammar_text",
        metavar="G",
        help="GBNF, or another grammar after a prefix such as llg:regex:",
    )
    group.add_argument("--grammar-file", metavar="F", help="the same, from a file")
    group.add_argument("-j", "--json-schema", metavar="SCHEMA", help="a JSON Schema")
    group.add_argument("--json-schema-file", metavar="F", help="the same, from a file")


def grammar_from(arguments: Namespace) -> Any:
    """The value for the keyword `grammar`: a text, a schema or None."""
    if arguments.grammar_file is not None:
        # The blanks and line ends that editors leave must not become part of a regex.
        return _read_content(arguments.grammar_file).rstrip(" \t\n")
    file = arguments.json_schema_file
    text = arguments.json_schema if file is None else _read_content(file)
    if text is None:
        return arguments.grammar_text
    schema = GrammarSource("", JSON_SCHEMA, text).json()
    if not isinstance(schema, dict) and schema is not True:
        raise GrammarError("a schema must be a JSON object", pointer="")
    return {} if schema is True else schema


def add_model_arguments(parser: ArgumentParser, *, required: bool = True) -> None:
    """`-m`, `-v` and the load options, which `model_from` reads."""
    parser.add_argument(
        "-m", "--model", required=required, help="a GGUF file, or hf:owner/repo[@revision][:quant]"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="show llama.cpp's log")
    add_options(parser, "model", LoadOptions)


def model_from(arguments: Namespace, registry: Registry) -> Model:
    """Loads the model. The caller closes it."""
    if arguments.verbose:
        logging.getLogger("tokenloom.llama").setLevel(logging.INFO)
    return load(arguments.model, registry=registry, **given_options(arguments, LoadOptions))


def add_request_arguments(parser: ArgumentParser, registry: Registry) -> None:
    """The grammar flags, core's options, and every plugin's."""
    add_grammar_arguments(parser)
    add_options(parser, "generation", GenerateOptions)
    for title, group in option_groups(registry).items():
        add_options(parser, title, group)


def request_from(arguments: Namespace, registry: Registry) -> dict[str, Any]:
    """The keywords for `generate` or `chat`, from the flags of `add_request_arguments`."""
    options = given_options(arguments, GenerateOptions, *option_groups(registry).values())
    return {**options, "grammar": grammar_from(arguments)}


def add_prompt_arguments(parser: ArgumentParser) -> None:
    """The flags for a prompt, a system turn and media, which `prompt_from` and `messages_from` read."""
    group = parser.add_mutually_exclusive_group(required=True)
    group.add_argument("-p", "--prompt", metavar="TEXT", help="the prompt")
    group.add_argument(
        "-f",
        "--file",
        metavar="F",
        help="the prompt from a UTF-8 file, or - for stdin, less blanks at line ends and blank outer lines",
    )
    group.add_argument(
        "-bf",
        "--binary-file",
        dest="prompt",
        type=partial(read_text, exact=True),
        metavar="F",
        help="the same, with every blank and line end kept",
    )
    parser.add_argument(
        "--chat", action="store_true", help="make the prompt a user turn in the model's template"
    )
    parser.add_argument("-sys", "--system-prompt", metavar="TEXT", help="a system turn; implies --chat")
    add_media_arguments(parser, "the prompt; implies --chat")


def add_media_arguments(parser: ArgumentParser, before: str) -> None:
    """`arguments.media` then holds the parts of a message, in the order of the flags."""
    for kind, what in (("image", "a picture"), ("audio", "a sound")):
        part = partial(media_part, kind)
        help_text = f"{what} to put before {before}"
        parser.add_argument(
            f"--{kind}", dest="media", action="append", type=part, metavar="F", help=help_text
        )


def media_part(kind: str, file: str) -> dict[str, Any]:
    """A part of a message, for the kind `image` or `audio`."""
    return {"type": kind, kind: Path(file)}


def messages_from(arguments: Namespace) -> list[dict[str, Any]]:
    """The prompt as a user's turn, after any system turn."""
    text = arguments.prompt if arguments.file is None else _read_prompt(arguments.file)
    media = getattr(arguments, "media", None)
    content = [*media, {"type": "text", "text": text}] if media else text
    turns = {"system": arguments.system_prompt, "user": content}
    return [{"role": role, "content": said} for role, said in turns.items() if said is not None]


def prompt_from(arguments: Namespace, model: Model) -> Prompt:
    """The text as it is, or in the model's chat template with `--chat`, a system turn or media."""
    messages = messages_from(arguments)
    text = messages[0]["content"]
    is_plain = isinstance(text, str) and len(messages) == 1 and not arguments.chat
    return str(text) if is_plain else model.chat_prompt(messages)
