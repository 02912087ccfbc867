"""What the fuzzers share. A fuzzer is a function of a seeded `Random` that asserts, and names what it saw."""

import argparse
import faulthandler
import secrets
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from random import Random
from typing import Any

import tokenloom

STUCK_SECONDS = 120
CHARACTERS = "ab01 ,:\"'\\/{}[]<>\n\t\x00é\u2028弓😀"


def run(fuzzer: Callable[[Random], str]) -> None:
    parser = argparse.ArgumentParser(description=sys.modules[fuzzer.__module__].__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9), help="of the first case")
    parser.add_argument("--cases", type=int, help="run this many, however long they take")
    arguments = parser.parse_args()
    print(f"{parser.prog}: from seed {arguments.seed}", flush=True)
    faulthandler.enable()
    seen: Counter[str] = Counter()
    faults = set()
    deadline = time.monotonic() + arguments.seconds
    for seed in count(arguments.seed):
        if seen.total() == arguments.cases if arguments.cases else time.monotonic() > deadline:
            break
        faulthandler.dump_traceback_later(STUCK_SECONDS, exit=True)
        try:
            seen[fuzzer(Random(seed))] += 1
        except Exception as error:
            seen["FAILED"] += 1
            if (place := traceback.extract_tb(error.__traceback__)[-1][:2]) not in faults:
                faults.add(place)
                print(
                    f"\nRepeat with --seed {seed} --cases 1\n{traceback.format_exc(-3)[-3000:]}", flush=True
                )
    print(f"{seen.total():,} cases:", ", ".join(f"{n:,} {name}" for name, n in seen.most_common()))
    sys.exit(bool(faults))


def damaged(choices: Random, text: str, marks: Sequence[str]) -> str:
    for _ in range(choices.randint(1, 3)):
        at, other = (choices.randint(0, len(text)) for _ in range(2))
        new = choices.choice(["", text[other : other + 6], choices.choice(marks), choices.choice(marks)])
        text = text[:at] + new + text[at + choices.choice([0, 0, 1, 2]) :]
    return text


def in_pieces(choices: Random, text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        yield text[start : (start := start + choices.choice([0, 1, 1, 2, 7]))]


def random_text(choices: Random, alphabet: Sequence[str] = CHARACTERS, most: int = 5) -> str:
    return "".join(choices.choices(alphabet, k=choices.randint(0, most)))


def random_json(choices: Random, depth: int = 3) -> Any:
    kind, size = choices.randrange(6 if depth else 4), choices.randint(0, 3)
    if kind == 4:
        return [random_json(choices, depth - 1) for _ in range(size)]
    if kind == 5:
        return {random_text(choices): random_json(choices, depth - 1) for _ in range(size)}
    if kind < 2:
        return random_text(choices)
    return choices.choice([True, False, None, 0, -1, 120, 10**20, -0.5, 1.25e-30, 3e22])


def random_walk(choices: Random, grammar: tokenloom.Grammar, most: int = 80) -> bytes | None:
    """A text of the grammar, drawn from its masks. None if the walk did not end."""
    matcher, vocab = grammar.matcher(), grammar.vocab
    for _ in range(most):
        allowed = [t for t in tokenloom.tokens_in(matcher.mask()).tolist() if t not in vocab.end_tokens]
        if matcher.is_accepting() and (not allowed or choices.random() < 0.4):
            return vocab.detokenize(matcher.tokens)
        if not allowed:
            break
        # Free text would seldom end by chance.
        closers = [token for token in allowed if token > 255 or token in b'"]},']
        matcher.consume(choices.choice(closers if closers and choices.random() < 0.5 else allowed))
    return None
