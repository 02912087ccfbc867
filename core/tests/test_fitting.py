import json
import logging
import shlex
import threading
from types import SimpleNamespace

import psutil
import pytest

import tokenloom
from tokenloom.cli.main import main
from tokenloom.llama import host

MIB = 1 << 20
CPU = {"devices": (), "n_threads": 1}


@pytest.fixture
def leave_free(monkeypatch):
    """Makes the host seem to have that many MiB available."""
    total = psutil.virtual_memory().total

    def leave(mib):
        memory = SimpleNamespace(total=total, available=mib * MIB)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
        monkeypatch.setattr(host, "_groups", lambda controller: [])

    return leave


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "mamba", "lfm2"])
def test_the_estimate_is_what_loading_allocates(tiny_model, architecture):
    path, options = tiny_model(architecture), {"n_ctx": 512, "n_batch": 64, **CPU}
    (estimated,) = tokenloom.memory_use(path, **options)
    with tokenloom.load(path, **options) as model:
        (held,) = tokenloom.memory_use(model)
    assert held.device == "Host"
    for part in ("model", "context", "compute"):
        assert getattr(estimated, part) == pytest.approx(getattr(held, part), rel=0.1)
    assert held.model == pytest.approx(path.stat().st_size, rel=0.1)


def test_the_cache_takes_two_bytes_for_each_key_and_value(model_file):
    layers, width = 30, 192
    (plain,) = tokenloom.memory_use(model_file, n_ctx=2048, **CPU)
    (small,) = tokenloom.memory_use(model_file, n_ctx=2048, cache_type_k="q8_0", cache_type_v="q8_0", **CPU)
    assert plain.context == 2048 * layers * width * 2 * 2
    assert small.context == pytest.approx(plain.context * 34 / 64, rel=0.05)


def test_plenty_of_memory_gives_the_whole_trained_context(model_file, leave_free):
    leave_free(2000)
    fitted = tokenloom.fit(model_file, **CPU)
    assert (fitted.status, fitted.n_ctx, fitted.n_gpu_layers, fitted.tensor_split) == ("fits", 8192, 0, None)


def test_the_context_shrinks_to_keep_the_margin(model_file, leave_free):
    leave_free(400)
    options = {"fit_margin": 50, "fit_min_ctx": 1024, **CPU}
    fitted = tokenloom.fit(model_file, **options)
    assert fitted.status == "fits"
    assert 1024 < fitted.n_ctx < 8192
    assert 340 * MIB < fitted.memory[0].total + fitted.cache_ram * MIB <= 350 * MIB
    with tokenloom.load(model_file, fit=True, **options) as model:
        assert model.n_ctx == fitted.n_ctx
        assert model.generate("1, 2, 3,", max_tokens=2, temperature=0).text == " 4"


def test_a_containers_limit_shrinks_the_context(model_file, tmp_path, monkeypatch):
    files = {"cgroup": "0::/", "memory.max": 500 * MIB, "memory.current": 100 * MIB, "memory.stat": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(str(text))
    monkeypatch.setattr(host, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(host, "CGROUPS", tmp_path)
    fitted = tokenloom.fit(model_file, fit_margin=50, fit_min_ctx=1024, **CPU)
    assert fitted.memory[0].free == 400 * MIB
    assert 340 * MIB < fitted.memory[0].total + fitted.cache_ram * MIB <= 350 * MIB


@pytest.mark.parametrize(
    ("options", "advice"),
    [({}, "context of 4096 .* lower fit_min_ctx"), ({"n_ctx": 0}, "context of 8192 .* leave n_ctx")],
)
def test_too_little_memory_says_what_is_needed(model_file, leave_free, options, advice):
    leave_free(1200)
    assert tokenloom.fit(model_file, **options, **CPU).status == "does_not_fit"
    with pytest.raises(tokenloom.ModelError, match=f"does not fit: with a {advice}"):
        tokenloom.load(model_file, fit=True, **options, **CPU)


def test_a_given_context_is_kept(tiny_model):
    assert tokenloom.fit(tiny_model("llama"), n_ctx=300, fit_margin=0, **CPU).n_ctx == 300


def test_bad_models_and_options_name_the_cause(tiny_model, tmp_path):
    whole, cut = tiny_model("llama"), tmp_path / "cut.gguf"
    cut.write_bytes(whole.read_bytes()[:-5000])
    for path, cause in [(cut, "truncated"), (tiny_model("madeup9"), "madeup9"), (tmp_path / "no", "No such")]:
        for function in (tokenloom.fit, tokenloom.memory_use):
            with pytest.raises(tokenloom.ModelError, match=cause):
                function(path)
    with pytest.raises(tokenloom.OptionError, match="fit_margin has no effect"):
        tokenloom.load(whole, fit_margin=1)
    for override, cause in [("ffn", "REGEX=DEVICE"), ("ffn=GPU9", "GPU9"), ("(=CPU", "cannot load")]:
        with pytest.raises(tokenloom.ModelError, match=cause):
            tokenloom.load(whole, override_tensor=override)


def test_fitting_beside_other_threads_leaves_the_log_in_place(tiny_model, caplog, capfd):
    path, done = tiny_model("llama"), []

    def work(function):
        done.extend(function(path, n_ctx=256, **CPU) is not None for _ in range(15))

    threads = [
        threading.Thread(target=work, args=[f]) for f in (tokenloom.fit, tokenloom.fit, tokenloom.load)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert done == [True] * 45
    tokenloom.fit(path, fit_margin=2**30)
    with caplog.at_level(logging.INFO, "tokenloom.llama"):
        tokenloom.load_vocab(path)
    assert "general.architecture" in caplog.text
    assert capfd.readouterr().err == ""


def test_the_command_prints_flags_that_load(tiny_model, capsys):
    path = str(tiny_model("llama"))
    assert main(["fit", path, "--fit-margin", "0", "--load"]) == 0
    (flags,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("flags")]
    assert flags.split()[1:3] == ["-c", "512"]
    assert main(["generate", "-m", path, "-p", "a", "-n", "1", "-t", "1", *shlex.split(flags)[1:]]) == 0
    capsys.readouterr()
    assert main(["fit", path, "--no-fit", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["memory"][-1]["device"] == "Host"
