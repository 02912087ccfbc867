import threading
from typing import Any

from llguidance import LLTokenizer

import tokenloom

_raised = threading.local()


class _Adapter:
    """A vocabulary in the shape that `LLTokenizer` reads."""

    is_tokenizer_wrapper = True
    bos_token_id = None

    def __init__(self, vocab: tokenloom.Vocab) -> None:
        self._vocab = vocab
        self.tokens = list(vocab.pieces)
        self.eos_token_id = min(vocab.end_tokens)
        self.special_token_ids = sorted(vocab.control_tokens)

    def __call__(self, text: str) -> list[int]:
        try:
            return self._vocab.tokenize(text)
        except tokenloom.OptionError:
            # Some vocabularies lack some bytes. Forcing then stops before the first of those.
            return self._vocab.longest_matches(text.encode())
        except BaseException as error:
            # llguidance would turn this into a permanent matcher error, and lose a Ctrl-C.
            _raised.error = error
            return []


def tokenizer_for(vocab: tokenloom.Vocab) -> LLTokenizer:
    def build() -> LLTokenizer:
        if not vocab.end_tokens:
            raise tokenloom.GrammarError("llguidance needs a vocabulary with an end token")
        adapter: Any = _Adapter(vocab)
        return LLTokenizer(adapter, eos_token=sorted(vocab.end_tokens))

    return vocab.memo(LLTokenizer, build)


def raise_what_the_tokenizer_caught() -> None:
    if error := vars(_raised).pop("error", None):
        raise error
