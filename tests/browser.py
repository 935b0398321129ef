"""The moves that a visitor makes in a browser."""

import re

from playwright.sync_api import expect

from benchmarks.serving import chromium  # noqa: F401

expect.set_options(timeout=60_000)


def visit(browser, url, width=1280, height=720, theme="light"):
    page = browser.new_context(viewport={"width": width, "height": height}, color_scheme=theme).new_page()
    page.goto(url)
    page.wait_for_function("localStorage.getItem('space-visitor')")
    return page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def find_anchors(page, concepts):
    page.get_by_label("Concepts to erase").fill(concepts)
    button(page, "Find anchors").click()
    expect(button(page, "Erase")).to_be_enabled()


def erase(page, concepts):
    find_anchors(page, concepts)
    button(page, "Erase").click()
    expect(page.get_by_label("Your erasures", exact=True)).to_have_value(re.compile(concepts))


def slide(page, label, value):
    page.get_by_label(f"number input for {label}").locator("visible=true").fill(str(value))
