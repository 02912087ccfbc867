import re
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from cachetools import LRUCache, cached

import tokenloom

from .matcher import LazyMatcher, Setup
from .reach import may_start_with
from .reader import TextReader
from .scanner import Scanner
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
    once the grammar completes, and the value is a list. A repeating grammar that could either end or go on
    goes on for as long as the model's tokens fit it.

    A trigger is a word, a token id or a `re.Pattern`, in which `^` is the start of the output, or of a line
    with `(?m)`. If a word is a control token's name, the grammar may name that token or quote its text.

    Raises `OptionError` for:

    - An empty word, or an end token.
    - A trigger that the grammar can never start with, unless `after_trigger` is set. For a pattern this check
      is a bounded search, which can miss a case.
    - A pattern that matches empty text, has a look-behind, or opens with a wildcard such as `.*` outside
      `(?m)`. Patterns are found anywhere without one.

    A match that stays open for 16,384 characters, or backtracks for a second, raises `GenerationError` in
    mid-output.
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
        reader = TextReader(setup, triggers)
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


@dataclass(frozen=True, kw_only=True)
class _LazyGrammar(tokenloom.Grammar):
    reader: TextReader

    def accepts(self, text: str | bytes) -> bool:
        return self.reader.accepts(text)
