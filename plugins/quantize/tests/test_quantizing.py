import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import gguf
import numpy as np
import psutil
import pytest
from tiny_models import write_tiny_model

import tokenloom
from tokenloom.cli.main import main
from tokenloom_quantize import ImportanceEntry, ImportanceMatrix, quantize

QUERY, UP = "blk.0.attn_q.weight", "blk.0.ffn_up_exps.weight"


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "modèle.gguf"


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def generates(path):
    with tokenloom.load(path, n_threads=1) as model:
        return len(model.generate("a", max_tokens=3, ignore_eos=True).tokens) == 3


def test_the_result_describes_the_file(source, output, matrix):
    result = quantize(source, output, "q4_k", imatrix=matrix, n_threads=1)
    written = tensors_of(output)
    assert (result.paths, result.type, result.notes) == ([output], "Q4_K_M", [])
    assert result.tensor_types == {name: tensor.tensor_type.name for name, tensor in written.items()}
    assert result.size == sum(tensor.n_bytes for tensor in written.values())
    assert list(output.parent.iterdir()) == [output] and generates(output)
    assert output.stat().st_mode == source.stat().st_mode


def test_each_experts_important_columns_become_more_exact(source, output, matrix):
    def errors(**options):
        quantize(source, output, "Q3_K_S", n_threads=1, overwrite=True, **options)
        tensor = tensors_of(output)[UP]
        error = (gguf.dequantize(tensor.data, tensor.tensor_type) - tensors_of(source)[UP].data) ** 2
        return np.array([error[0, :, 0::8].mean(), error[1, :, 1::8].mean()])

    assert (errors(imatrix=matrix) < 0.8 * errors()).all()


def test_both_formats_give_the_same_weights(source, output, entries, save_gguf, save_legacy):
    weights = []
    for path in (save_gguf(entries), save_legacy(entries)):
        quantize(source, output, "Q4_0", imatrix=path, n_threads=1, overwrite=True)
        fields = gguf.GGUFReader(output).fields
        provenance = [
            field.contents() for key, field in fields.items() if key.startswith("quantize.imatrix.")
        ]
        assert provenance == [path.name, "wiki.txt", len(entries), 7]
        weights.append([tensor.data.tobytes() for tensor in tensors_of(output).values()])
    assert weights[0] == weights[1]


def test_types_for_single_tensors(source, output):
    chosen = {
        "tensor_types": {r"attn_[qk]": "q8_0"},
        "token_embedding_type": "f16",
        "leave_output_tensor": True,
    }
    quantize(source, output, "Q5_K_M", pure=True, max_buffer_size=1, **chosen)
    written = tensors_of(output)
    names = [QUERY, "blk.0.attn_v.weight", "token_embd.weight", "output.weight"]
    assert [written[name].tensor_type.name for name in names] == ["Q8_0", "Q5_K", "F16", "F32"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({QUERY: ImportanceEntry(np.ones((1, 128)), [1])}, f"128 values for {QUERY}, which takes 256"),
        ({UP: ImportanceEntry(np.ones((1, 256)), [1])}, f"256 values for {UP}, which takes 512"),
        ({"token_embd.weight": ImportanceEntry(np.ones((1, 9)), [1])}, "9 values for token_embd.*exclude"),
        ({"blk.1.attn_q.weight": ImportanceEntry(np.ones((1, 256)), [1])}, "lacks blk.1.attn_q.*exclude"),
        ({QUERY: ImportanceEntry(np.full((1, 256), np.nan), [1])}, f"NaN or infinite values for {QUERY}"),
        ({QUERY: ImportanceEntry(-np.ones((1, 256)), [1])}, f"negative values for {QUERY}"),
    ],
)
def test_a_matrix_that_does_not_fit(source, output, entries, changes, cause):
    matrix = ImportanceMatrix(entries | changes)
    with pytest.raises(tokenloom.ModelError, match=cause):
        quantize(source, output, "Q4_0", imatrix=matrix)
    assert quantize(source, output, "Q4_0", imatrix=matrix, exclude_weights=list(changes), dry_run=True).size
    assert list(output.parent.iterdir()) == []


def test_a_matrix_that_matches_no_tensor(source, output):
    with pytest.raises(tokenloom.ModelError, match=r"lacks x, so the importance matrix is another model's$"):
        quantize(source, output, "Q4_0", imatrix=ImportanceMatrix({"x": ImportanceEntry([[1]], [1])}))


