"""A model that writes a value as people do gets that value, in the grammar's form."""

import datetime as dt
import json
import re
from decimal import Decimal

import pytest
from pydantic import TypeAdapter, create_model

from tokenloom import Rewind, Sampler, Vocab
from tokenloom.testing import random_logits, scripted_model, toy_vocab, writes
from tokenloom.testing.conformance import Oracle

VOCAB = toy_vocab()


def generate(kind, wanted, final, *, prompt=">", backend={}, **options):  # noqa: B006
    """The model wants to write each of `wanted`, and goes on from `final` if it finds itself there."""
    texts = [f'{{"v": {value}, "n": 7}}' for value in (*wanted, final)]
    model = scripted_model(VOCAB, writes(VOCAB, *texts, after=prompt), **backend)
    schema = {"type": "object", "properties": {"v": kind, "n": {"type": "integer"}}, "required": ["v", "n"]}
    grammar = schema if isinstance(kind, dict) else create_model("Facts", v=(kind, ...), n=(int, ...))
    return model.stream(prompt, grammar=grammar, **{"temperature": 0, "max_tokens": 90, **options})


DATE = {"type": "string", "format": "date"}
DECIMAL = TypeAdapter(Decimal | None).json_schema()
CASES = [
    (dt.date, '"14 March 2026"', '"2026-03-14"'),
    (dt.date, '"January 5, 2027"', '"2027-01-05"'),
    (dt.date, '"3. März 2026"', '"2026-03-03"'),
    (dt.date, '"25/12/2018"', '"2018-12-25"'),
    (DATE, '"20 June 2030"', '"2030-06-20"'),
    (DATE | {"type": ["string", "null"]}, '"unknown"', "null"),
    (dt.time, '"10:30 PM"', '"22:30:00"'),
    ({"type": "string", "format": "time"}, '"10:30 PM"', '"22:30:00Z"'),
    ({"type": "string", "format": "time"}, '"14:05"', '"14:05:00Z"'),
    (dt.datetime, '"3 May 2026 at 2 pm"', '"2026-05-03T14:00:00"'),
    (Decimal | None, "84.20", '"84.20"'),
    (Decimal, '"1.234,50 €"', '"1234.50"'),
    (float | None, '"$1,234.56"', "1234.56"),
    (float, "$450k", "450000"),
    (int, '"12,000.00"', "12000"),
    (str | None, "94103", '"94103"'),
    (DECIMAL, '"$18.00"', '"18.00"'),
    (DECIMAL, '"1.234,50 €"', '"1234.50"'),
    (DECIMAL, '"CHF 1\'200"', '"1200"'),
    (DECIMAL, '"7 dollars"', '"7"'),
]


@pytest.mark.parametrize(("kind", "wanted", "final"), CASES, ids=[case[1] for case in CASES])
@pytest.mark.parametrize(
    "backend", [{}, {"n_batch": 1}, {"trim_obstacle": "recurrent"}], ids=["batched", "plain", "recurrent"]
)
def test_a_value_is_converted_and_the_stream_never_shows_the_first_form(kind, wanted, final, backend):
    stream = generate(kind, [wanted], final, backend=backend)
    assert "".join(event.text for event in stream) == stream.result.text == f'{{"v": {final}, "n": 7}}'
    (note,) = stream.result.notes["converted"]
    assert (note["written"], note["value"], note["doubt"]) == (wanted.strip('"'), final.strip('"'), None)


