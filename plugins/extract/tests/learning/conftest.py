import random

import numpy as np
import pytest
from scripted_extraction import VOCAB, answering

# A token's state says which it is, and whether it is a digit, a capital or a small letter.
_STATES = np.random.RandomState(0).standard_normal((VOCAB.size, 48)) / 2
for _kind, _test in enumerate([bytes.isdigit, bytes.isupper, bytes.islower]):
    _STATES[[_test(piece) for piece in VOCAB.pieces], 8 * _kind : 8 * _kind + 8] += 3


@pytest.fixture
def pupil():
    """Makes a scripted model that has hidden states. With no answers, it finds nothing by itself."""

    def make(*answers, name="pupil", states=_STATES, **backend):
        metadata = {"general.architecture": "toy", "toy.block_count": "4", "general.name": name}
        metadata["tokenizer.chat_template"] = "{% for m in messages %}{{ m.content }}\x01{% endfor %}"
        nothing = {"code": None, "count": None}, 1e-4
        return answering(
            *answers, nothing, metadata=metadata, state=lambda token, _: states[token], **backend
        )

    return make


@pytest.fixture
def orders():
    """Gives so many texts, each with its code and count."""

    def make(count, seed=0):
        dice = random.Random(seed)
        for _ in range(count):
            code, number = "".join(dice.sample("BCDFGHKLMNPRST", 4)), dice.randrange(10, 99)
            text = dice.choice(
                ["send {1} of {0} soon", "we need {0} again, {1} will do", "{1} more {0} please"]
            )
            yield text.format(code, number), {"code": code, "count": number}

    return lambda *given: list(make(*given))
