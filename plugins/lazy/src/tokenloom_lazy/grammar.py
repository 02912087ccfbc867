import re
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from cachetools import LRUCache, cached

import tokenloom

from .matcher import LazyMatcher, Setup, ends_within
from .reach import may_start_with
from .scanner import Hit, Scanner, decode
from .triggers import Trigger, checked

_CACHED = 16


def lazy_grammar(
    grammar: tokenloom.Grammar,
    triggers: Trigger | Iterable[Trigger],
    *,
    repeat: bool = False,
    after_trigger: bool = False,
) -> tokenloom.Grammar:
    """Free text until a trigger appears, and `grammar` from the trigger's first character.

    With `after_trigger` the grammar starts behind the trigger. With `repeat` the text is free again
    once the grammar completes, and the value is a list.
    """
    if not isinstance(grammar, tokenloom.Grammar):
        raise tokenloom.OptionError(f"expected the result of compile_grammar, got {grammar!r:.80}")
    vocab = grammar.vocab
    return vocab.memo(lazy_grammar, partial(_builder, vocab))(
        grammar, checked(triggers, vocab), repeat, after_trigger
    )


def _builder(vocab: tokenloom.Vocab) -> Callable[..., tokenloom.Grammar]:
    """Keeps scanners and masks from one request to the next."""
    scanner_of = cached(LRUCache(_CACHED), lock=threading.Lock())(partial(Scanner, vocab))

    @cached(LRUCache(_CACHED), key=lambda grammar, *rest: (id(grammar), *rest), lock=threading.Lock())
    def build(
        grammar: tokenloom.Grammar, triggers: tuple[Trigger, ...], repeat: bool, after_trigger: bool
    ) -> tokenloom.Grammar:
        setup = Setup(grammar, scanner_of(triggers), repeat=repeat, after_trigger=after_trigger)
        if not after_trigger:
            _require_starts(setup, triggers)
        reader = _TextReader(setup, triggers)
        parse = reader.value if grammar.parse else None
        return _LazyGrammar(vocab, partial(LazyMatcher, setup), parse, grammar.warnings, reader=reader)

    return build


def _require_starts(setup: Setup, triggers: Iterable[Trigger]) -> None:
    fresh = setup.grammar.matcher()
    for trigger in triggers:
        if isinstance(trigger, re.Pattern):
            name, fits = f"pattern {trigger.pattern!r:.80}", may_start_with(setup.grammar, trigger)
        elif isinstance(trigger, str):
            name, fits = repr(trigger), setup.starts(fresh, trigger.encode())
        else:
            piece = setup.vocab.pieces[trigger]
            name = f"token {trigger} ({piece.decode(errors='replace')!r})"
            fits = setup.starts(fresh, piece, trigger)
        if not fits:
            raise tokenloom.OptionError(
                f"the grammar can never start with the trigger {name}: put the trigger into the "
                "grammar, or set grammar_after_trigger"
            )


class _TextReader:
    """Judges finished text, which has lost its token ids: there a token trigger counts as its word."""

    def __init__(self, setup: Setup, triggers: tuple[Trigger, ...]) -> None:
        self._for_tokens, self._triggers = setup, triggers

    @cached_property
    def _setup(self) -> Setup:
        setup = self._for_tokens
        pieces = setup.vocab.pieces
        words = [decode(pieces[t])[0] or t if isinstance(t, int) else t for t in self._triggers]
        scanner = Scanner(setup.vocab, words)
        return Setup(setup.grammar, scanner, repeat=setup.repeat, after_trigger=setup.after_trigger)

    def accepts(self, text: str | bytes) -> bool:
        for special in (False, True):
            matcher = tokenloom.TrackedMatcher(self._setup.vocab, partial(LazyMatcher, self._setup))
            if matcher.consume_text(text, special=special) and matcher.is_accepting():
                return True
        return False

    def value(self, text: str) -> Any:
        parse = self._setup.grammar.parse
        assert parse is not None
        values = map(parse, self._constrained_parts(text))
        return list(values) if self._setup.repeat else next(values, None)

    def _constrained_parts(self, text: str) -> Iterator[str]:
        setup, offset = self._setup, 0
        while (span := setup.scanner.find(text, offset)) is not None:
            start, end = span
            rest = setup.opening(Hit(text[start:].encode(), len(text[start:end].encode())))
            length = self._length_matched(rest)
            if length is None or not (setup.repeat or length == len(rest)):
                offset = start + 1
                continue
            yield rest[:length].decode()
            offset = max(len(text) - len(rest[length:].decode()), end)

    def _length_matched(self, data: bytes) -> int | None:
        vocab = self._setup.vocab
        for tokens in self._setup.spellings(data):
            matcher = self._setup.grammar.matcher()
            refused = next((token for token in tokens if not matcher.consume(token)), None)
            if ends := ends_within(matcher, b"" if refused is None else vocab.pieces[refused]):
                return len(vocab.detokenize(matcher.tokens)) + ends[0]
        return None


@dataclass(frozen=True, kw_only=True)
class _LazyGrammar(tokenloom.Grammar):
    reader: _TextReader

    def accepts(self, text: str | bytes) -> bool:
        return self.reader.accepts(text)