@pytest.mark.parametrize(
    ("prompt", "wanted", "final"),
    [
        ("For 1 pen, 1,234.56.", ["1,234.56"], "1234.56"),
        ("Es kostet 1.234,56 Euro.", ["1.234,56"], "1234.56"),
        ("It cost $2.5 million.", ["2.5", '"$2.5 million"'], "2500000"),
        ("A loss of (120.00).", ["120.00", '"(120.00)"'], "-120.00"),
        ("Each is £.75 today.", ["75", '"£.75"'], "0.75"),
        ("Take No.75 today.", ["75", '"0.75"'], "75"),
        ("A tenth of 1,200.", ["120", '"120"'], "120"),
        ("A tenth of 1,200.", ["120", '"a few"'], "120"),
    ],
)
@pytest.mark.parametrize("kind", [float, float | None, DECIMAL, TypeAdapter(Decimal).json_schema()], ids=str)
def test_a_number_is_whole_and_keeps_its_scale_and_sign(kind, prompt, wanted, final):
    assert generate(kind, wanted, final, prompt=prompt).result.text == f'{{"v": {final}, "n": 7}}'


@pytest.mark.parametrize(
    ("kind", "value"), [(float, "1234.56"), (DATE, '"2026-03-14"'), (str, '"at: 1,234"')]
)
def test_a_value_in_the_grammars_form_costs_no_rewind(kind, value):
    result = generate(kind, [], value, prompt="It cost $1,234.56 on 14 March 2026.").result
    assert (result.text, result.stats.rewinds, result.notes) == (f'{{"v": {value}, "n": 7}}', 0, {})


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *(
            (DECIMAL, value)
            for value in ['"007"', '"5 kg"', '"n/a"', '"$3 to $5"', '"555-0142"', '"1.250 XYZ"']
        ),
        *((kind, '"$18.00"') for kind in [{}, {"type": "string"}, {"type": ["string", "number"]}]),
    ],
)
def test_a_string_stays_unless_it_is_an_amount_for_a_decimal(kind, value):
    result = generate(kind, [], value).result
    assert (result.text, result.notes) == (f'{{"v": {value}, "n": 7}}', {})


def test_text_beside_a_decimal_keeps_its_currency():
    text = '{"label": "$5,", "any": "$6", "sum": "$7.50"}'
    model = scripted_model(VOCAB, writes(VOCAB, text, text.replace("$7", "7"), after=">"))
    fields = {"label": {"type": "string"}, "any": {}, "sum": DECIMAL}
    result = model.generate(">", grammar={"properties": fields}, temperature=0, max_tokens=90)
    assert result.value == {"label": "$5,", "any": "$6", "sum": "7.50"}


def test_a_part_of_a_date_is_completed_if_the_prompt_has_one_such():
    one = generate(DATE, ['"21st"'], '"2027-03-21"', prompt="The 21st of March 2027, not 2 May 2027.").result
    assert (one.value["v"], one.notes["converted"][0]["written"]) == ("2027-03-21", "21st")
    two = generate(DATE, ['"21st"'], '"2027-03-21"', prompt="21st of March 2027 or 21st of May 2027").result
    assert "converted" not in two.notes


@pytest.mark.parametrize(
    ("prompt", "wanted", "clock", "is_doubtful"),
    [
        ("On 2 May 2027 at 4:20 pm.", "2 May 2027", "16:20", False),
        ("On 2 May 2027 at 4:20 pm, or 3 May 2027 at 9 am.", "2027-05-02", "16:20", False),
        ("On 2 May 2027 at 4:20 pm.", "2 May 2027 at midnight", "00:00", False),
        ("Made 2 May 2027 at 4:20 pm. It is due on 2 May 2027.", "2 May 2027", "00:00", True),
        ("On 2 May 2027.", "2 May 2027", "00:00", True),
    ],
)
def test_a_time_that_the_model_leaves_out_is_the_prompts_or_else_doubtful(prompt, wanted, clock, is_doubtful):
    final = f'"2027-05-02T{clock}:00"'
    (note,) = generate(dt.datetime, [f'"{wanted}"'], final, prompt=prompt).result.notes["converted"]
    assert (note["value"], note["doubt"] is not None) == (final.strip('"'), is_doubtful)


