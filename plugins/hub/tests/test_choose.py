"""Which of a repository's files a name means."""

import pytest

import tokenloom
from tokenloom_hub.choose import candidates, choose, choose_projector, gguf_models

FILES = [
    "README.md",
    "m-Q4_K_M.gguf",
    "m-Q4_K_S.gguf",
    "m.IQ4_XS.gguf",
    "m-BF16.gguf",
    "m-F16.gguf",
    "mmproj-F16.gguf",
    "imatrix_data.gguf",
    "m-Q5_K_M-imatrix.gguf",
    "Q8_0/m-Q8_0-00002-of-00002.gguf",
    "Q8_0/m-Q8_0-00001-of-00002.gguf",
]


@pytest.mark.parametrize(
    ("quant", "chosen"),
    [
        (None, ["m-Q4_K_M.gguf"]),
        ("q4_k_s", ["m-Q4_K_S.gguf"]),
        ("IQ4_XS", ["m.IQ4_XS.gguf"]),
        ("F16", ["m-F16.gguf"]),
        ("Unquantized", ["m-BF16.gguf"]),
        ("Q5_K_M", ["m-Q5_K_M-imatrix.gguf"]),
        ("Q4_K", None),
        ("imatrix_data", None),
        ("m-BF16.gguf", ["m-BF16.gguf"]),
        ("Q8_0", ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]),
    ],
)
def test_choosing_a_quantization(quant, chosen):
    assert choose(gguf_models(FILES), quant) == chosen


def test_a_quantization_that_fits_several():
    with pytest.raises(tokenloom.ModelError, match="fits several"):
        choose(gguf_models(FILES), "m")


@pytest.mark.parametrize("head", ["eagle3-m", "mtp-m", "dflash-m", "dspark-m", "m-EAGLE3", "m-mtp", "MTP/m"])
def test_a_draft_head_is_taken_only_by_its_name_or_from_a_repository_of_heads(head):
    def chosen(files, quant=None):
        return choose(candidates(gguf_models(files), quant, heads_will_do=True), quant)

    file = f"{head}-Q8_0.gguf"
    assert chosen([file, "m-MXFP4.gguf"]) == ["m-MXFP4.gguf"]
    assert chosen([file, "m-MXFP4.gguf"], "Q8_0") is None
    assert chosen([file, "m-MTP-Q8_0.gguf"], "Q8_0") == ["m-MTP-Q8_0.gguf"]
    assert chosen([file, "m-MXFP4.gguf"], file) == chosen([file]) == [file]


@pytest.mark.parametrize(
    "pairs",
    [
        {"2b/m-Q4_K_M.gguf": "2b/mmproj-f16.gguf", "7b/m-Q4_K_M.gguf": "7b/mmproj-bf16.gguf"},
        {"m-1.7B-Q8_0.gguf": "mmproj-m-1.7B-Q8_0.gguf", "m-7B-Q8_0.gguf": "mmproj-m-7B-f16.gguf"},
        {"m_Q8_0.gguf": "mmproj_m_f32.gguf", "m_chat_Q8_0.gguf": "m_chat.mmproj-f16.gguf"},
        {"a/Q8_0/m.gguf": "a/mmproj.gguf", "b/Q8_0/m.gguf": "b/mmproj.gguf", "c/m.gguf": "mmproj.gguf"},
        {"UD-Q4_K_XL/m-UD-Q4_K_XL.gguf": "F16/mmproj-F16.gguf", "F16/m-F16.gguf": "F16/mmproj-F16.gguf"},
        {"m-7b-Q8_0.gguf": "clip/mmproj-siglip-400m-f16.gguf"},
    ],
)
def test_each_model_gets_its_own_projector(pairs):
    files = [*pairs, *pairs.values()]
    assert {model: choose_projector(files, model) for model in pairs} == pairs


@pytest.mark.parametrize(
    "files",
    [
        ["base/m.gguf", "chat/mmproj-f16.gguf"],
        ["m-7b.gguf", "mmproj-m-2b.gguf"],
        ["m.gguf", "m-chat.gguf", "mmproj-m-chat.gguf"],
    ],
)
def test_another_models_projector_is_never_taken(files):
    with pytest.raises(tokenloom.ModelError, match=f"one of: {files[-1]}"):
        choose_projector(files, files[0])
    assert choose_projector(files, files[-1]) == files[-1]
