"""The main flows in Firefox. Playwright needs a build of its own, so Marionette drives the system's."""

import shutil
import socket

import pytest

marionette = pytest.importorskip("marionette_driver.marionette")

OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.prefetch-next": False,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.network.url": "",
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
}
TEXTS = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"

TAKEN_DRAFT = """
document.querySelector("#elsewhere:not([hidden]) button")?.click();
return document.querySelector("#elsewhere[hidden] ~ form #prompt")?.value;
"""


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        pytest.skip("Firefox is not on PATH")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("MOZ_DISABLE_NONLOCAL_CONNECTIONS", "1")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    driver = marionette.Marionette(
        bin=program, port=port, headless=True, prefs=OFFLINE, gecko_log=str(tmp_path / "gecko.log")
    )
    driver.start_session()
    driver.set_window_rect(width=1300, height=900)
    driver.timeout.implicit = 30
    yield driver
    driver.cleanup()


def test_chatting_branching_inspecting_and_reloading(firefox, serve, scripted, until):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def shows(selector, *texts):
        until(lambda: firefox.execute_script(TEXTS, [selector]) == list(texts))

    def send(text):
        find("#send:enabled:not([hidden])")
        find("#prompt").send_keys(text)
        find("#send").click()

    firefox.navigate(serve(scripted(lambda said: f"<think>\nHm\n</think>\n\nYou said {said}")))
    send("one")
    shows("[aria-busy=false] .answer", "You said one")
    find(".reasoning summary").click()
    assert find(".reasoning").get_property("open") is False
    find(".answer .sampled:not(:empty)").click()
    shows(".alternatives .chosen code", "Y")

    find(".user [aria-label=Edit]").click()
    find(".editor textarea").send_keys("s")
    find(".editor .primary").click()
    shows("[aria-busy=false] .answer", "You said ones")

    find("#grammar-kind [value=json_schema]").click()
    find("#grammar").send_keys('{"const": 1234567890123456789')
    shows(".mistake .link", "Line 1, column 30")
    find("#grammar").send_keys("}")
    shows("#grammar-status", "Valid")
    send("two")
    find(".message:nth-child(4)[aria-busy=false] .answer.code")
    find("#prompt").send_keys("unsent")

    firefox.refresh()
    shows(".user .text", "ones", "two")
    shows("#active-grammar", "JSON Schema")
    assert find("#prompt").get_property("value") == "unsent"
    find("#prompt").clear()
    find("#show-code:enabled").click()
    assert '{"const": 1234567890123456789}' in find("#code").text
    find("#code-dialog [data-closes]").click()
    find(".user [aria-label='Previous version']").click()
    shows(".answer", "You said one")

    first, url = firefox.current_window_handle, firefox.get_url()
    find("#prompt").send_keys("moved")
    firefox.switch_to_window(firefox.open(type="tab")["handle"])
    firefox.navigate(url)
    # On a busy machine the first tab may answer so late that this one has taken the chat by itself.
    until(lambda: firefox.execute_script(TAKEN_DRAFT) == "moved")
    firefox.switch_to_window(first)
    find("#elsewhere:not([hidden])")
