"""Pictures as cameras, scanners and designers save them, and the memory that many at once take."""

import asyncio
import base64
import gc
import io
import json
import struct
import sys
import threading
import time
import weakref
import zlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pillow_heif
import pytest
from fastapi.testclient import TestClient
from PIL import Image, ImageDraw, ImageFont, ImageOps
from tiny_models import AROUND_PICTURES, write_tiny_model, write_tiny_projector

import tokenloom
import tokenloom_native
from tokenloom_chat import media
from tokenloom_chat.media_files import SHOWN_PIXELS, pixels_of
from tokenloom_documents import DocumentError, decoding, draw_page, format_of, ocr, read_document
from tokenloom_server import create_app

TEMPLATE = "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}</s>{% endfor %}<s>assistant:"
WORDS = "Total 96.00"
INK = Image.new("L", (400, 200))
ImageDraw.Draw(INK).text((40, 70), WORDS, 255, ImageFont.load_default(48))
PAGE = ImageOps.invert(INK).convert("RGB")
IS_INK, IS_PAPER = np.asarray(INK) == 255, np.asarray(INK) == 0


def saved(image, kind="PNG", **options):
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(file := io.BytesIO(), **options)
    else:
        image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return {"exif": exif.tobytes()}


def deep(ink, paper, kind):
    return Image.fromarray((paper + (ink - paper) * (np.asarray(INK) / 255)).astype(kind))


def on_nothing(colour, hidden=None):
    image = Image.new("RGBA", INK.size, hidden or colour)
    image.paste(colour, mask=INK.point(lambda shade: 255 * (shade > 0)))
    image.putalpha(INK)
    return image


def unsigned_tiff():
    signed = saved(Image.fromarray(np.where(IS_PAPER, 4 * 10**9, 10**9).astype("<u4").view("<i4")), "TIFF")
    return signed.replace(*(struct.pack("<HHIH", 339, 3, 1, form) for form in (2, 1)))


