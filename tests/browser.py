"""The moves that a visitor makes in a browser."""

import os

from playwright.sync_api import expect

from benchmarks.serving import chromium

__all__ = ["chromium"]

PATIENCE = 90_000
expect.set_options(timeout=PATIENCE)


def visit(browser, url, width=1280, height=720, theme="light", touch=False):
    viewport = {"width": width, "height": height}
    page = browser.new_context(viewport=viewport, color_scheme=theme, has_touch=touch).new_page()
    page.set_default_timeout(PATIENCE)
    page.goto(url)
    return page


def settle(page):
    """Wait until the server has done all that was asked, and the page shows it."""
    page.wait_for_selector("#space[data-busy=false]")


def shot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def open_panel(page, name):
    page.locator("#tabs").get_by_role("button", name=name).click()
    expect(page.get_by_role("region", name=name)).to_be_in_viewport()


def enter(page, label, text):
    box = page.get_by_label(label, exact=True)
    box.fill(text)
    box.press("Enter")


def erase(page, concepts):
    enter(page, "Concept to erase", concepts)
    settle(page)


def slide(page, label, value):
    page.get_by_role("slider", name=label).last.fill(str(value))
    settle(page)


def upload(page, name, file):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=name).click()
    with page.expect_response("**/page/act"):
        chooser.value.set_files(file)
    settle(page)


def download(control, folder):
    with control.page.expect_download() as started:
        control.click()
    file = folder / started.value.suggested_filename
    started.value.save_as(file)
    return file


def in_sight(locator):
    """Wholly inside the viewport, and under nothing else."""
    expect(locator).to_be_in_viewport(ratio=0.99)
    assert locator.evaluate(
        """element => {
            const box = element.getBoundingClientRect();
            element.style.pointerEvents = 'auto';
            const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
            element.style.pointerEvents = '';
            return box.height > 4 && (element.closest('.frame') ?? element).contains(top);
        }"""
    )
