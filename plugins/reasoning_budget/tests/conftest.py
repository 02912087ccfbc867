import numpy as np
import pytest

import tokenloom
from tokenloom.testing import scripted_model, writes


@pytest.fixture(scope="session")
def marked_vocab():
    """The markers are control tokens."""
    words = ["la", " la", "odd", "even", "\n\n", "Check", " again", ". "]
    return tokenloom.Vocab.from_pieces(words, controls=["<think>", "</think>", "<|turn|>"])


@pytest.fixture(scope="session")
def plain_vocab():
    """The markers are text, and some tokens reach across their edges."""
    words = [
        "la",
        " la",
        "odd",
        "even",
        "\n\n",
        "<th",
        "ink",
        "think",
        "</",
        ">\n",
        ">\n\n",
        ">odd",
        ">x",
        " <",
    ]
    return tokenloom.Vocab.from_pieces([*words, ".</", "\nodd", "\nx", "><"])


@pytest.fixture(params=["marked", "plain", "qwen2", "llama-spm"])
def vocab(request):
    if request.param in ("marked", "plain"):
        return request.getfixturevalue(f"{request.param}_vocab")
    return request.getfixturevalue("corpus_vocab")(request.param)


@pytest.fixture
def thinker():
    """A model that writes `thoughts`, and the best it can of `answers` once anyone has closed them."""

    def build(vocab, thoughts, *answers, **backend):
        think, answer = writes(vocab, thoughts, after="Q:"), writes(vocab, *answers, after="</think>")

        def script(tokens):
            closed = b"</think>" in vocab.detokenize(tokens)
            return np.asarray((answer if closed else think)(tokens))

        return scripted_model(vocab, script, **backend)

    return build
