"""One headless Chromium that all page tests share."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 60_000


@pytest.fixture(scope="package")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])


@pytest.fixture
def open_page(browser):
    """Open a report in a new offline tab. The tabs of one test share their storage.

    The test fails on a script error, an alert, or a request for anything outside the page.
    """
    context = browser.new_context(offline=True)
    context.set_default_timeout(TIMEOUT_MS)
    errors, requested_urls, opened_urls = [], set(), set()
    context.on("weberror", lambda event: errors.append(event.error.stack))
    context.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    context.on("console", lambda message: message.type == "error" and errors.append(message.text))
    context.on("request", lambda request: requested_urls.add(request.url))

    def open_tab(path):
        opened_urls.add(path.as_uri())
        page = context.new_page()
        page.goto(path.as_uri())
        page.wait_for_selector("#tiles dd")
        return page

    yield open_tab
    context.close()
    assert not errors
    assert {url for url in requested_urls if not url.startswith(("data:", "blob:"))} <= opened_urls