@pytest.mark.parametrize(
    ("kind", "with_matrix", "options", "cause"),
    [
        ("Q4_KM", False, {}, "did you mean 'Q4_K_M'"),
        ("IQ2_XS", False, {}, "needs an importance matrix"),
        ("Q2_K_S", False, {}, "Q2_K needs an importance matrix"),
        ("IQ2_XS", True, {"exclude_weights": "attn_q"}, f"has none for {QUERY};"),
        ("Q4_0", True, {"token_embedding_type": "iq2_xxs"}, "has none for token_embd"),
        ("Q4_0", True, {"include_weights": "atn"}, "no entry .* has 'atn'"),
        ("Q4_0", True, {"exclude_weights": "blk"}, "no entry .* is left"),
        ("Q4_0", False, {"exclude_weights": "attn"}, "need an importance matrix"),
        ("Q4_0", False, {"output_tensor_type": "q8_K"}, "unknown tensor type"),
        ("Q4_0", False, {"output_tensor_type": "f16", "leave_output_tensor": True}, "not both"),
        ("Q4_0", False, {"tensor_types": "attn"}, "expected PATTERN=TYPE"),
        ("Q4_0", False, {"tensor_types": "attn(=f16"}, "not a regular expression"),
        ("Q4_0", False, {"tensor_types": "(?<=blk).=f16"}, "not a regular expression"),
        ("Q4_0", False, {"tensor_types": "atn=f16"}, "finds no tensor"),
        ("Q4_0", False, {"tensor_types": "norm=q8_0"}, "no effect"),
        ("F16", False, {"tensor_types": "attn_q=q8_0"}, "no effect"),
    ],
)
def test_a_request_that_cannot_be_met(source, output, matrix, kind, with_matrix, options, cause):
    with pytest.raises(tokenloom.Error, match=cause):
        quantize(source, output, kind, imatrix=matrix if with_matrix else None, **options)
    assert list(output.parent.iterdir()) == []


def test_what_may_surprise_is_noted(source, output, entries, tiny_model):
    def notes(model, kind, **options):
        return " | ".join(quantize(model, output, kind, dry_run=True, **options).notes)

    matrix = ImportanceMatrix(entries | {UP: ImportanceEntry(entries[UP].sums, [4, 0])})
    assert "has no effect" in notes(source, "Q8_0", imatrix=matrix)
    assert notes(source, "Q4_0", imatrix=matrix, exclude_weights="attn_q") == (
        f"some experts of {UP} saw no input, and weigh all their columns alike | "
        f"no importance is known for {QUERY}"
    )
    narrow = notes(tiny_model("llama"), "Q4_K_S", output_tensor_type="q8_0")
    assert "no output.weight" in narrow and "Q5_0 for Q4_K" in narrow
    assert notes(source, "F32") == "no tensor changes its type"


def test_requantizing_must_be_asked_for(source, output):
    quantize(source, first := source.with_name("first.gguf"), "Q8_0")
    with pytest.raises(tokenloom.OptionError, match=r"already quantized .* is Q8_0"):
        quantize(first, output, "Q4_0")
    quantize(first, output, "Q4_0", allow_requantize=True)
    assert generates(output)


def test_no_input_is_overwritten(source, output, entries, save_gguf):
    matrix = save_gguf(entries)
    output.with_name("soft").symlink_to(source)
    output.with_name("hard").hardlink_to(source)
    before = source.read_bytes(), matrix.read_bytes()
    for path in (source, matrix, *output.parent.iterdir(), output.parent / ".." / source.name):
        with pytest.raises(tokenloom.OptionError, match="is an input"):
            quantize(source, path, "Q4_0", imatrix=matrix)
    assert (source.read_bytes(), matrix.read_bytes()) == before


def test_an_output_that_cannot_be_written(source, output, monkeypatch):
    os.mkfifo(pipe := output.with_name("pipe"))
    causes = {
        output.parent: "folder or a device",
        pipe: "folder or a device",
        output / "x": "no folder",
        "": "expected",
    }
    for path, cause in (causes | {output.with_name("x" * 300): "too long"}).items():
        with pytest.raises(tokenloom.OptionError, match=cause):
            quantize(source, path, "Q4_0")
    usage = shutil.disk_usage(source)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(tokenloom.OptionError, match="0 are free"):
        quantize(source, output, "Q4_0")


def test_a_failure_midway_keeps_the_old_output(source, output):
    gguf.GGUFReader(source, "r+").tensors[-2].data[1, 5, 5] = np.nan
    output.write_text("old")
    with pytest.raises(tokenloom.ModelError, match=r"ffn_down_exps.*NaN or infinity"):
        quantize(source, output, "Q4_0", overwrite=True)
    assert [path.read_text() for path in output.parent.iterdir()] == ["old"]


