import sys
from argparse import ArgumentParser, Namespace

import tokenloom
from tokenloom.cli import arguments as shared


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    parser.add_argument("labels", nargs="+", metavar="LABEL", help="the possible answers")
    question = parser.add_mutually_exclusive_group(required=True)
    question.add_argument(
        "-p", "--prompt", metavar="TEXT", help="the user's turn, which should list the labels"
    )
    question.add_argument("-f", "--file", metavar="F", help="the same from a file, or - for stdin")
    parser.add_argument("-sys", "--system-prompt", metavar="TEXT", help="a system turn")
    parser.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    shared.add_model_arguments(parser)


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    if len(arguments.labels) < 2:
        raise tokenloom.OptionError("give two labels or more, each as an argument of its own")
    messages = shared.messages_from(arguments)
    with shared.model_from(arguments, registry) as model:
        scores = model.choose(messages, arguments.labels)
    if arguments.json:
        print(scores.model_dump_json())
        return 0
    for label in sorted(scores.logprobs, key=scores.logprobs.__getitem__, reverse=True):
        print(f"{scores.probabilities[label]:.4f}\t{label}")
    print(f"the model gave these labels {scores.mass:.2%} of its probability", file=sys.stderr)
    return 0
