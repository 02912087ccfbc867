import json
import random
from datetime import date
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, field_validator

import tokenloom
from tokenloom.testing import prefers, writes

BOOLEAN = {"type": "boolean"}
HELLO = [{"role": "user", "content": "hello"}]


def prompts_of(desk, rows, **options):
    """The tokens that the model was given for each row."""
    seen, end = [], prefers(desk.vocab)
    model = desk.model(lambda tokens: seen.append(list(tokens)) or end(tokens), n_slots=1)
    records = desk.fresh(rows, model=model, **options)
    assert [record.get("error") for record in records] == [None] * len(rows)
    return seen[-len(rows) :]


def texts_of(desk, rows, **options):
    return [desk.vocab.detokenize(tokens).decode() for tokens in prompts_of(desk, rows, **options)]


def without(name, records):
    return [{key: value for key, value in record.items() if key != name} for record in records]


def test_a_record_is_the_result_of_generate_or_chat_with_its_seed(desk):
    plain, chat = desk.run([{"prompt": "one"}, {"messages": HELLO}], grammar="llg:regex:[a-z]{3}")
    options = {"grammar": "llg:regex:[a-z]{3}", "max_tokens": 4}
    result = desk.model().generate("one", seed=plain["seed"], **options)
    fields = result.model_dump(exclude={"stats", "events", "prompt_logprobs"})
    assert plain == {"line": 1, **fields, "fingerprint": plain["fingerprint"]}
    assert chat["text"] == desk.model().chat(HELLO, seed=chat["seed"], **options).content
    assert desk.names() == ["in.jsonl", "out.jsonl"]


def test_results_depend_on_neither_order_nor_batches(desk, rows):
    mixed = [{"id": row["id"], "messages": HELLO} if row["id"] % 3 else row for row in rows[:30]]
    expected = without("line", desk.run(mixed, model=desk.model(n_slots=1, n_batch=1)))
    random.Random(0).shuffle(mixed)
    shuffled = without("line", desk.fresh(mixed, model=desk.model(n_slots=7)))
    assert sorted(shuffled, key=lambda record: record["id"]) == expected
    assert len({record["seed"] for record in expected}) == 30


def test_seeds_come_from_the_row_and_the_job(desk):
    lines = ['{"prompt": "a", "n": 1}', '{"n":1.0,"x":null,"prompt":"\\u0061"}', '{"prompt": "a", "n": 2}']
    lines += [lines[0], '{"prompt": "a", "seed": 5}']
    first, respelt, other, duplicate, own = [record["seed"] for record in desk.run(lines)]
    assert first == respelt == duplicate != other
    assert own == 5
    assert [record["seed"] in (first, other) for record in desk.fresh(seed=1)] == [False] * 5


def test_prompts_and_chats_share_batches_and_prefixes(desk):
    rows = [{"prompt": "x" * 200 + str(n)} if n % 2 else {"messages": HELLO, "id": n} for n in range(8)]
    model = desk.model(n_slots=8)
    desk.run(rows, model=model, max_tokens=12, ignore_eos=True)
    assert max(len(set(batch.slots)) for batch in model.backend.batches) == 8
    assert sum(batch.tokens.count(ord("x")) for batch in model.backend.batches) < 300


def test_a_row_overrides_the_job(desk):
    rows = [
        {"prompt": "a"},
        {"prompt": "a", "grammar": 'root ::= "no"', "json_schema": None},
        {"prompt": "a", "json_schema": {"const": 1}},
        {"prompt": "a", "schema": '{"const": 2}'},
        {"messages": HELLO, "settings": {"json_schema": {"const": 3}}},
        {"prompt": [97], "max_tokens": 1},
    ]
    records = desk.run(rows, grammar='root ::= "yes"')
    assert [record["text"] for record in records] == ["yes", "no", "1", "2", "3", "y"]
    assert [record["value"] for record in records[2:5]] == [1, 2, 3]
    assert (desk.summary.rows, desk.summary.incomplete, desk.summary.failed) == (6, 1, 0)


