"""Asks for the total of a receipt: the picture that you name, or else one that it draws."""

import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

import tokenloom


def drawn_receipt() -> Image.Image:
    image = Image.new("RGB", (640, 150), "white")
    text = "Date: 25/12/2026\nTotal: 7.70"
    ImageDraw.Draw(image).multiline_text((30, 25), text, "black", ImageFont.load_default(34), spacing=16)
    return image


picture = Path(sys.argv[1]) if len(sys.argv) > 1 else drawn_receipt()
content = [{"type": "image", "image": picture}, {"type": "text", "text": "What is the total?"}]

with tokenloom.load("hf:HuggingFaceTB/SmolVLM-256M-Instruct") as model:
    # This model starts its answers with a space, so the grammar allows one.
    reply = model.chat([{"role": "user", "content": content}], grammar=r"llg:regex: ?\d{1,6}\.\d\d")

print("Total:", reply.content.strip())