def colour_png_of_12_bits():
    rows = b"".join(b"\0" + row.tobytes() for row in (np.asarray(PAGE, np.uint16) * 16).astype(">u2"))
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", *PAGE.size, 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    )
    packed = (
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(packed)


def with_gaps():
    samples = np.array(deep(0.001, 0.002, np.float32))
    samples[0, :3] = np.nan, np.inf, -3.4e38
    return saved(Image.fromarray(samples), "TIFF")


SIDEWAYS = PAGE.rotate(90, expand=True)
DARK_ON_LIGHT = {
    "heic": lambda: saved(PAGE, "HEIF"),
    "turned heic": lambda: saved(SIDEWAYS, "HEIF", **turned(6)),
    "10-bit heic": lambda: saved(deep(0, 65535, np.uint16), "HEIF"),
    "turned avif": lambda: saved(SIDEWAYS, "AVIF", speed=10, **turned(6)),
    "turned mpo": lambda: saved(SIDEWAYS, "MPO", save_all=True, append_images=[INK], **turned(6)),
    "turned tiff": lambda: saved(SIDEWAYS, "TIFF", **turned(6)),
    "mirrored png": lambda: saved(ImageOps.mirror(PAGE), **turned(2)),
    "12-bit tiff": lambda: saved(deep(100, 4095, np.uint16), "TIFF"),
    "big-endian tiff": lambda: saved(deep(100, 1000, ">u2"), "TIFF"),
    "narrow 16-bit png": lambda: saved(deep(30000, 30200, np.uint16)),
    "12-bit colour png": colour_png_of_12_bits,
    "signed tiff": lambda: saved(deep(-(10**6), 10**9, np.int32), "TIFF"),
    "unsigned tiff": unsigned_tiff,
    "float tiff": lambda: saved(deep(0, 1, np.float32), "TIFF"),
    "float tiff with gaps": with_gaps,
    "black on nothing": lambda: saved(on_nothing("black")),
}
LIGHT_ON_DARK = {
    "white on nothing": lambda: saved(on_nothing("white")),
    "yellow on hidden black": lambda: saved(on_nothing("yellow", "black"), "WEBP", lossless=True),
    "grey with alpha": lambda: saved(on_nothing("white").convert("LA")),
    "gif": lambda: saved(on_nothing("white"), "GIF"),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    file = write_tiny_model(folder / "model", "llama", {"tokenizer.chat_template": TEMPLATE}, AROUND_PICTURES)
    projector = write_tiny_projector(folder / "projector", "idefics3")
    return tokenloom.load(file, mmproj=projector, n_threads=1, n_ctx=2048)


def asking(*sources):
    return [{"role": "user", "content": [{"type": "image", "image": source} for source in sources]}]


def body_of(data):
    url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    return json.dumps({"messages": asking(url), "max_tokens": 1}).encode()


@pytest.mark.parametrize("name", [*DARK_ON_LIGHT, *LIGHT_ON_DARK])
def test_words_stay_upright_and_visible(name):
    data = (DARK_ON_LIGHT | LIGHT_ON_DARK)[name]()
    page = draw_page(data)
    assert format_of(data) == "picture" and page[1:] == (*PAGE.size, 1)
    assert np.array_equal(pixels_of(data), page.image)
    shades = np.asarray(page.image.convert("L"))
    contrast = shades[IS_PAPER].mean() - shades[IS_INK].mean()
    assert (contrast if name in DARK_ON_LIGHT else -contrast) > 200


@pytest.mark.skipif(not ocr.is_installed(), reason="the ocr extra is not installed")
@pytest.mark.parametrize("name", ["turned heic", "12-bit tiff", "white on nothing"])
def test_ocr_reads_them(name):
    assert read_document((DARK_ON_LIGHT | LIGHT_ON_DARK)[name]()).text == WORDS


@pytest.mark.skipif(not ocr.is_installed(), reason="the ocr extra is not installed")
def test_boxes_are_in_the_pixels_of_the_whole_photo():
    photo = Image.new("RGB", (6000, 2000), "white")
    photo.paste(PAGE.resize((1600, 800)), (3000, 1000))
    document = read_document(saved(photo, "JPEG"))
    wanted = ImageOps.invert(photo).convert("L").point(lambda shade: shade > 128).getbbox()
    # The detector's boxes are larger than their letters.
    assert document.place(0, len(WORDS)).box == pytest.approx(wanted, abs=100)


def test_white_and_black_on_nothing_are_both_visible():
    both = Image.new("RGBA", (400, 400))
    both.paste(on_nothing("white"))
    both.paste(on_nothing("black"), (0, 200))
    for half in np.split(pixels_of(both), 2):
        assert abs(half[IS_PAPER].mean() - half[IS_INK].mean()) > 100


def test_a_large_picture_is_scaled_down_without_seams_and_its_owner_keeps_it():
    ramp = Image.linear_gradient("L").resize((4400, 2200))
    opened = Image.open(io.BytesIO(data := saved(ramp, "JPEG")))
    for source in (data, opened):
        height, width, _ = (pixels := pixels_of(source)).shape
        assert height * width == pytest.approx(SHOWN_PIXELS, rel=0.001) and width == 2 * height
        assert np.abs(pixels[..., 0].astype(int) - np.asarray(ramp.resize((width, height)))).max() <= 3
    assert opened.size == ramp.size


def test_an_open_tiff_gives_its_current_page_as_it_is():
    tiff = Image.open(io.BytesIO(saved(PAGE, "TIFF", save_all=True, append_images=[PAGE, PAGE])))
    tiff.seek(1)
    tiff.paste("red", (0, 0, 9, 9))
    assert pixels_of(tiff)[0, 0].tolist() == [255, 0, 0] and tiff.tell() == 1


@pytest.mark.parametrize("size", [(2, 400), (400, 2), (3, 500), (150, 30000), (2, 2)])
def test_a_thin_picture_is_read(model, size):
    assert model.chat(asking(Image.new("1", size)), max_tokens=1).result.stats.prompt_tokens > 16


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (saved(PAGE, "PDF"), "it is PDF, which is not read as a picture"),
        (saved(PAGE, "ICO"), "it is ICO"),
        (saved(PAGE, "HEIF")[:-200], "broken"),
        (saved(PAGE, "AVIF", speed=10)[:-200], "broken"),
        (saved(Image.new("1", (1, 400))), "too thin"),
    ],
    ids=range(5),
)
def test_a_refusal_names_its_cause(model, data, words):
    with pytest.raises(tokenloom.OptionError, match=rf"^messages\[0\]: .*{words}"):
        model.chat(asking(data))


