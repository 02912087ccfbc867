"""The server's memory while large pictures come at once, and afterwards. Past the cap, it is killed."""

import argparse
import base64
import io
import json
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pillow_heif
import psutil
from harness import print_table
from PIL import Image
from server_worker import serving

import tokenloom

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from tiny_models import AROUND_PICTURES, write_tiny_model, write_tiny_projector

SIZE = 8064, 6048
TEMPLATE = "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}</s>{% endfor %}<s>assistant:"


def saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@cache
def scene(grain: int) -> Image.Image:
    """Soft shapes under a sensor's grain."""
    rng = np.random.default_rng(0)
    shapes = Image.fromarray(rng.integers(0, 230, (48, 64, 3), np.uint8)).resize(SIZE)
    return Image.fromarray(np.asarray(shapes) + rng.integers(0, grain + 1, (*SIZE[::-1], 1), np.uint8))


@cache
def jpeg() -> bytes:
    return saved(scene(16), "JPEG", quality=92)


def heic() -> bytes:
    pillow_heif.register_heif_opener()
    return saved(scene(0), "HEIF", tile_size=512, enc_params={"preset": "ultrafast"})


def recoloured(data: bytes, number: int) -> bytes:
    """Another first quantiser gives a JPEG other pixels, so that no cache knows it."""
    at = data.index(b"\xff\xdb") + 6
    return data[:at] + bytes([1 + number % 255]) + data[at + 1 :]


LOADS = {
    "jpeg": lambda count: [recoloured(jpeg(), number) for number in range(count)],
    "cut-jpeg": lambda count: [jpeg()[: len(jpeg()) * 3 // 4]] * count,
    "png": lambda count: [saved(Image.new("1", (8192, 8192)), "PNG", transparency=0)] * count,
    "rgba-png": lambda count: [saved(Image.new("RGBA", (8192, 8192), "#fff8"), "PNG")] * count,
    "webp": lambda count: [saved(Image.new("RGB", SIZE, "red"), "WEBP", lossless=True, method=0)] * count,
    "avif": lambda count: [saved(scene(0), "AVIF", speed=10)] * count,
    "heic": lambda count: [heic()] * count,
}


def body_of(data: bytes) -> bytes:
    url = f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What is it?"}]
    return json.dumps({"messages": [{"role": "user", "content": content}], "max_tokens": 4}).encode()


def status_of(url: str, body: bytes) -> str:
    try:
        reply = httpx.post(f"{url}/v1/chat/completions", content=body, timeout=None, trust_env=False)
    except httpx.TransportError:
        return "lost"
    return str(reply.status_code)


def measure(url: str, server: psutil.Process, files: list[bytes], cap: int) -> list[Any]:
    def resident() -> int:
        return server.memory_info().rss // 10**6

    small, bodies = body_of(saved(Image.new("RGB", (64, 64)), "PNG")), list(map(body_of, files))
    status_of(url, small)
    before = peak = resident()
    began = time.perf_counter()
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = [pool.submit(status_of, url, body) for body in bodies]
        while wait(replies, 0.01).not_done:
            if (peak := max(peak, resident())) > cap:
                server.kill()
    seconds = time.perf_counter() - began
    counts = sorted(Counter(reply.result() for reply in replies).items())
    time.sleep(2)
    after = "killed" if peak > cap else resident()
    statuses = ", ".join(f"{count} x {status}" for status, count in counts)
    return [
        f"{len(files[0]) / 1e6:.2f}",
        statuses,
        before,
        peak,
        after,
        f"{seconds:.0f}",
        status_of(url, small),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="an hf: name; without it, a tiny model with random weights")
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=["jpeg", "cut-jpeg", "png", "rgba-png"])
    parser.add_argument("--requests", type=int, default=20)
    parser.add_argument("--cap", type=int, default=2500, help="in MB")
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        if arguments.model:
            model = tokenloom.model_path(arguments.model)
            source = tokenloom.Registry.discover().get("projector_sources", "hf")
            projector = source(arguments.model.removeprefix("hf:"))
        else:
            metadata = {"tokenizer.chat_template": TEMPLATE}
            model = write_tiny_model(Path(folder, "model"), "llama", metadata, AROUND_PICTURES)
            projector = write_tiny_projector(Path(folder, "projector"), "idefics3")
        for load in arguments.loads:
            files = LOADS[load](arguments.requests)
            with serving("tokenloom", model, 8, 2, 4096, projector) as (url, process):
                rows.append([load, *measure(url, psutil.Process(process.pid), files, arguments.cap)])
    sizes = ["Before, MB", "Peak, MB", "After, MB"]
    print_table(["Pictures", "A file, MB", "Statuses", *sizes, "Seconds", "Next request"], rows)


if __name__ == "__main__":
    main()
