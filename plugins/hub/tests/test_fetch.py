"""Fetching, and what the cache gives offline or holds from a release."""

import hashlib
import json

import gguf
import pytest
from PIL import Image
from tiny_checkpoints import write_checkpoint
from tiny_models import AROUND_PICTURES, write_tiny_model, write_tiny_projector

import tokenloom
from tokenloom_hub.checkpoint import Checkpoint
from tokenloom_hub.convert import convert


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


def test_a_missing_repository_and_a_malformed_name(hub):
    assert "acme/none does not exist" in hub.generate("hf:acme/none").stderr
    assert "offline" in hub.generate("hf:acme/none", HF_HUB_OFFLINE="1").stderr.lower()
    with pytest.raises(tokenloom.ModelError, match="expected hf:owner/repo"):
        tokenloom.load("hf:../x")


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


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"{folder.name}/{name}")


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
