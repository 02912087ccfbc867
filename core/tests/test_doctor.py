import json
from argparse import Namespace

import tokenloom
import tokenloom_native
from tokenloom.cli import doctor
from tokenloom.cli.main import main


def test_a_sound_installation(capsys):
    assert main(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert tokenloom_native.llama_version() in report["llama.cpp"]
    assert report["CPU features"]
    assert "cpu" in [device["kind"] for device in report["devices"]]
    assert "tokenloom-core" in report["plugins"]
    assert report["problems"] == []


def test_every_problem_is_listed(capsys, monkeypatch):
    def missing():
        raise tokenloom_native.NativeError("llama.cpp is not installed")

    registry = tokenloom.Registry.discover()
    for name, hook in {"faulty": lambda: 1 / 0, "rival": lambda: {"top_k": object}}.items():
        registry.register(
            type(name, (), {"tokenloom_samplers": staticmethod(tokenloom.hookimpl(hook))}), name
        )
    monkeypatch.setattr(tokenloom_native, "describe_build", missing)
    assert doctor.run(Namespace(json=False), registry) == 1
    assert [line[14:] for line in capsys.readouterr().out.splitlines() if line.startswith("PROBLEM")] == [
        "faulty is broken: ZeroDivisionError: division by zero",
        "'top_k' is claimed by tokenloom-core and rival: uninstall one",
        "llama.cpp is not installed",
    ]
