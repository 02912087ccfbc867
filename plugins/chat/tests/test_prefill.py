import pytest
from pydantic import BaseModel, field_validator

import tokenloom

USER = {"role": "user", "content": "Hi"}
GO_ON = {"continue_final_message": True, "samplers": "greedy"}


def begun(content, **more):
    return [USER, {"role": "assistant", "content": content, **more}]


class Place(BaseModel):
    city: str


def test_the_reply_is_only_what_follows(writer):
    model = writer("json", "One, two, three")
    reply = model.chat(begun("One,"), **GO_ON)
    assert (reply.content, reply.prompt.endswith("[assistant]\nOne,")) == (" two, three", True)
    assert (
        model.vocab.detokenize(model.chat_prompt(begun("One,"), continue_final_message=True)).decode()
        == reply.prompt
    )
    assert model.chat(begun(""), **GO_ON).content == "One, two, three"


@pytest.mark.parametrize("with_tools", [False, True])
def test_a_grammar_goes_on_from_any_place(writer, tools, with_tools):
    text = '{"city":"Oslo"}'
    model = writer("json", text)
    for cut in range(1, len(text) + 1):
        options = {"grammar": Place, "layout": "compact", "tools": tools if with_tools else None, **GO_ON}
        reply = model.chat(begun(text[:cut]), **options)
        assert (reply.content, reply.value) == (text[cut:], Place(city="Oslo"))


@pytest.mark.parametrize("start", ['{"city":"O', '{"city": "O', '{\n\t"city" : "O'])
def test_the_prefill_may_have_any_layout(writer, start):
    assert writer("json", start + 'slo"}').chat(begun(start), grammar=Place, **GO_ON).value.city == "Oslo"


def test_a_lazy_grammar_counts_a_trigger_in_the_prefill(writer):
    options = {"grammar": 'root ::= "pin " "7"{3}', "grammar_triggers": ["pin"], **GO_ON}
    assert writer("json", "The pin 7x").chat(begun("The pin 7"), **options).content == "77"


def test_a_retry_starts_from_the_prefill_again(writer):
    class North(Place):
        @field_validator("city")
        @classmethod
        def check(cls, city):
            assert city == "Oslo"
            return city

    model = writer("json", '{"city":"Rome"}', '{"city":"Oslo"}')
    assert model.chat(begun('{"ci'), grammar=North, layout="compact", retries=1, **GO_ON).value.city == "Oslo"


def test_thoughts_are_continued_or_closed(writer):
    model = writer("json", ["<think>\nWell now</think>Yes", "<think>Well now</think>Yes"])
    for messages in (begun("", reasoning_content="Well"), begun("<think>Well")):
        reply = model.chat(messages, **GO_ON)
        assert (reply.reasoning.strip(), reply.content) == ("now", "Yes")
    reply = model.chat(begun("Ye"), enable_thinking=True, reasoning_budget=5, max_tokens=0, **GO_ON)
    assert "".join(reply.prompt.split()).endswith("[assistant]<think></think>Ye")


def test_a_control_token_in_it_stays_text(writer, chat_vocab):
    prompt = writer("json", "").chat_prompt(begun("a <|tool|>"), continue_final_message=True)
    assert chat_vocab.tokenize("<|tool|>", special=True)[0] not in prompt


def test_what_cannot_be_continued_is_refused(writer):
    model = writer("json", "")
    for messages, options, words in [
        ([USER], {}, "needs a last assistant message"),
        (begun("", tool_calls=[{"name": "f"}]), {}, "needs their results"),
        (begun("Sure: "), {"grammar": Place}, "no text of the grammar starts with 'Sure: '"),
    ]:
        with pytest.raises(tokenloom.OptionError, match=words):
            model.chat(messages, **options, **GO_ON)
