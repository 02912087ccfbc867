"""A value in the model's own words."""

import json
from typing import Any

import tokenloom

from ..shapes import Schema


def value_grammar(model: tokenloom.Model, schema: Schema) -> tokenloom.Grammar[Any]:
    """The rest of an open object after its key, since a model ends a string with `",` or `"}`, not `"`."""
    schema = {key: value for key, value in schema.items() if not key.startswith(("x-", "$"))}
    around = {"type": "object", "properties": {"v": schema}, "required": ["v"], "additionalProperties": True}
    grammar = tokenloom.compile_grammar(around, model.vocab, registry=model.registry)

    def after_key() -> tokenloom.Matcher:
        matcher = grammar.matcher()
        matcher.consume_text('{"v":')
        return matcher

    return tokenloom.Grammar(model.vocab, after_key)


class OneValue(tokenloom.Sampler):
    """Takes the likeliest token until a JSON value is whole, and puts that in `notes["value"]`."""

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage:
        return _Stage(context)


class _Stage:
    def __init__(self, context: tokenloom.SequenceContext) -> None:
        self._context, self._written = context, b""

    def apply(self, candidates: tokenloom.Candidates) -> None:
        candidates.keep(candidates.ids == candidates.ids[candidates.logits.argmax()])

    def accept(self, token: int) -> tokenloom.Stop | None:
        self._written += self._context.vocab.pieces[token]
        text = self._written.decode(errors="replace").lstrip()
        try:
            value, end = json.JSONDecoder().raw_decode(text)
        except ValueError:
            return None
        if not isinstance(value, str) and not text[end:].lstrip().startswith((",", "}")):
            return None
        self._context.notes["value"] = value
        return tokenloom.Stop("the value is whole")
