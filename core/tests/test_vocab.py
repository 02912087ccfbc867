import random

import pytest

import tokenloom

NAMES = ["llama-spm", "llama-bpe", "qwen2", "gemma-4"]


@pytest.mark.parametrize("name", NAMES)
def test_prompt_tokenization_equals_llama_cpps_vectors(corpus, corpus_vocab, name):
    stem = corpus / "vocab" / f"ggml-vocab-{name}.gguf"
    separator = "\n__ggml_vocab_test__\n"
    texts = stem.with_suffix(".gguf.inp").read_bytes().decode().removesuffix(separator).split(separator)
    expected = [
        list(map(int, line.split())) for line in stem.with_suffix(".gguf.out").read_text().splitlines()
    ]
    assert len(texts) > 40
    assert [corpus_vocab(name).tokenize(text, prompt=True) for text in texts] == expected


@pytest.mark.parametrize("name", NAMES)
def test_tokens_spell_the_exact_bytes(corpus_vocab, name):
    vocab, choices = corpus_vocab(name), random.Random(0)
    texts = [" ", "\n", "Hello", "▁", "🦊", "é", "\0", "<s>", "<|im_end|>", "<|tool_call>", "\r\n", "12"]
    parts = [*map(str.encode, texts), b"\xff", b"\xf0\x9f", b"\xf4\x90\x80\x80"]
    for _ in range(300):
        data = b"".join(choices.choices(parts, k=choices.randint(0, 6)))
        tokens = vocab.tokenize(data)
        assert vocab.detokenize(tokens) == data
        assert vocab.control_tokens.isdisjoint(tokens)


def test_the_leading_space_is_added_only_for_prompts(corpus_vocab):
    vocab = corpus_vocab("llama-spm")
    assert [vocab.pieces[token] for token in vocab.tokenize("Hello world")] == [b"Hello", b" world"]
    assert vocab.tokenize("Hello world", prompt=True) == vocab.tokenize(" Hello world")
    assert vocab.detokenize(vocab.tokenize("a</s>b", special=True)) == b"a</s>b"
    assert vocab.eos in vocab.tokenize("a</s>b", special=True)


def test_a_byte_without_a_token_is_an_error(model):
    with pytest.raises(tokenloom.OptionError, match="no token for the byte 0x04"):
        model.vocab.tokenize("a\x04b")


def test_a_vocabulary_from_pieces():
    vocab = tokenloom.Vocab.from_pieces(["ab", "abc", b"\xff\\"], controls=["<go>"])
    assert vocab.tokenize("abcab<go>", special=True) == [257, 256, 260]
    assert vocab.tokenize("<go>") == list(b"<go>")
    assert (vocab.pieces[258], vocab.end_tokens, len(vocab)) == (b"\xff\\", {259}, 261)
    with pytest.raises(tokenloom.OptionError, match="bad token id 261"):
        vocab.detokenize([261])
