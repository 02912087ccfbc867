"""Whether a grammar can start with any text that a pattern matches."""

import re

import tokenloom

from .scanner import decode, search
from .triggers import expression

_MAX_PREFIXES = 300


def may_start_with(grammar: tokenloom.Grammar, pattern: re.Pattern[str]) -> bool:
    """Walks the texts that both allow. False is certain; a walk that grows too large gives True."""
    vocab, compiled = grammar.vocab, expression(pattern)
    steps = [token for byte in range(256) for token in vocab.prefixes_of(bytes([byte]))]
    controls = vocab.control_tokens - vocab.end_tokens
    prefixes = [(b"", grammar.matcher())]
    for _ in range(_MAX_PREFIXES):
        if not prefixes:
            return False
        data, matcher = prefixes.pop()
        mask = matcher.mask()
        for token in (*(token for token in controls if tokenloom.allows(mask, token)), *steps[::-1]):
            longer = data + vocab.pieces[token]
            text = decode(longer)[0]
            # What comes before the trigger is free, so an anchor may be met by any of these.
            tries = [search(compiled, lead + text, len(lead), anchored=True) for lead in ("", "a", " ")]
            if any(tries) and matcher.validate([token]):
                if any(match and not match.partial for match in tries):
                    return True
                if (branch := matcher.copy()).consume(token):
                    prefixes.append((longer, branch))
        if len(prefixes) > _MAX_PREFIXES:
            break
    return True