def test_heic_without_its_library(monkeypatch):
    data = saved(PAGE, "HEIF")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(DocumentError, match=r"needs the extra tokenloom\[media\]"):
        read_document(data)


def test_chats_and_documents_decode_one_picture_at_a_time(model, monkeypatch):
    inside, met, in_rgb = threading.Lock(), [], decoding.in_rgb

    def watched(*given):
        met.append(inside.locked())
        with inside:
            time.sleep(0.02)
            return in_rgb(*given)

    monkeypatch.setattr(decoding, "in_rgb", watched)
    doors = [draw_page, lambda data: model.chat_prompt(asking(data))] * 3
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda door: door(saved(PAGE.copy())), doors))
    assert met == [False] * 6


def test_an_error_keeps_no_pixels(model, monkeypatch):
    images, opened = [], decoding._opened

    def noted(data):
        images.append(weakref.ref(image := opened(data)))
        return image

    monkeypatch.setattr(decoding, "_opened", noted)
    for door in (read_document, lambda data: model.chat(asking(data))):
        with pytest.raises(tokenloom.OptionError, match="broken") as caught:
            door(saved(PAGE, "JPEG")[:-900])
        assert caught.value and images and not any(image() for image in images)


def test_only_so_many_tiles_wait_for_the_encoder(model, monkeypatch):
    encoded, encode = [], tokenloom_native.Projector.encode
    monkeypatch.setattr(
        tokenloom_native.Projector, "encode", lambda *given: encoded.append(1) or encode(*given)
    )
    monkeypatch.setattr(media, "_BACKLOG", media._Backlog())
    monkeypatch.setattr(media, "_MOST_WAITING_CELLS", 160)
    pictures = [Image.new("RGB", (64, 64), (1, 2, shade)) for shade in range(8)]
    for picture in pictures:
        model.chat_prompt(asking(picture))
        gc.collect()
    assert not encoded
    prompts = [model.chat_prompt(asking(picture)) for picture in pictures]
    tiles = sum(isinstance(each, tokenloom.PromptItem) for each in prompts[0])
    assert len(encoded) == 7 * tiles - 160 // 16


def test_the_server_outlives_a_want_of_memory(model, monkeypatch):
    def failing(*given):
        raise MemoryError

    with TestClient(create_app({"tiny": model}), base_url="http://localhost") as client:
        with monkeypatch.context() as patch:
            patch.setattr(decoding, "in_rgb", failing)
            refused = client.post("/v1/chat/completions", content=body_of(saved(PAGE)))
        assert (refused.status_code, refused.json()["error"]["code"]) == (503, "out_of_memory")
        assert client.post("/v1/chat/completions", content=body_of(saved(PAGE))).status_code == 200


def test_only_files_may_fill_a_body_past_16_mb(model):
    with TestClient(create_app({"tiny": model}), base_url="http://localhost") as client:
        for size, status in [(20 << 20, 200), (49 << 20, 413)]:
            body = body_of(saved(PAGE).ljust(size, b"\xff"))
            assert client.post("/v1/chat/completions", content=body).status_code == status
        assert (
            client.post("/v1/chat/completions", content=body_of(saved(PAGE)).ljust(17 << 20)).status_code
            == 413
        )


def test_large_bodies_share_their_room_and_a_stalled_one_loses_it(model):
    app, large = create_app({"tiny": model}, body_memory=1, reader_seconds=0.5), b"{}".ljust(700_000)

    async def run():
        sent = asyncio.Event()

        async def stalling():
            yield large
            sent.set()
            await asyncio.Future()

        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://localhost"
        ) as client:
            stalled = asyncio.create_task(client.post("/tokenize", content=stalling()))
            await sent.wait()
            refused = await client.post("/tokenize", content=large)
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
            assert (await client.post("/tokenize", content=b"{}")).status_code == 200
            assert (await stalled).status_code == 408
            assert (await client.post("/tokenize", content=large.ljust(3 << 20))).status_code == 200

    asyncio.run(run())
