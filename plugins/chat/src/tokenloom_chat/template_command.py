import json
from argparse import ArgumentParser, Namespace
from typing import Any

import tokenloom
from tokenloom.cli import arguments as shared

from .options import TemplateOptions, TurnOptions
from .sources import source_of
from .template import ChatTemplate

_SAMPLE_TOOL = {
    "name": "get_weather",
    "description": "The weather in a city",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    parser.add_argument("file", nargs="?", help="a Jinja file, in place of --chat-template-file")
    parser.add_argument("-m", "--model", help="a GGUF file, or hf:owner/repo[@revision][:quant]")
    parser.add_argument("-p", "--prompt", default="Hello", metavar="TEXT", help="the sample's user turn")
    parser.add_argument(
        "--tools", dest="tools_file", metavar="F", help="a JSON list of tools (a sample tool)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    shared.add_options(parser, "template", TemplateOptions)
    shared.add_options(parser, "tools", TurnOptions)


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    given = shared.given_options(arguments, TemplateOptions)
    if (
        arguments.file is not None
        and given.setdefault("chat_template_file", arguments.file) != arguments.file
    ):
        raise tokenloom.OptionError("give one template file, not two")
    if arguments.model is None and not given.keys() & {"chat_template", "chat_template_file"}:
        raise tokenloom.OptionError("give a template file, or a model with -m")
    options, turn = TemplateOptions(**given), shared.given_options(arguments, TurnOptions)
    vocab = None if arguments.model is None else tokenloom.load_vocab(arguments.model, registry=registry)
    metadata = {} if vocab is None else vocab.native.metadata
    source = source_of(options, metadata, for_tools=turn.get("tool_choice") != "none")
    template = ChatTemplate(source, vocab, variables=options.variables, registry=registry)
    applied = template.apply([{"role": "user", "content": arguments.prompt}], tools=_tools(arguments), **turn)
    form, calls = applied.format, applied.calls
    facts = {
        "format": form.name,
        "reasoning": form.reasoning,
        "starts_thinking": applied.thinking,
        "answer_start": form.answer_start,
        "shows_tools": template.habits.shows_tools,
        "takes_system": template.habits.takes_system,
        "parallel_calls": calls is not None and calls.separator is not None,
        "lazy": applied.lazy,
        "triggers": applied.triggers,
    }
    texts = {"example": form.example, "prompt": applied.prompt, "grammar": applied.grammar}
    if arguments.json:
        print(json.dumps(facts | texts))
        return 0
    for name, value in facts.items():
        print(f"{name.replace('_', ' '):16}{json.dumps(value, ensure_ascii=False)}")
    for name, text in texts.items():
        if text:
            print(f"\n--- {name}\n{text.strip()}")
    return 0


def _tools(arguments: Namespace) -> Any:
    if arguments.tools_file is None:
        return [_SAMPLE_TOOL]
    try:
        return json.loads(shared.read_text(arguments.tools_file))
    except (ValueError, RecursionError) as error:
        raise tokenloom.OptionError(f"{arguments.tools_file} is not JSON: {error}") from None