@pytest.mark.parametrize(
    ("kind", "prompt", "wanted", "final"),
    [
        (dt.date, "", ['"Sent 9 May 2027, due 2 June 2027"', '"9202-07-28"'], "2027-06-02"),
        (dt.time, "", ['"9am to 5:30pm"', '"15:30:00"'], "17:30:00"),
        (dt.date, "At 07:25 on 13 Jan 2028.", ['"07:25"', '"0725-08-05"'], "2028-01-13"),
        (dt.date, "On 3 May 1999 or 13 Jan 2028.", ['"28th"', '"2860-01-13"'], "2028-01-13"),
        (dt.time, "On 17 May 2527 by 10:30 am.", ['"2527-05-17"', '"20:00:00"'], "10:30:00"),
    ],
)
def test_what_is_not_one_value_leaves_a_choice_among_real_ones(kind, prompt, wanted, final):
    stream = generate(kind, wanted, f'"{final}"', prompt=f"{prompt}>", max_tokens=120)
    assert "".join(event.text for event in stream) == f'{{"v": "{final}", "n": 7}}'


def test_words_that_mean_nothing_do_not_use_up_the_conversion():
    result = generate(dt.date, ['"Due"', '"9 May 2027"', '"9202-07-28"'], '"2027-05-09"').result
    assert result.value.v == dt.date(2027, 5, 9)


@pytest.mark.parametrize("wanted", ['"Spring 1990"', '"1990"'])
def test_an_invented_date_does_not_become_the_prompts(wanted):
    result = generate(DATE, [wanted], '"1990-04-01"', prompt="Today is 2 May 2027. Invent a birthday.").result
    assert result.value["v"] == "1990-04-01"


@pytest.mark.parametrize(
    ("kind", "prompt", "wanted", "final"),
    [
        (dt.time, "Until 5:30pm.", ["05:30:00", "5:30pm"], "17:30:00"),
        (dt.time, "Until 7 P.M.", ["07:00:00", "7 P.M."], "19:00:00"),
        (dt.time, "At 12:10 AM.", ["12:10 AM"], "00:10:00"),
        (dt.time, "Twelve hours after 5:30pm.", ["05:30:00", "5:30am"], "05:30:00"),
        (dt.time, "From 5:30am to 5:30pm.", ["05:30:00", "5:30pm"], "05:30:00"),
        (
            dt.datetime,
            "2 May 2027, 4:15pm",
            ["2027-05-02T04:15:00", "2027-05-02 4:15pm"],
            "2027-05-02T16:15:00",
        ),
        (str, "Until 5:30pm.", ["05:30:00", "5:30pm"], "05:30:00"),
    ],
)
def test_a_time_that_drops_the_prompts_pm_is_asked_for_again(kind, prompt, wanted, final):
    result = generate(kind, [f'"{each}"' for each in wanted], f'"{final}"', prompt=prompt).result
    assert result.text == f'{{"v": "{final}", "n": 7}}'


@pytest.mark.parametrize(
    ("kind", "wanted", "final"),
    [(float, ["-2.5", '"-$2.5 million"'], "-2500000"), (Decimal, ['"2.5"'], '"2.5"')],
)
def test_the_grammar_holds_where_one_token_ends_the_key_and_opens_the_value(kind, wanted, final):
    vocab = Vocab.from_pieces(['":"', '":-'])
    model = scripted_model(vocab, writes(vocab, *(f'{{"v":{each}}}' for each in (*wanted, final))))
    shape = create_model("Facts", v=(kind, ...))
    result = model.generate("-$2.5 million>", grammar=shape, layout="compact", temperature=0, max_tokens=60)
    assert (result.text, result.complete) == (f'{{"v":{final}}}', True)


