"""M-RoPE and non-causal pictures, on tiny models with random weights, beside xllamacpp's llama-server."""

import base64
import io

import numpy as np
import pytest
import xllamacpp
from PIL import Image
from tiny_seers import KINDS, convert

import tokenloom
from tokenloom.testing.conformance import Oracle

TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n"
)
LENGTH = 12
ROUNDING = 0.03
"""The engines' kernels differ by less, so a tie as near as this may go either way."""
GREEDY = {"temperature": 0, "max_tokens": LENGTH, "ignore_eos": True}


def picture(seed, width, height):
    blocks = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    Image.fromarray(blocks).resize((width, height)).save(file := io.BytesIO(), "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def user(*parts):
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"role": "user", "content": content}


# Qwen needs no resizing for these, where the peer's libmtmd pads a picture and ours stretches it.
WIDE, TALL = picture(0, 448, 224), picture(1, 224, 448)
CONVERSATIONS = {
    "one picture": [user(WIDE, "What is this?")],
    "two pictures": [user(WIDE, TALL, "Compare them.")],
    "text between": [user("First", TALL, "and then", WIDE, "Which is red?")],
    "a second turn": [
        user(WIDE, "What is this?"),
        {"role": "assistant", "content": "A fox."},
        user(TALL, "And?"),
    ],
}


@pytest.fixture(scope="module", params=KINDS)
def files(request, tmp_path_factory):
    return convert(request.param, tmp_path_factory.mktemp("seers"))


@pytest.fixture(scope="module")
def load(files):
    return lambda **options: tokenloom.load(
        files[0], mmproj=files[1], **{"n_ctx": 1024, "n_threads": 1, **options}
    )


@pytest.fixture(scope="module")
def model(load):
    with load() as loaded:
        yield loaded


def ask(model, messages, **options):
    return model.chat(messages, chat_template=TEMPLATE, **{**GREEDY, **options}).result


def test_the_same_greedy_tokens_as_llama_server(files, model):
    params = xllamacpp.CommonParams()
    params.model.path, params.mmproj.path = map(str, files)
    params.n_ctx, params.verbosity, params.chat_template, params.cpuparams.n_threads = 1024, 0, TEMPLATE, 1
    peer, answers, compared = xllamacpp.Server(params), set(), 0
    for name, messages in CONVERSATIONS.items():
        reply = peer.handle_chat_completions(
            {"messages": messages, "logprobs": True, "top_logprobs": 1, **GREEDY}
        )
        ours, theirs = ask(model, messages, logprobs=2), reply["choices"][0]["logprobs"]["content"]
        assert ours.stats.prompt_tokens == reply["usage"]["prompt_tokens"], name
        for event, their in zip(ours.events, theirs, strict=True):
            assert event.logprob == pytest.approx(their["logprob"], abs=ROUNDING), name
            if event.top[0].logprob - event.top[1].logprob < ROUNDING and event.token != their["id"]:
                break
            assert event.token == their["id"], name
            compared += 1
        answers.add(tuple(ours.tokens))
    assert len(answers) == len(CONVERSATIONS) and compared >= 3 * LENGTH


def test_wrong_drafts_change_no_token_and_compute_no_picture_again(model, monkeypatch):
    messages = CONVERSATIONS["text between"]
    plain, fed, run_batch = ask(model, messages, drafter="none"), [], model.backend.run_batch
    model.clear_cache()
    monkeypatch.setattr(
        model.backend, "run_batch", lambda batch: fed.extend(batch.entries) or run_batch(batch)
    )
    drafted = ask(model, messages, drafter=Oracle(tokens=plain.tokens, wrong_every=3))
    assert drafted.tokens == plain.tokens and 0 < drafted.stats.accepted < drafted.stats.drafted
    cells = [entry for entry in fed if not isinstance(entry, int)]
    assert len(cells) == len(set(cells)) > 0


def test_a_rewind_gives_what_a_ban_gives(model):
    class TakeBack(tokenloom.Sampler):
        def start(self, context):
            return self.model_copy(update={"history": context.history})

        def accept(self, token):
            return tokenloom.Rewind(1) if self.history == plain[:4] else None

    messages = CONVERSATIONS["two pictures"]
    plain = ask(model, messages).tokens
    rewound = ask(model, messages, samplers=[TakeBack(), "greedy"]).tokens
    assert rewound[:3] == plain[:3] and rewound[3] != plain[3]
    prompt = model.chat_prompt(messages, chat_template=TEMPLATE)
    model.clear_cache()
    assert model.generate([*prompt, *rewound[:4]], **GREEDY).tokens[:8] == rewound[4:]


def test_a_fork_gives_the_logprob_of_a_fresh_run(model):
    messages = CONVERSATIONS["one picture"]
    best = ask(model, messages, search="beam:3", temperature=None, logprobs=0)
    prompt = model.chat_prompt(messages, chat_template=TEMPLATE)
    model.clear_cache()
    scored = model.generate([*prompt, *best.tokens], max_tokens=0, prompt_logprobs=0).prompt_logprobs
    assert [each.logprob for each in best.events] == pytest.approx(
        [e.logprob for e in scored[-LENGTH:]], abs=0.05
    )


def test_a_prefix_with_a_picture_is_reused_also_from_a_saved_state(load):
    first, second = ([user("Look. " * 20, WIDE, "Look. " * 16, question)] for question in ("What?", "Where?"))
    with load() as fresh:
        expected = ask(fresh, second)
    with load(n_parallel=1) as model:
        ask(model, first)
        reused = ask(model, second)
        ask(model, [user("Something else, " * 20)])
        restored = ask(model, second)
    for result in (reused, restored):
        assert result.tokens == expected.tokens
        # A hybrid model goes back to its checkpoint, 64 tokens before the end. The picture lies before that.
        assert result.stats.cached_tokens >= expected.stats.prompt_tokens - 66


def test_pictures_share_passes_with_other_requests(load):
    conversations = [*CONVERSATIONS.values(), [user("No picture.")]]
    with load(n_batch=24) as model:
        alone = [ask(model, each).tokens for each in conversations]
        model.clear_cache()
        together = model.chat_many(conversations, chat_template=TEMPLATE, **GREEDY)
        assert [reply.result.tokens for reply in together] == alone


def test_a_photo_takes_at_most_a_quarter_of_the_context(model):
    assert ask(model, [user(picture(2, 2000, 1500))], max_tokens=1).stats.prompt_tokens < 256 + 16
