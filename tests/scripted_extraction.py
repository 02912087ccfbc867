"""A scripted model for extraction, which gives the answers that a test tells it to."""

import json

import numpy as np

from tokenloom.testing import scripted_model, toy_vocab

VOCAB = toy_vocab()
TEMPLATE = "{% for m in messages %}{{ m.content }}\x01{% endfor %}"


def model_of(script, **backend):
    backend = {"n_ctx": 8192, "metadata": {"tokenizer.chat_template": TEMPLATE}, **backend}
    return scripted_model(VOCAB, script, **backend)


def answering(*answers, **backend):
    """Each answer is a dict, or a dict and its weight, or a function from the text to a dict."""

    def script(tokens):
        *_, question, written = b"".join([VOCAB.pieces[token] for token in tokens]).split(b"\x01")
        chances = np.full(VOCAB.size, 1e-12)
        for answer in answers:
            values, weight = answer if isinstance(answer, tuple) else (answer, 1)
            values = values(question.decode().rpartition("Text:\n")[2]) if callable(values) else values
            for text in map(str.encode, alone(values)):
                if text.startswith(written) and text != written:
                    chances[VOCAB.tokenize(text[len(written) :][:20])[0]] += weight
        if chances.max() < 1e-9 and written.endswith(b" "):
            chances[ord("n")] = 1
            chances[VOCAB.tokenize("null")[0]] = 1
        return np.log(chances).astype(np.float32)

    def script_or_noise(tokens):
        return script(tokens) if tokens.count(1) > 1 else np.zeros(VOCAB.size, np.float32)

    return model_of(script_or_noise, **backend)


def alone(values):
    """The answer for each field by itself."""
    for name, value in values.items():
        for text in alone(value) if isinstance(value, dict) else [json.dumps(value, ensure_ascii=False)]:
            yield f'{{"{name.replace("_", " ")}": {text}}}'


def quoted(found, text):
    return {pointer: text[start:end] for pointer, (start, end) in found.spans.items()}
