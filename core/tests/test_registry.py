import sys
from dataclasses import replace
from typing import ClassVar

import pytest

import tokenloom
from tokenloom import PluginError, Registry
from tokenloom.cli.main import main
from tokenloom.testing import prefers, scripted_model, toy_vocab

VOCAB = toy_vocab()
SAMPLER = """
import tokenloom

class Last(tokenloom.Sampler):
    def apply(self, candidates):
        candidates.keep(candidates.ids == ord("z"))

@tokenloom.hookimpl
def tokenloom_samplers():
    return {"last": Last}
"""
OPTION = """
import tokenloom

class Shout(tokenloom.RequestOptions):
    shout_times: int = tokenloom.option(0, "how many marks", ge=0)

    def configure(self, plan):
        if self.shout_times:
            plan.grammar = tokenloom.compile_grammar('root ::= "!"{%d}' % self.shout_times, plan.model.vocab)

@tokenloom.hookimpl
def tokenloom_request_options():
    return {"shouting": Shout}
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays out a distribution with one plugin module, as an installer would."""
    names = []

    def install(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        (info := tmp_path / f"{name}-1.2.dist-info").mkdir()
        (info / "entry_points.txt").write_text(f"[tokenloom]\n{name} = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)
        names.append(name)

    yield install
    for name in names:
        sys.modules.pop(name, None)


def generate(**options):
    model = scripted_model(VOCAB, prefers(VOCAB, "x"), registry=Registry.discover())
    return model.generate(">", max_tokens=3, **options).text


def test_an_installed_sampler_runs_only_when_named(install):
    install("loom_last", SAMPLER)
    assert (generate(), generate(samplers="last")) == ("xxx", "zzz")


@pytest.mark.parametrize(
    "source",
    [
        "import no_such_module",
        SAMPLER.replace('return {"last": Last}', "raise RuntimeError"),
        SAMPLER.replace("tokenloom_samplers", "tokenloom_sampler"),
    ],
    ids=["import", "hook", "misspelt hook"],
)
def test_a_broken_plugin_is_reported_and_the_others_load(install, source, caplog, capsys):
    install("loom_broken", source)
    install("loom_last", SAMPLER)
    assert generate(samplers="last") == "zzz"
    assert "loom-broken is broken" in caplog.text
    with pytest.raises(PluginError, match="failed to load: loom-broken"):
        generate(samplers="other")
    main(["plugins"])
    assert "loom-broken 1.2  BROKEN" in capsys.readouterr().out


def test_a_name_claimed_twice_names_both_distributions(install):
    install("loom_one", SAMPLER)
    install("loom_two", SAMPLER)
    with pytest.raises(PluginError, match="'last' is claimed by loom-one and loom-two"):
        generate(samplers="last")
    assert generate(samplers="greedy") == "xxx"


def test_one_field_gives_a_keyword_and_a_flag(install, tiny_model, capsys):
    install("loom_shout", OPTION)
    assert generate(shout_times=2) == "!!"
    assert main(["generate", "-m", str(tiny_model("llama")), "-p", "a", "--shout-times", "4"]) == 0
    assert capsys.readouterr().out == "!!!!\n"


@pytest.mark.parametrize(
    ("grammar", "remedy"),
    [
        ("llg:regex:[0-7]{3}", "docs/installing.md lists the standard ones"),
        ('root::="a"', "install tokenloom-gbnf"),
        ({"type": "null"}, "install tokenloom-llguidance"),
    ],
)
def test_an_engine_that_is_not_installed_says_what_to_install(grammar, remedy):
    with pytest.raises(PluginError, match=remedy):
        tokenloom.compile_grammar(grammar, VOCAB, registry=Registry())


def test_a_transform_sits_between_the_user_and_any_engine():
    class Shouting:
        @tokenloom.hookimpl
        def tokenloom_grammar_transforms(self):
            return {"upper": lambda source, vocab, then: then(replace(source, text=source.text.upper()))}

    registry = Registry.discover()
    registry.register(Shouting(), "shouting")
    assert tokenloom.compile_grammar("llg:regex:ab", VOCAB, registry=registry).accepts("AB")


def test_edits_take_their_place_among_the_groups():
    seen = []

    class Early(tokenloom.RequestOptions):
        order: ClassVar[int] = -1000

        def configure(self, plan):
            seen.append(len(plan.samplers))

    class Late(Early):
        order: ClassVar[int] = 0

    plan = scripted_model(VOCAB, prefers(VOCAB, "a")).plan(edits=[Late(), Early()])
    assert seen == [0, len(plan.samplers)] and plan.samplers


def test_options_say_which_keyword_they_serve():
    assert tokenloom.kit.GenerateOptions.fields_serving("grammar") == {"grammar_root"}
    assert tokenloom.kit.GenerateOptions.fields_serving("drafter") == set()