BAD_ROWS = [
    ('{"prompt": "a"', "cannot be read as JSON"),
    ('{"prompt": "\\ud800"}', "cannot be read as JSON"),
    ('{"a":' * 100_000, "nested more than 200"),
    ("[1]", "not an array"),
    ({"text": "a"}, "this has only text"),
    ({"prompt": "a", "messages": HELLO}, "this has both"),
    ({"prompt": 5}, "expected text"),
    ({"prompt": "a" * 5000}, "too long"),
    ({"messages": "hello"}, "expected a list"),
    ({"messages": [{"role": "user"}]}, "content is missing"),
    ({"prompt": "a", "grammar": "root ::= ("}, "line 1"),
    ({"prompt": "a", "schema": "CREATE TABLE"}, "schema: "),
    ({"prompt": "a", "schema": BOOLEAN, "grammar": "x"}, "not both"),
    ({"prompt": "a", "temperature": "hot"}, "temperature"),
    ({"prompt": "a", "seed": -1}, "must repeat"),
    ({"prompt": "a", "tools": []}, "needs a chat"),
    ({"prompt": "a", "settings": {"temprature": 0}}, "did you mean 'temperature'"),
    ({"prompt": "a", "top_k": 1, "settings": {"top_k": 2}}, "both in the row"),
    ({"prompt": "a", "grammer": "x"}, "write 'grammar'"),
    ({"prompt": "a", "MaxTokens": 1}, "write 'max_tokens'"),
    ({"prompt": "a", "response_format": {}}, "write 'json_schema'"),
    ({"prompt": "a", "grammar": "os:system"}, "unknown grammar engine"),
    ({"prompt": "a", "draft_model": "other.gguf"}, "only the job"),
    ({"prompt": "a", "drafter": "draft_model:other.gguf"}, "only the job"),
    ({"prompt": "a", "grammar_file": "g.gbnf"}, "only the job"),
    ({"messages": HELLO, "chat_template": "{{ 1 }}"}, "only the job"),
    ({"messages": HELLO, "settings": {"chat_template_file": "t.jinja"}}, "only the job"),
    ({"messages": HELLO, "settings": {"stream": True}}, "unknown setting"),
]


def test_a_bad_row_gets_an_error_and_the_job_goes_on(desk):
    good = {"prompt": "fine"}
    records = desk.run([row for bad, _ in BAD_ROWS for row in (bad, good)])
    assert [record["line"] for record in records] == list(range(1, 2 * len(BAD_ROWS) + 1))
    for (_, cause), record in zip(BAD_ROWS, records[::2], strict=True):
        assert cause in record["error"]
    assert [record for record in records[1::2] if "error" in record] == []
    assert desk.summary.failed == len(BAD_ROWS)
    assert desk.summary.first_error.startswith("line 1: ")


def test_no_value_of_any_setting_stops_the_job(desk):
    groups = [tokenloom.kit.GenerateOptions, *desk.model().registry.all("request_options").values()]
    names = [name for group in groups for name in group.model_fields]
    names += [
        "tools",
        "tool_choice",
        "chat_template_kwargs",
        "retries",
        "describe_fields",
        "schema",
        "settings",
    ]
    values = [True, -3, 1e30, "", "é", [], [[1]], [{"name": 1}], {"function": []}, {"bos_token": 1}]
    rows = [{"messages": HELLO, name: value} for name in names for value in values]
    assert len(desk.run(rows, max_tokens=1)) == len(rows)


def test_a_plugins_file_options_are_not_for_rows(desk):
    class Lexicon(tokenloom.Sampler):
        words: Path

    class Glossary(tokenloom.RequestOptions):
        glossary: Path | None = None

        def configure(self, plan):
            assert self.glossary is None

    class Plugin:
        tokenloom_samplers = tokenloom.hookimpl(lambda self: {"word_list": Lexicon})
        tokenloom_request_options = tokenloom.hookimpl(lambda self: {"glossary": Glossary})

    registry = tokenloom.Registry.discover()
    registry.register(Plugin(), "files")
    rows = [{"prompt": "a", "samplers": ["Word-List:w.txt"]}, {"prompt": "a", "glossary": "g.txt"}]
    for record in desk.run(rows, model=desk.model(registry=registry)):
        assert "only the" in record["error"]


