from __future__ import annotations

from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, PlainValidator

import tokenloom

from .budget import Budget
from .control import NAME, ReasoningControl
from .detours import detours_for
from .gate import Gate
from .markers import MAX_GAP, NEWLINES, Markers, Opens, Place
from .matcher import ReasoningMatcher
from .router import ReasoningRouter

MAX_MARKER_BYTES = 256
MAX_MESSAGE_LENGTH = 2**16
_MOST_RESERVED = 512


def _text_or_ids(value: object) -> str | tuple[int, ...]:
    if isinstance(value, list | tuple) and all(type(item) is int for item in value):
        value = tuple(value)
    elif not isinstance(value, str):
        raise ValueError("expected text or a list of token ids")
    if len(value) > MAX_MESSAGE_LENGTH:
        raise ValueError(f"longer than the limit of {MAX_MESSAGE_LENGTH}")
    return value


def _not_empty(value: str | tuple[int, ...]) -> str | tuple[int, ...]:
    if not value:
        raise ValueError("a marker cannot be empty")
    return value


def _count_or_unlimited(value: int) -> int:
    if value < -1:
        raise ValueError("expected a number of tokens, or -1 for unlimited")
    return value


def _off_or_several(value: int) -> int:
    if value < 0 or value == 1:
        raise ValueError("expected 2 or more, or 0 for off")
    return value


def _must_start_with(matcher: tokenloom.TrackedMatcher, tokens: list[int]) -> bool:
    if matcher.is_accepting() or matcher.validate(tokens) < len(tokens):
        return False
    pieces, marker = matcher.vocab.pieces, matcher.vocab.detokenize(tokens)
    reached = {0: matcher}
    for done in range(len(marker)):
        if (trial := reached.get(done)) is None:
            continue
        for token in tokenloom.tokens_in(trial.mask()):
            piece, rest = pieces[token], marker[done:]
            if not (rest.startswith(piece) or piece.startswith(rest)):
                return False
            if done + len(piece) not in reached:
                reached[done + len(piece)] = after = trial.copy()
                after.consume(token)
    return True


_Tokens = Annotated[str | tuple[int, ...], PlainValidator(_text_or_ids)]
_Marker = Annotated[_Tokens, AfterValidator(_not_empty)]
_Limit = Annotated[int, AfterValidator(_count_or_unlimited)]


