"""Parsing expressions for model output. One pattern gives a streaming parser and a grammar."""

from .grammar import to_grammar
from .parser import Event, Node, Parsed, ParseError, Parser, parse
from .patterns import Ahead, Choice, Commit, Narrowed, Not, Pattern, Repeat, Rule, Seq, Tag, optional
from .terminals import Before, Chars, Json, Markup, Quoted, Until

__all__ = [
    "Ahead",
    "Before",
    "Chars",
    "Choice",
    "Commit",
    "Event",
    "Json",
    "Markup",
    "Narrowed",
    "Node",
    "Not",
    "ParseError",
    "Parsed",
    "Parser",
    "Pattern",
    "Quoted",
    "Repeat",
    "Rule",
    "Seq",
    "Tag",
    "Until",
    "optional",
    "parse",
    "to_grammar",
]
