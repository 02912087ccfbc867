"""What all the texts of one call share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tokenloom

from ..asking.prompting import Prompter, keys_of
from ..asking.writing import value_grammar
from ..options import ExtractOptions
from ..shapes import Node, Shape
from ..weighing.roles import roles_of
from ..weighing.weights import fitted_weights

_ANSWER_TOKENS, _LEAST_PIECE_TOKENS = 128, 32


class Leaning(NamedTuple):
    """What the model answers for a field when the text is empty."""

    null_logit: float
    labels: dict[str, float]
    """Each one's log-probability, by its `repr`."""


class Brief:
    def __init__(self, model: tokenloom.Model, shape: Any, options: Mapping[str, Any]) -> None:
        self.model, self.weights = model, fitted_weights()
        self.options, self.shape = ExtractOptions(**options), Shape(shape)
        root = self.shape.root
        root.name = "items" if root.item else "value"
        self.roles = roles_of(root)
        for node, role in self.roles.items():
            if role == "number" and " " not in node.name:
                # Asked for a bare `number`, a model copies the first that is called so.
                node.name = "invoice number"
        self.keys = keys_of(root)
        """The answer up to each single value and list."""
        self.leanings: dict[Node, Leaning] = {}
        """Found when first needed."""
        self.prompter = Prompter(model, root, self.options)
        free = (node for _, node in self.shape.every_node() if node.kind == "free")
        self.grammars = {node: value_grammar(model, node.schema) for node in free}
        self.blank_prompts = {each: self.prompter.prompt("", is_form=each) for each in (False, True)}
        fixed = max(map(len, self.blank_prompts.values()))
        # A list is written out after the text.
        copies = 2 if any(node.item for node in self.keys) else 1
        room = (model.n_ctx - fixed - _ANSWER_TOKENS) // copies
        if room < _LEAST_PIECE_TOKENS:
            raise tokenloom.OptionError(
                f"the instructions, fields and examples take {fixed} tokens, which leaves no room for "
                f"a text in a context of {model.n_ctx}: raise n_ctx"
            )
        self.piece_tokens = min(self.options.piece_tokens, room)