class ReasoningBudget(tokenloom.Sampler):
    """Keeps thoughts out of the text and away from the grammar, and ends them at a budget.

    Markers, the message and the forced end are each text or a list of token ids. A marker is recognised
    however the model tokenizes it, and no sampler can ban the message or the forced end.
    """

    layer: ClassVar[int] = tokenloom.Phase.THOUGHTS

    budget: _Limit = tokenloom.option(-1, "tokens for each block; 0 closes it at once, and -1 is unlimited")
    start_marker: _Marker = tokenloom.option("<think>", "opens a block, with a fresh budget")
    end_marker: _Marker = tokenloom.option("</think>", "closes a block")
    message: _Tokens = tokenloom.option(
        "", "added to thoughts that are cut short; never read as control tokens"
    )
    forced: _Tokens = tokenloom.option(
        "", "closes a block after the message; the end marker is added if missing"
    )
    total: _Limit = tokenloom.option(-1, "tokens for all blocks together; -1 is unlimited")
    grace: int = tokenloom.option(
        0,
        "tokens past the budget or total to finish a sentence or line; "
        "in their last half, at most 4, the end of a word will do",
        ge=0,
    )
    max_repeats: Annotated[int, AfterValidator(_off_or_several)] = tokenloom.option(
        0, "end thoughts that repeat a passage of 8 to 2,048 bytes this often in a row; 0 is off"
    )
    reserve: int | None = tokenloom.option(
        None,
        "tokens of max_tokens, or of the free context, kept for the answer; "
        "0 is off (a quarter, at most 512)",
        ge=0,
    )
    prefilled: bool | None = tokenloom.option(
        None,
        "whether the prompt ends inside a block (it does if neither an end marker nor a control token "
        "follows its last start marker)",
    )
    opens: Opens = tokenloom.option(
        "anywhere",
        "where a block may open: anywhere, first (before the answer) or never, "
        "which closes at once a block that opens anyway",
    )
    end_on_new_line: bool = tokenloom.option(
        False,
        "end cut thoughts with a line break, unless forced is given; "
        "without one, SmolLM3 often starts a new turn in place of its answer",
    )

    def start(self, context: tokenloom.SequenceContext) -> Any:
        control = context.controls[NAME]
        if not control._constrained:
            return None
        return Gate(control, detours_for(context.vocab, self._markers(context.vocab)))

    def wrap(
        self, matcher: tokenloom.TrackedMatcher, context: tokenloom.SequenceContext
    ) -> tokenloom.Matcher:
        vocab, markers = context.vocab, self._markers(context.vocab)
        closing = self._closing(vocab, markers)
        if _must_start_with(matcher, vocab.tokenize(markers.start, special=True)):
            raise tokenloom.OptionError(
                "the grammar opens with the start marker, but must describe the answer alone", option=NAME
            )
        reserve = min(context.max_tokens // 4, _MOST_RESERVED) if self.reserve is None else self.reserve
        budget = Budget(
            vocab,
            markers.end,
            closing,
            per_block=0 if self.opens == "never" else self.budget,
            total=self.total,
            grace=self.grace,
            max_repeats=self.max_repeats,
            deadline=context.max_tokens - reserve - len(closing) if reserve else None,
        )
        control = context.controls.setdefault(NAME, ReasoningControl(context.notes))
        detours = detours_for(vocab, markers)
        control._constrained = not isinstance(matcher.inner, tokenloom.kit.FreeMatcher)
        place = self._first_place(context, markers)
        return ReasoningMatcher(matcher, detours, budget, control, place, self.opens)

    def route(self, context: tokenloom.SequenceContext) -> tokenloom.Router:
        usual, control = self._markers(context.vocab), context.controls[NAME]
        # A grammar has not seen those line breaks, so its text cannot have them.
        markers = Markers(usual.start, usual.end, keeps_breaks=not control._constrained)
        return ReasoningRouter(markers, self._first_place(context, markers), control)

    def imposes(self, token: int, context: tokenloom.SequenceContext) -> bool:
        return token in context.controls[NAME]._meter.closing[:1]

    def _markers(self, vocab: tokenloom.Vocab) -> Markers:
        start, end = (vocab.detokenize(self._tokens(name, vocab)) for name in ("start_marker", "end_marker"))
        if not all(0 < len(marker) <= MAX_MARKER_BYTES for marker in (start, end)):
            raise tokenloom.OptionError(f"a marker takes 1 to {MAX_MARKER_BYTES} bytes", option=NAME)
        return Markers(start, end)

    def _closing(self, vocab: tokenloom.Vocab, markers: Markers) -> tuple[int, ...]:
        message, forced = self._tokens("message", vocab), self._tokens("forced", vocab)
        if markers.end in vocab.detokenize(message):
            raise tokenloom.OptionError("the message holds the end marker, which is added to it", option=NAME)
        needs_break = self.end_on_new_line and self.budget != 0 and self.opens != "never"
        if needs_break and not forced and not vocab.detokenize(message).endswith(b"\n"):
            forced = vocab.tokenize("\n")
        if markers.end not in vocab.detokenize(forced):
            forced += self._tokens("end_marker", vocab)
        after = vocab.detokenize(forced).partition(markers.end)[2]
        if after.strip(NEWLINES) or len(after) > MAX_GAP:
            raise tokenloom.OptionError(
                f"forced: only {MAX_GAP} line breaks may follow the end marker", option=NAME
            )
        return tuple(forced if self.opens == "never" else message + forced)

    def _tokens(self, field: str, vocab: tokenloom.Vocab) -> list[int]:
        given = getattr(self, field)
        try:
            if isinstance(given, str):
                tokens = vocab.tokenize(given, special=field != "message")
            else:
                tokens = list(map(vocab.check, given))
        except tokenloom.OptionError as error:
            raise tokenloom.OptionError(f"{field}: {error}", option=NAME) from None
        if not vocab.end_tokens.isdisjoint(tokens):
            raise tokenloom.OptionError(f"{field} holds an end token, so no answer could follow", option=NAME)
        return tokens

    def _first_place(self, context: tokenloom.SequenceContext, markers: Markers) -> Place:
        if self.prefilled is not None:
            return Place(thinking=self.prefilled)
        return Place(thinking=markers.left_open(context.prompt, context.vocab))
