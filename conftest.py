import os
import signal
from pathlib import Path

import pytest

import tokenloom

SMALL_MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and the tests that press it would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("TOKENLOOM_CORPUS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("TOKENLOOM_CORPUS does not name the folder of public test data")
    return Path(folder)


@pytest.fixture(scope="session")
def corpus_vocab(corpus):
    """Loads `llama-spm`, `llama-bpe`, `qwen2` or `gemma-4`, once."""
    loaded = {}

    def load(name):
        if name not in loaded:
            loaded[name] = tokenloom.load_vocab(corpus / "vocab" / f"ggml-vocab-{name}.gguf")
        return loaded[name]

    return load


@pytest.fixture(scope="session")
def model_file():
    return tokenloom.model_path(SMALL_MODEL)


@pytest.fixture(scope="session")
def model(model_file):
    """SmolLM2-135M. One thread stays quick on a busy machine, where two would wait on each other."""
    with tokenloom.load(model_file, n_ctx=1024, n_threads=1) as loaded:
        yield loaded


@pytest.fixture
def tiny_model(tmp_path):
    """Writes a GGUF with random weights: `tiny_model(architecture, metadata)` gives its path."""
    from tiny_models import write_tiny_model

    return lambda architecture, *more: write_tiny_model(
        tmp_path / f"{architecture}.gguf", architecture, *more
    )
