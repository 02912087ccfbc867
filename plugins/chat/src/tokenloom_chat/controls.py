"""Control tokens by name, and prompts in which only the template can write one."""

import re
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

import tokenloom

_MARKER = re.compile(r"<[^<>\s\"'=]{1,60}>|\[/?[A-Z_]{2,60}\]")


class Controls:
    def __init__(self, tokens: Mapping[str, int]) -> None:
        self.tokens = tokens
        self.finder = _finder(tokens)
        self.longest = max(map(len, tokens), default=0)
        self.beginnings = {name[:length] for name in tokens for length in range(1, len(name))}

    def split(self, text: str) -> list[str | int]:
        parts = enumerate(self.finder.split(text))
        return [self.tokens[part] if index % 2 else part for index, part in parts if part]


def controls_of(vocab: tokenloom.Vocab | None) -> Controls:
    if vocab is None:
        return Controls({})

    def build() -> Controls:
        names = {name_of(vocab, token): token for token in sorted(vocab.control_tokens)}
        return Controls({name: token for name, token in names.items() if name})

    return vocab.memo(Controls, build)


def name_of(vocab: tokenloom.Vocab, token: int | None) -> str:
    return "" if token is None else vocab.pieces[token].decode(errors="replace")


def _finder(names: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(names, key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")


class Shield:
    """Marks the names of tokens in what users wrote, so that they are still known after rendering.

    A mark is random letters inside the name: no escaping changes it, and no message can forge it.
    """

    def __init__(self, vocab: tokenloom.Vocab | None, template: str) -> None:
        self._vocab, self._controls = vocab, controls_of(vocab)
        self._control_mark, self._marker_mark = (f"x{secrets.token_hex(8)}" for _ in range(2))
        self._markers = _finder([]) if vocab is None else _marker_tokens(vocab, template)

    def cover(self, data: Any, *, markers: bool = False) -> Any:
        """With `markers`, also the template's markers that are tokens but not control tokens."""
        if isinstance(data, str):
            data = _marked(data, self._controls.finder, self._control_mark)
            return _marked(data, self._markers, self._marker_mark) if markers else data
        if isinstance(data, Mapping):
            return {self.cover(key): self.cover(value, markers=markers) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.cover(item, markers=markers) for item in data]
        return data

    def text(self, rendered: str) -> str:
        return rendered.replace(self._control_mark, "").replace(self._marker_mark, "")

    def tokens(self, rendered: str, is_first: bool = True) -> list[int]:
        vocab = self._vocab
        if vocab is None:
            return []
        tokens: list[int] = []
        trusted: list[str] = []
        for part in self._controls.finder.split(rendered):
            if self._control_mark not in part and self._marker_mark not in part:
                trusted.append(part)
                continue
            tokens += vocab.tokenize("".join(trusted), prompt=True, special=True)
            trusted.clear()
            # The tokenizer finds a marker in any text, unless it gets the marker in two halves.
            first, *rest = part.replace(self._control_mark, "").split(self._marker_mark)
            usual = vocab.tokenize(first, prompt=True)
            # A tokenizer that takes the longest match finds control tokens even in plain text.
            tokens += usual if vocab.control_tokens.isdisjoint(usual) else vocab.tokenize(first)
            tokens += [token for text in rest for token in vocab.tokenize(text)]
        tokens += vocab.tokenize("".join(trusted), prompt=True, special=True)
        if is_first and vocab.add_bos and vocab.bos is not None and tokens[:1] != [vocab.bos]:
            tokens.insert(0, vocab.bos)
        return tokens


def _marked(text: str, names: re.Pattern[str], mark: str) -> str:
    parts, start = [], 0
    while found := names.search(text, start):
        parts.append(text[start : found.start() + 1])
        start = found.start() + 1
    return mark.join([*parts, text[start:]])


def _marker_tokens(vocab: tokenloom.Vocab, template: str) -> re.Pattern[str]:
    names = set(_MARKER.findall(template)) - controls_of(vocab).tokens.keys()
    return _finder(name for name in names if len(vocab.tokenize(name)) == 1)
