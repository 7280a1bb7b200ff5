"""A real browser that reaches nothing but files and this machine. Import both fixtures to use `page`."""

import os
import shutil
from urllib.parse import urlsplit

import pytest


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import Error, sync_playwright

    installed = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=installed)
        except Error as error:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"Chromium is needed, and did not start: {error.message.splitlines()[0]}")
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A fresh page. `page.problems` gathers errors, dialogs and the requests that were refused."""
    context = browser.new_context()
    page = context.new_page()
    problems = page.problems = []

    def allow_only_local(route):
        address = urlsplit(route.request.url)
        if address.scheme == "file" or address.hostname in ("127.0.0.1", "localhost"):
            route.continue_()
        else:
            problems.append(f"request for {route.request.url}")
            route.abort()

    context.route("**/*", allow_only_local)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("dialog", lambda dialog: (problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    yield page
    context.close()
