from collections.abc import Collection

from .backend import Backend, Logits
from .prefixes import SavedPrefixes
from .tokens import common_prefix

# Fewer tokens are quicker to compute again than their slot is to copy.
_WORTH_SAVING = 32


class Slots:
    """What each slot of the model's cache holds, and which of it a new prompt can reuse."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.tokens: list[list[int]] = [[] for _ in range(backend.n_slots)]
        self.idle = list(range(backend.n_slots))
        self._saved = SavedPrefixes(backend)
        self._last_prompt: tuple[list[int], Logits] | None = None

    def remember_logits(self, prompt: list[int], logits: Logits) -> None:
        """A long pass rounds differently from a short one, so a prompt that comes again would get
        other logits from feeding only its last token, and a seed would not repeat."""
        self._last_prompt = prompt.copy(), logits.copy()

    def logits_after(self, prompt: list[int]) -> Logits | None:
        return self._last_prompt[1] if self._last_prompt and self._last_prompt[0] == prompt else None

    def best_match(self, tokens: list[int]) -> tuple[int, int]:
        """The slot that shares the longest prefix with `tokens`, idle if it can be, and that length."""
        usable = self.idle if self._backend.trim_obstacle else range(len(self.tokens))
        length, _, slot = max(
            (common_prefix(self.tokens[slot], tokens), slot in self.idle, -slot) for slot in usable
        )
        return -slot, length

    def take(self, tokens: list[int]) -> int:
        """Claims an idle slot, holding as much of the start of `tokens` as is known."""
        source, length = self.best_match(tokens)
        if prefix := self._saved.find(tokens, least=length + _WORTH_SAVING):
            self.clear_idle()
            slot = self.idle.pop(0)
            if self._backend.restore(slot, prefix.state):
                self.tokens[slot] = prefix.tokens.copy()
                self.cut(slot, common_prefix(prefix.tokens, tokens))
            return slot
        if source in self.idle:
            self.idle.remove(source)
            self._save(source, kept=length)
            self.cut(source, length)
            return source
        slot = self.idle.pop(0)
        self._save(slot, kept=common_prefix(self.tokens[slot], tokens))
        self.tokens[slot] = tokens[: self._backend.share(source, slot, length)]
        return slot

    def give_back(self, slot: int) -> None:
        self.idle.append(slot)

    def cut(self, slot: int, length: int) -> int:
        """Keeps at most `length` tokens of a slot, and returns how many that is."""
        held = self.tokens[slot]
        if length < len(held):
            del held[self._backend.truncate(slot, length) :]
        return len(held)

    def wipe(self, slot: int) -> None:
        self.tokens[slot].clear()
        self._backend.truncate(slot, 0)

    def reset(self, taken: Collection[int]) -> None:
        """Empties every slot, even if `tokens` is out of step with the cache, as after a failed pass."""
        self.idle = [slot for slot in range(len(self.tokens)) if slot not in taken]
        for slot in range(len(self.tokens)):
            self.wipe(slot)

    def clear_idle(self) -> bool:
        """Frees the cells of finished sequences. False if there were none."""
        filled = [slot for slot in self.idle if self.tokens[slot]]
        for slot in filled:
            others = (tokens for other, tokens in enumerate(self.tokens) if other != slot)
            self._save(slot, kept=max((common_prefix(self.tokens[slot], t) for t in others), default=0))
            self.wipe(slot)
        return bool(filled)

    def forget(self) -> None:
        """Drops all that finished sequences left."""
        for slot in self.idle:
            self.wipe(slot)
        self._saved.clear()

    def _save(self, slot: int, kept: int) -> None:
        """Called before a slot is dropped, of which `kept` tokens stay known anyway."""
        if len(self.tokens[slot]) - kept >= _WORTH_SAVING:
            self._saved.save(slot, self.tokens[slot])
