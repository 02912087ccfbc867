"""Writes a parsed grammar as the stream of words that csrc/api.h describes."""

from array import array
from collections import defaultdict
from itertools import chain

import tokenloom

from ._ffi import lib
from .analysis import token_ranges
from .ranges import select, utf8_forms
from .syntax import Characters, Item, Literal, Ranges, Reference, Repeat, Syntax, Tokens

MAX_WORDS = 20_000_000
_UNBOUNDED = 2**32 - 1
_MOST_UNFACTORED = 32

# The bytes that an alternative starts with, and its other items.
_Alternative = tuple[bytes, list[Item]]


class Encoding:
    def __init__(self, syntax: Syntax, vocab: tokenloom.Vocab) -> None:
        self.code = array("I")
        self.rule_numbers = {name: n for n, name in enumerate(dict.fromkeys([syntax.root, *syntax.rules]))}
        self.n_rules = len(self.rule_numbers)
        self.named_tokens: set[tuple[int, int]] = set()
        self._syntax, self._vocab = syntax, vocab
        self._wide_classes: dict[Characters, int] = {}
        for name, rule in syntax.rules.items():
            if len(rule.alternatives) > _MOST_UNFACTORED:
                self._factored_rule(self.rule_numbers[name], list(map(_split, rule.alternatives)))
            else:
                for items in rule.alternatives:
                    self._alternative(self.rule_numbers[name], items)
        for characters, number in self._wide_classes.items():
            self._wide_class(characters, number)

    def _factored_rule(self, first_number: int, every: list[_Alternative]) -> None:
        """Makes a long list of words a tree of rules, so that few alternatives are open at a time."""
        pending = [(first_number, every)]
        while pending:
            number, alternatives = pending.pop()
            by_first_byte = defaultdict(list)
            for alternative in alternatives:
                by_first_byte[alternative[0][:1]].append(alternative)
            for first_byte, group in by_first_byte.items():
                if first_byte and len(group) > 1 and len(alternatives) > _MOST_UNFACTORED:
                    starts, rest = sorted(data for data, _ in group), self._new_rule()
                    shared = starts[0][: tokenloom.kit.common_prefix(starts[0], starts[-1])]
                    self.code.extend((*shared, lib.TG_CALL, rest, 1, 1, lib.TG_END, number))
                    pending.append((rest, [(data[len(shared) :], items) for data, items in group]))
                    continue
                for data, items in group:
                    self.code.extend(data)
                    self._alternative(number, items)

    def _alternative(self, number: int, items: list[Item]) -> None:
        code, numbers = self.code, self.rule_numbers
        for item in items:
            if isinstance(item, Literal):
                code.extend(item.text.encode())
            elif isinstance(item, Reference):
                code.extend((lib.TG_CALL, numbers[item.rule], 1, 1))
            elif isinstance(item, Repeat):
                most = _UNBOUNDED if item.most is None else min(item.most, _UNBOUNDED)
                code.extend((lib.TG_CALL, numbers[item.rule], min(item.least, lib.TG_LARGEST_BOUND), most))
            elif isinstance(item, Characters):
                self._characters(item)
            else:
                self._tokens(item)
        code.extend((lib.TG_END, number))

    def _characters(self, characters: Characters) -> None:
        if not characters.negated and max(high for _, high in characters.ranges) < 0x80:
            self._set(lib.TG_BYTES, characters.ranges)
            return
        if characters not in self._wide_classes:
            self._wide_classes[characters] = self._new_rule()
        self.code.extend((lib.TG_CALL, self._wide_classes[characters], 1, 1))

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
        if len(self.code) > MAX_WORDS:
            raise self._syntax.error(f"the grammar compiles to over the limit of {MAX_WORDS:,} words", 0)

    def _new_rule(self) -> int:
        self.n_rules += 1
        return self.n_rules - 1


def _split(items: list[Item]) -> _Alternative:
    if items and isinstance(items[0], Literal):
        return items[0].text.encode(), items[1:]
    return b"", items
