import gguf
import numpy as np
import pytest

from tokenloom_native import NativeError, Quantizer


@pytest.fixture
def target(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "model.gguf"


@pytest.mark.parametrize("architecture", ["llama", "mamba"])
def test_the_plan_is_what_gets_written(tiny_model, target, architecture):
    quantizer = Quantizer(
        tiny_model(architecture), "Q4_K_M", n_threads=1, metadata={"n": 3, "text": "é" * 99}
    )
    seen = []
    quantizer.write(target, seen.append)
    file = gguf.GGUFReader(target)
    planned = [(each.name, each.type, each.size) for each in quantizer.plan()]
    assert planned == [(each.name, each.tensor_type.name, each.n_bytes) for each in file.tensors]
    assert seen == [each.name for each in file.tensors]
    assert (file.fields["n"].contents(), file.fields["text"].contents()) == (3, "é" * 63)


def test_an_abort_is_an_error(tiny_model, target):
    # Rows of 64 do not hold a block of 256, and llama.cpp finds out by an assertion.
    quantizer = Quantizer(tiny_model("llama"), "Q8_0", token_embedding_type="IQ2_XXS")
    with pytest.raises(NativeError, match=r"token_embd\.weight cannot be IQ2_XXS: its 64 columns"):
        quantizer.plan()
    with pytest.raises(NativeError, match=r"ended at or after token_embd\.weight by a signal.*GGML_ASSERT"):
        quantizer.write(target, print)


def test_a_matrix_of_the_wrong_size_is_an_error(tiny_model, target):
    importance = {"blk.0.attn_q.weight": np.ones(5, np.float32).tobytes()}
    with pytest.raises(NativeError, match="size 5 is different from tensor size 64"):
        Quantizer(tiny_model("llama"), "Q4_0", importance=importance).write(target, print)


def test_a_source_that_is_no_model(tiny_model):
    with pytest.raises(NativeError, match="unknown architecture 'nosuch'"):
        Quantizer(tiny_model("nosuch"), "Q8_0").plan()
    with pytest.raises(NativeError, match="it is no model"):
        Quantizer(tiny_model(""), "Q8_0").plan()
    whole = (path := tiny_model("llama")).read_bytes()
    for data, cause in [(whole[:-999], "truncated"), (whole[:999], "truncated"), (b"text", "not a GGUF")]:
        path.write_bytes(data)
        with pytest.raises(NativeError, match=cause):
            Quantizer(path, "Q8_0").plan()