def test_a_file_is_replaced_only_on_request(source, output, capsys):
    output.write_text("notes")
    with pytest.raises(tokenloom.OptionError, match=r"exists.*--overwrite"):
        quantize(source, output, "Q4_0")
    assert "--overwrite" in quantize(source, output, "Q4_0", dry_run=True).notes[-1]
    words = ["quantize", str(source), str(output), "Q4_0"]
    assert (main(words), output.read_text()) == (2, "notes")
    assert (main([*words, "--overwrite"]), output.read_bytes()[:4]) == (0, b"GGUF")
    output.write_text("")
    assert main(words) == 0


def test_a_file_that_appears_during_the_run_is_kept(source, output, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: output.write_text("notes"))
    with pytest.raises(tokenloom.OptionError, match="exists"):
        quantize(source, output, "Q4_0")
    assert [path.read_text() for path in output.parent.iterdir()] == ["notes"]


def test_a_write_that_fails_midway(source, output):
    done = subprocess.run(
        [sys.executable, "-m", "tokenloom", "quantize", source, output, "Q8_0"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, list(output.parent.iterdir())) == (2, [])
    assert "could not be written" in done.stderr


def test_a_split_model(tmp_path, output):
    write_tiny_model(tmp_path / "tiny.gguf", "llama", split_max_tensors=8)
    parts = sorted(tmp_path.glob("tiny-*"))
    assert quantize(parts[0], output, "Q8_0").paths == [output] and generates(output)
    kept = quantize(parts[0], output, "Q8_0", keep_split=True).paths
    assert [path.name for path in kept] == [f"modèle-0000{number}-of-00003.gguf" for number in (1, 2, 3)]
    assert generates(kept[0])
    kept[0].unlink()
    with pytest.raises(tokenloom.OptionError, match=f"{kept[1].name} exists"):
        quantize(parts[0], output, "Q8_0", keep_split=True)
    for path, options in [(parts[2], {}), (tmp_path / "tiny.gguf", {"keep_split": True})]:
        with pytest.raises(tokenloom.OptionError, match="is an input"):
            quantize(parts[0], path, "Q8_0", **options)
    with pytest.raises(tokenloom.ModelError, match="first split"):
        quantize(parts[1], output, "Q8_0", overwrite=True)
    parts[2].unlink()
    with pytest.raises(tokenloom.ModelError, match=parts[2].name):
        quantize(parts[0], output, "Q8_0", overwrite=True)


@pytest.mark.parametrize(
    ("number", "whole_group"), [(signal.SIGINT, True), (signal.SIGTERM, True), (signal.SIGKILL, False)]
)
def test_a_signal_leaves_no_file_and_no_process(source, output, entries, save_gguf, number, whole_group):
    # IQ2_XS is slow enough to be caught at work.
    command = ["quantize", source, output, "IQ2_XS", "--imatrix", save_gguf(entries), "-t", "1"]
    with psutil.Popen([sys.executable, "-m", "tokenloom", *command], start_new_session=True) as process:
        while not list(output.parent.glob("*/*")):
            assert process.poll() is None
            time.sleep(0.005)
        children = process.children()
        # From Python 3.14 on, the progress bar's lock starts a resource tracker too.
        assert sum("resource_tracker" not in " ".join(child.cmdline()) for child in children) == 1
        (os.killpg if whole_group else os.kill)(process.pid, number)
        assert process.wait() == (130 if number == signal.SIGINT else -number)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            while child.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)
    assert list(output.parent.iterdir()) == []


def test_the_command_with_a_file_of_types(source, output, tmp_path, capsys):
    types = tmp_path / "types.txt"
    types.write_bytes(b"\xef\xbb\xbfATTN_Q = Q8_0 \r\n\r\nattn_k=f16 attn_v=q5_0\r\n")
    words = ["quantize", str(source), str(output), "q4_0", "--tensor-type-file", str(types)]
    assert main([*words, "--tensor-type", "attn_k=bf16", "--json"]) == 2
    assert "attn_k=F16 would have no effect" in capsys.readouterr().err
    assert main([*words, "--json", "--dry-run"]) == 0
    planned = json.loads(capsys.readouterr().out)["tensor_types"]
    assert [planned[f"blk.0.attn_{name}.weight"] for name in "qkv"] == ["Q8_0", "F16", "Q5_0"]
    assert not output.exists()
    assert main(words) == 0
    assert capsys.readouterr().out == f"{output}\n"
    assert main([*words[:2], str(types), *words[3:]]) == 2
    assert "is an input" in capsys.readouterr().err


def test_a_name_on_the_hub_gives_its_unquantized_weights(output):
    result = quantize("hf:HuggingFaceTB/SmolLM2-135M-Instruct", output, "Q8_0", n_threads=1)
    assert result.source_size / result.size == pytest.approx(16 / 8.5, rel=0.01)
    with tokenloom.load(output, n_ctx=256, n_threads=1) as model:
        assert "Paris" in model.generate("The capital of France is", max_tokens=3, samplers="greedy").text
