"""Which settings a request runs with, and which of them a client is told."""

import pytest

import tokenloom

PROMPT = {"prompt": "[assistant]\n"}
SECRET = "987654321"


def settings(client, **fields):
    response = client.post("/completion", json=PROMPT | fields)
    assert response.status_code == 200, response.text
    return response.json()["generation_settings"]


@pytest.fixture(scope="module")
def registry():
    class Watermark(tokenloom.Sampler):
        key: int = tokenloom.option(0, "the secret", local=True)
        strength: float = 1

        def start(self, context):
            context.notes["has_key"] = self.key == int(SECRET)

    class Wide(tokenloom.Search):
        width: int = 1
        key: int = tokenloom.option(0, "the secret", local=True)

        @property
        def breadth(self):
            return self.width

        def run(self, root):
            root.run_on()
            yield [root]
            return [(root, 0.0)]

    class Named(tokenloom.RequestOptions):
        user: str | None = None
        suffix: str | None = None
        repetition_penalty: str | None = None

        def configure(self, plan):
            plan.finishers.append(
                lambda result: result.model_copy(update={"notes": result.notes | dict(self)})
            )

    class Plugin:
        @tokenloom.hookimpl
        def tokenloom_samplers(self):
            return {"secret_mark": Watermark}

        @tokenloom.hookimpl
        def tokenloom_searches(self):
            return {"wide": Wide}

        @tokenloom.hookimpl
        def tokenloom_request_options(self):
            return {"named": Named}

    registry = tokenloom.Registry.discover()
    registry.register(Plugin(), "third-party")
    return registry


def test_a_local_value_is_shown_nowhere(connect, scripted, registry):
    defaults = {"samplers": f"secret_mark:key={SECRET}:strength=2,top_k:3", "search": f"wide:2:key={SECRET}"}
    client = connect(scripted("Hello", registry=registry), defaults=defaults)
    replies = client.get("/plugins"), client.get("/props"), client.post("/completion", json=PROMPT)
    assert all(reply.is_success and SECRET not in reply.text for reply in replies)
    shown = replies[0].json()["defaults"]
    assert (shown["samplers"], shown["search"]) == ("secret_mark:strength=2.0,top_k:k=3", "wide:width=2")
    for chain in (shown["samplers"], "min_p,default"):
        assert client.chat(samplers=chain).json()["choices"][0]["notes"]["has_key"]
    # A right guess is refused like a wrong one.
    for name, value in defaults.items():
        assert "only the operator" in client.refusal(client.chat(**{name: value}))["message"]


def test_a_search_is_listed_and_its_breadth_counts_toward_the_queue(connect, scripted, registry, until):
    client = connect(
        model := scripted("a" * 10**5, pause=0.002, n_ctx=10**6, n_slots=4, registry=registry), max_queue=0
    )
    assert list(client.get("/plugins").json()["searches"]["wide"]["properties"]) == ["width"]
    with client.stream("POST", "/completion", json=PROMPT | {"stream": True}):
        until(lambda: model.activity.running)
        client.refusal(client.chat(search="wide:2", n=2, max_tokens=1), 429)
        assert client.said(search="wide:3", max_tokens=1) == "a"


def test_an_installed_option_wins_over_what_its_name_means_elsewhere(connect, scripted, registry):
    fields = {"user": "a", "suffix": "b", "repetition_penalty": "c"}
    assert (
        connect(scripted("Hello", registry=registry)).chat(**fields).json()["choices"][0]["notes"].items()
        >= fields.items()
    )


@pytest.mark.parametrize(
    "defaults", [{"top_k": 7, "temperature": 0.3}, {"samplers": "top_k:7,temperature:0.3"}]
)
def test_default_in_a_chain_stands_for_the_operators_defaults(connect, scripted, defaults):
    client = connect(scripted("Hello"), defaults=defaults)
    usual, longer = settings(client), settings(client, samplers="typical:0.5,default", temperature=0.6)
    assert (usual["top_k"], usual["temperature"]) == (7, 0.3)
    assert (longer["typical_p"], longer["top_k"], longer["temperature"]) == (0.5, 7, 0.6)
    assert longer["samplers"] == ["typical", *usual["samplers"]]


