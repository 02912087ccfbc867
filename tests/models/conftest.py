"""Models that were trained for tools and for reasoning, from their `hf:` names. See `make test-models`."""

import pytest

import tokenloom

NAMES = {"granite": "hf:ibm-granite/granite-4.0-350m", "smollm3": "hf:HuggingFaceTB/SmolLM3-3B:Q4_K_M"}


@pytest.fixture(scope="session")
def names():
    return NAMES


@pytest.fixture(scope="module")
def granite():
    with tokenloom.load(NAMES["granite"]) as model:
        yield model


@pytest.fixture(scope="module")
def smollm3():
    with tokenloom.load(NAMES["smollm3"]) as model:
        yield model


@pytest.fixture(scope="session")
def user():
    return lambda text: [{"role": "user", "content": text}]


@pytest.fixture(scope="session")
def shows_no_markup():
    def check(model, text):
        names = [model.vocab.pieces[token].decode() for token in model.vocab.control_tokens]
        return not any(name in text for name in [*filter(None, names), "<think>", "</think>", "<tool_call>"])

    return check
