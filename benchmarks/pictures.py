"""Fields from drawn pictures over HTTP, beside xllamacpp's server on the same model and projector."""

import argparse
import base64
import io
import json
import random
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from typing import Any

import httpx
from harness import print_table
from PIL import Image, ImageDraw, ImageFont
from server_worker import serving

import tokenloom

MODEL = "hf:HuggingFaceTB/SmolVLM-256M-Instruct"
ENGINES = ["tokenloom", "xllamacpp"]
SIZE = 640, 320
Drawn = tuple[Image.Image, dict[str, str]]


def written(*lines: str) -> Image.Image:
    image = Image.new("RGB", SIZE, "white")
    ImageDraw.Draw(image).multiline_text(
        (30, 25), "\n".join(lines), "black", ImageFont.load_default(34), spacing=16
    )
    return image


def receipt(rng: random.Random) -> Drawn:
    shop, cents = rng.choice(["Harbour Cafe", "Elm Bakery", "Kiln Books"]), rng.sample(range(100, 999), 2)
    day, total = f"{rng.randint(13, 28)}/0{rng.randint(1, 9)}/2026", f"{sum(cents) / 100:.2f}"
    items = [f"{name}   {price / 100:.2f}" for name, price in zip(("Tea", "Scone"), cents, strict=True)]
    return written(shop, f"Date: {day}", *items, f"Total: {total}"), {
        "shop": shop,
        "date": day,
        "total": total,
    }


def label(rng: random.Random) -> Drawn:
    fields = {
        "name": rng.choice(["Ines Varga", "Tomas Reed", "Mira Okafor"]),
        "city": rng.choice(["Leiden", "Porto", "Graz"]),
        "parcel": str(rng.randint(10000, 99999)),
    }
    return written(*(f"{name.title()}: {value}" for name, value in fields.items())), fields


def shape(rng: random.Random) -> Drawn:
    fields = {"shape": rng.choice(["circle", "square"]), "color": rng.choice(["red", "green", "blue"])}
    draw = ImageDraw.Draw(image := written())
    (draw.ellipse if fields["shape"] == "circle" else draw.rectangle)((210, 50, 430, 270), fields["color"])
    return image, fields


def ask(client: httpx.Client, image: Image.Image, text: str, **fields: Any) -> tuple[Any, float]:
    image.save(file := io.BytesIO(), "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]
    body = {"messages": [{"role": "user", "content": content}], "temperature": 0, **fields}
    began = time.perf_counter()
    return client.post(
        "/v1/chat/completions", json=body
    ).raise_for_status().json(), time.perf_counter() - began


def measure(client: httpx.Client, image: Image.Image, wanted: dict[str, str]) -> dict[str, float]:
    properties = {name: {"type": "string", "maxLength": 20} for name in wanted}
    schema = {
        "type": "object",
        "properties": properties,
        "required": [*wanted],
        "additionalProperties": False,
    }
    form = {"type": "json_schema", "json_schema": {"name": "fields", "schema": schema}}
    reply, seconds = ask(
        client, image, f"Give as JSON: {', '.join(wanted)}.", response_format=form, max_tokens=150
    )
    whole = reply["choices"][0]["finish_reason"] == "stop"
    found = json.loads(reply["choices"][0]["message"]["content"]) if whole else {}
    return {
        "prompt": reply["usage"]["prompt_tokens"],
        "fields": len(wanted),
        "right": sum(
            found.get(name, "").strip(" .").lower() == value.lower() for name, value in wanted.items()
        ),
        "seconds": seconds,
        "first": seconds - reply["timings"]["predicted_ms"] / 1000,
        "second": ask(client, image, "Describe it.", max_tokens=1)[1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="an hf: name")
    parser.add_argument("--pictures", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    path, rng = tokenloom.model_path(arguments.model), random.Random(arguments.seed)
    projector = tokenloom.Registry.discover().get("projector_sources", "hf")(
        arguments.model.removeprefix("hf:")
    )
    totals: dict[str, Any] = defaultdict(Counter)
    with ExitStack() as stack:
        clients = []
        for engine in ENGINES:
            url, _ = stack.enter_context(serving(engine, path, 1, arguments.threads, 4096, projector))
            clients.append(
                (engine, stack.enter_context(httpx.Client(base_url=url, timeout=None, trust_env=False)))
            )
        for index in range(arguments.pictures):
            drawn = (receipt, label, shape)[index % 3](rng)
            for engine, client in clients:
                totals[engine].update(measure(client, *drawn))
            clients.reverse()
    rows = [
        [
            engine,
            t["prompt"],
            f"{t['right']} of {t['fields']}",
            *(f"{t[key]:.2f}" for key in ("seconds", "first", "second")),
        ]
        for engine, t in totals.items()
    ]
    times = ["End to end, s", "First token, s", "A second question's, s"]
    print_table(["Engine", "Prompt tokens", "Fields right", *times], rows)


if __name__ == "__main__":
    main()
