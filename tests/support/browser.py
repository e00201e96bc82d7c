"""Fixtures that open pages in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from support.guards import require_programs


@pytest.fixture(scope="module")
def browser():
    require_programs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page_at(browser):
    """Opens a file. Any request for another, and any error on the page, fails the test."""
    context = browser.new_context()
    page, opened, problems = context.new_page(), [], []
    page.on("request", lambda request: request.url.startswith(tuple(opened)) or problems.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))

    def page_at(file, view=""):
        opened.append(file.as_uri())
        page.goto(file.as_uri() + view)
        return page

    yield page_at
    context.close()
    assert problems == []