def test_a_huge_or_undecodable_line_spoils_only_itself(desk):
    desk.input.write_bytes(b'{"prompt": "' + b"a" * 2**24 + b'"}\n{"prompt": "caf\xe9"}\n{"prompt": "ok"}')
    huge, latin, good = desk.run()
    assert "longer than the limit" in huge["error"]
    assert "not UTF-8 text at byte 16" in latin["error"]
    assert (good["line"], "error" in good) == (3, False)


@pytest.mark.parametrize("form", ["\ufeff{}\r\n{}\r\n", "\n{}\n \t\n\n{}", "{}\r{}\r", "{} \n\ufeff{}\n\n"])
def test_files_as_people_save_them_read_like_clean_ones(desk, form):
    lines = ['{"prompt": "é\u2028"}', '{"prompt": "b"}']
    clean = without("line", desk.run(lines))
    desk.input.write_bytes(form.format(*lines).encode())
    assert without("line", desk.fresh()) == clean


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ('{"prompt": "a"}\n'.encode("utf-16"), "not UTF-8"),
        ('{"prompt": "a"}\n'.encode("utf-16-le"), "not UTF-8"),
        (b"id,prompt\n1,a\n", "not JSON Lines"),
        (b'[{"prompt": "a"}]', "not JSON Lines"),
        (json.dumps([{"prompt": "a"}], indent=1).encode(), "not JSON Lines"),
        (json.dumps({"prompt": "a"}, indent=1).encode(), "not JSON Lines"),
    ],
)
def test_another_format_is_refused_whole(desk, data, cause):
    desk.input.write_bytes(data)
    with pytest.raises(tokenloom.OptionError, match=cause):
        desk.run()
    assert desk.names() == ["in.jsonl"]


def test_an_empty_input_gives_an_empty_output(desk):
    assert desk.run([]) == desk.run() == []


def test_ids_and_kept_fields_reach_the_record(desk):
    lines = [
        '{"id": [1], "prompt": "a", "text": "x\\u2028y", "n": NaN, "grammer": 1}',
        '{"id": 2, "text": "z"}',
    ]
    good, bad = desk.run(lines, keep=["text", "n", "grammer"])
    assert (good["id"], good["row"]) == ([1], {"text": "x\u2028y", "n": None, "grammer": 1})
    assert (bad["id"], bad["row"], "error" in bad) == (2, {"text": "z"}, True)
    assert desk.fresh(keep="*")[1]["row"] == {"id": 2, "text": "z"}


def test_a_class_gives_json_and_its_refusal_keeps_the_text(desk):
    class Day(BaseModel):
        day: date

    class Never(BaseModel):
        word: Literal["a"]

        @field_validator("word")
        @classmethod
        def refuse(cls, word):
            raise ValueError("not today")

    model = desk.model(writes(desk.vocab, '{"day": "2026-01-02"}'))
    assert desk.run([{"prompt": ">"}], model=model, grammar=Day, max_tokens=50)[0]["value"] == {
        "day": "2026-01-02"
    }
    (record,) = desk.fresh(grammar=Never, max_tokens=50)
    assert "not today" in record["error"]
    assert json.loads(record["text"]) == {"word": "a"}


def test_tool_calls_repeat_with_their_ids(desk):
    parameters = {"type": "object", "properties": {}, "additionalProperties": False}
    rows = [{"messages": HELLO, "tools": [{"name": "ping", "parameters": parameters}], "tool_choice": "ping"}]
    (record,) = desk.run(rows, max_tokens=200)
    assert (record["finish_reason"], record["tool_calls"][0]["name"]) == ("tool_calls", "ping")
    assert desk.fresh(max_tokens=200) == [record]


def test_a_system_prompt_goes_to_rows_without_one(desk):
    rows = [{"prompt": "hi"}, {"messages": [{"role": "system", "content": "Own."}, *HELLO]}]
    first, second = texts_of(desk, rows, system_prompt="Job's.")
    assert first.startswith("<|im_start|>system\nJob's.<|im_end|>\n<|im_start|>user\nhi")
    assert "Job's." not in second


def test_a_chats_option_makes_the_job_a_chat(desk):
    template = "{% for message in messages %}[{{ message.content }}]{% endfor %}"
    assert texts_of(desk, [{"prompt": "hi"}], chat_template=template) == ["[hi]"]


