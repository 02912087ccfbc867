"""Pictures and sound through every door, on tiny models with random weights."""

import asyncio
import base64
import io
import json
import threading
from datetime import date
from typing import Literal

import numpy as np
import pytest
import soundfile
from fastapi.testclient import TestClient
from PIL import Image
from pydantic import BaseModel
from tiny_models import AROUND_PICTURES, write_tiny_model, write_tiny_projector

import tokenloom
import tokenloom_native
from tokenloom.cli.main import main
from tokenloom_batch import run_job
from tokenloom_chat.media_files import pixels_of, samples_of
from tokenloom_extract import aextract, extract, extract_many
from tokenloom_server import create_app

TEMPLATE = "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}</s>{% endfor %}<s>assistant:"
METADATA = {"tokenizer.chat_template": TEMPLATE}
PLAIN = {"temperature": 0, "max_tokens": 12, "ignore_eos": True}


def noise(seed, size=(40, 30)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), np.uint8))


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def url_of(data):
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


def tone(hertz, rate=16000, kind="WAV", channels=1):
    wave = np.sin(2 * np.pi * hertz * np.arange(rate) / rate) / 2
    soundfile.write(file := io.BytesIO(), np.tile(wave[:, None], channels), rate, format=kind)
    return file.getvalue()


def asking(*sources, text="What?", kind="image"):
    parts = [{"type": kind, kind: source} for source in sources]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]


def scores(reply):
    return [event.logprob for event in reply.result.events]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    models = {
        kind: write_tiny_model(folder / kind, kind, METADATA, AROUND_PICTURES) for kind in ("llama", "lfm2")
    }
    return models | {
        kind: write_tiny_projector(folder / kind, kind) for kind in ("idefics3", "qwen2a", "gemma3")
    }


@pytest.fixture
def load(files):
    def load(projector="idefics3", model="llama", **options):
        return tokenloom.load(files[model], mmproj=files.get(projector), n_threads=1, n_ctx=2048, **options)

    return load


@pytest.fixture
def encodings(monkeypatch):
    calls, encode = [], tokenloom_native.Projector.encode
    monkeypatch.setattr(
        tokenloom_native.Projector, "encode", lambda *given: calls.append(1) or encode(*given)
    )
    return calls


def test_every_notation_gives_the_same_prompt(load, tmp_path):
    model, data = load(), saved(noise(0))
    (file := tmp_path / "a.png").write_bytes(data)
    openai = [{"type": "image_url", "image_url": {"url": url_of(data)}}, {"type": "text", "text": "What?"}]
    prompts = [model.chat_prompt(asking(source)) for source in (data, file, noise(0))]
    assert prompts == [model.chat_prompt([{"role": "user", "content": openai}])] * 3
    assert prompts[0] != model.chat_prompt(asking(noise(1)))


def test_a_second_question_encodes_nothing_and_another_picture_shares_no_cell(load, encodings):
    model = load()
    first = model.chat(asking(noise(0)), logprobs=0, **PLAIN)
    tiles, length = len(encodings), first.result.stats.prompt_tokens
    again = model.chat(asking(noise(0), text="Why?"), **PLAIN)
    assert tiles == len(encodings) > 0 and again.result.stats.cached_tokens > length - 25
    other = model.chat(asking(noise(1)), logprobs=0, **PLAIN)
    before = [isinstance(each, int) for each in model.chat_prompt(asking(noise(1)))].index(False)
    assert other.result.stats.cached_tokens == before and scores(other) != scores(first)


@pytest.mark.parametrize(
    ("kind", "projector"), [("llama", "idefics3"), ("lfm2", "idefics3"), ("llama", "gemma3")]
)
@pytest.mark.parametrize("options", [{}, {"grammar": 'root ::= ("ab" [0-9])+'}, {"search": "beam:2"}])
def test_batches_and_drafts_change_no_token(load, kind, projector, options):
    conversations = [asking(noise(seed), noise(9), text="ab1ab1ab1") for seed in range(3)]
    options = {"temperature": 0, "max_tokens": 12, **options}
    exact = {
        "model": kind,
        "projector": projector,
        "cache_type_k": "f32",
        "cache_type_v": "f32",
        "flash_attn": False,
    }
    alone = [
        load(n_batch=7 if projector == "idefics3" else 17, **exact).chat(each, drafter="none", **options)
        for each in conversations
    ]
    together = load(**exact).chat_many(conversations, **options)
    assert [each.result.tokens for each in together] == [each.result.tokens for each in alone]


def test_other_requests_go_on_while_a_picture_is_encoded(load, monkeypatch):
    model, encode, answered = load(), tokenloom_native.Projector.encode, []

    def slow(*given):
        other = threading.Thread(target=lambda: answered.append(model.generate("a", max_tokens=2)))
        other.start()
        other.join(20)
        assert not other.is_alive()
        return encode(*given)

    monkeypatch.setattr(tokenloom_native.Projector, "encode", slow)
    assert asyncio.run(model.achat(asking(noise(0)), **PLAIN)).result.tokens and answered


