"""Writes a parsed grammar as the stream of words that csrc/api.h describes."""

from array import array
from itertools import chain

import tokenloom

from ._ffi import lib
from .analysis import token_ranges
from .ranges import select, utf8_forms
from .syntax import Characters, Literal, Ranges, Reference, Repeat, Syntax, Tokens

_UNBOUNDED = 2**32 - 1


class Encoding:
    def __init__(self, syntax: Syntax, vocab: tokenloom.Vocab) -> None:
        self.code = array("I")
        self.rule_numbers = {name: n for n, name in enumerate(dict.fromkeys([syntax.root, *syntax.rules]))}
        self.named_tokens: set[tuple[int, int]] = set()
        self._syntax, self._vocab = syntax, vocab
        self._wide_classes: dict[Characters, int] = {}
        for name in syntax.rules:
            self._rule(name)
        for characters, number in self._wide_classes.items():
            self._wide_class(characters, number)

    @property
    def n_rules(self) -> int:
        return len(self.rule_numbers) + len(self._wide_classes)

    def _rule(self, name: str) -> None:
        code, numbers = self.code, self.rule_numbers
        for items in self._syntax.rules[name].alternatives:
            for item in items:
                if isinstance(item, Literal):
                    code.extend(item.text.encode())
                elif isinstance(item, Reference):
                    code.extend((lib.TG_CALL, numbers[item.rule], 1, 1))
                elif isinstance(item, Repeat):
                    most = _UNBOUNDED if item.most is None else min(item.most, _UNBOUNDED)
                    code.extend(
                        (lib.TG_CALL, numbers[item.rule], min(item.least, lib.TG_LARGEST_BOUND), most)
                    )
                elif isinstance(item, Characters):
                    self._characters(item)
                else:
                    self._tokens(item)
            code.extend((lib.TG_END, numbers[name]))

    def _characters(self, characters: Characters) -> None:
        single, longer = utf8_forms(characters)
        if longer:
            self.code.extend((lib.TG_CALL, self._wide_classes.setdefault(characters, self.n_rules), 1, 1))
        else:
            self._set(lib.TG_BYTES, single)

    def _wide_class(self, characters: Characters, number: int) -> None:
        single, longer = utf8_forms(characters)
        self._set(lib.TG_BYTES, single)
        self.code.extend((lib.TG_END, number))
        for form in longer:
            for low, high in form:
                self.code.extend((lib.TG_BYTES, 1, low, high))
            self.code.extend((lib.TG_END, number))

    def _tokens(self, item: Tokens) -> None:
        vocab = self._vocab
        ranges = token_ranges(self._syntax, item, vocab)
        self.named_tokens.update(ranges)
        never = vocab.memo(Encoding, self._unmatchable_tokens)
        self._set(lib.TG_TOKENS, select(ranges, negated=item.negated, never=never, last=vocab.size - 1))

    def _unmatchable_tokens(self) -> Ranges:
        empty = (token for token, piece in enumerate(self._vocab.pieces) if not piece)
        tokens = tuple((token, token) for token in chain(empty, self._vocab.end_tokens))
        return select(tokens, negated=False, never=(), last=self._vocab.size - 1)

    def _set(self, operation: int, ranges: Ranges) -> None:
        self.code.extend((operation, len(ranges), *chain.from_iterable(ranges)))
