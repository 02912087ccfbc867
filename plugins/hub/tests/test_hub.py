import hashlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from tiny_models import AROUND_PICTURES, write_tiny_model, write_tiny_projector

import tokenloom
from tokenloom_hub.checkpoint import Checkpoint
from tokenloom_hub.choose import candidates, choose, choose_projector, gguf_models
from tokenloom_hub.convert import convert
from tokenloom_hub.steps import run

FILES = [
    "README.md",
    "m-Q4_K_M.gguf",
    "m-Q4_K_S.gguf",
    "m.IQ4_XS.gguf",
    "m-BF16.gguf",
    "m-F16.gguf",
    "mmproj-F16.gguf",
    "imatrix_data.gguf",
    "m-Q5_K_M-imatrix.gguf",
    "Q8_0/m-Q8_0-00002-of-00002.gguf",
    "Q8_0/m-Q8_0-00001-of-00002.gguf",
]
WIDTH, HEADS, KV_HEADS, HEAD = 64, 4, 2, 16
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 260,
    "hidden_size": WIDTH,
    "intermediate_size": 96,
    "num_hidden_layers": 1,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "max_position_embeddings": 128,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100.0,
    "eos_token_id": 257,
}
LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def write_checkpoint(folder, config=CONFIG, **tokenizer):
    byte_names = gguf.vocab.bytes_to_unicode()
    tokenizer = {
        "model": {
            "type": "BPE",
            "vocab": {byte_names[b]: b for b in range(256)} | {"ab": 256},
            "merges": [["a", "b"]],
        },
        "added_tokens": [{"id": 257, "content": "<|endoftext|>", "special": True}],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        **tokenizer,
    }
    shapes = {
        "embed_tokens": (260, WIDTH),
        "layers.0.self_attn.q_proj": (WIDTH, WIDTH),
        "layers.0.self_attn.k_proj": (KV_HEADS * HEAD, WIDTH),
        "layers.0.self_attn.v_proj": (KV_HEADS * HEAD, WIDTH),
        "layers.0.self_attn.o_proj": (WIDTH, WIDTH),
        "layers.0.mlp.gate_proj": (96, WIDTH),
        "layers.0.mlp.up_proj": (96, WIDTH),
        "layers.0.mlp.down_proj": (WIDTH, 96),
    }
    rng = np.random.default_rng(0)
    weights = {name: rng.standard_normal(shape, np.float32) * 0.15 for name, shape in shapes.items()}
    norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
    weights |= dict.fromkeys(norms, np.ones(WIDTH, np.float32))
    save_file(
        {f"model.{name}.weight": tensor for name, tensor in weights.items()}, folder / "model.safetensors"
    )
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return {name.rpartition(".")[2]: tensor for name, tensor in weights.items()}


