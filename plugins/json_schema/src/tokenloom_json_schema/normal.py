"""A schema of any draft as unions of plain shapes, for whoever writes a grammar from it."""

from tokenloom import GrammarError

from .algebra import Algebra
from .intent import for_generating
from .keys import spelt
from .nodes import Document, Node, closure
from .patterns import NAMES, Pattern, finder, listed_names
from .references import standalone, target, targets
from .rewriting import node_of, reading, rewritten, unsatisfiable
from .shapes import NOTHING, Shape, Term, both
from .validators import Validators
from .walking import DEFINITIONS, mapped, subschemas

__all__ = [
    "DEFINITIONS",
    "NAMES",
    "NOTHING",
    "NormalForm",
    "Pattern",
    "Shape",
    "Term",
    "both",
    "error_at",
    "finder",
    "for_generating",
    "listed_names",
    "mapped",
    "node_of",
    "reading",
    "rewritten",
    "spelt",
    "standalone",
    "subschemas",
    "target",
    "targets",
    "unsatisfiable",
]


class NormalForm:
    """A schema read as *terms*, which are conjunctions of subschemas. Begin with `shapes(root)`."""

    def __init__(self, schema: object) -> None:
        document = Document(schema)
        self.root: Term = (document.root,)
        self.validators = Validators()
        self.shapes = Algebra(len(document.nodes), self.validators).shapes
        """From a term to the shapes of its values."""


def error_at(term: Term, reason: str, *keywords: str) -> GrammarError:
    """Placed at the first of these keywords that one of the term's schemas has."""
    nodes = closure([part for part in term if isinstance(part, Node)])
    found = ((node, keyword) for keyword in keywords for node in nodes if keyword in node.keywords)
    for node, keyword in found:
        return node.error(reason, node.spellings.get(keyword, keyword))
    return node_of(term).error(reason)
