"""Plugins' options in requests, the server's defaults, and what a request may not reach."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Annotated

import pytest
from fastapi import APIRouter, Body, Request

import tokenloom
from tokenloom_server import create_app, model_for


@pytest.fixture
def client(connect, scripted, plugged):
    return connect(scripted("Hello there", registry=plugged))


def cuts(client, **fields):
    (event, *_) = client.chat(trace=True, **fields).json()["choices"][0]["events"]
    return [(cut["stage"], cut["after"]) for cut in event["trace"] if cut["stage"] != "grammar"]


def test_a_third_party_plugin_is_usable_and_described(client):
    assert client.said(shout=True, samplers="word_list:weight=2,greedy", drafter="none") == "HELLO THERE"
    described = client.get("/plugins").json()
    assert list(described["samplers"]["word_list"]["properties"]) == ["weight"]
    assert list(described["options"]["shouting"]["properties"]) == ["shout"]
    assert "draft_model" not in described["drafters"] and "gbnf:llama:" not in described["engines"]


def test_a_stream_shows_each_token(client):
    *parts, last = client.chunks(
        client.chat(stream=True, trace=True, top_logprobs=2, seed=3, samplers="top_k:2")
    )
    events = [event for part in parts for event in part["choices"][0]["events"]]
    assert [event["piece"] for event in events] == ["Hello", " there"]
    assert tokenloom.Event.model_validate(events[0]).trace[-1].after == len(events[0]["chain_top"]) == 2
    assert (last["complete"], last["seed"], tokenloom.Stats(**last["stats"]).output_tokens) == (True, 3, 2)


def test_a_request_cannot_name_files_templates_or_models(client, tmp_path):
    (file := tmp_path / "secret.json").write_text('{"const": "{{ 1 }} secret"}')
    for fields in [
        {"chat_template": "{{ 1 }}"},
        {"chat_template_file": str(file)},
        {"draft_model": str(file)},
        {"shout_log": str(file)},
        {"drafter": f"draft_model:{file}"},
        {"drafter": f"Draft-Model:m=2:MODEL={file}"},
        {"samplers": f"word_list:{file}"},
        {"samplers": f"word_list:{file}.absent"},
        {"samplers": ["top_k", "word_list:url=x"]},
    ]:
        assert "only the operator" in client.refusal(client.chat(**fields))["message"]
    for reference in (file.as_uri(), str(client.base_url.join("/props"))):
        schema = {"$ref": reference}
        tools = [{"name": "f", "parameters": {"type": "object", "properties": {"a": schema}}}]
        for fields in (
            {"json_schema": schema},
            {"grammar": f'gbnf:json:{{"$ref": "{reference}"}}'},
            {"tools": tools},
        ):
            assert client.refusal(client.chat(**fields))["code"] == "invalid_grammar"


def test_the_operator_may_set_them(connect, scripted, plugged, tmp_path):
    (file := tmp_path / "mine.jinja").write_text("mine {{ messages[0].content }}[assistant]\n{{ '' }}")
    defaults = {"chat_template_file": file, "draft_model": scripted("Hello")}
    client = connect(scripted("Hello", registry=plugged), defaults=defaults)
    assert client.said() == client.said(drafter="none") == "Hello"
    assert client.get("/props").json()["chat_template"].startswith("mine")
    replies = client.get("/plugins"), client.get("/props"), client.post("/completion", json={"prompt": "x"})
    assert all(reply.is_success and "mine.jinja" not in reply.text for reply in replies)


@pytest.mark.parametrize("prefix", ["gbnf:llama:", "\ufeff \n GBNF:Llama:"])
def test_the_engine_without_a_work_limit_needs_the_operators_consent(connect, scripted, prefix):
    body = {"grammar": prefix + 'root ::= "a"'}
    client = connect(scripted(""))
    for response in (client.chat(**body), client.post("/grammar/check", json=body)):
        assert "--allow-llama-grammars" in client.refusal(response)["message"]
    assert connect(scripted(""), allow_llama_grammars=True).said(**body) == "a"


def test_any_engine_can_mark_a_kind_as_unbounded(connect, scripted):
    class Risky(tokenloom.GrammarEngine):
        kinds, unbounded_kinds = ("safe", "wild"), ("wild",)

        def compile(self, source, vocab):
            return tokenloom.compile_grammar('root ::= "ok"', vocab)

    class Plugin:
        @tokenloom.hookimpl
        def tokenloom_grammar_engines(self):
            return {"risky": Risky()}

    registry = tokenloom.Registry.discover()
    registry.register(Plugin(), "risky")
    client = connect(scripted("", registry=registry))
    assert client.said(grammar="risky:safe:") == "ok"
    assert "risky:wild: has no work limit" in client.refusal(client.chat(grammar="risky:wild:"))["message"]


def test_a_request_wins_over_default_options(connect, scripted):
    client = connect(scripted("Hello there"), defaults={"top_k": "7", "max_tokens": 1})
    assert (client.said(), client.said(max_tokens=-1)) == ("Hello", "Hello there")
    assert ("top_k", 7) in cuts(client) and ("top_k", 3) in cuts(client, top_k=3)
    assert cuts(client, samplers=["top_k"]) == [("top_k", 7)]
    assert cuts(client, samplers="top_k:2") == [("top_k", 2)] and cuts(client, samplers="") == []
    assert {"name": "top_k", "options": {"k": 7}} in client.get("/plugins").json()["defaults"]["chain"]


def test_a_request_wins_over_a_default_chain(connect, scripted):
    client = connect(scripted("Hello"), defaults={"samplers": "top_k:5,temperature:0.3"})
    assert cuts(client) == cuts(client, temperature=0.9) == [("top_k", 5), ("temperature", 5)]
    assert cuts(client, top_k=2) == [("top_k", 2), ("temperature", 2)]


def test_a_request_wins_over_default_variables_and_grammar(connect, scripted):
    template = "{{ a }}{{ b }}{{ enable_thinking }}{{ messages[0].content }}"
    variables = '{"a": 1, "b": 2, "enable_thinking": true}'
    client = connect(scripted("", template=template), defaults={"chat_template_kwargs": variables})
    body = {
        "messages": [{"role": "user", "content": "."}],
        "chat_template_kwargs": {"b": 3},
        "enable_thinking": False,
    }
    assert client.post("/apply-template", json=body).json() == {"prompt": "13False."}
    client = connect(scripted(""), defaults={"grammar": 'start ::= "a"', "grammar_root": "start"})
    assert (client.said(), client.said(json_schema={"const": 1})) == ("a", "1")


def test_bad_defaults_are_refused(scripted):
    for defaults, words in [({"temprature": 1}, "did you mean 'temperature'"), ({"seed": "x"}, "seed")]:
        with pytest.raises(tokenloom.OptionError, match=words):
            create_app({"test": scripted("")}, defaults=defaults)


def test_a_missing_engine_says_what_to_install(connect, scripted):
    registry = tokenloom.Registry()
    for name in ("tokenloom.builtin", "tokenloom_chat"):
        registry.register(importlib.import_module(f"{name}.plugin"), name)
    client = connect(scripted("Hello", registry=registry))
    assert "docs/installing.md" in client.refusal(client.chat(grammar="llg:regex:[0-7]{3}"))["message"]
    assert client.said() == "Hello" and client.get("/plugins").json()["engines"] == []


def test_a_slow_compile_stalls_no_other_request(connect, scripted, until):
    state = SimpleNamespace(compiling=False, may_finish=False)

    class Slow(tokenloom.GrammarEngine):
        def compile(self, source, vocab):
            state.compiling = True
            until(lambda: state.may_finish)
            return tokenloom.compile_grammar('root ::= "slow"', vocab)

    class Plugin:
        @tokenloom.hookimpl
        def tokenloom_grammar_engines(self):
            return {"slow": Slow()}

    registry = tokenloom.Registry.discover()
    registry.register(Plugin(), "slow")
    client = connect(scripted("Hello", registry=registry))
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(client.said, grammar="slow:")
        until(lambda: state.compiling)
        assert (client.said(), client.said(grammar='root ::= "quick"')) == ("Hello", "quick")
        state.may_finish = True
        assert slow.result() == "slow"


def test_a_plugins_route_takes_a_body_and_stands_behind_the_key(connect, scripted):
    router = APIRouter()

    @router.post("/shout")
    async def shout(request: Request, prompt: Annotated[str, Body(embed=True)]):
        result = await (await model_for(request)).agenerate(prompt)
        return {"text": result.text.upper()}

    router.post("/health")(lambda: "open to all")

    class Plugin:
        @tokenloom.hookimpl
        def tokenloom_routes(self):
            return {"shout": router}

    registry = tokenloom.Registry.discover()
    registry.register(Plugin(), "shouting")
    client, body = connect(scripted("Hello", registry=registry), api_keys="k"), {"prompt": "[assistant]\n"}
    client.refusal(client.post("/shout", json=body), 401)
    client.refusal(client.post("/health"), 401)
    assert client.post("/shout", json=body, headers={"X-Api-Key": "k"}).json() == {"text": "HELLO"}
