import re
from functools import partial
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

import tokenloom

_option = partial(tokenloom.option, serves="grammar")


def _one_as_many(value: object) -> object:
    return (value,) if isinstance(value, str | int | re.Pattern) else value


class LazyOptions(tokenloom.RequestOptions):
    # After the groups that may set a grammar.
    order: ClassVar[int] = 50

    grammar_triggers: Annotated[tuple[Any, ...], BeforeValidator(_one_as_many)] | None = _option(
        None,
        "a word at which the grammar takes over from free text; in Python also a token id or a re.Pattern",
        flags=["--grammar-trigger"],
    )
    grammar_trigger_patterns: tokenloom.Texts | None = _option(
        None, "a trigger as a regular expression in Python's syntax", flags=["--grammar-trigger-pattern"]
    )
    grammar_trigger_tokens: Annotated[tuple[int, ...], BeforeValidator(_one_as_many)] | None = _option(
        None, "a trigger as a token id", flags=["--grammar-trigger-token"]
    )
    grammar_after_trigger: bool = _option(False, "the grammar describes what follows the trigger")
    grammar_repeat: bool = _option(
        False, "free the text again each time the grammar completes; the value is a list"
    )

    def configure(self, plan: tokenloom.Plan) -> None:
        patterns, tokens = self.grammar_trigger_patterns or (), self.grammar_trigger_tokens or ()
        if not (self.grammar_triggers or patterns or tokens):
            for name in ("grammar_after_trigger", "grammar_repeat"):
                if getattr(self, name):
                    raise tokenloom.OptionError(f"{name} needs a grammar trigger")
            return
        if plan.grammar is None:
            raise tokenloom.OptionError("a grammar trigger needs a grammar")

        from .grammar import lazy_grammar
        from .triggers import MAX_PATTERNS, pattern_from

        if len(patterns) > MAX_PATTERNS:
            raise tokenloom.OptionError(f"a lazy grammar takes at most {MAX_PATTERNS} patterns")
        asleep = partial(
            lazy_grammar,
            triggers=[*(self.grammar_triggers or ()), *map(pattern_from, patterns), *tokens],
            repeat=self.grammar_repeat,
            after_trigger=self.grammar_after_trigger,
        )
        plan.wrappers.append(tokenloom.Wrapper(tokenloom.Phase.TRIGGER, asleep))
