"""A schema of any draft as unions of plain shapes, for whoever writes a grammar from it."""

from collections.abc import Callable
from typing import Any

from tokenloom import GrammarError

from .algebra import Algebra
from .nodes import Document, Node, closure
from .patterns import Pattern, finder
from .references import References
from .rewriting import node_of, reading, rewritten
from .shapes import NOTHING, Shape, Term, both
from .validators import Validators

__all__ = [
    "NOTHING",
    "NormalForm",
    "Pattern",
    "Shape",
    "Term",
    "both",
    "error_at",
    "finder",
    "node_of",
    "reading",
    "rewritten",
    "targets",
]


class NormalForm:
    def __init__(self, schema: object) -> None:
        document = Document(schema)
        self.root: Term = (document.root,)
        self.validators = Validators()
        self.shapes = Algebra(len(document.nodes), self.validators).shapes
        """From a term to the shapes of its values."""


def targets(schema: Any) -> Callable[[str], Any]:
    """From a `$ref` in `schema` to what it names, as written. That is `{}` if there is nothing."""
    references = References(schema)

    def target(reference: str) -> Any:
        try:
            return references.resolve(reference, ())[0]
        except LookupError:
            return {}

    return target


def error_at(term: Term, reason: str, *keywords: str) -> GrammarError:
    """Placed at the first of these keywords that one of the term's schemas has."""
    nodes = closure([part for part in term if isinstance(part, Node)])
    found = ((node, keyword) for keyword in keywords for node in nodes if keyword in node.keywords)
    for node, keyword in found:
        return node.error(reason, node.spellings.get(keyword, keyword))
    return node_of(term).error(reason)
