"""The streaming PEG parser, against a plain recursive one that has the whole text, `re` and `json`."""

import json
import re
from random import Random
from typing import Any

from fuzzing import damaged, in_pieces, random_json, random_text, run

import tokenloom
from tokenloom_chat import peg

VOCAB = tokenloom.Vocab.from_pieces()
ALPHABET = 'aab<>"\\ é'
Tree = tuple[Any, ...]
Match = tuple[int, list[Any]] | None


def random_tree(choices: Random, depth: int, *, may_commit: bool = True) -> Tree:
    def word() -> str:
        return random_text(choices, ALPHABET, 2) + choices.choice(ALPHABET)

    def inner() -> Tree:
        return random_tree(choices, depth - 1, may_commit=may_commit and kind not in ("ahead", "not"))

    leaves = ["text", "text", "chars", "quoted", "before", "until", "json", *["commit"] * may_commit]
    branches = ["seq", "seq", "choice", "repeat", "tag"] * 4 + ["ahead", "not"]
    kind, least = choices.choice(leaves + branches * bool(depth)), choices.randint(0, 2)
    bounds = least, choices.choice([None, least + 1])
    match kind:
        case "text":
            return kind, word()
        case "chars":
            return kind, choices.choice(["ab", "^a", "a-z", r'"\\']), *bounds
        case "before" | "until":
            return kind, [word() for _ in range(choices.randint(1, 2))]
        case "seq" | "choice":
            return kind, [inner() for _ in range(choices.randint(1, 3))]
        case "repeat" | "tag" | "ahead" | "not":
            return kind, inner(), *bounds
    return (kind,)


def pattern_of(tree: Tree) -> peg.Pattern:
    kind, *parts = tree
    makers = {
        "text": peg.Seq,
        "chars": peg.Chars,
        "quoted": lambda: peg.Quoted('"'),
        "before": lambda stops: peg.Before(*stops),
        "until": lambda ends: peg.Until(*ends),
        "json": peg.Json,
        "commit": peg.Commit,
        "seq": lambda trees: peg.Seq(*map(pattern_of, trees)),
        "choice": lambda trees: peg.Choice(*map(pattern_of, trees)),
        "repeat": lambda inner, *bounds: peg.Repeat(pattern_of(inner), *bounds),
        "tag": lambda inner, *_: peg.Tag("tag", pattern_of(inner)),
        "ahead": lambda inner, *_: peg.Ahead(pattern_of(inner)),
        "not": lambda inner, *_: peg.Not(pattern_of(inner)),
    }
    return makers[kind](*parts)


def likely_text(choices: Random, tree: Tree) -> str:
    match tree:
        case "text", text:
            return text
        case "chars", members, least, _:
            return "".join(choices.choices(re.findall(f"[{members}]", ALPHABET), k=least))
        case "before" | "until" as kind, ends:
            return random_text(choices, ALPHABET) + choices.choice(ends) * (kind == "until")
        case "seq", trees:
            return "".join(likely_text(choices, each) for each in trees)
        case "choice", trees:
            return likely_text(choices, choices.choice(trees))
        case "repeat" | "tag" as kind, inner, least, _:
            count = 1 if kind == "tag" else least + choices.randint(0, 1)
            return "".join(likely_text(choices, inner) for _ in range(count))
        case (("json" | "quoted") as kind,):
            return json.dumps(random_json(choices, 2) if kind == "json" else random_text(choices))
    return ""


class Reference:
    def __init__(self, text: str) -> None:
        self.text, self.commits = text, 0

    def match(self, tree: Tree, at: int) -> Match:
        """Where the match ends, and its nodes."""
        commits, nodes = self.commits, []
        match tree:
            case ("commit",):
                self.commits += 1
                return at, []
            case "seq", trees:
                for each in trees:
                    if not (found := self.match(each, at)):
                        return None
                    at, nodes = found[0], nodes + found[1]
                return at, nodes
            case "choice", trees:
                for each in trees:
                    if (found := self.match(each, at)) or self.commits != commits:
                        return found
                return None
            case "repeat", inner, least, most:
                for count in range(len(self.text) + 1 if most is None else most):
                    commits = self.commits
                    if not (found := self.match(inner, at)):
                        return (at, nodes) if count >= least and self.commits == commits else None
                    nodes += found[1]
                    if found[0] == at:
                        break
                    at = found[0]
                return at, nodes
            case "tag", inner, _, _:
                found = self.match(inner, at)
                return found and (found[0], [("tag", self.text[at : found[0]], found[1])])
            case "ahead" | "not" as kind, inner, _, _:
                return (at, []) if bool(self.match(inner, at)) == (kind == "ahead") else None
            case ("json",):
                return self.json(at)
        found = re.compile(regex_of(tree), re.DOTALL).match(self.text, at)
        return found and (found.end(), [("text", body, []) for body in found.groups()])

    def json(self, at: int) -> Match:
        start = len(self.text) - len(self.text[at:].lstrip(" \t\r\n"))
        try:
            value, end = json.JSONDecoder().raw_decode(self.text, start)
        except ValueError:
            return None
        # `json` backs out of a fraction or an exponent that has no digits. A stream cannot.
        number = self.text[start:end] if type(value) in (int, float) else "e"
        begun = () if "e" in number.lower() else ("e", "E") if "." in number else ("e", "E", ".")
        return None if self.text.startswith(begun, end) else (end, [])


def regex_of(tree: Tree) -> str:
    match tree:
        case "text", text:
            return re.escape(text)
        case "chars", members, least, most:
            return f"[{members}]{{{least},{most or ''}}}"
        case "before" | "until" as kind, ends:
            options = "|".join(map(re.escape, sorted(ends, key=len, reverse=True)))
            return rf".*?(?={options}|\Z)" if kind == "before" else f"(.*?)(?:{options})"
    return r'"(?:[^"\\]|\\.)*"'


def shape(nodes: list[peg.Node]) -> list[Any]:
    return [(node.tag, node.text, shape(node.children)) for node in nodes]


def events(pattern: peg.Pattern, pieces: list[str]) -> list[Any] | None:
    """One for each character, so that they do not depend on the pieces. None without a whole match."""
    parser = peg.Parser(pattern)
    try:
        found = [event for piece in pieces for event in parser.feed(piece)] + parser.close()
    except peg.ParseError:
        return None
    return (
        [(kind, tag, mark) for kind, tag, text in found for mark in text or "."] if parser.complete else None
    )


def fuzz(choices: Random) -> str:
    tree = random_tree(choices, 3)
    pattern, text = pattern_of(tree), likely_text(choices, tree)
    if choices.random() < 0.4:
        text = damaged(choices, text, ALPHABET)
    expected, whole = Reference(text).match(tree, 0), events(pattern, [text])
    assert events(pattern, list(in_pieces(choices, text))) == whole, (tree, text)
    assert (whole is not None) == bool(expected and expected[0] == len(text)), (tree, text)
    if expected is None or whole is None:
        return "refused"
    assert shape(peg.parse(pattern, text).nodes) == expected[1], (tree, text)
    # A grammar bounds a JSON value's blanks and numbers, and `Before` has none.
    if re.search("'(before|json)'", str(tree)) or choices.random() < 0.8:
        return "matched"
    assert tokenloom.compile_grammar(peg.to_grammar(pattern, "gbnf"), VOCAB).accepts(text), (tree, text)
    return "matched, by its grammar too"


if __name__ == "__main__":
    run(fuzz)