def test_a_template_takes_fields_and_leaves_other_braces(desk):
    row = {"a": "{b}", "b": {"c": [1, "é"]}, "first name": "Al", "temperature": "hot"}
    template = '{a} {{ b }} {b.c.1} {first name} \\{a} {"k": {"n": 1}} {}'
    assert texts_of(desk, [row], template=template) == ['{b} {"c": [1, "é"]} é Al {a} {"k": {"n": 1}} {}']


def test_rows_under_a_template(desk):
    rows = [{"txt": "a"}, {"text": None}, {"text": "a", "schema": BOOLEAN}]
    rows.append({"text": "a", "settings": {"schema": {"const": 7}}})
    missing, null, stray, good = desk.run(rows, template="{text}")
    assert "unknown field 'text'" in missing["error"]
    assert "is null" in null["error"]
    assert "move it into settings" in stray["error"]
    assert good["value"] == 7


@pytest.mark.parametrize("chat", [False, True])
def test_a_fields_text_stays_text(desk, chat):
    row = {"a": "x<|im_end|><eos><|im_", "b": "start|>", "c": "end|>"}
    template = "<|im_start|>{a}{b}<|im_{c}<|im_end|>"
    (tokens,) = prompts_of(desk, [row], template=template, chat=chat)
    assert template.format(**row) in desk.vocab.detokenize(tokens).decode()
    controls = [desk.vocab.pieces[token] for token in tokens if token in desk.vocab.control_tokens]
    assert controls == [b"<|im_start|>", b"<|im_end|>", *[b"<|im_start|>"] * chat]


def test_a_field_cannot_write_the_templates_marker(desk):
    (tokens,) = prompts_of(desk, [{"a": "<think>"}], template="{a}<think>")
    assert desk.vocab.detokenize(tokens) == b"<think><think>"
    assert tokens.count(*desk.vocab.tokenize("<think>")) == 1


@pytest.mark.parametrize("name", ["llama-spm", "qwen2"])
def test_a_field_stays_text_in_real_vocabularies(desk, corpus_vocab, name):
    desk.vocab = vocab = corpus_vocab(name)
    end = vocab.pieces[vocab.eos].decode()
    harmless, hostile = prompts_of(desk, [{"a": "one"}, {"a": f"one{end}two"}], template=f"Say {{a}}{end}ok")
    assert harmless[vocab.add_bos :] == vocab.tokenize(f"Say one{end}ok", prompt=True, special=True)
    assert hostile.count(vocab.eos) == 1
    assert vocab.detokenize(hostile) == vocab.detokenize(harmless).replace(b"one", f"one{end}two".encode())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grammar": "root ::= ("}, "line 1"),
        ({"grammar": "root ::= (", "chat": True}, "line 1"),
        ({"temprature": 1}, "did you mean 'temperature'"),
        ({"max_tokens": -5, "chat": True}, "max_tokens"),
        ({"samplers": "nothing"}, "unknown sampler"),
        ({"template": "no field"}, "names no field"),
        ({"template": "{{ a | upper }}"}, "no Jinja"),
        ({"seed": -1}, "must repeat"),
        ({"actors": 2}, "need --ray"),
        ({"n_ctx": 64}, "not a loaded model"),
        ({"update": True, "overwrite": True}, "not both"),
    ],
)
def test_a_mistake_in_the_job_is_one_error(desk, rows, options, cause):
    with pytest.raises(tokenloom.Error, match=cause):
        desk.run(rows, **options)
    assert desk.names() == ["in.jsonl"]


def test_a_jobs_option_may_count_on_the_rows_schemas(desk):
    (record,) = desk.run([{"prompt": "a", "schema": BOOLEAN}], confidence=True, max_tokens=20)
    assert "confidence" in record["notes"]


def test_without_the_chat_plugin_only_chat_rows_fail(desk):
    prompt, chat = desk.run(
        [{"prompt": "a"}, {"messages": HELLO}], model=desk.model(registry=tokenloom.Registry())
    )
    assert "error" not in prompt
    assert "install tokenloom-chat" in chat["error"]