def test_a_prediction_reaches_the_drafter(connect, scripted):
    text = "Hello there, the world is a stage"
    prediction = {"type": "content", "content": text}
    choice = connect(scripted(text)).chat(prediction=prediction, temperature=0).json()["choices"][0]
    assert choice["message"]["content"] == text and choice["stats"]["accepted"] > 0


def test_props_has_the_settings_in_force(connect, scripted):
    params = (
        connect(scripted(""), defaults={"top_p": 0.5})
        .get("/props")
        .json()["default_generation_settings"]["params"]
    )
    wanted = {
        "top_p": 0.5,
        "temperature": 0.8,
        "top_k": 40,
        "repeat_penalty": 1,
        "mirostat": 0,
        "n_predict": -1,
    }
    assert params.items() >= wanted.items()


def test_an_empty_list_clears_the_servers_stops(connect, scripted):
    client = connect(scripted("Hello there"), defaults={"stop": [" there"]})
    assert (client.said(), client.said(stop=""), client.said(stop=[])) == ("Hello", "Hello", "Hello there")


def test_values_mean_what_they_do_in_llama_server(connect, scripted):
    client = connect(scripted("Hello there"), defaults={"top_p": 0.5})
    assert client.said(stop=["", " there"]) == "Hello"
    assert (
        settings(client, temperature=-1, dry_base=0).items() >= {"temperature": 0, "dry_base": 1.75}.items()
    )
    for chain in (["adaptive_p", "top_k", "top_p"], "akp"):
        assert settings(client, samplers=chain, adaptive_target=0.5)["samplers"] == [
            "top_k",
            "top_p",
            "adaptive_p",
        ]
    for chain in (None, ["top_k", "temperature"]):
        used = settings(client, mirostat=2, top_k=3, repeat_penalty=1.1, samplers=chain)
        assert (used["samplers"], used["top_k"], used["mirostat"]) == (["temperature", "mirostat_v2"], 0, 2)


def test_the_legacy_reasoning_format_keeps_thoughts_in_a_stream_only(connect, scripted):
    client = connect(scripted("<think>a</think>Hello"))
    assert client.said(reasoning_format="deepseek-legacy") == "Hello"
    chunks = client.chunks(client.chat(reasoning_format="deepseek-legacy", stream=True))
    assert "".join(each["choices"][0]["delta"].get("content", "") for each in chunks).startswith("<think>")


def test_a_missing_or_empty_schema_means_any_object(connect, scripted):
    client = connect(scripted("1", "{}"))
    assert client.said(json_schema={}, temperature=0) == "{}"
    assert (
        client.said(response_format={"type": "json_schema", "json_schema": {"name": "x"}}, temperature=0)
        == "{}"
    )


def test_allowed_tools_and_refusal_parts_are_taken(connect, scripted):
    client = connect(
        scripted(*(f'<tool_call>\n{{"name": "{name}", "arguments": {{}}}}\n</tool_call>' for name in "fg"))
    )
    tools = [{"type": "function", "function": {"name": name}} for name in "fg"]
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": tools[1:]}}
    message = client.chat(tools=tools, tool_choice=choice, temperature=0).json()["choices"][0]["message"]
    assert [call["function"]["name"] for call in message["tool_calls"]] == ["g"]
    assert "'g'" in client.refusal(client.chat(tools=tools[:1], tool_choice=choice))["message"]
    user = {"role": "user", "content": "hi"}
    messages = [user, {"role": "assistant", "content": [{"type": "refusal", "refusal": "I may not."}]}, user]
    assert "I may not." in client.post("/apply-template", json={"messages": messages}).json()["prompt"]