def test_text_cannot_forge_a_picture(load):
    model = load()
    shown = model.chat(asking(noise(0)), max_tokens=1).prompt
    assert "<__media__>What?" in shown
    assert {type(each) for each in model.chat_prompt([{"role": "user", "content": shown}])} == {int}


def test_sound(load):
    model = load("qwen2a")
    part = {
        "type": "input_audio",
        "input_audio": {"data": base64.b64encode(tone(440)).decode(), "format": "wav"},
    }
    low = model.chat([{"role": "user", "content": [part]}], logprobs=0, **PLAIN)
    high = model.chat(asking(tone(3000), text="", kind="audio"), logprobs=0, **PLAIN)
    assert low.result.stats.prompt_tokens == high.result.stats.prompt_tokens > 100
    assert scores(low) != scores(high)


@pytest.mark.parametrize("form", [{"rate": 44100, "channels": 2}, {"kind": "FLAC"}, {"rate": 8000}])
def test_sound_is_resampled_to_one_channel(form):
    clean, other = (samples_of(tone(440, **each), 16000) for each in ({}, form))
    assert np.abs(clean - other)[200:-200].max() < 0.01


def test_pictures_as_users_save_them():
    upright = Image.new("RGB", (32, 16), "white")
    upright.paste((200, 30, 30), (0, 0, 16, 16))
    exif = Image.Exif()
    exif[0x0112] = 6
    clear = upright.convert("RGBA")
    clear.paste((0, 0, 0, 0), (16, 0, 32, 16))
    for data in [
        *(saved(upright, kind, quality=95) for kind in ("JPEG", "WEBP", "PNG")),
        saved(upright, "TIFF"),
        saved(upright.convert("CMYK"), "JPEG"),
        saved(upright.rotate(90, expand=True), "JPEG", exif=exif),
        saved(clear),
    ]:
        assert np.abs(pixels_of(data).astype(int) - np.asarray(upright)).mean() < 5
    assert pixels_of(saved(Image.fromarray(np.full((4, 4), 0x8000, np.uint16)))).mean() == 128


@pytest.mark.parametrize(
    ("projector", "messages", "words"),
    [
        ("idefics3", asking(b"no picture"), "is none of JPEG"),
        ("idefics3", asking(saved(noise(0))[:900]), "broken"),
        ("idefics3", asking("data:image/png;base64,*"), "not base64"),
        ("idefics3", asking("http://127.0.0.1:9/a.png"), "No URL is fetched"),
        ("idefics3", asking(__file__), "pathlib.Path"),
        ("idefics3", asking(saved(Image.new("1", (9000, 9000)))), "64 megapixels"),
        ("idefics3", asking(noise(0, (900, 2))), "too thin"),
        (
            "idefics3",
            asking(saved(noise(0), "TIFF", save_all=True, append_images=[noise(1)])),
            "several pages",
        ),
        ("idefics3", asking(*[noise(0)] * 65), "limit of 64"),
        ("idefics3", asking(*[noise(0)] * 60), "too long"),
        ("idefics3", asking(tone(440), kind="audio"), "takes no sound"),
        ("qwen2a", asking(noise(0)), "takes no pictures"),
        ("qwen2a", asking(b"no sound", kind="audio"), "sound is broken"),
        (None, asking(noise(0)), "no projector"),
    ],
)
def test_refusals_come_before_any_encoding(load, encodings, projector, messages, words):
    model = load(projector)
    with pytest.raises(tokenloom.Error, match=words):
        model.chat(messages)
    assert not encodings and model.generate("a", **PLAIN).tokens


def test_a_wrong_projector_is_refused_at_loading(files, tmp_path):
    narrow = write_tiny_projector(tmp_path / "narrow", "idefics3", width=32)
    for wrong, words in [
        (narrow, "mismatch"),
        (files["lfm2"], "projector"),
        (tmp_path / "none", "cannot read"),
    ]:
        with pytest.raises(tokenloom.ModelError, match=words):
            tokenloom.load(files["llama"], mmproj=wrong)


def test_a_projector_whose_tokens_the_model_lacks(files, tmp_path):
    model = tokenloom.load(write_tiny_model(tmp_path / "m", "llama", METADATA), mmproj=files["idefics3"])
    with pytest.raises(tokenloom.ModelError, match="for another model"):
        model.chat(asking(noise(0)))


@pytest.mark.parametrize("fit", [False, True])
def test_fitting_counts_the_projector(files, fit):
    without, seeing = (
        sum(row.total for row in tokenloom.memory_use(files["llama"], fit=fit, mmproj=projector))
        for projector in (None, files["idefics3"])
    )
    assert seeing - without > files["idefics3"].stat().st_size // 2