def reference_logprobs(weights, tokens, frequencies):
    """The one-layer model as Transformers defines it, rotating each head's two halves."""

    def norm(x):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5)

    def heads(name, rotate):
        x = (norm(state) @ weights[name].T).reshape(len(tokens), -1, HEAD)
        angles = np.arange(len(tokens))[:, None, None] * np.tile(frequencies, 2) * rotate
        turned = np.concatenate([-x[..., HEAD // 2 :], x[..., : HEAD // 2]], -1)
        return np.repeat(x * np.cos(angles) + turned * np.sin(angles), HEADS // x.shape[1], 1)

    state = weights["embed_tokens"][tokens]
    scores = np.exp(np.einsum("hd,thd->ht", heads("q_proj", 1)[-1], heads("k_proj", 1)) / HEAD**0.5)
    mixed = np.einsum("ht,thd->hd", scores / scores.sum(1, keepdims=True), heads("v_proj", 0))
    last = state[-1] + weights["o_proj"] @ mixed.ravel()
    gate = weights["gate_proj"] @ norm(last)
    last = last + weights["down_proj"] @ (gate / (1 + np.exp(-gate)) * (weights["up_proj"] @ norm(last)))
    logits = weights["embed_tokens"] @ norm(last)
    return logits - np.log(np.exp(logits).sum())


@pytest.mark.parametrize(
    ("scaling", "divisors"),
    [
        (None, 1),
        ({"type": "linear", "factor": 4.0}, 4),
        # The wavelengths are 6.3, 11.2, 19.9, 35.3 and on: under 8 they stay, over 32 they stretch by 8.
        (LLAMA_3_ROPE, [1, 1.496, 3.298, 8, 8, 8, 8, 8]),
    ],
)
@pytest.mark.parametrize(("quant", "error"), [("Q8_0", 0.2), ("BF16", 0.1), ("F16", 0.02), ("F32", 0.02)])
def test_a_converted_checkpoint_computes_what_the_original_does(tmp_path, scaling, divisors, quant, error):
    weights = write_checkpoint(tmp_path, CONFIG | {"rope_scaling": scaling})
    checkpoint = Checkpoint({name: tmp_path / name for name in ("config.json", "tokenizer.json")})
    convert(checkpoint, [tmp_path / "model.safetensors"], tmp_path / "out.gguf", name="tiny", quant=quant)
    with tokenloom.load(tmp_path / "out.gguf", n_threads=1) as model:
        tokens = model.vocab.tokenize("abc, the rest é")
        (event,) = model.generate(
            tokens, logprobs=260, max_tokens=1, samplers="greedy", ignore_eos=True
        ).events
    assert tokens[:2] == [256, ord("c")]
    expected = reference_logprobs(weights, tokens, 100.0 ** (-np.arange(0, HEAD, 2) / HEAD) / divisors)
    got = [each.logprob for each in sorted(event.top, key=lambda each: each.token)]
    np.testing.assert_allclose(got, expected, atol=error)


@pytest.mark.parametrize(
    ("quant", "chosen"),
    [
        (None, ["m-Q4_K_M.gguf"]),
        ("q4_k_s", ["m-Q4_K_S.gguf"]),
        ("IQ4_XS", ["m.IQ4_XS.gguf"]),
        ("F16", ["m-F16.gguf"]),
        ("Unquantized", ["m-BF16.gguf"]),
        ("Q5_K_M", ["m-Q5_K_M-imatrix.gguf"]),
        ("Q4_K", None),
        ("imatrix_data", None),
        ("m-BF16.gguf", ["m-BF16.gguf"]),
        ("Q8_0", ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]),
    ],
)
def test_choosing_a_quantization(quant, chosen):
    assert choose(gguf_models(FILES), quant) == chosen


def test_a_quantization_that_fits_several():
    with pytest.raises(tokenloom.ModelError, match="fits several"):
        choose(gguf_models(FILES), "m")


def test_unquantized_converts_the_checkpoint_in_its_own_precision(hub):
    repo = hub.repo("acme/both")
    write_checkpoint(repo, CONFIG | {"torch_dtype": "float16"})
    write_tiny_model(repo / "tiny-Q8_0.gguf", "llama")
    assert "no GGUF is Q4_0; available: tiny-Q8_0" in hub.generate("hf:acme/both:Q4_0").stderr
    assert len(hub.generate("hf:acme/both:unquantized").stdout) == 4
    (converted,) = hub.home.rglob("*.gguf")
    assert {tensor.tensor_type.name for tensor in gguf.GGUFReader(converted).tensors} == {"F16", "F32"}


def test_a_split_gguf_is_fetched_and_then_works_offline(hub):
    repo = hub.repo("acme/split")
    write_tiny_model(repo / "tiny-Q8_0.gguf", "llama", split_max_tensors=8)
    assert len(list(repo.iterdir())) == 3
    assert len(hub.generate("hf:acme/split:q8_0").stdout) == 4
    hub.requests.clear()
    assert len(hub.generate("hf:acme/split:Q8_0").stdout) == 4
    assert hub.requests == []


def test_a_name_finds_its_projector_at_the_first_picture(hub, tmp_path):
    repo = hub.repo("acme/seeing")
    template = {"tokenizer.chat_template": "{% for m in messages %}{{ m.content }}{% endfor %}:"}
    write_tiny_model(repo / "tiny-Q8_0.gguf", "llama", template, AROUND_PICTURES)
    write_tiny_projector(repo / "mmproj-tiny-F16.gguf", "idefics3")
    (repo / "mmproj-tiny-BF16.gguf").write_text("not chosen")
    Image.new("RGB", (20, 20)).save(picture := tmp_path / "a.png")
    hub.generate("hf:acme/seeing")
    assert not list(hub.home.rglob("mmproj*"))
    for offline in ("0", "1"):
        assert hub.generate("hf:acme/seeing", "--image", str(picture), HF_HUB_OFFLINE=offline).returncode == 0
    assert [path.name for path in hub.home.rglob("mmproj*.gguf")] == ["mmproj-tiny-F16.gguf"]
    (rows := tmp_path / "rows.jsonl").write_text('{"prompt": "a", "image": "a.png"}\n')
    job = [rows, "-o", out := tmp_path / "out.jsonl", "--media-folder", tmp_path, "-n", 2, "-t", 1]
    hub.python("-m", "tokenloom", "batch", "-m", "hf:acme/seeing", *map(str, job))
    assert json.loads(out.read_text()).get("error") is None


def test_a_checkpoint_is_converted_once(hub):
    write_checkpoint(hub.repo("acme/plain"))
    assert len(hub.generate("hf:acme/plain").stdout) == 4
    (converted,) = hub.home.rglob("*.gguf")
    written = converted.stat().st_mtime_ns
    assert len(hub.generate("hf:acme/plain", HF_HUB_OFFLINE="1").stdout) == 4
    assert len(hub.generate("hf:acme/plain:Q8_0").stdout) == 4
    assert converted.stat().st_mtime_ns == written


def test_a_failed_conversion_leaves_no_file(hub):
    repo = hub.repo("acme/cut")
    write_checkpoint(repo)
    weights = repo / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    done = hub.generate("hf:acme/cut")
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert [*hub.home.rglob("*.gguf"), *hub.home.rglob("*.partial")] == []


def test_without_the_extra_the_error_names_it_before_any_weights_download(hub, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    write_checkpoint(hub.repo("acme/other"), CONFIG | {"architectures": ["GPT2LMHeadModel"]})
    refusal = hub.generate("hf:acme/other", PYTHONPATH=str(tmp_path)).stderr
    assert "GPT2LMHeadModel needs the extra tokenloom[convert]" in refusal
    assert not any("safetensors" in path for path in hub.requests)


@pytest.mark.parametrize(
    ("config", "tokenizer", "cause"),
    [
        ({"quantization_config": {"quant_method": "awq"}}, {}, "awq"),
        ({"rope_scaling": {"type": "yarn"}}, {}, "yarn"),
        ({}, {"model": {"type": "Unigram"}}, "SentencePiece"),
        ({}, {"pre_tokenizer": {"type": "Whitespace"}}, "Whitespace"),
    ],
)
def test_what_would_convert_wrongly_is_refused_by_name(tmp_path, config, tokenizer, cause):
    write_checkpoint(tmp_path, CONFIG | config, **tokenizer)
    with pytest.raises(tokenloom.ModelError, match=cause):
        Checkpoint({name: tmp_path / name for name in ("config.json", "tokenizer.json")})


def test_a_missing_repository_and_a_malformed_name(hub):
    assert "acme/none does not exist" in hub.generate("hf:acme/none").stderr
    assert "offline" in hub.generate("hf:acme/none", HF_HUB_OFFLINE="1").stderr.lower()
    with pytest.raises(tokenloom.ModelError, match="expected hf:owner/repo"):
        tokenloom.load("hf:../x")


@pytest.mark.parametrize("head", ["eagle3-m", "mtp-m", "dflash-m", "dspark-m", "m-EAGLE3", "m-mtp", "MTP/m"])
def test_a_draft_head_is_taken_only_by_its_name_or_from_a_repository_of_heads(head):
    def chosen(files, quant=None):
        return choose(candidates(gguf_models(files), quant, heads_will_do=True), quant)

    file = f"{head}-Q8_0.gguf"
    assert chosen([file, "m-MXFP4.gguf"]) == ["m-MXFP4.gguf"]
    assert chosen([file, "m-MXFP4.gguf"], "Q8_0") is None
    assert chosen([file, "m-MTP-Q8_0.gguf"], "Q8_0") == ["m-MTP-Q8_0.gguf"]
    assert chosen([file, "m-MXFP4.gguf"], file) == chosen([file]) == [file]


def store_as_released(hub, repo, path):
    link = hub.home / "assets/tokenloom" / repo / "resolved/default"
    link.parent.mkdir(parents=True, exist_ok=True)
    link.write_text(json.dumps([str(path)]))


def test_a_name_that_was_resolved_to_a_draft_head_is_resolved_again(hub):
    repo = hub.repo("acme/drafted")
    for name in ("m-MXFP4.gguf", "eagle3-m-Q8_0.gguf"):
        (repo / name).write_text(name)
    store_as_released(hub, "acme--drafted", repo / "eagle3-m-Q8_0.gguf")
    assert hub.path("hf:acme/drafted").read_text() == "m-MXFP4.gguf"


def test_revisions_are_kept_apart_and_found_offline(hub):
    for name in ("acme/m", "acme/m@v1"):
        (hub.repo(name) / "m-Q8_0.gguf").write_text(name)
    assert hub.path("hf:acme/m").read_text() == "acme/m"
    assert hub.path("hf:acme/m@v1").read_text() == "acme/m@v1"
    for revision in ("v1", hashlib.sha1(b"v1").hexdigest()):
        assert hub.path(f"hf:acme/m@{revision}:Q8_0", HF_HUB_OFFLINE="1").read_text() == "acme/m@v1"
    assert "acme/m has no branch, tag or commit v2" in hub.generate("hf:acme/m@v2").stderr


def test_offline_finds_what_another_program_downloaded(hub):
    repo = hub.repo("acme/m")
    for quant in ("Q4_K_M", "Q8_0"):
        (repo / f"m-{quant}.gguf").write_text(quant)
    write_checkpoint(hub.repo("acme/plain"))
    hub.python(
        "-c",
        "from huggingface_hub import hf_hub_download as get; get('acme/m', 'm-Q8_0.gguf')\n"
        "for file in ['config.json', 'tokenizer.json', 'model.safetensors']: get('acme/plain', file)",
    )
    hub.requests.clear()
    assert hub.path("hf:acme/m", HF_HUB_OFFLINE="1").read_text() == "Q8_0"
    assert "the cache has: m-Q8_0" in hub.generate("hf:acme/m:Q4_K_M", HF_HUB_OFFLINE="1").stderr
    assert len(hub.generate("hf:acme/plain", HF_HUB_OFFLINE="1").stdout) == 4
    assert hub.requests == []
    assert hub.path("hf:acme/m").read_text() == "Q4_K_M"


def test_conversion_keeps_sampling_settings_and_named_templates(hub):
    write_checkpoint(repo := hub.repo("acme/set"))
    settings = {"temperature": 0.6, "top_k": 20, "top_p": None, "repetition_penalty": 2}
    (repo / "generation_config.json").write_text(json.dumps(settings))
    (repo / "chat_template.jinja").write_text("plain")
    (repo / "additional_chat_templates").mkdir()
    for name in ("tool_use", "rag"):
        (repo / f"additional_chat_templates/{name}.jinja").write_text(name)
    fields = gguf.GGUFReader(hub.path("hf:acme/set")).fields
    assert {key: field.contents() for key, field in fields.items() if "sampl" in key or "templ" in key} == {
        "general.sampling.temp": pytest.approx(0.6),
        "general.sampling.top_k": 20,
        "general.sampling.penalty_repeat": 2,
        "tokenizer.chat_template": "plain",
        "tokenizer.chat_template.rag": "rag",
        "tokenizer.chat_template.tool_use": "tool_use",
        "tokenizer.chat_templates": ["rag", "tool_use"],
    }


def convert_as_released(repo, target):
    """The hash is that of the first release's output, so this is also what a user's cache holds."""
    write_checkpoint(repo)
    (repo / "chat_template.jinja").write_text("plain")
    checkpoint = Checkpoint({file.name: file for file in repo.iterdir()})
    convert(checkpoint, [repo / "model.safetensors"], target, name="acme/old", quant="Q8_0")
    digest = hashlib.sha256(target.read_bytes()).hexdigest()
    assert digest == "100fce363a0600176498f693cb46ab7e0623c0a6b9b68966eb1b50874d45031c"


def test_a_batch_job_begun_with_a_released_conversion_resumes(hub, tmp_path):
    old = hub.home / "assets/tokenloom/acme--old/converted-1-Q8_0.gguf"
    store_as_released(hub, "acme--old", old)
    convert_as_released(repo := hub.repo("acme/old"), old)
    (repo / "generation_config.json").write_text('{"temperature": 0.6}')
    rows, output = tmp_path / "rows.jsonl", tmp_path / "out.jsonl"
    rows.write_text('{"prompt": "a"}\n{"prompt": "b"}\n')
    batch = ["-m", "tokenloom", "batch", rows, "-o", output, "-t", 1, "-n", 2, "-m"]
    assert hub.python(*batch, old).returncode == 0
    whole = output.read_text().splitlines(keepends=True)
    output.unlink()
    (unfinished := tmp_path / "out.jsonl.partial").mkdir()
    (unfinished / "records.jsonl").write_text(whole[0])
    assert hub.python(*batch, "hf:acme/old").returncode == 0
    resumed = output.read_text().splitlines(keepends=True)
    assert [json.loads(line)["fingerprint"] for line in resumed] == [
        json.loads(line)["fingerprint"] for line in whole
    ]
    assert hub.requests == []
    assert hub.path("hf:acme/old:Q8_0") == old
    assert "general.sampling.temp" in gguf.GGUFReader(hub.path("hf:acme/old@main")).fields
    assert hub.path("hf:acme/old") == old


def test_two_processes_quantize_a_checkpoint_and_clear_what_a_killed_one_left(hub):
    write_checkpoint(hub.repo("acme/plain"))
    folder = hub.home / "assets/tokenloom/acme--plain"
    (folder / "work-killed.partial").mkdir(parents=True)
    with ThreadPoolExecutor() as pool:
        (path,) = set(pool.map(hub.path, ["hf:acme/plain:q4_0"] * 2))
    assert "Q4_0" in {tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}
    assert {each.name for each in folder.iterdir()} - {"lock"} == {"resolved", path.name}
    assert len(hub.generate("hf:acme/plain:Q4_0").stdout) == 4


@pytest.mark.parametrize(("quant", "cause"), [("Q4_KM", "Q4_K_M"), ("IQ2_XS", "importance matrix")])
def test_a_type_that_cannot_be_made_is_refused_before_any_download(hub, quant, cause):
    write_checkpoint(hub.repo("acme/plain"))
    assert cause in hub.generate(f"hf:acme/plain:{quant}").stderr
    assert not any("resolve" in path for path in hub.requests)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("print('Writing:  50%'); exit('no room')", "it failed:\n  no room$"),
        ("import os; os.kill(os.getpid(), 9)", "killed by signal 9"),
    ],
)
def test_a_failed_step_says_why(program, cause):
    with pytest.raises(tokenloom.ModelError, match=cause):
        run("Step", [sys.executable, "-c", program], failure="it failed")


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"{folder.name}/{name}")


@pytest.mark.parametrize(
    "pairs",
    [
        {"2b/m-Q4_K_M.gguf": "2b/mmproj-f16.gguf", "7b/m-Q4_K_M.gguf": "7b/mmproj-bf16.gguf"},
        {"m-1.7B-Q8_0.gguf": "mmproj-m-1.7B-Q8_0.gguf", "m-7B-Q8_0.gguf": "mmproj-m-7B-f16.gguf"},
        {"m_Q8_0.gguf": "mmproj_m_f32.gguf", "m_chat_Q8_0.gguf": "m_chat.mmproj-f16.gguf"},
        {"a/Q8_0/m.gguf": "a/mmproj.gguf", "b/Q8_0/m.gguf": "b/mmproj.gguf", "c/m.gguf": "mmproj.gguf"},
        {"UD-Q4_K_XL/m-UD-Q4_K_XL.gguf": "F16/mmproj-F16.gguf", "F16/m-F16.gguf": "F16/mmproj-F16.gguf"},
        {"m-7b-Q8_0.gguf": "clip/mmproj-siglip-400m-f16.gguf"},
    ],
)
def test_each_model_gets_its_own_projector(pairs):
    files = [*pairs, *pairs.values()]
    assert {model: choose_projector(files, model) for model in pairs} == pairs


@pytest.mark.parametrize(
    "files",
    [
        ["base/m.gguf", "chat/mmproj-f16.gguf"],
        ["m-7b.gguf", "mmproj-m-2b.gguf"],
        ["m.gguf", "m-chat.gguf", "mmproj-m-chat.gguf"],
    ],
)
def test_another_models_projector_is_never_taken(files):
    with pytest.raises(tokenloom.ModelError, match=f"one of: {files[-1]}"):
        choose_projector(files, files[0])
    assert choose_projector(files, files[-1]) == files[-1]


def test_a_projector_is_of_the_models_folder_and_commit_whatever_a_release_linked(hub):
    names = [f"{size}/{file}" for size in ("2b", "7b") for file in ("m-Q8_0.gguf", "mmproj-f16.gguf")]
    for repo in ("acme/m", "acme/m@later"):
        fill(hub.repo(repo), *names)
    assert hub.projector("acme/m:2b") == "m/2b/mmproj-f16.gguf"
    (only,) = hub.home.rglob("*.gguf")
    (hub.home / "assets/tokenloom/acme--m/resolved/+projector").write_text(json.dumps({"files": [str(only)]}))
    hub.path("hf:acme/m:7b")
    hub.move_main("later")
    assert hub.projector("acme/m:7b") == "m/7b/mmproj-f16.gguf"


def test_a_projector_that_a_release_converted_is_used_offline(hub):
    (folder := hub.home / "assets/tokenloom/acme--m/resolved").mkdir(parents=True)
    (made := folder.with_name("projector-1-Q8_0.gguf")).write_text("converted")
    (folder / "+projector").write_text(json.dumps({"files": [str(made)]}))
    assert hub.projector("acme/m:Q4_0", HF_HUB_OFFLINE="1") == "converted"


@pytest.mark.parametrize("status", [429, 503])
def test_the_cache_serves_while_the_hub_is_overloaded(hub, status):
    fill(hub.repo("acme/m"), "m-Q8_0.gguf")
    cached = hub.path("hf:acme/m")
    hub.before = lambda path: status
    assert hub.path("hf:acme/m:Q8_0") == cached
    refusal = hub.generate("hf:acme/other").stderr
    assert "out of reach" in refusal and str(status) in refusal


def test_shards_come_from_one_commit_though_the_branch_moves(hub):
    shards = [f"m-0000{part}-of-00002.gguf" for part in (1, 2)]
    for repo in ("acme/m", "acme/m@later"):
        fill(hub.repo(repo), *shards)
    hub.before = lambda path: hub.move_main("later") if path.endswith(shards[1]) else None
    first = hub.path("hf:acme/m")
    assert [first.with_name(shard).read_text() for shard in shards] == [f"m/{shard}" for shard in shards]
