"""A watermark: at each place, a secret half of the vocabulary gets a bonus. Use it as `watermark,default`."""

import numpy as np

import tokenloom


class Watermark(tokenloom.Sampler):
    key: int = tokenloom.option(1, "the secret", local=True, ge=0)
    bonus: float = 2.0

    def favoured(self, previous: int, n_vocab: int) -> np.ndarray:
        return np.random.default_rng([self.key, previous]).random(n_vocab) < 0.5

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage:
        def add_bonus(tokens: np.ndarray, logits: np.ndarray) -> np.ndarray:
            return logits + self.bonus * self.favoured(int(tokens[-1]), len(logits))

        return tokenloom.LogitsProcessor(add_bonus).start(context)


@tokenloom.hookimpl
def tokenloom_samplers():
    return {"watermark": Watermark}
