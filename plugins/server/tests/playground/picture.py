"""Writes docs/playground.png: granite fills the page's example schema, and one token is inspected."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

PICTURE = Path(__file__).resolve().parents[4] / "docs" / "playground.png"
SERVE = "serve -m hf:ibm-granite/granite-4.0-350m -a granite-4.0-350m -c 2048 --seed 1 --port 0"


def photograph(page):
    page.locator("#drafter-section summary").click()
    page.select_option("#drafter", "longest_match")
    page.get_by_role("button", name="Extract a contact").click()
    page.click("#send")
    expect(page.locator(".assistant")).to_have_attribute("aria-busy", "false", timeout=300_000)
    page.locator(".answer .sampled", has_text=re.compile("mar", re.IGNORECASE)).first.click()
    page.wait_for_selector(".cut")
    page.locator("#settings").evaluate("pane => pane.scrollTo(0, 0)")
    page.mouse.move(0, 0)
    page.screenshot(path=PICTURE, animations="disabled")


if __name__ == "__main__":
    command = [Path(sys.executable).with_name("tokenloom"), *SERVE.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, sync_playwright() as driver:
        try:
            address = next(
                found[0] for line in server.stderr if (found := re.search(r"http://[\d.:]+", line))
            )
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1360, "height": 868})
            page.goto(address)
            page.wait_for_selector("#send:enabled", timeout=300_000)
            photograph(page)
        finally:
            server.terminate()
