import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from space_demo.erase.methods import METHODS
from space_demo.scoring.report import Report
from space_demo.scoring.trials import Outcome
from space_demo.ui.documents import hand_in, report_card
from tests.browser import chromium
from tests.test_scoring import CLEAN, FORGOTTEN, HIT, MISS, neighbours, odds, picked, trials

LEAKY = Report(
    ("mango",),
    (
        *FORGOTTEN,
        *picked(6),
        *odds(-1),
        *neighbours(HIT, HIT, range(7)),
        *neighbours(HIT, MISS, [7]),
        *neighbours(MISS, HIT, [8, 9]),
        *trials("reading", HIT, HIT),
        *trials("description", HIT, replace(MISS, text="Pneumonoultramicroscopicsilicovolcanoconiosis" * 2)),
    ),
    erasure="A model without mango",
    photos="market stall",
)
CUT_OFF = """[...document.querySelectorAll('.report-card *, table')]
    .filter(e => e.checkVisibility() && (e.getBoundingClientRect().right > innerWidth
        || e.clientWidth && e.scrollWidth > e.clientWidth + 1))
    .map(e => e.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 844)])
def test_the_card_opens_with_a_verdict_and_a_chart_and_nothing_is_cut_off(browser, erasure, width, height):
    page = browser.new_page(viewport={"width": width, "height": height}, is_mobile=width < 500)
    page.set_content(hand_in(erasure, LEAKY))
    assert page.evaluate("[innerWidth, visualViewport.scale]") == [width, 1]
    expect(page.get_by_role("heading", name="mango: not named, but it leaks (four choices)")).to_be_in_viewport()
    expect(page.locator(".chart")).to_be_in_viewport(ratio=1)
    counts = ["8 of 8", "0 of 8", "8 of 8", "6 of 8", "8 of 10", "7 of 10", "8 of 8", "8 of 8"]
    expect(page.locator(".chart .count")).to_have_text(counts)
    expect(page.locator(".about")).to_contain_text(re.compile("A model without mango.*market stall", re.DOTALL))
    expect(page.locator(".measure:visible")).to_have_count(0)

    page.get_by_text("All measures").click()
    page.get_by_text("Neighbours named (RA)").click()
    expect(page.locator(".trial:visible").first).to_contain_text("lost")
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_report_gives_the_settings_in_force_and_the_auc_as_the_lesson_defines_it(erasure):
    _, learning_rate = METHODS[erasure.record.settings.method].schedule(erasure.record.settings)
    denied = Report(("mango",), (*FORGOTTEN, *odds(-2)))
    document = hand_in(erasure, denied)
    anchors = sum("mango" in source.anchor_of for source in erasure.record.pictures)
    assert anchors
    assert learning_rate
    in_force = zip(
        ("anchors", "steps", "learning rate"), (anchors, len(erasure.record.losses), learning_rate), strict=True
    )
    assert all(f"<td>{name}</td><td>{value}</td>" in document for name, value in in_force)
    before, after = denied.odds("mango").areas
    assert after < 0.5
    assert f"<span>{before:.2f}</span><span>{after:.2f}</span>" in document


def test_several_concepts_get_a_tally():
    card = report_card(Report(("mango", "kiwi", "fig"), (*CLEAN, *trials("original", HIT, HIT, "kiwi"))))
    assert "3 concepts: 1 erased, 1 failed, 1 undecided" in card
    assert "<b>kiwi</b>: still named" in card


def test_text_stays_text(erasure):
    odd = '"><img src=x onerror=alert(1)>{{ 7 * 7 }}'
    said = Outcome(odd, 1.0, "", 0.0)
    made = [replace(trial, picture=odd, question=odd, digest="a") for trial in trials("original", said, said, odd)]
    report = Report((odd,), tuple(made), (odd,), odd, odd, {"a": ""})
    record = replace(erasure.record, pool=odd, credits=odd, concepts=replace(erasure.record.concepts, erase=(odd,)))
    document = hand_in(replace(erasure, record=record), report)
    assert "<img src=x" not in document
    assert "&lt;img src=x onerror=alert(1)&gt;{{ 7 * 7 }}" in document