def test_the_prompt_settles_the_days_place_and_otherwise_the_doubt_is_noted():
    settled = generate(
        DATE, ['"05/06/2026"'], '"2026-05-06"', prompt="Sent 04/25/2026, due 05/06/2026."
    ).result
    assert settled.value["v"] == "2026-05-06" and settled.notes["converted"][0]["doubt"] is None
    spelt = generate(DATE, ['"05/06/2026"'], '"2026-05-06"', prompt="Due on 6 May 2026.").result
    assert spelt.value["v"] == "2026-05-06" and spelt.notes["converted"][0]["doubt"] is None
    unsure = generate(DATE, ['"05/06/2026"'], '"2026-06-05"', confidence=True).result
    assert unsure.notes["converted"][0]["doubt"] == "it may also mean 2026-05-06"
    assert unsure.notes["confidence"]["/v"]["doubtful"]


@pytest.mark.parametrize("wanted", ['"2026-02-30"', '"soon"', f'"{"very " * 30}soon"'])
def test_what_cannot_be_read_is_left_to_the_grammar(wanted):
    result = generate(DATE, [wanted], '"2026-02-28"', max_tokens=200).result
    assert (result.value, result.notes) == ({"v": "2026-02-28", "n": 7}, {})


@pytest.mark.parametrize("limit", range(1, 24))
def test_a_limit_never_cuts_within_text_that_the_grammar_refuses(limit):
    result = generate(DATE, ['"14 March 2026"'], '"2026-03-14"', max_tokens=limit).result
    assert "M" not in result.text and "14 " not in result.text and len(result.tokens) <= limit


class TakesBackADigit(Sampler):
    """Takes back a string's last digit once, when the next key opens."""

    def start(self, context):
        class Stage:
            def accept(self, token):
                text = VOCAB.detokenize(context.history)
                is_due = re.search(rb'\d", "\Z', text) and context.memory.setdefault("once", text) is text
                return Rewind(3) if is_due else None

            def held(self):
                return 3

        return Stage()


@pytest.mark.parametrize(
    ("kind", "wanted", "final"),
    [
        (Decimal, ['"1234.56"', '"1234.57-"'], '"1234.57"'),
        (DECIMAL, ['"012345"'], '"012349 €"'),
    ],
)
def test_a_value_whose_start_was_streamed_is_left_when_another_stage_goes_back(kind, wanted, final):
    stream = generate(kind, wanted, final, samplers=[TakesBackADigit(), "greedy"])
    assert "".join(event.text for event in stream) == stream.result.text
    assert stream.result.complete and stream.result.stats.rewinds == 1


def test_a_label_is_left_to_the_grammar_and_does_not_become_null():
    result = generate({"enum": ["high", "low", None]}, ['"High"'], '"high"').result
    assert (result.value["v"], result.stats.rewinds, result.notes) == ("high", 0, {})


def test_a_ban_holds_for_converted_text():
    result = generate(float, ['"$450k"'], "450000", logit_bias={ord("0"): False}).result
    assert ord("0") not in result.tokens
    result = generate(DECIMAL, ['"$450k"'], '"450000"', logit_bias={ord("0"): False}).result
    assert ord("0") not in result.tokens


def test_an_amount_whose_plain_form_is_banned_is_tried_once():
    result = generate(DECIMAL, [], '"$2k"', logit_bias={ord("2"): -1.0, ord("0"): False}).result
    assert result.stats.rewinds == 1


@pytest.mark.parametrize("seed", range(12))
def test_any_model_gives_valid_text_and_the_same_with_drafts(seed):
    shape = create_model("Facts", a=(dt.date | None, ...), b=(Decimal, ...), c=(list[int], ...))
    shape = shape.model_json_schema() if seed % 3 == 2 else shape
    options = {"grammar": shape, "seed": seed, "max_tokens": 150}
    script = random_logits(VOCAB, seed)
    plain = scripted_model(VOCAB, script, n_batch=1).generate("1,200", drafter="none", **options)
    drafted = scripted_model(VOCAB, script).generate("1,200", drafter=Oracle(tokens=plain.tokens), **options)
    assert drafted.tokens == plain.tokens
    assert scripted_model(VOCAB, script).plan(grammar=shape).grammar.matcher().consume_text(plain.text)
    assert not plain.complete or set(json.loads(plain.text)) == set("abc")