def test_fitting_counts_the_projector_of_a_name_and_loads_it_only_for_a_picture(files):
    class Source:
        @tokenloom.hookimpl
        def tokenloom_model_sources(self):
            return {"own": lambda name: files["llama"]}

        @tokenloom.hookimpl
        def tokenloom_projector_sources(self):
            return {"own": files.get}

    (registry := tokenloom.Registry.discover()).register(Source(), "own")
    names = {"own:idefics3": None, "own:blind": files["idefics3"]}
    named, given = (tokenloom.fit(name, registry=registry, mmproj=names[name]).memory for name in names)
    assert named[0].total == given[0].total > tokenloom.fit("own:blind", registry=registry).memory[0].total
    assert tokenloom.memory_use("own:idefics3", registry=registry, fit=True)[0].total == named[0].total
    assert tokenloom.load("own:idefics3", registry=registry, fit=True).backend.loaded_projector is None


@pytest.mark.parametrize("projector", ["idefics3", "gemma3"])
def test_a_grammar_a_call_and_a_budget_follow_a_picture(load, projector):
    model, messages = load(projector), asking(noise(0))
    options = {"seed": 1, "max_tokens": 200}
    assert model.chat(messages, grammar={"enum": ["cat", "dog"]}, **options).value in ("cat", "dog")

    def name(kind: Literal["cat", "dog"]):
        """Names the animal."""

    (call,) = model.chat(
        messages, tools=[name], tool_choice="name", parallel_tool_calls=False, **options
    ).tool_calls
    assert call.arguments["kind"] in ("cat", "dog")
    thinking = {"reasoning_budget": 5, "reasoning_prefilled": True, "grammar": 'root ::= "cat" | "dog"'}
    result = model.generate(model.chat_prompt(messages), **thinking, **options)
    assert result.text in ("cat", "dog") and result.channels["reasoning"]
    assert result.notes["reasoning_budget"]["blocks"][0]["ended_by"] == "budget"


def test_each_route_takes_its_own_notation(load):
    model, data = load(), saved(noise(0))
    wanted = model.chat(asking(data), max_tokens=1).result.stats.prompt_tokens
    text, source = (
        {"type": "text", "text": "What?"},
        {"type": "base64", "data": base64.b64encode(data).decode()},
    )
    chat = [{"type": "image_url", "image_url": {"url": url_of(data)}}, text]
    responses = [{"type": "input_image", "image_url": url_of(data)}, {**text, "type": "input_text"}]
    with TestClient(create_app({"tiny": model}), base_url="http://localhost") as client:

        def post(route, key, content, **fields):
            return client.post(
                f"/v1/{route}", json={key: [{"role": "user", "content": content}], **fields}
            ).json()

        assert post("chat/completions", "messages", chat, max_tokens=1)["usage"]["prompt_tokens"] == wanted
        assert post("responses", "input", responses, max_output_tokens=1)["usage"]["input_tokens"] == wanted
        blocks = [{"type": "image", "source": source}, text]
        assert post("messages/count_tokens", "messages", blocks)["input_tokens"] == wanted
        assert post("messages", "messages", blocks, max_tokens=1)["stop_reason"]
        named = post("chat/completions", "messages", [{"type": "image", "image": __file__}])
        assert "data URL" in named["error"]["message"]
        assert client.get("/props").json()["modalities"] == {"vision": True, "audio": False}


def test_the_command_line(load, files, tmp_path, capsys):
    noise(0).save(file := tmp_path / "a.png")
    flags = ["-m", files["llama"], "--mmproj", files["idefics3"], "--image", file, "-p", "What?", "-n", 12]
    assert main(["generate", *map(str, flags), "--temp", "0", "--json"]) == 0
    wanted = load().chat(asking(file), temperature=0, max_tokens=12)
    assert json.loads(capsys.readouterr().out)["tokens"] == wanted.result.tokens


def test_a_row_names_files_only_inside_the_folder(load, tmp_path):
    (folder := tmp_path / "scans").mkdir()
    for place in (folder, tmp_path):
        noise(0).save(place / "a.png")
    (folder / "link.png").symlink_to(tmp_path / "a.png")
    names = ["a.png", "../a.png", str(tmp_path / "a.png"), "link.png", "none.png"]
    (rows := tmp_path / "in.jsonl").write_text(
        "".join(json.dumps({"prompt": "What?", "image": n}) + "\n" for n in names)
    )
    model = load()
    run_job(rows, out := tmp_path / "out.jsonl", model, media_folder=folder, **PLAIN)
    good, *bad = map(json.loads, out.read_text().splitlines())
    assert good["text"] == model.chat(asking(noise(0)), **PLAIN).content
    assert ["no file inside" in each["error"] for each in bad] == [True] * 4


def test_extraction_from_a_picture_says_that_it_has_no_spans(load):
    class Ticket(BaseModel):
        paid: bool
        day: date | None = None

    model = load()
    found = extract(model, noise(0), Ticket)
    assert isinstance(found.value, Ticket) and not found.spans and "no spans" in found.notes[""]
    assert 0 <= found.confidence["/paid"] <= 1
    assert asyncio.run(aextract(model, noise(0), Ticket)).value == found.value
    first, broken = extract_many(model, [noise(0), saved(noise(0))[:60]], Ticket)
    assert first.value == found.value and isinstance(broken, tokenloom.OptionError)
