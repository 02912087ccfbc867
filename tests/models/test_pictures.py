import re
from datetime import date
from decimal import Decimal

from PIL import Image, ImageDraw, ImageFont
from pydantic import BaseModel

import tokenloom
from tokenloom_documents import ocr
from tokenloom_extract import extract


class Receipt(BaseModel):
    date: date
    total: Decimal


def test_smolvlm_reads_a_receipt_and_keeps_it_for_a_second_question(monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    image = Image.new("RGB", (640, 150), "white")
    text = "Date: 25/12/2026\nTotal: 7.70"
    ImageDraw.Draw(image).multiline_text((30, 25), text, "black", ImageFont.load_default(34), spacing=16)
    with tokenloom.load("hf:HuggingFaceTB/SmolVLM-256M-Instruct") as model:
        assert extract(model, image, Receipt).value == Receipt(date=date(2026, 12, 25), total=Decimal("7.70"))
        content = [{"type": "image", "image": image}, {"type": "text", "text": "What is the total?"}]
        reply = model.chat([{"role": "user", "content": content}], temperature=0, max_tokens=20)
    stats = reply.result.stats
    assert "7.70" in reply.content and stats.cached_tokens > stats.prompt_tokens - 20


def test_a_page_keeps_its_element_tags():
    page = Image.new("RGB", (500, 250), "white")
    ImageDraw.Draw(page).multiline_text(
        (30, 25), "Harbour Cafe\nTotal 7.70", "black", ImageFont.load_default(30)
    )
    content = [{"type": "image", "image": page}, {"type": "text", "text": "Convert this page to docling."}]
    with tokenloom.load("hf:ibm-granite/granite-docling-258M") as model:
        reply = model.chat([{"role": "user", "content": content}], temperature=0, max_tokens=120)
    assert reply.content == reply.result.text
    assert re.fullmatch(
        r"<doctag><(\w+)>(<loc_\d+>){4}Harbour Cafe.*7\.70</\w+>\s*</doctag>", reply.content, re.DOTALL
    )
