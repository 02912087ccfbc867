"""Our reading of GBNF text, against llama.cpp's own parser on the same text."""

import os
import re
from random import Random

from fuzzing import damaged, random_walk, run

import tokenloom
import tokenloom_native
from tokenloom_gbnf.llama_engine import LlamaMatcher

VOCAB = tokenloom.Vocab.from_pieces()
NOWHERE = os.open(os.devnull, os.O_WRONLY)
ATOMS = [
    *('"a"', '"b#"', '""', r'"\n\"\\"', r'"\x41\u00e9"', '"é弓"', '"[|("', ".", "x", "y-2"),
    *("[a-c]", "[^a]", "[-a]", "[a-]", r"[\[\]#]", '["(]', "[à-ü]", r"[\x30-\x39_]"),
]
REPEATS = ["", "", "", "?", "*", "+", "{2}", "{1,}", "{0,2}", "{ 1 , 3 }", " ?"]
MARKS = [*'()[]{}|*+?.,-^"\\#\n\r\t é', "::=", "\r\n", "\\x", "\\U0010FFFF", "root", "2"]
# What llama.cpp takes and docs/grammars.md lists as errors.
STRICTER = re.compile("is empty|runs? backwards|half of a UTF-16|matches no text|bad escape \\\\U")


def random_body(choices: Random, depth: int, atoms: list[str]) -> str:
    def item() -> str:
        gap = choices.choice(["", " ", "\n  ", " # note\n"])
        grouped = depth and choices.random() < 0.25
        atom = f"({gap}{random_body(choices, depth - 1, atoms)}{gap})" if grouped else choices.choice(atoms)
        return atom + choices.choice(REPEATS)

    sequences = [" ".join(item() for _ in range(choices.randint(1, 3))) for _ in range(choices.randint(1, 2))]
    return choices.choice([" | ", "|", " |\n  "]).join(sequences)


def read_by_llama(text: str) -> tokenloom.Grammar | None:
    # It prints each grammar that it refuses.
    stderr = os.dup(2)
    os.dup2(NOWHERE, 2)
    try:
        parsed = tokenloom_native.LlamaGrammar.parse(VOCAB.native, text, "root")
    except tokenloom_native.NativeError:
        return None
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    return tokenloom.Grammar(VOCAB, LlamaMatcher(parsed, VOCAB).copy)


def fuzz(choices: Random) -> str:
    terminals = [atom for atom in ATOMS if not atom[0].isalpha()]
    rules = {"root": random_body(choices, 2, ATOMS)} | {
        n: random_body(choices, 0, terminals) for n in ("x", "y-2")
    }
    ends = ["\n", "\r\n", " \n\n", " # note\n"]
    text = "".join(f"{name} ::= {body}{choices.choice(ends)}" for name, body in rules.items())
    if choices.random() < 0.7:
        text = damaged(choices, text, MARKS)
    theirs = read_by_llama(text)
    try:
        ours = tokenloom.compile_grammar(f"gbnf:{text}", VOCAB)
    except tokenloom.GrammarError as error:
        assert error.line is not None and 1 <= error.line <= text.count("\n") + 1, (text, error)
        assert theirs is None or STRICTER.search(error.reason), (text, error)
        return "refused"
    if theirs is None:
        return "read by ours alone"
    for writer, reader in ((ours, theirs), (theirs, ours)):
        # llama.cpp cannot match a NUL.
        if (written := random_walk(choices, writer, 12)) is not None and b"\0" not in written:
            assert reader.accepts(written), (text, written)
    return "read alike"


if __name__ == "__main__":
    run(fuzz)
