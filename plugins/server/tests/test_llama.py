"""llama-server's routes and fields."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

RAW = "[assistant]\n"


def complete(client, **fields):
    response = client.post("/completion", json={"prompt": RAW, **fields})
    assert response.status_code == 200, response.text
    return response.json()


def test_a_completion_says_why_it_ended(connect, scripted):
    client = connect(scripted("Hello there world"))
    for fields, expected in [
        ({"n_predict": -1}, ("Hello there world", "eos", "")),
        ({"n_predict": "1", "max_tokens": 2}, ("Hello", "limit", "")),
        ({"n_predict": 0}, ("", "limit", "")),
        ({"stop": ["zzz", "e wo", "rld"]}, ("Hello ther", "word", "e wo")),
    ]:
        reply = complete(client, **fields)
        assert (reply["content"], reply["stop_type"], reply["stopping_word"]) == expected
    assert complete(client, response_fields=["content", "timings/predicted_n", "no/such"]) == {
        "content": "Hello there world",
        "timings/predicted_n": 3,
    }
    assert [reply["index"] for reply in complete(client, prompt=[RAW, RAW], n_cmpl=2)] == [0, 1, 2, 3]


def test_a_stream_has_the_tokens_and_chances_of_the_whole(connect, scripted):
    client = connect(scripted("Hello there"))
    fields = {"n_probs": 2, "post_sampling_probs": True, "return_tokens": True, "top_k": 1}
    whole = complete(client, **fields)
    *parts, last = client.chunks(client.post("/completion", json={"prompt": RAW, "stream": True, **fields}))
    assert last["stop"] and last["timings"]["predicted_n"] == 2 and not any(part["stop"] for part in parts)
    for name in ("content", "tokens", "completion_probabilities"):
        assert [item for part in parts for item in part[name]] == list(whole[name])
    assert [(each["token"], each["prob"]) for each in whole["completion_probabilities"][0]["top_probs"]] == [
        ("Hello", 1)
    ]


def test_the_fields_that_clients_always_send_are_taken(connect, scripted):
    fields = {
        "temperature": 0.8, "dynatemp_range": 0, "dynatemp_exponent": 1, "top_k": 40, "top_p": 0.95,
        "min_p": 0.05, "typical_p": 1, "top_n_sigma": -1, "xtc_probability": 0, "xtc_threshold": 0.1,
        "repeat_last_n": 64, "repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0,
        "dry_multiplier": 0, "dry_base": 1.75, "dry_allowed_length": 2, "dry_penalty_last_n": 64,
        "dry_sequence_breakers": ["\n"], "mirostat": 0, "mirostat_tau": 5, "mirostat_eta": 0.1,
        "min_keep": 0, "adaptive_target": -1, "adaptive_decay": 0.9, "seed": 4294967295, "logit_bias": [],
        "ignore_eos": False, "samplers": ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p",
        "min_p", "xtc", "temperature"], "grammar": "", "grammar_lazy": False, "grammar_triggers": [],
        "preserved_tokens": [], "stop": [], "n_keep": 0, "n_probs": 0, "cache_prompt": True, "id_slot": -1,
        "lora": [], "speculative.n_max": 16, "t_max_predict_ms": -1, "timings_per_token": True, "user": "u",
        "metadata": {"a": "b"}, "store": False, "logprobs": None, "never_heard_of": None,
        "stream_options": {"include_usage": True}, "n": 1, "max_tokens": 50, "n_predict": -1, "echo": False,
        "reasoning_format": "auto", "model": "",
    }  # fmt: skip
    client = connect(scripted("Hello"))
    assert complete(client, **fields)["content"] == "Hello"
    assert client.said(**fields, tools=[], tool_choice="auto", modalities=["text"], top_logprobs=0) == "Hello"


def test_sampler_fields_change_the_output(connect, scripted, server_vocab):
    client = connect(scripted("Hello", "no"))
    banned = [*server_vocab.tokenize("Hello"), ord("H")]
    assert complete(client, logit_bias=[[token, False] for token in banned])["content"] == "no"
    assert client.said(logit_bias={str(token): -500 for token in banned}) == "no"
    (event, *_) = complete(client, samplers="mk", trace=True)["events"]
    assert [cut["stage"] for cut in event["trace"]] == ["min_p", "top_k"]


@pytest.mark.parametrize(
    "trigger",
    [
        "<c>",
        {"type": 0, "value": "<", "token": ord("<")},
        {"type": 1, "value": "<c>"},
        {"type": 2, "value": "(<[a-c]>)"},
        {"type": 3, "value": r"[\s\S]*?(<c>)[\s\S]*"},
    ],
)
def test_a_lazy_grammar_waits_for_its_trigger(connect, scripted, trigger):
    client = connect(scripted("Hello <c>no"))
    fields = {"grammar": 'root ::= "<c>yes"', "grammar_triggers": [trigger]}
    assert complete(client, **fields, grammar_lazy=True)["content"] == "Hello <c>yes"
    assert complete(client, **fields, grammar_lazy=False)["content"] == "<c>yes"


def test_a_raw_prompt_takes_a_reasoning_budget(connect, scripted):
    reply = complete(
        connect(scripted("((" + "x" * 50)),
        reasoning_budget_tokens=3,
        reasoning_budget_start_tag="((",
        reasoning_budget_end_tags=["))"],
        reasoning_budget_message="!",
    )
    assert reply["reasoning_content"] == "xxx!"


def test_thoughts_can_be_ended_from_outside(connect, scripted):
    client = connect(scripted("<think>\n" + "x" * 3000, pause=0.002))
    body = {"messages": [{"role": "user", "content": "hi"}], "stream": True, "reasoning_control": True}
    with client.stream(
        "POST", "/v1/chat/completions", json=body | {"enable_thinking": True, "grammar": 'root ::= "ok"'}
    ) as response:
        chunks = client.chunks(response)
        control = {"id": next(chunks)["id"], "action": "reasoning_end"}
        next(chunks)
        assert client.post("/v1/chat/completions/control", json=control).json() == {"success": True}
        rest = list(chunks)
    assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in rest) == "ok"
    assert rest[-1]["stats"]["output_tokens"] < 3000
    assert not client.post("/v1/chat/completions/control", json=control).json()["success"]


def test_tokens_there_and_back(connect, scripted, server_vocab):
    client = connect(scripted(""))

    def tokenize(**body):
        return client.post("/tokenize", json=body).json()["tokens"]

    tokens = tokenize(content="Hello 世<eos>")
    assert tokens[-1] == server_vocab.eos
    assert client.post("/detokenize", json={"tokens": tokens}).json() == {"content": "Hello 世<eos>"}
    assert [each["piece"] for each in tokenize(content="Helloß", with_pieces=True)] == ["Hello", [195], [159]]
    assert "bad token id" in client.refusal(client.post("/detokenize", json={"tokens": [10**6]}))["message"]
    assert "limit" in client.refusal(client.post("/tokenize", json={"content": "a" * 2**21}))["message"]


def test_special_tokens_are_added_and_read_as_asked(connect, scripted, corpus_vocab):
    vocab = corpus_vocab("llama-spm")
    client = connect(scripted("", vocab=vocab))
    assert client.post("/tokenize", json={"content": "Hello</s>"}).json() == {"tokens": [15043, 2]}
    assert (
        2 not in client.post("/tokenize", json={"content": "</s>", "parse_special": False}).json()["tokens"]
    )
    assert client.post("/tokenize", json={"content": "Hello", "add_special": True}).json() == {
        "tokens": [1, 15043]
    }


def test_template_props_health_and_metrics(connect, scripted):
    client = connect(scripted("Hello there", n_slots=3, n_ctx=512), defaults={"top_k": 7})
    body = {"messages": [{"role": "user", "content": "{{ 7 * 7 }}"}], "enable_thinking": True}
    assert (
        client.post("/apply-template", json=body).json()["prompt"]
        == f"[user]\n{{{{ 7 * 7 }}}}<eos>\n{RAW}<think>\n"
    )
    props = client.get("/props").json()
    settings = props["default_generation_settings"]
    assert (props["total_slots"], settings["n_ctx"], settings["params"]["top_k"]) == (3, 512, 7)
    assert client.get("/health").json() == {"status": "ok"}
    client.said()
    list(client.chunks(client.chat(stream=True)))
    families = text_string_to_metric_families(client.get("/metrics").text)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert (values["llamacpp:tokens_predicted_total"], values["llamacpp:prompt_tokens_total"]) == (4, 23)
    assert (values["tokenloom:cached_tokens_total"], values["llamacpp:requests_processing"]) == (23, 0)
