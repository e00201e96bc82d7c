"""Fixtures that open pages in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from support.guards import require_programs


@pytest.fixture(scope="module")
def browser_tab():
    """One tab for all of a module's tests, since opening one takes as long as most tests do."""
    require_programs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


@pytest.fixture
def page_at(browser_tab):
    """Opens a file. Any request for another, and any error on the page, fails the test."""
    page, viewport = browser_tab, browser_tab.viewport_size
    opened, problems = [], []

    def check_request(request):
        if not request.url.startswith(tuple(opened)):
            problems.append(request.url)

    def note_problem(problem):
        problems.append(str(problem))

    def page_at(file, view=""):
        opened.append(file.as_uri())
        page.goto(file.as_uri() + view)
        return page

    listeners = {"request": check_request, "console": note_problem, "pageerror": note_problem}
    for event, listener in listeners.items():
        page.on(event, listener)
    yield page_at

    # The next test gets the tab as this one found it.
    page.mouse.move(0, 0)
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(viewport)
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert problems == []
