"""Control tokens that a model writes into its prose, where they mean nothing to a reader."""

import re
from collections import Counter
from collections.abc import Iterable

import tokenloom

from .controls import Controls, controls_of
from .formats import Format

_USUAL_NAME = re.compile(r"<\|\w+\|>")


class Strays:
    """Takes them out of one turn. If `follow` gets the turn's tokens, a name spelled as text stays."""

    def __init__(self, vocab: tokenloom.Vocab | None, source: str, form: Format) -> None:
        self._vocab, self._source = vocab, source
        self._controls = (
            Controls(dict.fromkeys(_USUAL_NAME.findall(source), -1)) if vocab is None else controls_of(vocab)
        )
        # An answer may quote the format's own markers, and has only their tokens to do it with.
        self._quotable = {*(form.reasoning or ()), *self._controls.finder.findall(form.example)}
        self._written = bytearray()
        self._real: set[tuple[str, int]] = set()
        """Each control token's name, and how often that name stood in the output before it."""
        self._seen: Counter[str] = Counter()

    def follow(self, tokens: Iterable[int]) -> None:
        assert self._vocab is not None
        for token in tokens:
            piece = self._vocab.pieces[token]
            if token in self._vocab.control_tokens:
                self._real.add((piece.decode(errors="replace"), self._written.count(piece)))
            self._written += piece

    def split(self, text: str) -> tuple[list[str], str]:
        """The runs of text between stray tokens, and an ending that may yet become one."""
        runs, start = [], 0
        for found in self._controls.finder.finditer(text):
            name = found[0]
            if self._is_stray(name) and (not self._written or (name, self._seen[name]) in self._real):
                runs.append(text[start : found.start()])
                start = found.end()
            self._seen[name] += 1
        last, controls = text[start:], self._controls
        starts = range(max(len(last) - controls.longest, 0), len(last))
        cut = next((index for index in starts if last[index:] in controls.beginnings), len(last))
        return [*runs, last[:cut]], last[cut:]

    def _is_stray(self, name: str) -> bool:
        """Whether it shapes a conversation. Others are the answer's own markup, as for a page or a box."""
        if name in self._quotable:
            return False
        tokens, vocab = self._controls.tokens, self._vocab
        if name in self._source or vocab is None or tokens[name] in (vocab.bos, *vocab.end_tokens):
            return True
        twin = name.replace("start", "end") if "start" in name else name.replace("end", "start")
        is_paired = twin != name and twin in tokens and tokens[twin] not in vocab.end_tokens
        return bool(_USUAL_NAME.fullmatch(name)) and not is_paired
