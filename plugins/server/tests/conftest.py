import json
import socket
import threading
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import openai
import pytest
import uvicorn
from pydantic import FilePath

import tokenloom
from tokenloom.testing import scripted_model, writes
from tokenloom_server import create_app

TEMPLATE = """
{%- if tools %}[tools]{{ tools | tojson }}
{% endif %}
{%- for message in messages %}[{{ message.role }}]
{% if message.reasoning_content %}<think>
{{ message.reasoning_content }}
</think>

{% endif %}{{ message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}{{ eos_token }}
{% endfor %}
{%- if add_generation_prompt %}[assistant]
{% if enable_thinking %}<think>
{% endif %}{% endif %}"""
OPENING = "[assistant]\n"


@pytest.fixture(scope="session")
def server_vocab():
    words = ["Hello", " there", " the", " world", " is", " a", '{"', '":', '",', '"}', "é"]
    return tokenloom.Vocab.from_pieces(["<think>", "</think>", *words])


@pytest.fixture(scope="session")
def scripted(server_vocab):
    """`scripted(*texts)` is a chat model that writes the first of the texts that it still can.

    In place of texts it takes a function from the prompt's last turn to one. A raw prompt must end
    with `[assistant]` and a line end. `pause` is the seconds that each token takes.
    """

    def make(*texts, pause=0, vocab=server_vocab, template=TEMPLATE, **backend):
        def script(tokens):
            time.sleep(pause)
            prompt, _, written = vocab.detokenize(tokens).rpartition(OPENING.encode())
            said = prompt.decode(errors="replace").rpartition("]\n")[2].removesuffix("<eos>\n")
            wanted = [text(said) if callable(text) else text for text in texts]
            # Tokens 0 to 255 are the bytes.
            logits = writes(vocab, *wanted, after=OPENING)([*OPENING.encode(), *written])
            # Where a grammar leaves it only bad choices, it should not stray into thoughts.
            logits[vocab.prefixes_of(b"<think>")] -= 15 * (logits[vocab.prefixes_of(b"<think>")] == 0)
            return logits

        return scripted_model(vocab, script, metadata={"tokenizer.chat_template": template}, **backend)

    return make


@pytest.fixture
def heard(scripted):
    """Like `scripted`, but also gives the list of the prompts that the model gets."""

    def make(*texts):
        model, prompts = scripted(*texts, n_ctx=4096), []

        def noting(run, prompt, **options):
            prompts.append(model.vocab.detokenize(prompt).decode())
            return run(prompt, **options)

        model.agenerate, model.astream = partial(noting, model.agenerate), partial(noting, model.astream)
        return model, prompts

    return make


@pytest.fixture
def serve():
    """`serve(model or models by name, **keywords of create_app)` starts a real server and gives its URL."""
    running = []

    def start(models, **keywords):
        app = create_app(models if isinstance(models, dict) else {"test": models}, **keywords)
        listener = socket.socket(proto=socket.IPPROTO_TCP)
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=2))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        running.append((server, thread))
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    yield start
    for server, _ in running:
        server.should_exit = True
    for _, thread in running:
        thread.join()


@pytest.fixture
def connect(serve):
    """Like `serve`, but gives a client."""
    clients = []

    def start(models, **keywords):
        clients.append(Client(base_url=serve(models, **keywords), timeout=60, trust_env=False, verify=False))
        return clients[-1]

    yield start
    for client in clients:
        client.close()


@pytest.fixture(scope="session")
def until():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    return wait


@pytest.fixture(scope="session")
def plugged():
    """The installed plugins, and one that a third party might write."""

    class Fails(tokenloom.Sampler):
        after: int = 0

        def start(self, context):
            def apply(candidates):
                if len(context.history) >= self.after:
                    raise ZeroDivisionError("boom")

            return SimpleNamespace(apply=apply)

    class WordList(tokenloom.Sampler):
        file: FilePath | None = None
        url: str = tokenloom.option("", "where the list is", local=True)
        weight: float = 1

        def apply(self, candidates):
            pass

    class Shout(tokenloom.RequestOptions):
        shout: bool = tokenloom.option(False, "write capitals")
        shout_log: Path | None = None

        def configure(self, plan):
            if self.shout:
                plan.finishers.append(lambda result: result.model_copy(update={"text": result.text.upper()}))

    class Plugin:
        @tokenloom.hookimpl
        def tokenloom_samplers(self):
            return {"fails": Fails, "word_list": WordList}

        @tokenloom.hookimpl
        def tokenloom_request_options(self):
            return {"shouting": Shout}

    registry = tokenloom.Registry.discover()
    registry.register(Plugin(), "third-party")
    return registry


class Client(httpx.Client):
    @property
    def openai(self):
        return openai.OpenAI(
            base_url=str(self.base_url.join("/v1")), api_key="-", max_retries=0, http_client=self
        )

    def chat(self, text="hi", **fields):
        return self.post(
            "/v1/chat/completions", json={"messages": [{"role": "user", "content": text}], **fields}
        )

    def said(self, text="hi", **fields):
        response = self.chat(text, **fields)
        assert response.status_code == 200, response.text
        return response.json()["choices"][0]["message"]["content"]

    @staticmethod
    def chunks(response):
        assert response.headers["content-type"].startswith("text/event-stream"), response.text
        lines = (line for line in response.iter_lines() if line.startswith("data: {"))
        return (json.loads(line.removeprefix("data: ")) for line in lines)

    @staticmethod
    def refusal(response, status=400):
        assert response.status_code == status, response.text
        error = response.json()["error"]
        assert error.keys() >= {"message", "type", "param", "code"}
        return error
