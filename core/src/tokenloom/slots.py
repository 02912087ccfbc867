from collections.abc import Collection

from .backend import Backend, Logits
from .tokens import common_prefix


class Slots:
    """What each slot of the model's cache holds, and which of it a new prompt can reuse."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.tokens: list[list[int]] = [[] for _ in range(backend.n_slots)]
        self.idle = list(range(backend.n_slots))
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
        if source in self.idle:
            self.idle.remove(source)
            self.cut(source, length)
            return source
        slot = self.idle.pop(0)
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
            self.wipe(slot)
        return bool(filled)
