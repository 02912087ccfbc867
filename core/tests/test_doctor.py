import json
import subprocess
import sys
from argparse import Namespace

import pytest

import tokenloom
import tokenloom_native
from tokenloom.cli import doctor
from tokenloom.cli.main import main


def test_a_sound_installation(capsys):
    assert main(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert tokenloom_native.llama_version() in report["llama.cpp"]
    assert report["CPU features"]
    assert (tokenloom_native.cpu_kernels() or "ggml") in report["kernels"]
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
    assert doctor.run(Namespace(json=False, model=None), registry) == 1
    assert [line[14:] for line in capsys.readouterr().out.splitlines() if line.startswith("PROBLEM")] == [
        "faulty is broken: ZeroDivisionError: division by zero",
        "'top_k' is claimed by tokenloom-core and rival: uninstall one",
        "llama.cpp is not installed",
    ]


@pytest.mark.parametrize("words", [[], ["-m", "model.gguf"]])
def test_a_llama_cpp_that_cannot_start_is_in_the_report(words):
    script = """
import sys, tokenloom_native._loader as loader
def fail():
    raise loader.NativeError("no back end")
loader.back_end_modules = fail
from tokenloom.cli.main import main
sys.exit(main())
"""
    done = subprocess.run([sys.executable, "-c", script, "doctor", "--json", *words], capture_output=True)
    assert done.returncode == 1
    assert json.loads(done.stdout)["problems"] == ["no back end"] + ["model: no back end"] * bool(words)


def test_a_model_is_described(capsys, model_file):
    assert main(["doctor", "-m", str(model_file), "-t", "1", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["model"]
    assert "(llama)" in found["model"]
    assert found["drafts"] == "on: auto"
    assert found["prefix reuse"].startswith("on: ")
    assert found["reasoning"].startswith("no: ")
    assert found["tool format"].startswith("none in the template")
    assert "City(name=" in found["typed request"]


def test_a_missing_model_is_a_problem_beside_the_rest_of_the_report(capsys):
    assert main(["doctor", "-m", "absent.gguf", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert "absent.gguf" in report["problems"][0]
    assert report["plugins"]
