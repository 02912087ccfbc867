"""The playground in a real browser, against the real server."""

import shutil

import pytest

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
STORE = """async (stored) => {
    Object.assign(localStorage, stored.localStorage);
    Object.assign(sessionStorage, stored.sessionStorage);
    const request = indexedDB.open("tokenloom", 1);
    request.onupgradeneeded = () => {
        for (const [name, keyPath] of [["chats", "id"], ["messages", ["chat", "id"]]]) {
            const store = request.result.createObjectStore(name, { keyPath });
            for (const record of stored[name]) store.put(record);
        }
    };
    await new Promise((resolve) => (request.onsuccess = resolve));
    request.result.close();
}"""


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    playwright.expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=[*OFFLINE, "--disable-gpu"])


@pytest.fixture(scope="package")
def desktop(browser):
    """A tab costs far less than a window, so the tests share one that a blank tab keeps open."""
    window = browser.new_context(reduced_motion="reduce")
    window.new_page()
    return window


@pytest.fixture
def tab(browser, desktop, serve):
    """Opens a tab on a server. A script error, a CSP report or a foreign request fails the test."""
    pages, faults = [], []

    def open_tab(url, *, device=None, ready=True, before=lambda page: None):
        page = browser.new_page(**device) if device else desktop.new_page()
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        before(page)
        page.goto(url)
        if ready:
            page.wait_for_selector("#send:enabled")
        return page

    yield open_tab
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def visit(tab, serve):
    """Opens the page of a new server."""

    def open_page(models, *, device=None, ready=True, stored=None, **server):
        url = serve(models, **server)

        def prepare_storage(page):
            # An earlier test's server may have had the same port.
            storage = {"origin": url, "storageTypes": "local_storage,indexeddb"}
            page.context.new_cdp_session(page).send("Storage.clearDataForOrigin", storage)
            if stored:
                page.goto(f"{url}/health")
                page.evaluate(STORE, stored)

        return tab(url, device=device, ready=ready, before=prepare_storage)

    return open_page


@pytest.fixture
def echo(scripted):
    return scripted(lambda said: f"You said {said}")
