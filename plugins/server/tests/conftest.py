import socket
import threading
import time

import pytest
import uvicorn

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
            return writes(vocab, *wanted, after=OPENING)([*OPENING.encode(), *written])

        return scripted_model(vocab, script, metadata={"tokenizer.chat_template": template}, **backend)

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
