"""Writes "Wait" where the model would end its thoughts, a few times. The marker must be one token."""

import tokenloom


class ThinkAgain(tokenloom.Sampler):
    times: int = 2

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Watcher:
        return Waiting(context, self.times)


class Waiting:
    def __init__(self, context: tokenloom.SequenceContext, times: int) -> None:
        self.context, self.times = context, times

    def accept(self, token: int) -> tokenloom.Rewind | None:
        memory, blocks = self.context.memory, self.context.notes.get("reasoning_budget", {}).get("blocks")
        was_cut = blocks and blocks[-1]["ended_by"] != "model"
        if self.context.vocab.pieces[token] != b"</think>" or was_cut or memory.get(Waiting, 0) == self.times:
            return None
        # The rewind puts this object back, but leaves the memory alone.
        memory[Waiting] = memory.get(Waiting, 0) + 1
        return tokenloom.Rewind(1, insert="Wait")
