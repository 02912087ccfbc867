import json

import pytest

import tokenloom
from tokenloom_json_schema.partial import PartialJsonError, heal, partial_value, partial_values

WHOLE = r'{"a": [1.5e-3, -20, true, null, "x\n\\ud83d\ud83d\ude00", {}, []], "b\"": {"c": "é"}, "d": false}'


@pytest.mark.parametrize(
    ("text", "closed", "marker"),
    [
        ('{"name":"Ali', '{"name":"Ali$HEAL$"}', "$HEAL$"),
        ('{"na', '{"na$HEAL$":null}', "$HEAL$"),
        ('{"a"', '{"a":"$HEAL$"}', ':"$HEAL$'),
        ('{"a": [1, 2', '{"a": [1, "$HEAL$"]}', '"$HEAL$'),
        ('{"a": true', '{"a": true,"$HEAL$":null}', ',"$HEAL$'),
        ('[{"a": "b"}', '[{"a": "b"},"$HEAL$"]', ',"$HEAL$'),
        ('["a\\u00', '["a$HEAL$"]', "$HEAL$"),
        ('["a\\ud83d\\ud', '["a$HEAL$"]', "$HEAL$"),
        ("", '"$HEAL$"', '"$HEAL$'),
    ],
)
def test_healing_closes_the_text_and_marks_the_cut(text, closed, marker):
    assert heal(text) == (closed, True, marker)


def test_whole_json_is_left_alone():
    assert heal(WHOLE) == (WHOLE, False, "")
    assert partial_value(WHOLE) == json.loads(WHOLE)


def test_every_start_heals_and_keeps_what_came_before_the_marker():
    for cut in range(len(WHOLE)):
        healed = heal(WHOLE[:cut], "@@")
        json.loads(healed.json)
        assert healed.healed and WHOLE.startswith(healed.json.partition(healed.marker)[0])
        assert cut == 0 or isinstance(partial_value(WHOLE[:cut]), dict)


@pytest.mark.parametrize(
    "text", ["{]", '{"a" 1', "[1 2", "[tx", "[01", "1,", '"a\\x', "{1", "[NaN", "[" * 100_000]
)
def test_wrong_json_is_an_error(text):
    with pytest.raises(PartialJsonError):
        heal(text)


@pytest.mark.parametrize(("text", "marker"), [('["', '"'), ('["', ""), ('["$HEAL$', "$HEAL$")])
def test_a_marker_must_be_plain_and_new(text, marker):
    with pytest.raises(tokenloom.OptionError, match="marker"):
        heal(text, marker)


def test_a_stream_gives_each_new_value():
    events = [
        tokenloom.Event(token=0, origin="sampled", text=text) for text in ('{"a', '": "x', "y", '"', "}")
    ]
    assert list(partial_values(events)) == [{}, {"a": "x"}, {"a": "xy"}]


def test_deep_nesting_is_refused_by_name():
    assert heal("[" * 200).healed
    with pytest.raises(PartialJsonError, match="limit of 200"):
        heal("[" * 201)
