from argparse import ArgumentParser, Namespace

import tokenloom
from tokenloom.cli import arguments as shared

from .arguments import add_job_arguments, check_files, imported_class, run_command
from .job import PromptOptions, chat_groups
from .runner import run_job


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    add_job_arguments(parser, output="JSON Lines, with a record for each row")
    template = parser.add_mutually_exclusive_group()
    template.add_argument("--template", metavar="TEXT", help="the prompt, with {field} for a row's field")
    template.add_argument(
        "--template-file", metavar="F", help="the same, from a file, without its last line breaks"
    )
    parser.add_argument(
        "--class", dest="type_name", metavar="MODULE:CLASS", help="a pydantic class as grammar"
    )
    shared.add_options(parser, "rows", PromptOptions)
    for title, group in chat_groups(registry).items():
        shared.add_options(parser, f"chat {title} (each implies --chat)", group)
    shared.add_request_arguments(parser, registry)
    parser.epilog = f"A row's seed derives from the row and --seed (0). {parser.epilog}"


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    check_files(arguments, [arguments.template_file, arguments.grammar_file, arguments.json_schema_file])
    options = shared.request_from(arguments, registry)
    options |= shared.given_options(arguments, PromptOptions, *chat_groups(registry).values())
    if arguments.template_file is not None:
        # The line end and blank lines that editors leave must not end each prompt.
        text = shared.read_text(arguments.template_file)
        end = text.find("\n", len(text.rstrip()))
        options["template"] = text if end < 0 else text[:end]
    if arguments.type_name is not None:
        if options["grammar"] is not None:
            raise tokenloom.OptionError("give --class or a grammar, not both")
        options["grammar"], module_file = imported_class(arguments.type_name)
        check_files(arguments, [module_file])
    return run_command(run_job, arguments, registry, **options)
